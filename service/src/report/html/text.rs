//! Figures and names as the page shows them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pointer_core::extend::service::{LONGEST_LABEL, beginning, printable};

/// A size with three digits or so, such as `20.5 MiB`.
pub(super) fn size(bytes: impl Into<i128>) -> String {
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

pub(super) fn width(part: u64, whole: u64) -> String {
    format!("width:{:.2}%", percent(part, whole))
}

/// Text that a user chose, cut to a bounded length. Control characters and direction marks are
/// percent-encoded, because they would disturb the text around them.
pub(super) fn name(text: &str) -> String {
    let kept = beginning(text, text.len().min(2 * LONGEST_LABEL));
    match kept {
        "" => "(no name)".into(),
        _ => format!("{}{}", printable(kept), if kept.len() < text.len() { "…" } else { "" }),
    }
}

pub(super) fn time(time: SystemTime) -> String {
    // A saved snapshot can hold any number, and the format ends with the year 9999.
    let latest = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    let stamp = humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, latest)).to_string();
    stamp.replace('T', " ").replace('Z', " UTC")
}
