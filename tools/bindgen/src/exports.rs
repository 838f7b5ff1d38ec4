//! Which library has which symbol.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::compiler;
use crate::error::{Error, Result};
use crate::preset::{Library, Preset};
use crate::symbols::symbols_in;

/// For each library of the preset, its symbols if they are known.
pub(crate) struct Exports(Vec<Option<HashSet<String>>>);

/// Finds a library's file as the system's loader would, without running any of its code.
pub(crate) fn locate(library: &Library) -> Option<PathBuf> {
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders: Vec<PathBuf> =
        std::env::split_paths(&listed).chain(["/usr/local/lib".into()]).collect();
    library.files.iter().find_map(|file| match Path::new(file) {
        path if path.components().count() > 1 => path.is_file().then(|| path.into()),
        name => folders
            .iter()
            .map(|folder| folder.join(name))
            .find(|it| it.is_file())
            .or_else(|| compiler::find_file(file)),
    })
}

impl Exports {
    /// Reads the libraries, or the lists in a release's folder. What is missing goes to `warnings`.
    pub(crate) fn read(
        preset: &Preset,
        release: Option<&Path>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let of_library = |library: &Library| {
            if let Some(listing) =
                release.zip(library.exports.as_ref()).map(|(folder, name)| folder.join(name))
            {
                let text = std::fs::read_to_string(&listing).map_err(Error::at(&listing))?;
                return Ok(Some(text.split_whitespace().map(String::from).collect()));
            } else if !library.symbols.is_empty() {
                return Ok(None);
            }
            let missing = format!("{} was not found", library.files.join(" or "));
            match locate(library) {
                Some(path) => symbols_in(&path).map(Some),
                None if preset.libraries.len() > 1 => Err(Error::new(format!(
                    "{missing}, so its functions cannot be told from the other libraries'. Install it, give its path, or add its folder to LD_LIBRARY_PATH."
                ))),
                None => {
                    warnings.push(format!(
                        "{missing}, so it is taken to have every function of the headers"
                    ));
                    Ok(None)
                }
            }
        };
        preset.libraries.iter().map(of_library).collect::<Result<_>>().map(Self)
    }

    /// Whether a library is known to have the symbol.
    pub(crate) fn lists(&self, symbol: &str) -> bool {
        self.0.iter().flatten().any(|symbols| symbols.contains(symbol))
    }

    /// The number of the first library that has the symbol.
    pub(crate) fn library_of(&self, preset: &Preset, symbol: &str) -> Option<usize> {
        preset.libraries.iter().zip(&self.0).position(|(library, symbols)| match symbols {
            Some(symbols) => symbols.contains(symbol),
            None => library.symbols.is_empty() || library.symbols.matches(symbol),
        })
    }
}
