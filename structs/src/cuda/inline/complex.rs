//! The arithmetic of `cuComplex.h`.

use pointer_core::Result;
use pointer_core::ffi::ByValue;

use super::view_of;
use crate::cuda::sys::*;

macro_rules! arithmetic {
    ($real:ty, $plain:ident, $view:ident: $make:ident $re:ident $im:ident $conjugate:ident
        $add:ident $subtract:ident $multiply:ident $divide:ident $absolute:ident $fma:ident) => {
        /// The number `re + im i`.
        #[inline]
        #[track_caller]
        pub fn $make(re: $real, im: $real) -> Result<$view> {
            view_of($plain { x: re, y: im })
        }

        /// The real part.
        #[inline]
        pub fn $re(a: impl ByValue<$plain>) -> Result<$real> {
            Ok(a.into_value()?.x)
        }

        /// The imaginary part.
        #[inline]
        pub fn $im(a: impl ByValue<$plain>) -> Result<$real> {
            Ok(a.into_value()?.y)
        }

        /// The conjugate.
        #[inline]
        #[track_caller]
        pub fn $conjugate(a: impl ByValue<$plain>) -> Result<$view> {
            let a = a.into_value()?;
            $make(a.x, -a.y)
        }

        /// `a + b`.
        #[inline]
        #[track_caller]
        pub fn $add(a: impl ByValue<$plain>, b: impl ByValue<$plain>) -> Result<$view> {
            let (a, b) = (a.into_value()?, b.into_value()?);
            $make(a.x + b.x, a.y + b.y)
        }

        /// `a - b`.
        #[inline]
        #[track_caller]
        pub fn $subtract(a: impl ByValue<$plain>, b: impl ByValue<$plain>) -> Result<$view> {
            let (a, b) = (a.into_value()?, b.into_value()?);
            $make(a.x - b.x, a.y - b.y)
        }

        /// `a * b`.
        #[inline]
        #[track_caller]
        pub fn $multiply(a: impl ByValue<$plain>, b: impl ByValue<$plain>) -> Result<$view> {
            let (a, b) = (a.into_value()?, b.into_value()?);
            $make(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)
        }

        /// `a / b`.
        #[inline]
        #[track_caller]
        pub fn $divide(a: impl ByValue<$plain>, b: impl ByValue<$plain>) -> Result<$view> {
            let (a, b) = (a.into_value()?, b.into_value()?);
            // Both numbers are scaled so that `b` is near 1. Otherwise the squares below could
            // overflow.
            let scale = (b.x.abs() + b.y.abs()).recip();
            let [a, b] = [a, b].map(|it| $plain { x: it.x * scale, y: it.y * scale });
            let factor = (b.x * b.x + b.y * b.y).recip();
            $make((a.x * b.x + a.y * b.y) * factor, (a.y * b.x - a.x * b.y) * factor)
        }

        /// The distance from zero.
        #[inline]
        pub fn $absolute(a: impl ByValue<$plain>) -> Result<$real> {
            a.into_value().map(|a| a.x.hypot(a.y))
        }

        /// `a * b + c`.
        #[inline]
        #[track_caller]
        pub fn $fma(
            a: impl ByValue<$plain>,
            b: impl ByValue<$plain>,
            c: impl ByValue<$plain>,
        ) -> Result<$view> {
            let (a, b, c) = (a.into_value()?, b.into_value()?, c.into_value()?);
            $make(a.x * b.x + c.x - a.y * b.y, a.x * b.y + c.y + a.y * b.x)
        }
    };
}

arithmetic!(f32, float2_raw, cuFloatComplex: make_cuFloatComplex cuCrealf cuCimagf cuConjf
    cuCaddf cuCsubf cuCmulf cuCdivf cuCabsf cuCfmaf);
arithmetic!(f64, double2_raw, cuDoubleComplex: make_cuDoubleComplex cuCreal cuCimag cuConj
    cuCadd cuCsub cuCmul cuCdiv cuCabs cuCfma);

pub use self::make_cuFloatComplex as make_cuComplex;

/// The same number in double precision.
#[inline]
#[track_caller]
pub fn cuComplexFloatToDouble(a: impl ByValue<float2_raw>) -> Result<cuDoubleComplex> {
    let a = a.into_value()?;
    make_cuDoubleComplex(a.x.into(), a.y.into())
}

/// The nearest number in single precision.
#[inline]
#[track_caller]
pub fn cuComplexDoubleToFloat(a: impl ByValue<double2_raw>) -> Result<cuFloatComplex> {
    let a = a.into_value()?;
    make_cuFloatComplex(a.x as f32, a.y as f32)
}
