//! cuBLAS and its kin against small C libraries that each test builds for itself.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "the mocks are in view")]

#[allow(dead_code)]
#[path = "../bindings/mock.rs"]
mod mock;
mod owners;
mod statuses;
mod versions;

/// The C source of a query such as `cublasGetProperty`.
fn properties(prefix: &str, [major, minor, patch]: [u32; 3]) -> String {
    format!(
        "int {prefix}GetProperty(int part, int *value) {{
            *value = (int[]){{{major}, {minor}, {patch}}}[part];
            return 0;
        }}\n"
    )
}
