//! Figures and names as people read them.

use pointer_core::extend::service::{LONGEST_LABEL, beginning, printable};

/// A size with three digits or so, such as `20.5 MiB`.
pub(crate) fn size(bytes: impl Into<i128>) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let bytes = bytes.into();
    let rank = (bytes.unsigned_abs().max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let amount = bytes as f64 / 1024_f64.powi(rank as i32);
    format!("{amount:.*} {}", usize::from(rank > 0 && amount.abs() < 100.0), UNITS[rank])
}

/// `part` as a percentage of `whole`, from 0 to 100.
pub(super) fn percent(part: u64, whole: u64) -> f64 {
    (100.0 * part as f64 / whole.max(1) as f64).min(100.0)
}

#[cfg(feature = "html")]
pub(super) fn width(part: u64, whole: u64) -> String {
    format!("width:{:.2}%", percent(part, whole))
}

/// Text that a user chose, cut to a bounded length. Control characters and direction marks are
/// percent-encoded, because they would disturb the text around them.
pub(crate) fn name(text: &str) -> String {
    let kept = beginning(text, text.len().min(2 * LONGEST_LABEL));
    match kept {
        "" => "(no name)".into(),
        _ => format!("{}{}", printable(kept), if kept.len() < text.len() { "…" } else { "" }),
    }
}

/// A budget's path, with the slashes of a route as they were written.
#[cfg(feature = "html")]
pub(super) fn path(text: &str) -> String {
    name(text).replace('/', " › ").replace("%2F", "/")
}

/// An exact number with its thousands set apart.
pub(super) fn number(value: impl Into<i128>) -> String {
    let value = value.into();
    let mut text = value.unsigned_abs().to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if value < 0 { format!("-{text}") } else { text }
}

pub(super) fn ago(millis: u64) -> String {
    match millis / 1000 {
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds => format!("{} h ago", seconds / 3600),
    }
}
