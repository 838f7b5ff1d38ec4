//! The folder in which the governor saves its reports.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pointer_core::extend::service::Global;
use pointer_core::{Error, ErrorKind, Result};

use crate::report::Report;
use crate::report::history::unix_millis;

const MOST_BYTES: usize = 2 << 20;

/// The reports of one kind push out only each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Shortage,
    /// Of a new high. A process keeps only its last.
    Peak,
}

impl Kind {
    /// What a name has before its extension, and how many files are kept.
    fn mark_and_count(self) -> (&'static str, usize) {
        if self == Self::Peak { (".peak", 4) } else { ("", 8) }
    }
}

#[derive(Clone)]
pub(super) struct Archive {
    folder: PathBuf,
}

impl Archive {
    /// Tries the folder out, so that a wrong one shows at the start and not in the emergency.
    pub(super) fn open(folder: PathBuf) -> Result<Self> {
        let try_out = || {
            fs::create_dir_all(&folder)?;
            let archive = Self { folder: std::path::absolute(&folder)? };
            fs::remove_file(archive.write_draft(Kind::Shortage, "")?).map(|()| archive)
        };
        try_out().map_err(|cause| failure(&folder, cause))
    }

    pub(super) fn save(&self, kind: Kind, next_offender: Option<String>) -> Result<()> {
        let json = Report::take_as_json_within(MOST_BYTES, next_offender);
        // A kill in the middle of the writing must not leave half a report under a report's name.
        let save = || {
            self.keep_newest(kind, kind.mark_and_count().1 - 1)?;
            let draft = self.write_draft(kind, &json)?;
            let path = draft.with_extension("json");
            fs::rename(&draft, &path).map(|()| path)
        };
        let path = save().map_err(|cause| failure(&self.folder, cause))?;
        // In a container each run has the same id, so only this process knows which file is its own.
        static LAST_PEAK: Global<Option<PathBuf>> = Global::new(None, |last| *last = None);
        let earlier =
            (kind == Kind::Peak).then(|| LAST_PEAK.lock().replace(path.clone())).flatten();
        earlier.into_iter().filter(|it| *it != path).for_each(|it| _ = fs::remove_file(it));
        Ok(())
    }

    fn write_draft(&self, kind: Kind, text: &str) -> io::Result<PathBuf> {
        let (time, (mark, _)) = (unix_millis(SystemTime::now()), kind.mark_and_count());
        let name = format!("natptr-{time}-{}{mark}.draft", std::process::id());
        let path = self.folder.join(name);
        let mut options = OpenOptions::new();
        // A report names tenants, so it is for this user alone. On Windows the folder decides that.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(&path)?;
        file.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(path)
    }

    /// Files of earlier runs count too, so that a process that keeps restarting fills no disk.
    fn keep_newest(&self, kind: Kind, count: usize) -> io::Result<()> {
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            paths.filter_map(|path| Some((saved_at(kind, &path)?, path))).collect();
        files.sort_unstable();
        // Another process that shares the folder may remove the same file.
        files.iter().rev().skip(count).for_each(|(_, path)| _ = fs::remove_file(path));
        Ok(())
    }
}

/// `None` for a file of another kind, or that no governor wrote.
fn saved_at(kind: Kind, path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?.strip_prefix("natptr-")?;
    let (time, process) =
        name.strip_suffix(".json").or(name.strip_suffix(".draft"))?.split_once('-')?;
    process.strip_suffix(kind.mark_and_count().0)?.parse::<u32>().ok().and(time.parse().ok())
}

fn failure(folder: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Os, format_args!("cannot save a report in {folder:?}"), cause)
}
