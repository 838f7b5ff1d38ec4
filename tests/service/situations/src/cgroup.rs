//! The cgroup that `containers.py` made, read without natptr's help.

use std::fs;
use std::path::PathBuf;

fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CGROUP").expect("CGROUP names the cgroup's folder")).join(name)
}

pub fn is_version_1() -> bool {
    file("memory.limit_in_bytes").exists()
}

fn limit_file() -> PathBuf {
    file(if is_version_1() { "memory.limit_in_bytes" } else { "memory.max" })
}

pub fn limit() -> u64 {
    fs::read_to_string(limit_file()).unwrap().trim().parse().unwrap()
}

pub fn set_limit(bytes: u64) {
    fs::write(limit_file(), bytes.to_string()).unwrap();
}

/// The limit, less the anonymous and shared memory of all processes in the cgroup.
pub fn room() -> u64 {
    let stat = fs::read_to_string(file("memory.stat")).unwrap();
    let figures = stat.lines().filter_map(|line| line.split_once(' '));
    let held = figures.filter(|(key, _)| ["rss", "anon", "shmem"].contains(key));
    limit() - held.map(|(_, bytes)| bytes.parse::<u64>().unwrap()).sum::<u64>()
}

/// The [`room`], less one more kind of memory, which has these names in the two versions.
pub fn room_beside(in_v1: &str, in_v2: &[&str]) -> u64 {
    let stat = fs::read_to_string(file("memory.stat")).unwrap();
    let figures = stat.lines().filter_map(|line| line.split_once(' '));
    let in_stat = figures.filter(|(key, _)| *key == in_v1 || in_v2.contains(key)).map(|it| it.1);
    let in_file = fs::read_to_string(file(in_v1)).ok();
    room().saturating_sub(
        in_stat.chain(in_file.as_deref()).map(|it| it.trim().parse::<u64>().unwrap()).sum::<u64>(),
    )
}

/// Moves this process into a child of the cgroup, and into a namespace that shows only that child.
pub fn hide() {
    fs::create_dir(file("inner")).unwrap();
    fs::write(file("inner/cgroup.procs"), std::process::id().to_string()).unwrap();
    fs::write(file("cgroup.subtree_control"), "+memory").unwrap();
    let kind = c"cgroup2".as_ptr();
    // SAFETY: all the names are C strings.
    unsafe {
        assert_eq!(libc::unshare(libc::CLONE_NEWCGROUP | libc::CLONE_NEWNS), 0);
        assert_eq!(libc::mount(kind, c"/mnt".as_ptr(), kind, 0, std::ptr::null()), 0);
    }
}
