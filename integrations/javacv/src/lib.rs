//! JavaCV's classes on natptr, with no JVM. docs/javacv.md is the guide.
//!
//! ```no_run
//! use javacv::*;
//!
//! let mut grabber = FFmpegFrameGrabber::new("clip.mp4");
//! grabber.start()?;
//! let mut recorder = FFmpegFrameRecorder::new(("small.mp4", 320, 180, grabber.get_audio_channels()));
//! recorder.set_frame_rate(grabber.get_frame_rate()).start()?;
//! while let Some(frame) = grabber.grab()? {
//!     recorder.record(&frame)?;
//! }
//! recorder.close()?;
//! # natptr::Result::<()>::Ok(())
//! ```

mod buffer;
mod convert;
mod filter;
mod frame;
mod grabber;
mod memory;
mod native;
mod recorder;
mod settings;
mod streams;

/// The bindings of the presets, by their Java packages.
pub use presets::org;

pub use self::buffer::Buffer;
pub use self::convert::*;
pub use self::filter::{FFmpegFrameFilter, FilterForm};
pub use self::frame::{Frame, Frame_Type, FrameForm};
#[cfg(feature = "opencv")]
pub use self::grabber::capture::{CaptureSource, OpenCVFrameGrabber};
pub use self::grabber::{FFmpegFrameGrabber, ImageMode, SampleMode};
pub use self::native::input::FormatContext;
pub use self::native::log::FFmpegLogCallback;
pub use self::native::packet::Packet;
pub use self::recorder::{FFmpegFrameRecorder, RecorderForm};
pub use self::streams::{Source, Target};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/javacv.md")]
mod guide {}

/// FFmpeg's options, or metadata.
pub type Options = std::collections::BTreeMap<String, String>;
