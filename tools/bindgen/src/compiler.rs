//! The system's C compiler, which `CC` can name.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};

pub(crate) fn command() -> Command {
    let named = std::env::var("CC").unwrap_or_default();
    let mut words = named.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or("cc"));
    command.args(words);
    command
}

/// Runs a command, and returns what it printed.
pub(crate) fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let program = PathBuf::from(command.get_program());
    let cannot_start = |cause| {
        Error::in_file(&program, format!("{cause}; install a C compiler, or set CC"))
            .with_source(cause)
    };
    let output = command.output().map_err(cannot_start)?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(Error::in_file(
            &program,
            format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)),
        )),
    }
}

/// The path of one of the compiler's own files or folders, or of a library that the compiler can
/// find.
pub(crate) fn find_file(name: &str) -> Option<PathBuf> {
    let printed = output_of(command().arg(format!("-print-file-name={name}"))).ok()?;
    let path = Path::new(str::from_utf8(&printed).ok()?.trim());
    (path.is_absolute() && path.exists()).then(|| path.into())
}
