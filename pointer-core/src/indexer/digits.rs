//! The decimal digits that Java 17 gives a float or a double.

use std::fmt;

/// Shows a float as Java does.
pub(super) struct JavaFloat(pub(super) f32);

impl fmt::Display for JavaFloat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, sign) = (self.0.abs(), if self.0.is_sign_negative() { "-" } else { "" });
        if size.is_nan() {
            return f.write_str("NaN");
        } else if size.is_infinite() {
            return write!(f, "{sign}Infinity");
        } else if size == 0.0 {
            return write!(f, "{sign}0.0");
        }
        let shown = match whole_number(size.into(), f32::MANTISSA_DIGITS) {
            Some(whole) => whole as f64,
            None => fewest_digits(size),
        };
        let is_plain = (1e-3..1e7).contains(&shown);
        let text = if is_plain { format!("{shown}") } else { format!("{shown:E}") };
        let (digits, exponent) = text.split_at(text.find('E').unwrap_or(text.len()));
        write!(f, "{sign}{digits}{}{exponent}", if digits.contains('.') { "" } else { ".0" })
    }
}

/// The number that Java shows for `size`, if `size` is a whole number below 2^63.
///
/// Java shows all digits of such a number, except that it rounds off the last ones, which the type
/// cannot resolve. The unit of rounding is the largest power of ten that is at most a quarter of
/// the distance between neighbouring values. `precision` is the number of bits in the type's
/// mantissa.
fn whole_number(size: f64, precision: u32) -> Option<u64> {
    let whole = (size.fract() == 0.0 && size < 2f64.powi(63)).then_some(size as u64)?;
    let quarter_spacing = 1u64 << whole.checked_ilog2()?.saturating_sub(precision + 1);
    let unit = 10u64.pow(quarter_spacing.ilog10());
    Some((whole + unit / 2) / unit * unit)
}

/// The shortest decimal of two digits or more that is nearer to `size` than to any other `f32`.
fn fewest_digits(size: f32) -> f64 {
    let exact = f64::from(size);
    // For a power of two, the next `f32` below is nearer than the next above. Java uses the smaller
    // distance on both sides.
    let spacing = exact - f64::from(size.next_down());
    let is_subnormal_power = size <= f32::MIN_POSITIVE && size.to_bits().is_power_of_two();
    let margin = spacing / if is_subnormal_power { 4.0 } else { 2.0 };
    let rounded = (1..17).filter_map(|places| format!("{exact:.places$e}").parse::<f64>().ok());
    rounded.into_iter().find(|decimal| (decimal - exact).abs() < margin).unwrap_or(exact)
}

/// Converts a double as Java's `ULongIndexer` does: takes the decimal number that Java prints for
/// `value`, and keeps the low 64 bits of its whole part. NaN and negative infinity give 0, and
/// positive infinity gives `u64::MAX`.
pub(super) fn decimal_low_bits(value: f64) -> u64 {
    let size = value.abs();
    if !size.is_finite() {
        return value as u64;
    }
    let low_bits = whole_number(size, f64::MANTISSA_DIGITS).unwrap_or_else(|| {
        let digits = size.trunc().to_string().into_bytes().into_iter().map(|digit| digit - b'0');
        digits.fold(0, |sum: u64, digit| sum.wrapping_mul(10).wrapping_add(digit.into()))
    });
    if value < 0.0 { low_bits.wrapping_neg() } else { low_bits }
}
