//! Indexes of any integer type.

pub(crate) mod sealed {
    pub trait Sealed {
        /// The value, clamped to ±2^64 so that sums and products with sizes cannot overflow.
        fn widen(self) -> i128;

        /// The value as a `usize`. A value that is negative or too large gives some number above
        /// `isize::MAX`, so that a single comparison checks both ends of a range.
        fn to_index(self) -> usize;
    }
}

/// Any primitive integer, used as an index or an offset. It may be negative, as in Java.
pub trait Offset: sealed::Sealed + Copy {}

macro_rules! offsets {
    ($($integer:ty),*) => {$(
        impl Offset for $integer {}

        impl sealed::Sealed for $integer {
            #[inline]
            fn widen(self) -> i128 {
                i128::try_from(self).unwrap_or(i128::MAX).clamp(-1 << 64, 1 << 64)
            }

            #[inline]
            fn to_index(self) -> usize {
                match size_of::<Self>() > size_of::<usize>() {
                    true => usize::try_from(self).unwrap_or(usize::MAX),
                    false => self as usize,
                }
            }
        }
    )*};
}

offsets!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
