//! What a shared library exports.

use std::collections::HashSet;
use std::path::Path;

use object::{Object, ObjectSymbol};

use crate::error::{Error, Result};

pub(crate) fn symbols_in(path: &Path) -> Result<HashSet<String>> {
    let bytes = object::ReadCache::new(std::fs::File::open(path).map_err(Error::at(path))?);
    let file = object::File::parse(&bytes).map_err(|cause| {
        let advice = "name the shared library itself, such as libfoo.so.1";
        Error::in_file(path, format!("{cause}; {advice}")).with_source(cause)
    })?;
    // `exports` would leave out the functions that an ELF library chooses when it is loaded.
    let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
    let mut names: HashSet<String> =
        defined.filter_map(|it| it.name().ok().map(String::from)).collect();
    let prefix = if file.format() == object::BinaryFormat::MachO { "_" } else { "" };
    let exports = file.exports().map_err(Error::at(path))?;
    names.extend(
        exports.iter().filter_map(|it| {
            Some(str::from_utf8(it.name()).ok()?.strip_prefix(prefix)?.to_owned())
        }),
    );
    Ok(names)
}
