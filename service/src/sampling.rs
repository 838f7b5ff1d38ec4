//! How often a service samples stacks.

use pointer_core::extend::service::{SAMPLING, is_metered};
use pointer_core::heap::Heap;
use pointer_core::{Error, ErrorKind, Result, parse_size, set_stack_sampling, stack_sampling};

/// A busy service then spends about half a percent of its time on stacks.
const DEFAULT_INTERVAL: u64 = 4 << 20;
/// With less, nearly every allocation would take microseconds.
const LEAST_INTERVAL: u64 = 1 << 10;

/// The variable overrides the program. With neither, a program with a charged heap gets the default.
pub(crate) fn start() -> Result<()> {
    match std::env::var_os(SAMPLING).filter(|text| !text.is_empty()) {
        Some(text) => {
            let named =
                |cause| Error::new(ErrorKind::InvalidSetting, format!("{SAMPLING}: {cause}"));
            set_stack_sampling(parse_interval(&text.to_string_lossy()).map_err(named)?);
        }
        None if is_metered(Heap::Rust) && stack_sampling().is_none() => {
            set_stack_sampling(Some(DEFAULT_INTERVAL))
        }
        None => {}
    }
    Ok(())
}

/// The mean bytes between two samples, or `off`.
pub(crate) fn parse_interval(text: &str) -> Result<Option<u64>> {
    if ["off", "none"].iter().any(|word| text.trim().eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    parse_size(text, 0).ok().filter(|&bytes| bytes >= LEAST_INTERVAL).map(Some).ok_or_else(|| {
        let advice = "write the bytes between two samples, from 1Ki up, or \"off\"";
        Error::new(ErrorKind::InvalidArgument, format!("{text:?} is no interval; {advice}"))
    })
}
