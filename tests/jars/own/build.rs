use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=JAVACPP\ncargo::rerun-if-changed=java");
    let version = std::env::var("JAVACPP").unwrap_or_else(|_| "1.5.14".into());
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    if !Command::new("./build").arg(version).arg(&out).status()?.success() {
        return Err("the jars could not be built".into());
    }
    let jars =
        natptr_bindgen::Builder::new().jar(out.join("shop.jar")).jar(out.join("shop-natives.jar"));
    let report = jars.write(out.join("jars.rs"))?;
    let omitted: Vec<String> =
        report.omitted().map(|(name, reason)| format!("{name}: {reason}")).collect();
    Ok(std::fs::write(out.join("omitted.txt"), omitted.join("\n"))?)
}
