//! Names two conditions. Stable Rust cannot test for a sanitizer in the source, but Cargo tells a build
//! script.

fn has(key: &str, wanted: &[&str]) -> bool {
    let values = std::env::var(format!("CARGO_CFG_{key}")).unwrap_or_default();
    values.split(',').any(|value| wanted.contains(&value))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(sanitized, charges_malloc)");
    // These bring their own `malloc`.
    if has("SANITIZE", &["address", "hwaddress", "leak", "memory", "thread"]) {
        println!("cargo::rustc-cfg=sanitized");
    } else if has("TARGET_OS", &["linux"])
        && has("TARGET_ENV", &["gnu"])
        && !has("TARGET_FEATURE", &["crt-static"])
    {
        println!("cargo::rustc-cfg=charges_malloc");
    }
}
