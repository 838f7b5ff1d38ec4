//! The generated files: writing them, or comparing them with what is there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Files {
    pub(crate) texts: BTreeMap<PathBuf, String>,
    /// Generated files in this folder that are no longer wanted are removed.
    pub(crate) folder: Option<PathBuf>,
}

fn generated_in(folder: &Path) -> Vec<PathBuf> {
    let is_generated =
        |path: &Path| std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"// @generated"));
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let found = |entry: std::fs::DirEntry| match entry.path() {
        path if entry.file_type().is_ok_and(|it| it.is_dir()) => generated_in(&path),
        path => is_generated(&path).then_some(path).into_iter().collect(),
    };
    entries.flat_map(found).collect()
}

impl Files {
    /// The files that `write` would add, change or remove.
    fn stale(&self) -> Vec<PathBuf> {
        let differs = |(path, text): &(&PathBuf, &String)| {
            !std::fs::read(path).is_ok_and(|old| old == text.as_bytes())
        };
        let unwanted = self
            .folder
            .iter()
            .flat_map(|folder| generated_in(folder))
            .filter(|it| !self.texts.contains_key(it));
        self.texts.iter().filter(differs).map(|(path, _)| path.clone()).chain(unwanted).collect()
    }

    /// Writes, or if `is_check` returns the files that writing would change.
    pub(crate) fn write_or_check(&self, is_check: bool) -> Result<Vec<PathBuf>> {
        if is_check { Ok(self.stale()) } else { self.write().map(|()| Vec::new()) }
    }

    /// Writes and removes the stale files. A file that is up to date keeps its modification time,
    /// so that nothing is rebuilt for it.
    pub(crate) fn write(&self) -> Result<()> {
        for path in self.stale() {
            let folder = path.parent().unwrap_or(&path);
            match self.texts.get(&path) {
                Some(text) => {
                    std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text))
                }
                // The folder stays if it has other files.
                None => std::fs::remove_file(&path).map(|()| _ = std::fs::remove_dir(folder)),
            }
            .map_err(Error::at(&path))?;
        }
        Ok(())
    }
}
