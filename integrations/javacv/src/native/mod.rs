//! FFmpeg's objects as Rust values with a safe interface. Each owns its object, and frees it when it is dropped.

#![allow(unsafe_code)]

pub(crate) mod codec;
pub(crate) mod dictionary;
pub(crate) mod graph;
pub(crate) mod input;
pub(crate) mod io;
pub(crate) mod log;
pub(crate) mod output;
pub(crate) mod packet;
pub(crate) mod picture;
pub(crate) mod raw_frame;
pub(crate) mod sound;

use natptr::{BytePointer, Error, ErrorKind, PointerPointer, PointerScope, PointerType, Result};

pub(crate) use self::ff::{AV_NOPTS_VALUE, AVERROR_EOF};

pub(crate) mod ff {
    pub(crate) use presets::org::bytedeco::ffmpeg::global::{
        avcodec::*, avfilter::*, avformat::*, avutil::*, swresample::*, swscale::*,
    };
    pub(crate) use presets::org::bytedeco::ffmpeg::{
        avcodec::*, avfilter::*, avformat::*, avutil::*, swresample::*, swscale::*,
    };
}

pub(crate) const MICROS: i64 = 1_000_000;

pub(crate) fn frames_in(micros: i64, rate: f64) -> i32 {
    (micros as f64 * rate / MICROS as f64).round() as i32
}

/// A frame rate, a time base or an aspect ratio.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ratio(pub(crate) i32, pub(crate) i32);

impl Ratio {
    /// The nearest ratio whose terms are at most `most`.
    pub(crate) fn near(value: f64, most: i32) -> Result<Self> {
        // SAFETY: this computes on numbers, and the result is a whole `AVRational`.
        unsafe { Self::read(&ff::av_d2q(value, most)?) }
    }

    /// The nearest ratio that can say NTSC's rates exactly.
    pub(crate) fn of_rate(rate: f64) -> Result<Self> {
        Self::near(rate, 1_001_000)
    }

    unsafe fn read(ratio: &ff::AVRational) -> Result<Self> {
        // SAFETY: the caller passes a live `AVRational`.
        unsafe { Ok(Self(ratio.num()?, ratio.den()?)) }
    }

    unsafe fn write(self, ratio: &ff::AVRational) -> Result<()> {
        // SAFETY: the caller passes a live `AVRational`.
        unsafe { ratio.set_num(self.0)?.set_den(self.1).map(drop) }
    }

    /// `None` if FFmpeg does not know the ratio.
    pub(crate) fn value(self) -> Option<f64> {
        (self.0 != 0 && self.1 != 0).then(|| f64::from(self.0) / f64::from(self.1))
    }

    pub(crate) fn inverse(self) -> Self {
        Self(self.1, self.0)
    }

    /// So many ticks of this time base, in whole microseconds.
    pub(crate) fn micros(self, ticks: i64) -> i64 {
        let micros = i128::from(ticks) * i128::from(MICROS) * i128::from(self.0);
        micros.checked_div(self.1.into()).unwrap_or(0).clamp(i64::MIN.into(), i64::MAX.into())
            as i64
    }
}

/// Turns a negative status into an error, with FFmpeg's text and what FFmpeg has logged about it.
pub(crate) fn check(what: impl std::fmt::Display, status: i32) -> Result<i32> {
    if status < 0 { Err(failure(what, status)) } else { Ok(status) }
}

#[cold]
pub(crate) fn failure(what: impl std::fmt::Display, status: i32) -> Error {
    let mut buffer = [0_u8; 128];
    // SAFETY: the buffer has that length.
    _ = unsafe { ff::av_strerror((status, &mut buffer[..], 128_i64)) };
    let text = std::ffi::CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy();
    Error::status(&what.to_string(), status.into(), &text, &log::take_complaint())
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Whether a codec or a filter has nothing more to give, for now or for good.
fn is_dry(status: i32) -> Result<bool> {
    // SAFETY: this returns a constant.
    Ok(status == AVERROR_EOF || status == unsafe { ff::AVERROR_EAGAIN() }?)
}

fn allocated<P: PointerType>(object: P) -> Result<P> {
    match object.as_pointer().is_null() {
        true => Err(Error::new(ErrorKind::OutOfMemory, "FFmpeg could not allocate an object")),
        false => Ok(object),
    }
}

/// An array of addresses, for a call.
fn table<T>(start: *const T) -> PointerPointer {
    BytePointer::from_ptr(start).cast()
}

/// Makes a pointer that the caller's scope does not release.
pub(crate) fn unscoped<P: PointerType>(make: impl FnOnce() -> Result<P>) -> Result<P> {
    let _scope = PointerScope::open();
    make().inspect(|pointer| _ = pointer.as_pointer().retain_reference())
}

/// The text of a C string, which is empty for null.
unsafe fn text(string: &BytePointer) -> String {
    let Some(start) = string.as_ptr().ok().filter(|start| !start.is_null()) else {
        return String::new();
    };
    // SAFETY: the caller passes a terminated string.
    unsafe { std::ffi::CStr::from_ptr(start.cast()) }.to_string_lossy().into_owned()
}

/// Makes the devices known as formats. That loads several more libraries, so it waits until one is asked for.
fn register_devices() -> Result<()> {
    static DONE: std::sync::Mutex<bool> = std::sync::Mutex::new(false);
    let mut is_done = DONE.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    if !*is_done {
        // SAFETY: this takes no argument.
        unsafe { presets::org::bytedeco::ffmpeg::global::avdevice::avdevice_register_all() }?;
        *is_done = true;
    }
    Ok(())
}
