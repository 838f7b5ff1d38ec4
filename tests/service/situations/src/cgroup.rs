//! The cgroup that `containers.py` made, read without natptr's help.

use std::fs;
use std::path::PathBuf;

fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CGROUP").expect("CGROUP names the cgroup's folder")).join(name)
}

fn limit_file() -> PathBuf {
    Some(file("memory.limit_in_bytes")).filter(|it| it.exists()).unwrap_or(file("memory.max"))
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
