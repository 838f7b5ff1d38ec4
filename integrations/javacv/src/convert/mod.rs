//! Frames as the images of other libraries.

#[cfg(feature = "image")]
mod image;
#[cfg(feature = "tesseract")]
mod leptonica;
#[cfg(feature = "opencv")]
pub(crate) mod opencv;

#[cfg(feature = "image")]
pub use self::image::ImageFrameConverter;
#[cfg(feature = "tesseract")]
pub use self::leptonica::LeptonicaFrameConverter;
#[cfg(feature = "opencv")]
pub use self::opencv::{
    OpenCVFrameConverter, OpenCVFrameConverter_ToIplImage, OpenCVFrameConverter_ToMat,
};

/// What the converter `C` takes: a reference to a frame, or to its other type.
pub trait Convertible<C> {
    /// What it becomes.
    type Output;

    #[doc(hidden)]
    #[track_caller]
    fn convert(self, converter: &C) -> natptr::Result<Self::Output>;
}
