//! Which JNI library has which native method, and what each library needs.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use pointer_natives::{long_symbol, short_symbol};

use super::classes::{Class, Classes, Method, strings};
use super::sources::{Source, with_dependencies};
use crate::error::{Error, Result};
use crate::symbols::symbols_in;

/// What `natptr::jars` calls a `Library`.
pub(super) struct Library<'a> {
    pub(super) name: String,
    /// The names and the folders of its source and of those that it depends on.
    pub(super) jars: Vec<(&'a str, PathBuf)>,
    pub(super) preloads: Vec<&'a str>,
    pub(super) is_program: bool,
    symbols: HashSet<String>,
}

impl Library<'_> {
    /// The name of the method's function.
    pub(super) fn symbol(&self, method: &Method<'_>) -> Option<String> {
        let long = long_symbol(method.class, method.name, &method.descriptor);
        [long, short_symbol(method.class, method.name)]
            .into_iter()
            .find(|it| self.symbols.contains(it))
    }
}

pub(super) struct Libraries<'a> {
    pub(super) all: Vec<Library<'a>>,
    /// The number of each class's library.
    pub(super) of_class: HashMap<&'a str, usize>,
}

/// `libjnifoo.so` and `jnifoo.dll` give `jnifoo`.
fn library_name(file: &str) -> Option<&str> {
    file.strip_suffix(".dll")
        .or_else(|| file.strip_suffix(".so").or(file.strip_suffix(".dylib"))?.strip_prefix("lib"))
}

impl<'a> Libraries<'a> {
    pub(super) fn find(
        sources: &'a [Source],
        folders: &[Option<PathBuf>],
        classes: &Classes<'a>,
    ) -> Result<Self> {
        let mut found = Self { all: Vec::new(), of_class: HashMap::new() };
        for (source, folder) in
            folders.iter().enumerate().filter_map(|(at, folder)| Some((at, folder.as_ref()?)))
        {
            let needed = with_dependencies(sources, source).into_iter();
            let jars: Vec<_> =
                needed.filter_map(|at| Some((&*sources[at].name, folders[at].clone()?))).collect();
            let new = |name: &str, is_program, symbols| Library {
                name: name.into(),
                jars: jars.clone(),
                preloads: Vec::new(),
                is_program,
                symbols,
            };
            let first = found.all.len();
            let mut files: Vec<PathBuf> = fs::read_dir(folder)
                .map_err(Error::at(folder))?
                .flatten()
                .map(|it| it.path())
                .collect();
            files.sort();
            for path in &files {
                let Some(name) = path.file_name().and_then(|it| library_name(it.to_str()?)) else {
                    continue;
                };
                // Not every such file is a library: some are a linker's scripts.
                let symbols = symbols_in(path).unwrap_or_default();
                if symbols.contains("JNI_OnLoad") {
                    found.all.push(new(name, false, symbols));
                }
            }
            for class in
                classes.all().filter(|class| class.source == source && classes.is_of_javacpp(class))
            {
                if let Some(program) =
                    class.platforms().into_iter().flat_map(|it| strings(it, "executable")).next()
                {
                    found.of_class.insert(class.name, found.all.len());
                    found.all.push(new(program, true, HashSet::new()));
                }
                let mut natives = class.methods.iter().filter(|it| it.is_native);
                let exporting = |method| {
                    (first..found.all.len()).find(|&at| found.all[at].symbol(method).is_some())
                };
                if let Some(number) = natives.find_map(exporting) {
                    found.add(class, number, classes);
                }
            }
        }
        Ok(found)
    }

    fn add(&mut self, class: &Class<'a>, number: usize, classes: &Classes<'a>) {
        self.of_class.insert(class.name, number);
        let preloads = &mut self.all[number].preloads;
        for library in classes.configuring(class).into_iter().rev().flat_map(Class::own_preloads) {
            if !preloads.contains(&library) {
                preloads.push(library);
            }
        }
    }

    pub(super) fn of(&self, class: &str) -> Option<&Library<'a>> {
        self.of_class.get(class).map(|&number| &self.all[number])
    }
}
