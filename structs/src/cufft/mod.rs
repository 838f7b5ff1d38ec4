//! cuFFT and its FFTW interface, for Fourier transforms, under their C names.

mod plans;
#[rustfmt::skip]
mod sys;

pub use self::plans::own_plan;
pub use self::sys::*;
