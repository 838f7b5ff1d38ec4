//! Budget names as parts of a path.

use std::borrow::Cow;
use std::fmt::Write;

/// Encodes what would make a path ambiguous or unprintable. Percent signs do it, because Prometheus
/// exporters take a backslash for an escape that is already made, and so merge different names.
pub(crate) fn escape(name: &str) -> Cow<'_, str> {
    percent_encode(name, |c| matches!(c, '/' | '\\' | '%') || disturbs_layout(c))
}

/// Makes text safe for one line of a terminal. It leaves a path as it is.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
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
