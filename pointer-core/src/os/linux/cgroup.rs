//! The memory limits of the process's cgroup, version 1 or 2, and what counts against them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

/// Version 1 writes "no limit" as a number close to 2^63.
const UNLIMITED_FROM: u64 = 1 << 62;
/// The share of a limit that other processes are taken to pin in the kernel, at most.
const PINNED_SHARE: u64 = 8;
const MEMBERSHIP: &str = "proc/self/cgroup";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

/// The folder of the process's memory cgroup.
#[derive(Debug)]
pub(crate) struct Cgroup {
    version: Version,
    mount: PathBuf,
    folder: PathBuf,
    /// The text of `/proc/self/cgroup` that led here.
    membership: String,
}

/// A cgroup that has a limit: the process's own, or an ancestor.
#[derive(Debug)]
pub(crate) struct Bound {
    version: Version,
    folder: PathBuf,
    pub(crate) limit: u64,
}

impl Cgroup {
    /// Finds it in the file system that starts at `root`.
    pub(crate) fn find(root: &Path) -> Option<Self> {
        let membership = read_small(&root.join(MEMBERSHIP)).ok()?;
        let (version, group) = memory_group(&membership)?;
        let mounts = fs::read(root.join("proc/self/mountinfo")).ok()?;
        let (mount, below) = locate(&String::from_utf8_lossy(&mounts), version, &group)?;
        let mount = root.join(mount.strip_prefix("/").ok()?);
        Some(Self { version, folder: mount.join(below), mount, membership })
    }

    /// Whether the process is still in this cgroup. `None` if that cannot be read now.
    pub(crate) fn is_current(&self, root: &Path) -> Option<bool> {
        Some(read_small(&root.join(MEMBERSHIP)).ok()? == self.membership)
    }

    /// The limits of this cgroup and of its visible ancestors. It fails if a file that is there
    /// cannot be read, as in a process that is out of descriptors.
    pub(crate) fn bounds(&self) -> io::Result<Vec<Bound>> {
        // Above `memory.high` the kernel stalls the process, which is no better than a kill.
        let files = match self.version {
            Version::V1 => &["memory.limit_in_bytes"][..],
            Version::V2 => &["memory.max", "memory.high"],
        };
        let text_of = |file: PathBuf| match read_small(&file) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Ok(String::new())
            }
            read => read,
        };
        let bound = |folder: &Path, limit: Option<u64>| {
            let limit = limit.filter(|&limit| limit < UNLIMITED_FROM)?;
            Some(Bound { version: self.version, folder: folder.into(), limit })
        };
        let mut bounds = Vec::new();
        for folder in self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount)) {
            let texts =
                files.iter().map(|it| text_of(folder.join(it))).collect::<io::Result<Vec<_>>>()?;
            bounds
                .extend(bound(folder, texts.iter().filter_map(|it| it.trim().parse().ok()).min()));
        }
        // Version 1 also tells the limit of the ancestors that a container cannot see.
        if self.version == Version::V1 {
            let inherited =
                stat_value(&text_of(self.folder.join("memory.stat"))?, "hierarchical_memory_limit");
            let inherited = inherited.filter(|&limit| bounds.iter().all(|it| limit < it.limit));
            bounds.extend(bound(&self.folder, inherited));
        }
        Ok(bounds)
    }

    /// Whether there are ancestors whose limits cannot be read, as outside a container's namespace.
    pub(crate) fn has_hidden_ancestors(&self) -> bool {
        // Only the true root lacks that file.
        self.version == Version::V2 && self.mount.join("cgroup.type").exists()
    }

    /// The tightest of the [`bounds`](Self::bounds).
    pub(crate) fn limit(&self) -> Option<u64> {
        self.bounds().ok()?.iter().map(|bound| bound.limit).min()
    }

    /// What the kernel charges to this cgroup now, page cache included.
    pub(crate) fn used(&self) -> Option<u64> {
        read_number(&self.folder.join(self.named("memory.usage_in_bytes", "memory.current")))
    }

    /// The part of [`used`](Self::used) that is page cache.
    pub(crate) fn page_cache(&self) -> Option<u64> {
        self.stat(self.named("total_cache", "file"))
    }

    fn named(&self, in_v1: &'static str, in_v2: &'static str) -> &'static str {
        if self.version == Version::V1 { in_v1 } else { in_v2 }
    }

    fn stat(&self, key: &str) -> Option<u64> {
        stat_value(&read_small(&self.folder.join("memory.stat")).ok()?, key)
    }
}

