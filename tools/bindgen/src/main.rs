//! The command.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use lexopt::prelude::*;
use natptr_bindgen::Builder;

const USAGE: &str = "\
Writes natptr bindings from a C library's headers, or from JavaCPP's jars.

usage: natptr-bindgen HEADER... --library libfoo.so.1 --output foo.rs [OPTION]... [-- CLANG_ARGS]
       natptr-bindgen --maven GROUP:ARTIFACT:VERSION --output src/jars [OPTION]...

A header is a path, or a name as in #include <name>.

  -l, --library FILE      a shared library that has the functions; it can be given several times
  -o, --output PATH       a file that ends in .rs, or else a folder for modules
  -p, --preset FILE       what the headers cannot say: statuses, lengths, destructors and more
      --bind REGEX        also bind the included headers whose whole path matches
      --compile-inline    build the library of static inline functions, beside the output
      --layout-test FILE  also write a test that compares the bindings with the C compiler
      --check             leave the bindings alone, and fail if they are not up to date
      --releases FOLDER   where the releases are that the preset names
      --maven COORDINATES a preset to bind; it can be given several times
      --jar FILE          a jar of your own, with classes or native libraries; likewise
      --package NAME      bind only this Java package and what it uses; likewise
      --gather FOLDER     copy the jars' native files to the folder of a program that is shipped
      --platform NAME     the platform to gather for, such as linux-arm64
  -h, --help
  -V, --version";

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let mut halves = arguments.splitn(2, |argument| argument == "--");
    let mut parser = lexopt::Parser::from_args(halves.next().unwrap_or_default());
    let for_clang = halves.flatten().map(|argument| argument.to_string_lossy());
    let mut builder = for_clang.fold(Builder::new().compile_inline(false), Builder::clang_arg);
    let (mut output, mut is_check) = (None::<PathBuf>, false);
    let (mut gathering, mut platform) = (None::<PathBuf>, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Value(header) => builder = builder.header(header),
            Short('l') | Long("library") => builder = builder.library(parser.value()?),
            Short('o') | Long("output") => output = Some(parser.value()?.into()),
            Short('p') | Long("preset") => builder = builder.preset(parser.value()?),
            Long("bind") => builder = builder.bind(parser.value()?.string()?),
            Long("compile-inline") => builder = builder.compile_inline(true),
            Long("layout-test") => builder = builder.layout_test(parser.value()?),
            Long("check") => is_check = true,
            Long("releases") => builder = builder.releases(parser.value()?),
            Long("maven") => builder = builder.maven(parser.value()?.string()?),
            Long("jar") => builder = builder.jar(parser.value()?),
            Long("package") => builder = builder.package(parser.value()?.string()?),
            Long("gather") => gathering = Some(parser.value()?.into()),
            Long("platform") => platform = Some(parser.value()?.string()?),
            Short('h') | Long("help") => {
                println!("{USAGE}");
                return Ok(());
            }
            Short('V') | Long("version") => {
                println!("natptr-bindgen {}", env!("CARGO_PKG_VERSION"));
                return Ok(());
            }
            Short('I' | 'D') => return Err("arguments for clang come last, after `--`".into()),
            other => return Err(format!("{}; see --help", other.unexpected()).into()),
        }
    }
    match gathering {
        Some(folder) if output.is_none() => return Ok(builder.gather(folder, platform.as_deref())?),
        Some(folder) => builder.gather(folder, platform.as_deref())?,
        None if platform.is_some() => return Err("--platform goes with --gather".into()),
        None => {}
    }
    let output = output.ok_or_else(|| format!("--output is missing\n\n{USAGE}"))?;
    let report = if is_check { builder.check(&output) } else { builder.write(&output) }?;
    report.warnings().for_each(|warning| eprintln!("warning: {warning}"));
    eprintln!("{}: {report}", output.display());
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("natptr-bindgen: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
