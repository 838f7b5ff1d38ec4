//! The 14 kinds of indexer, and how each converts its values.

use std::convert::identity;
use std::fmt::Debug;

use half::{bf16, f16};

use super::digits::decimal_low_bits;
use crate::base::element::{self, Element};

/// What an [`Indexer`](super::Indexer) holds. Sealed.
pub trait Kind: sealed::Sealed + Send + Sync + 'static {
    /// The element type of the pointer that the indexer is made from.
    type Element: Element;
    /// The type that the same bits are read as, such as `u16` for a `UShortIndexer` over `i16`s.
    /// Guards give references to this type.
    type Stored: Element + Debug;
    /// What `get` returns and `put` takes.
    type Value: Copy + Default + Debug + PartialEq;

    #[doc(hidden)]
    const NAME: &'static str;
    #[doc(hidden)]
    fn load(stored: Self::Stored) -> Self::Value;
    #[doc(hidden)]
    fn store(value: Self::Value) -> Self::Stored;
    #[doc(hidden)]
    fn to_double(value: Self::Value) -> f64;
    #[doc(hidden)]
    fn from_double(value: f64) -> Self::Value;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! kinds {
    ($(
        $name:ident: $element:ty, $stored:ty, $value:ty,
        $load:expr, $store:expr, $to_double:expr, $from_double:expr;
    )*) => {$(
        #[doc = concat!("The kind of a `", stringify!($name), "Indexer`.")]
        #[derive(Debug)]
        pub enum $name {}

        const _: () = assert!(size_of::<$element>() == size_of::<$stored>());

        impl sealed::Sealed for $name {}

        impl Kind for $name {
            type Element = $element;
            type Stored = $stored;
            type Value = $value;

            const NAME: &'static str = concat!(stringify!($name), "Indexer");

            #[inline]
            fn load(stored: $stored) -> $value {
                $load(stored)
            }

            #[inline]
            fn store(value: $value) -> $stored {
                $store(value)
            }

            #[inline]
            fn to_double(value: $value) -> f64 {
                $to_double(value)
            }

            #[inline]
            fn from_double(value: f64) -> $value {
                $from_double(value)
            }
        }
    )*};
}

// Java narrows a double by saturating it to an `int`, and then keeping the low bits.
kinds! {
    Byte: u8, i8, i8, identity, identity, f64::from, |value| value as i32 as i8;
    UByte: u8, u8, u8, identity, identity, f64::from, |value| value as i32 as u8;
    Short: i16, i16, i16, identity, identity, f64::from, |value| value as i32 as i16;
    UShort: i16, u16, u16, identity, identity, f64::from, |value| value as i32 as u16;
    Char: u16, u16, u16, identity, identity, f64::from, |value| value as i32 as u16;
    Int: i32, i32, i32, identity, identity, f64::from, |value| value as i32;
    UInt: i32, u32, u32, identity, identity, f64::from,
        |value| if value < 0.0 { value as i32 as u32 } else { value as u32 };
    Long: i64, i64, i64, identity, identity, |value| value as f64, |value| value as i64;
    ULong: i64, u64, u64, identity, identity, |value| value as f64, decimal_low_bits;
    Float: f32, f32, f32, identity, identity, f64::from, |value| value as f32;
    Double: f64, f64, f64, identity, identity, identity, identity;
    Boolean: element::Boolean, element::Boolean, bool,
        bool::from, element::Boolean::from, f64::from, |value| value != 0.0;
    Half: i16, f16, f32,
        |half: f16| half_to_float(half.to_bits()),
        |value| f16::from_bits(half_from_float(value)),
        f64::from, |value| value as f32;
    Bfloat16: i16, bf16, f32,
        |half: bf16| bfloat16_to_float(half.to_bits()),
        |value| bf16::from_bits(bfloat16_from_float(value)),
        f64::from, |value| value as f32;
}

#[inline]
pub(super) fn half_to_float(bits: u16) -> f32 {
    let (half, bits) = (f16::from_bits(bits), u32::from(bits));
    match half.is_nan() {
        true => f32::from_bits((bits & 0x8000) << 16 | 0x7f80_0000 | (bits & 0x3ff) << 13),
        false => half.to_f32(),
    }
}

#[inline]
pub(super) fn half_from_float(value: f32) -> u16 {
    if value.is_nan() { 0x7e00 } else { f16::from_f32(value).to_bits() }
}

#[inline]
pub(super) fn bfloat16_to_float(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline]
pub(super) fn bfloat16_from_float(value: f32) -> u16 {
    if value.is_nan() { 0x7fc0 } else { (value.to_bits() >> 16) as u16 }
}