impl Bound {
    /// What all processes of this cgroup hold, less what the kernel is sure to take back in time.
    /// `in_kernel` is the most that this process is likely to pin in the kernel.
    pub(crate) fn unreclaimable(&self, in_kernel: u64) -> Option<u64> {
        let stat = read_small(&self.folder.join("memory.stat")).ok()?;
        let sum = |keys: &[&str]| {
            keys.iter().filter_map(|key| stat_value(&stat, key)).reduce(u64::saturating_add)
        };
        let number = |file| read_number(&self.folder.join(file));
        // Shared memory and tmpfs are on the lists of anonymous pages, and not on those of files.
        let (held, in_doubt) = match self.version {
            Version::V1 => (
                sum(&["total_active_anon", "total_inactive_anon", "total_unevictable"])?,
                number("memory.kmem.usage_in_bytes").unwrap_or(0),
            ),
            Version::V2 => {
                // Unlike version 1, this one kills before it has waited for the disk.
                let unwritten = sum(&["file_dirty", "file_writeback"]).unwrap_or(0);
                let clean = sum(&["active_file", "inactive_file"])?.saturating_sub(unwritten);
                let slab = sum(&["slab_reclaimable"]).unwrap_or(0);
                (number("memory.current")?.saturating_sub(clean.saturating_add(slab)), slab)
            }
        };
        // No figure tells an open socket's records from those that only cache the names of files. They
        // all count, up to an amount that only such a cache is likely to pass.
        Some(held.saturating_add(in_doubt.min(in_kernel.saturating_add(self.limit / PINNED_SHARE))))
    }
}

/// Reads one of the kernel's small files, which come whole in a single call.
fn read_small(file: &Path) -> io::Result<String> {
    // On the heap, each buffer would make another trimmed hole resident, and invite another trim.
    let mut text = [0; 8192];
    let length = File::open(file)?.read(&mut text)?;
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}

fn read_number(file: &Path) -> Option<u64> {
    read_small(file).ok()?.trim().parse().ok()
}

pub(crate) fn stat_value(stat: &str, key: &str) -> Option<u64> {
    stat.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
}

/// From `/proc/self/cgroup`. On a hybrid host the version 1 memory controller is the one in force.
pub(crate) fn memory_group(groups: &str) -> Option<(Version, PathBuf)> {
    let mut unified = None;
    for line in groups.lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        let (Some(controllers), Some(group)) = (fields.next(), fields.next()) else { continue };
        if controllers.split(',').any(|controller| controller == "memory") {
            return Some((Version::V1, group.into()));
        } else if controllers.is_empty() {
            unified = Some((Version::V2, group.into()));
        }
    }
    unified
}

/// From `/proc/self/mountinfo`: the hierarchy's mount point, and the group's path below it.
pub(crate) fn locate(mounts: &str, version: Version, group: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut fallback = None;
    for line in mounts.lines() {
        let Some((mount, file_system)) = line.split_once(" - ") else { continue };
        let mut file_system = file_system.split(' ');
        let is_hierarchy = match (version, file_system.next(), file_system.nth(1)) {
            (Version::V1, Some("cgroup"), Some(options)) => {
                options.split(',').any(|o| o == "memory")
            }
            (Version::V2, Some("cgroup2"), _) => true,
            _ => false,
        };
        let mut paths = mount.split(' ').skip(3).map(unescape);
        let (true, Some(mounted), Some(point)) = (is_hierarchy, paths.next(), paths.next()) else {
            continue;
        };
        match group.strip_prefix(mounted) {
            Ok(below) if below.components().all(|part| matches!(part, Component::Normal(_))) => {
                return Some((point, below.into()));
            }
            // A container can be told a host path, and have its own group mounted as the root.
            _ => fallback = fallback.or(Some((point, PathBuf::new()))),
        }
    }
    fallback
}

fn unescape(path: &str) -> PathBuf {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(path.to_owned(), |path, (code, text)| path.replace(code, text)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_never_leads_out_of_its_mount() {
        for (mounted, group) in [("", "/app"), ("/", "/../app")] {
            let line = format!("30 25 0:26 {mounted} /mnt rw - cgroup2 cgroup2 rw");
            let found = locate(&line, Version::V2, Path::new(group));
            assert_eq!(found, Some(("/mnt".into(), PathBuf::new())));
        }
    }
}
