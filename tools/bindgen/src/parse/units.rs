//! Running libclang.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use clang::diagnostic::Severity;
use clang::{Clang, EntityKind, Index, TranslationUnit, Unsaved};

use crate::compiler;
use crate::error::{Error, Result};

const MAIN_FILE: &str = "natptr-bindgen.c";
const MOST_ERRORS_SHOWN: usize = 5;

pub(crate) struct Parser<'a> {
    index: Index<'a>,
    /// Where `stddef.h` and its kin are, if libclang was installed without its own.
    compiler_headers: Option<PathBuf>,
}

impl Parser<'_> {
    /// Loads libclang while `work` runs. A process can have only one instance at a time, so calls
    /// take turns.
    pub(crate) fn with<T>(work: impl FnOnce(&Parser<'_>) -> Result<T>) -> Result<T> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let clang = Clang::new().map_err(|cause| {
            Error::new(format!(
                "libclang is needed. Install it (Debian: `apt install libclang-dev`; Fedora: `dnf install clang-devel`; \
                 conda: `libclang`), or set LIBCLANG_PATH to its folder.\nThe search said: {cause}"
            ))
        })?;
        work(&Parser {
            index: Index::new(&clang, false, false),
            compiler_headers: compiler::find_file("include"),
        })
    }

    pub(super) fn parse(&self, source: &str, arguments: &[String]) -> Result<TranslationUnit<'_>> {
        let mut arguments = [&["-ferror-limit=0".into(), "-w".into()], arguments].concat();
        arguments
            .extend(self.compiler_headers.iter().map(|it| format!("-idirafter{}", it.display())));
        if [source]
            .into_iter()
            .chain(arguments.iter().map(String::as_str))
            .any(|it| it.contains('\0'))
        {
            return Err(Error::new("a header's name or an argument for clang has a NUL in it"));
        }
        let mut parser = self.index.parser(MAIN_FILE);
        parser.arguments(&arguments).unsaved(&[Unsaved::new(MAIN_FILE, source)]);
        let parsed = parser.detailed_preprocessing_record(true).skip_function_bodies(true).parse();
        parsed.map_err(|cause| {
            Error::new(format!(
                "libclang could not start ({cause}); check the arguments after `--`"
            ))
            .with_source(cause)
        })
    }

    /// Like `parse`, but an error in the headers is an error here.
    pub(super) fn parse_strictly(
        &self,
        source: &str,
        arguments: &[String],
    ) -> Result<TranslationUnit<'_>> {
        let unit = self.parse(source, arguments)?;
        let diagnostics =
            unit.get_diagnostics().into_iter().filter(|it| it.get_severity() >= Severity::Error);
        let errors: Vec<String> =
            diagnostics.take(MOST_ERRORS_SHOWN).map(|it| it.to_string()).collect();
        let advice = match errors.iter().any(|error| error.contains("file not found")) {
            _ if errors.is_empty() => return Ok(unit),
            true => {
                "Install the library's development package, or give its folder: `-- -I FOLDER`. `pkg-config --cflags` prints that."
            }
            false => {
                "The headers have to compile as C, in this order. Pass what they need after `--`, such as `-D NAME` or `-include stdio.h`."
            }
        };
        Err(Error::new(format!("{}\n{advice}", errors.join("\n"))))
    }

    /// The lines that include `headers`, and the headers' files. A header that an earlier one
    /// brings in is not included again, because some headers refuse to be included directly.
    pub(super) fn include_lines(
        &self,
        headers: &[String],
        arguments: &[String],
    ) -> Result<(String, BTreeSet<PathBuf>)> {
        let line_of = |header: &String| match Path::new(header) {
            path if path.is_dir() => Err(Error::new(format!(
                "{header} is a folder; name the headers in it, as in {header}/*.h"
            ))),
            path if path.is_file() => Ok(format!(
                "#include \"{}\"\n",
                std::path::absolute(path).map_err(Error::at(path))?.display()
            )),
            _ => Ok(format!("#include <{header}>\n")),
        };
        let lines: Vec<String> = headers.iter().map(line_of).collect::<Result<_>>()?;
        let unit = self.parse(&lines.concat(), arguments)?;
        let (mut source, mut named, mut seen) = (String::new(), BTreeSet::new(), BTreeSet::new());
        for entity in unit.get_entity().get_children() {
            if entity.get_kind() != EntityKind::InclusionDirective {
                continue;
            }
            let file = entity.get_file().map(|file| real_path(&file.get_path()));
            let is_new = file.clone().is_none_or(|file| seen.insert(file));
            if let Some(location) = entity.get_location().filter(|it| it.is_in_main_file()) {
                let line = lines.get(location.get_expansion_location().line as usize - 1);
                source.extend(line.filter(|_| is_new).cloned());
                named.extend(file);
            }
        }
        // After a fatal error, libclang lists no further lines. The strict parse then reports it.
        Ok((if named.is_empty() { lines.concat() } else { source }, named))
    }
}

pub(super) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
