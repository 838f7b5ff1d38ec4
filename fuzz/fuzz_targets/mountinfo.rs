//! `/proc/self/mountinfo`, after a first line with the group: the answer stays below its mount.

#![no_main]

#[allow(dead_code)]
#[path = "../../pointer-core/src/os/linux/cgroup.rs"]
mod cgroup;

use std::path::{Component, Path};

use cgroup::{Version, locate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let Some((group, mounts)) = text.split_once('\n') else { return };
    for version in [Version::V1, Version::V2] {
        if let Some((_, below)) = locate(mounts, version, Path::new(group)) {
            assert!(mounts.contains(" - cgroup") && Path::new(group).ends_with(&below));
            assert!(below.is_relative() && below.components().all(|c| c != Component::ParentDir));
        }
    }
});
