//! Reads one release's headers with libclang.
//!
//! An *entity* is libclang's node for a declaration or a macro. A header is *bound* if the user
//! named it, it matches a `bind` pattern, or it lies in the release's folder. The entities of bound
//! headers are the reader's *own*. Each of those is declared in the model, along with the types
//! that it needs from other headers.

mod cpp;
mod declarations;
mod macros;
mod topics;
mod types;
mod units;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use clang::{Entity, EntityKind};

pub(crate) use self::units::Parser;
use self::units::real_path;
use crate::error::Result;
use crate::model::{Model, Type, Version};
use crate::preset::Preset;

/// One release's headers.
pub(crate) struct Input {
    pub(crate) version: Version,
    pub(crate) arguments: Vec<String>,
    /// All headers below this folder are bound.
    pub(crate) own_folder: Option<PathBuf>,
}

struct Reader<'a> {
    preset: &'a Preset,
    input: &'a Input,
    named_headers: BTreeSet<PathBuf>,
    model: Model,
    /// Whether each file that was met is bound.
    bound_files: HashMap<PathBuf, bool>,
    topics: topics::Topics,
    /// The first typedef of each record and enum, by libclang's identifier for it.
    typedef_names: HashMap<String, String>,
    /// The alignment that its typedef gives each record without a tag.
    typedef_alignments: HashMap<String, usize>,
    typedefs: HashSet<String>,
    converted_typedefs: HashMap<String, Type>,
    is_reading_cpp: bool,
}

impl Parser<'_> {
    pub(crate) fn read(&self, preset: &Preset, input: &Input) -> Result<Model> {
        let (source, named_headers) = self.include_lines(&preset.headers, &input.arguments)?;
        let unit = self.parse_strictly(&source, &input.arguments)?;
        let (version, arguments) = (input.version.clone(), input.arguments.clone());
        let mut reader = Reader {
            preset,
            input,
            named_headers,
            model: Model { version, source, arguments, ..Model::default() },
            bound_files: HashMap::new(),
            topics: topics::Topics::default(),
            typedef_names: HashMap::new(),
            typedef_alignments: HashMap::new(),
            typedefs: HashSet::new(),
            converted_typedefs: HashMap::new(),
            is_reading_cpp: false,
        };
        let mut entities = unit.get_entity().get_children();
        entities.retain(|entity| entity.get_kind() != EntityKind::MacroExpansion);
        entities.iter().for_each(|entity| reader.note_typedef(entity));
        let own: Vec<Entity<'_>> =
            entities.iter().copied().filter(|it| reader.is_own(it)).collect();
        own.iter().for_each(|entity| reader.declare(entity));
        reader.read_macros(self, &entities, &own)?;
        reader.read_cpp_functions(self, &entities)?;
        reader.keep_hidden_functions();

        if let Some(switch) = &preset.releases.superseded_under {
            let unit = self.parse_strictly(
                &format!("#define {switch}\n{}", reader.model.source),
                &input.arguments,
            )?;
            for entity in unit.get_entity().get_children() {
                let name = entity.get_name().unwrap_or_default();
                if entity.get_kind() == EntityKind::FunctionDecl
                    && crate::merge::unversioned(&name) != name
                {
                    reader.declare(&entity);
                }
            }
        }
        reader.model.files = reader.bound_files.into_keys().collect();
        Ok(reader.model)
    }
}

/// The file and the line in which an entity is written, or in which a macro makes it.
fn place_of(entity: &Entity<'_>) -> Option<(PathBuf, u32)> {
    let location = entity.get_location()?.get_expansion_location();
    Some((location.file?.get_path(), location.line))
}

impl Reader<'_> {
    /// Whether an entity is declared in a header that is bound.
    fn is_own(&mut self, entity: &Entity<'_>) -> bool {
        let Some((file, _)) =
            place_of(entity).filter(|(file, _)| file.is_absolute() || file.exists())
        else {
            return false;
        };
        *self.bound_files.entry(file).or_insert_with_key(|file| {
            let real = real_path(file);
            self.named_headers.contains(&real)
                || self.input.own_folder.as_ref().is_some_and(|folder| file.starts_with(folder))
                || [file, &real]
                    .iter()
                    .any(|path| self.preset.bind.matches(&path.to_string_lossy()))
        })
    }

    /// The Rust module that the preset names for the header of an entity that is not bound.
    fn home_of(&mut self, entity: &Entity<'_>) -> Option<String> {
        let (file, _) = place_of(entity).filter(|_| !self.is_own(entity))?;
        let mut imports = self.preset.imports.iter();
        let (module, _) = imports.find(|(_, headers)| headers.matches(&file.to_string_lossy()))?;
        Some(module.clone())
    }

    /// Renames each function that a macro of the same name hides, by adding the preset's
    /// `hidden_suffix`.
    fn keep_hidden_functions(&mut self) {
        let Some(suffix) = &self.preset.hidden_suffix else { return };
        for name in self.model.renames.keys() {
            if let Some(function) = self.model.functions.remove(name) {
                self.model.functions.insert(format!("{name}{suffix}"), function);
            }
        }
    }

    fn omit(&mut self, name: &str, reason: impl Into<String>) {
        self.model.omitted.insert(name.into(), reason.into());
    }
}
