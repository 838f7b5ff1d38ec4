//! Budget names as parts of a path.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

/// The most bytes that a name takes in a path. Every budget below repeats the name, so without a
/// bound one long name could make a snapshot of gigabytes.
pub const LONGEST_LABEL: usize = 256;

/// A budget's *label*: its name in the form that paths use.
///
/// Characters that would make a path ambiguous or unprintable are percent-encoded. Backslash
/// escapes would not do: Prometheus exporters take a backslash for an escape that is already made,
/// and would merge different names. A name that is too long is cut, and ends in `%~` and a hash of
/// the whole name.
pub fn label(name: &Arc<str>) -> Arc<str> {
    match percent_encode(name, |c| matches!(c, '/' | '\\' | '%') || disturbs_layout(c)) {
        encoded if encoded.len() > LONGEST_LABEL => {
            // FNV-1a, which is the same in every run, so that saved snapshots can be compared.
            let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            let ending = format!("%~{:016x}", name.bytes().fold(0xcbf2_9ce4_8422_2325, mix));
            format!("{}{ending}", beginning(&encoded, LONGEST_LABEL - ending.len())).into()
        }
        Cow::Owned(encoded) => encoded.into(),
        Cow::Borrowed(_) => Arc::clone(name),
    }
}

/// As many whole characters of `text` as fit in `bytes`.
pub fn beginning(text: &str, bytes: usize) -> &str {
    (0..=bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// Makes text safe for one line of a terminal. A budget's path is safe already, and comes back
/// unchanged.
pub fn printable(text: &str) -> Cow<'_, str> {
    percent_encode(text, disturbs_layout)
}

/// Control characters, line separators, and the marks that reverse the direction of text.
fn disturbs_layout(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn percent_encode(text: &str, is_encoded: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_encoded) {
        return text.into();
    }
    let mut encoded = String::new();
    for c in text.chars() {
        if is_encoded(c) {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(encoded, "%{byte:02X}");
            }
        } else {
            encoded.push(c);
        }
    }
    encoded.into()
}
