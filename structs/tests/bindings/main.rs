//! The generated surface against small C libraries that each test builds for itself.

#![cfg(all(target_os = "linux", feature = "nvml", feature = "nvrtc", feature = "npp"))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "the mocks are in view")]

mod inline;
mod layouts;
mod loading;
mod mock;
mod statuses;
mod versions;
