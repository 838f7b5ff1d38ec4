//! `/proc/self/cgroup` and `memory.stat`: every answer comes from a line of the right form.

#![no_main]

#[allow(dead_code)]
#[path = "../../pointer-core/src/os/linux/cgroup.rs"]
mod cgroup;

use cgroup::{Version, memory_group, stat_value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Some((version, group)) = memory_group(&text) {
        let ending = format!(":{}", group.display());
        let mut starts = text.lines().filter_map(|line| line.strip_suffix(&ending));
        assert!(starts.any(|start| match version {
            Version::V1 => start.contains("memory"),
            Version::V2 => start.ends_with(':'),
        }));
    }
    if let Some(value) = stat_value(&text, "file") {
        let states_it = |line: &str| line.starts_with("file ") && line.contains(&value.to_string());
        assert!(text.lines().any(states_it));
    }
});
