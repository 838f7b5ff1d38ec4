//! Indexers as text, laid out as in Java.

use std::fmt::{self, Write};

use super::digits::JavaFloat;
use super::{Indexer, Kind};
use crate::base::error::{Error, Result};

/// The longest string that Java has. A limit is needed, because with a stride or a size of 0, an
/// indexer over a few bytes can have text of any length.
const MAX_TEXT_BYTES: usize = i32::MAX as usize;
/// No value's text is shorter than `0.0`.
const MIN_VALUE_BYTES: usize = 3;
/// No value's text is longer than this, with its separators.
const MAX_VALUE_BYTES: usize = 32;
/// The most rows times columns to show for an index that has no element, and whose text is
/// therefore only separators.
const MOST_EMPTY_PLACES: usize = 1 << 24;

impl<K: Kind> Indexer<K> {
    /// Java's `toString`: rows on lines of their own, channels in parentheses, every value as a
    /// float. Axes after the third are left out. `Display` writes this, or else the error.
    #[doc(alias = "toString")]
    pub fn try_to_string(&self) -> Result<String> {
        let [rows, columns, channels] = [0, 1, 2].map(|axis| self.size(axis).unwrap_or(1));
        let values = [rows, columns, channels]
            .into_iter()
            .fold(1, |all, size| size.max(1).saturating_mul(all));
        let is_empty = [rows, columns, channels].contains(&0);
        if values > MAX_TEXT_BYTES / MIN_VALUE_BYTES || (is_empty && values > MOST_EMPTY_PLACES) {
            return Err(Error::invalid(format!(
                "{rows} by {columns} by {channels} values are too many for a string"
            )));
        }
        let (open, close) = if channels > 1 { ("(", ")") } else { ("", "") };
        let separator = |at: usize, text| if at > 0 { text } else { "" };
        let mut text = String::from(if rows > 1 { "\n[ " } else { "[ " });
        for row in 0..rows {
            make_space(&mut text)?;
            text += separator(row, "\n  ");
            for column in 0..columns {
                make_space(&mut text)?;
                text.extend([separator(column, ", "), open]);
                for channel in 0..channels {
                    let value = self.get_double(&[row, column, channel][..self.rank().min(3)])?;
                    make_space(&mut text)?;
                    let _ = write!(text, "{}{}", separator(channel, ", "), JavaFloat(value as f32));
                }
                text += close;
            }
        }
        Ok(text + " ]")
    }
}

/// Makes space for the next value and its separators, so that adding them cannot abort.
fn make_space(text: &mut String) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::invalid(format!("the text is longer than {MAX_TEXT_BYTES} bytes")));
    }
    text.try_reserve(MAX_VALUE_BYTES).map_err(|_| Error::allocator(text.len()))
}

impl<K: Kind> fmt::Display for Indexer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_to_string() {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "[ {error} ]"),
        }
    }
}
