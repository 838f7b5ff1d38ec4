//! Reading a jar, and unpacking its native files.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pointer_natives::file_names;
use zip::ZipArchive;

use super::maven::is_plain;
use crate::error::{Error, Result};

/// Java's own limits keep a class far below this. A jar that claims more is not unpacked into memory.
const LARGEST_CLASS: u64 = 64 << 20;

pub(super) struct Jar {
    pub(super) path: PathBuf,
    archive: ZipArchive<BufReader<File>>,
}

pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::in_file(
        path,
        format!("the jar is damaged ({cause}); delete it, and fetch or build it again"),
    )
}

impl Jar {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = BufReader::new(File::open(path).map_err(Error::at(path))?);
        Ok(Self {
            path: path.into(),
            archive: ZipArchive::new(file).map_err(|cause| damaged(path, cause))?,
        })
    }

    /// The name and the bytes of each class file.
    pub(super) fn classes(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        let is_class = |name: &&str| {
            name.ends_with(".class")
                && !name.starts_with("META-INF/")
                && !name.ends_with("module-info.class")
        };
        let names: Vec<String> =
            self.archive.file_names().filter(is_class).map(String::from).collect();
        let mut read = |name: &str| {
            let mut bytes = Vec::new();
            self.archive.by_name(name)?.take(LARGEST_CLASS).read_to_end(&mut bytes)?;
            io::Result::Ok(bytes)
        };
        let class = |name: String| match read(&name) {
            Ok(bytes) => Ok((name, bytes)),
            Err(cause) => Err(format!("{name}: {cause}")),
        };
        names
            .into_iter()
            .map(class)
            .collect::<Result<_, _>>()
            .map_err(|cause| damaged(&self.path, cause))
    }

    /// The entries that lie right in a folder for `platform`, and their file names. Those are plain,
    /// so no entry can lead out of the folder that it is unpacked into.
    pub(super) fn natives(&self, platform: &str) -> Vec<(String, String)> {
        let native = |entry: &str| {
            let mut parts = entry.rsplit('/');
            let (file, folder) = (parts.next()?, parts.next()?);
            let is_for_platform = folder
                .strip_prefix(platform)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
            let is_source = [".cpp", ".h", ".cmake", ".lib", ".a", ".obj", ".exp"]
                .iter()
                .any(|end| file.ends_with(end));
            (is_for_platform && is_plain(file) && !is_source && !entry.starts_with("META-INF/"))
                .then(|| (entry.to_owned(), file.to_owned()))
        };
        self.archive.file_names().filter_map(native).collect()
    }

    /// A number that changes with the contents.
    pub(super) fn fingerprint(&mut self, mut hash: u64) -> u64 {
        for at in 0..self.archive.len() {
            // The manifest has the time of the build.
            let entry = self
                .archive
                .by_index_raw(at)
                .ok()
                .filter(|entry| !entry.name().starts_with("META-INF/"));
            hash = entry.map_or(hash, |entry| {
                (hash ^ u64::from(entry.crc32())).wrapping_mul(0x100_0000_01b3)
            });
        }
        hash
    }

    fn extract(&mut self, entry: &str, to: &Path) -> Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o755);
        let file =
            options.write(true).create(true).truncate(true).open(to).map_err(Error::at(to))?;
        let mut from = self.archive.by_name(entry).map_err(|cause| damaged(&self.path, cause))?;
        let mut buffered = io::BufWriter::with_capacity(1 << 20, &file);
        match io::copy(&mut from, &mut buffered).and_then(|_| io::Write::flush(&mut buffered)) {
            Err(cause) if cause.raw_os_error().is_none() => {
                Err(damaged(&self.path, format!("{entry}: {cause}")))
            }
            // After a power cut, the folder must not have its name before its files are whole.
            written => written.and_then(|()| file.sync_all()).map_err(Error::at(to)),
        }
    }
}

/// Makes `folder` hold the native files of `jars`, unless it exists. It appears in one step, so a
/// second process finds all of it or nothing.
///
/// A library `a#b` of `preloads` also gets the name of `b`, as a link: the loader then takes both
/// names for one library. Windows knows a loaded library by its first name only, so it gets a copy.
pub(super) fn unpack(
    jars: &mut [Jar],
    platform: &str,
    preloads: &[&str],
    folder: &Path,
) -> Result<()> {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    if folder.is_dir() {
        return Ok(());
    }
    // Containers that share a cache can have the same process ID.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let fresh = folder.with_file_name(format!(
        ".{}-{}-{now}",
        std::process::id(),
        STARTED.fetch_add(1, Relaxed)
    ));
    let mut fill = || {
        fs::create_dir_all(&fresh).map_err(Error::at(&fresh))?;
        for jar in jars.iter_mut() {
            for (entry, file) in jar.natives(platform) {
                jar.extract(&entry, &fresh.join(file))?;
            }
        }
        for (original, alias) in preloads.iter().filter_map(|library| library.split_once('#')) {
            let pairs = file_names(original).into_iter().zip(file_names(alias));
            for (from, to) in pairs.filter(|(from, to)| is_plain(from) && is_plain(to)) {
                let (from, to) = (fresh.join(from), fresh.join(to));
                let link = || !platform.starts_with("windows") && fs::hard_link(&from, &to).is_ok();
                if from.is_file() && !to.exists() && !link() {
                    fs::copy(&from, &to).map_err(Error::at(&to))?;
                }
            }
        }
        fs::rename(&fresh, folder)
            .or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(Error::at(folder)(cause)) })
    };
    let filled = fill();
    _ = fs::remove_dir_all(&fresh);
    filled
}
