//! Sizes as text.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::offset::Offset;

/// Writes a size as JavaCPP does: rounded down, in the first unit that keeps it under 102400.
///
/// ```
/// # use pointer_core as natptr;
/// assert_eq!(natptr::format_bytes(1 << 30), "1024M");
/// ```
#[doc(alias = "formatBytes")]
pub fn format_bytes(bytes: impl Offset) -> String {
    let mut amount = bytes.widen();
    for unit in ["", "K", "M", "G"] {
        if amount < 102_400 {
            return format!("{amount}{unit}");
        }
        amount /= 1024;
    }
    format!("{amount}T")
}

/// Reads a size as strictly as JavaCPP does: digits, then `k`, `m`, `g` or `t` with an optional
/// `b`, or `%` of `whole`.
///
/// ```
/// # use pointer_core as natptr;
/// assert_eq!(natptr::parse_bytes("3mb", 0)?, 3 << 20);
/// assert_eq!(natptr::parse_bytes("10%", 500)?, 50);
/// assert!(natptr::parse_bytes("1.5g", 0).is_err());
/// # natptr::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// [`ErrorKind::NumberFormat`] for anything else, and for a result above `i64::MAX`.
#[doc(alias = "parseBytes")]
pub fn parse_bytes(text: &str, whole: u64) -> Result<u64> {
    let (digits, unit) = split_digits(text);
    let unit = match unit.trim_matches(|c| c <= ' ').to_ascii_lowercase().as_str() {
        "%" => Some((whole, 100)),
        "" => Some((1, 1)),
        unit => multiple(unit.strip_suffix('b').unwrap_or(unit), "kmgt").map(|bytes| (bytes, 1)),
    };
    match unit {
        Some(unit) if !digits.is_empty() => scale(text, digits, unit),
        _ => Err(not_a_size(text, "expected digits, then K, M, G, T or %")),
    }
}

/// Reads a size as people type it, the way that the `NATPTR_*` settings are read. Every multiple
/// is binary, and `%` is of `whole`. An exponent is decimal, as in Kubernetes' `129e6`.
///
/// ```
/// # use pointer_core as natptr;
/// for text in ["1.5G", "1536Mi", " 1.5 gb", "\"1.5GiB\""] {
///     assert_eq!(natptr::parse_size(text, 0)?, 1536 << 20);
/// }
/// assert!(natptr::parse_size("1,5G", 0).is_err());
/// # natptr::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// [`ErrorKind::NumberFormat`] for a negative, ambiguous or overflowing size, or an unknown unit.
pub fn parse_size(text: &str, whole: u64) -> Result<u64> {
    let plain = unquoted(text).replace('_', "").to_ascii_lowercase();
    if plain.starts_with('-') {
        return Err(not_a_size(text, "a size cannot be negative"));
    } else if plain.contains(',') {
        return Err(not_a_size(text, "a comma is ambiguous; write 1.5G or 1500M"));
    }
    let (integer, rest) = split_digits(plain.strip_prefix('+').unwrap_or(&plain));
    let (fraction, unit) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    if integer.is_empty() && fraction.is_empty() {
        return Err(not_a_size(text, "expected a number, as in 512M, 1.5GiB or 75%"));
    }
    if let Some(exponent) = unit.strip_prefix('e').and_then(|power| power.parse::<u8>().ok()) {
        let fraction = fraction.trim_end_matches('0');
        let zeros = usize::from(exponent).checked_sub(fraction.len());
        let zeros = zeros.ok_or_else(|| not_a_size(text, "it is not a whole number of bytes"))?;
        return scale(text, &format!("0{integer}{fraction}{}", "0".repeat(zeros)), (1, 1));
    }
    let may_be_thousands = fraction.len() == 3;
    let fraction = fraction.trim_end_matches('0');
    let fraction = &fraction[..fraction.len().min(15)];
    let (times, per) = match unit.trim() {
        "%" => (whole, 100),
        "" | "b" | "byte" | "bytes" if may_be_thousands => {
            return Err(not_a_size(text, "the dot is ambiguous; write 1500 or 1.5K"));
        }
        "" | "b" | "byte" | "bytes" if fraction.is_empty() => (1, 1),
        "" | "b" | "byte" | "bytes" => return Err(not_a_size(text, "a fraction needs a unit")),
        unit => {
            let prefix = unit.strip_suffix('b').unwrap_or(unit);
            let bytes = multiple(prefix.strip_suffix('i').unwrap_or(prefix), "kmgtp");
            (bytes.ok_or_else(|| not_a_size(text, "the unit is not B, K, M, G, T, P or %"))?, 1)
        }
    };
    scale(text, &format!("0{integer}{fraction}"), (times, per * 10u64.pow(fraction.len() as u32)))
}

/// The text without the blanks and the pair of quotes that env files and YAML leave on a value.
pub(crate) fn unquoted(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let inside =
        ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inside.map_or(text, str::trim)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The bytes that `prefix` stands for, if it is one letter of `prefixes`. The first letter stands
/// for 1024, and each further one for 1024 times as many.
fn multiple(prefix: &str, prefixes: &str) -> Option<u64> {
    let rank = prefixes.find(prefix).filter(|_| prefix.len() == 1)?;
    Some(1024 << (10 * rank))
}

/// Computes `digits * times / per`. `text` is the whole input, for the error.
fn scale(text: &str, digits: &str, (times, per): (u64, u64)) -> Result<u64> {
    let product = digits.parse::<u128>().ok().and_then(|amount| amount.checked_mul(times.into()));
    match product.map(|product| i64::try_from(product / u128::from(per))) {
        Some(Ok(bytes)) => Ok(bytes as u64),
        _ => Err(not_a_size(text, "it does not fit in 63 bits")),
    }
}

fn not_a_size(text: &str, reason: &str) -> Error {
    Error::new(ErrorKind::NumberFormat, format!("{text:?} is not a size: {reason}"))
}
