//! Binds each library, with a test that compares the bindings with the C compiler.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use natptr_bindgen::Builder;

fn printed_by(program: &str, argument: &str) -> Result<String, Box<dyn Error>> {
    let output = Command::new(program)
        .arg(argument)
        .output()
        .map_err(|cause| format!("{program}: {cause}"))?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn llvm() -> Result<Builder, Box<dyn Error>> {
    let include = printed_by("llvm-config", "--includedir")?;
    let library = Path::new(&printed_by("llvm-config", "--libdir")?).join("libLLVM.so");
    let builder = Builder::new().library(library).clang_arg(format!("-I{include}"));
    let mut headers: Vec<PathBuf> = std::fs::read_dir(format!("{include}/llvm-c"))?
        .map(|it| Ok(it?.path()))
        .collect::<std::io::Result<_>>()?;
    headers.sort();
    Ok(headers.iter().filter(|it| it.is_file()).fold(builder, Builder::header))
}

fn python() -> Result<Builder, Box<dyn Error>> {
    let options = printed_by("/usr/bin/python3-config", "--includes")?;
    let name = options.rsplit('/').next().unwrap_or_default();
    let builder = Builder::new()
        .header("Python.h")
        .bind(format!(".*/{name}/.*"))
        .library(format!("lib{name}.so.1.0"));
    Ok(options.split_whitespace().fold(builder, Builder::clang_arg))
}

/// A small library that has one of everything.
fn kinds(out: &Path) -> Result<Builder, Box<dyn Error>> {
    let library = out.join("libkinds.so");
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", "kinds/kinds.c", "-o"])
        .arg(&library)
        .status()?;
    println!("cargo::rerun-if-changed=kinds");
    built
        .success()
        .then(|| Builder::new().preset("kinds/kinds.toml").library(library))
        .ok_or("kinds.c does not compile".into())
}

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for (name, builder) in [
        ("ffmpeg", Builder::new().preset("presets/ffmpeg.toml")),
        ("kinds", kinds(&out)?),
        ("llvm", llvm()?),
        ("python", python()?),
        ("sqlite", Builder::new().header("sqlite3.h").library("libsqlite3.so.0")),
    ] {
        builder
            .layout_test(out.join(format!("{name}_test.rs")))
            .write(out.join(format!("{name}.rs")))?
            .tell_cargo();
    }
    Ok(())
}
