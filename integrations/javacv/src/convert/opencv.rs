//! Frames as OpenCV's `Mat` and `IplImage`, without a copy.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use natptr::jars::Class;
use natptr::{BytePointer, Error, ErrorKind, Pointer, Result};
use presets::org::bytedeco::opencv::global::opencv_core::*;
use presets::org::bytedeco::opencv::opencv_core::{IplImage, Mat};

use super::Convertible;
use crate::memory::{anchor, lend};
use crate::native::{ff, invalid, unscoped};
use crate::{Buffer, Frame};

/// `Frame`'s depths, in the order of OpenCV's `CV_8U` to `CV_64F`.
const DEPTHS: [i32; 7] = [
    Frame::DEPTH_UBYTE,
    Frame::DEPTH_BYTE,
    Frame::DEPTH_USHORT,
    Frame::DEPTH_SHORT,
    Frame::DEPTH_INT,
    Frame::DEPTH_FLOAT,
    Frame::DEPTH_DOUBLE,
];

/// Converts between a frame and `T`, which is `Mat` or `IplImage`. Both then have the same pixels, and either keeps
/// them alive.
#[derive(Debug)]
pub struct OpenCVFrameConverter<T>(PhantomData<fn() -> T>);

/// Java's `OpenCVFrameConverter.ToMat`.
#[allow(non_camel_case_types)]
pub type OpenCVFrameConverter_ToMat = OpenCVFrameConverter<Mat>;
/// Java's `OpenCVFrameConverter.ToIplImage`.
#[allow(non_camel_case_types)]
pub type OpenCVFrameConverter_ToIplImage = OpenCVFrameConverter<IplImage>;

impl<T> OpenCVFrameConverter<T> {
    /// # Safety
    /// As for any call of OpenCV: the objects that the converter takes and gives are used as OpenCV's, and no guard
    /// is open on the pixels of one while the other is used.
    pub unsafe fn new() -> Self {
        Self(PhantomData)
    }

    /// A frame as a `T`, or a `Mat` or an `IplImage` as a frame. A frame without an image gives a null `T`.
    #[track_caller]
    pub fn convert<F: Convertible<Self>>(&self, from: F) -> Result<F::Output> {
        from.convert(self)
    }

    /// The frame as a `Mat`, which is null if the frame has no image.
    #[track_caller]
    pub fn convert_to_mat(&self, frame: &Frame) -> Result<Mat> {
        let Some((pixels, step)) = pixels_of(frame)? else { return Ok(Mat::null()) };
        let depth = DEPTHS
            .iter()
            .position(|&it| it == frame.image_depth)
            .filter(|_| (1..=CV_CN_MAX).contains(&frame.image_channels));
        let depth = depth.ok_or_else(|| unsupported(frame.image_depth, frame.image_channels))?;
        let kind = depth as i32 + ((frame.image_channels - 1) << CV_CN_SHIFT);
        // SAFETY: the pixels cover these rows, and the `Mat` keeps them.
        unsafe {
            Mat::new((
                frame.image_height,
                frame.image_width,
                kind,
                &pixels.cast::<Pointer>(),
                step as i64,
            ))
        }
    }

    /// The frame as an `IplImage`, which is null if the frame has no image.
    #[track_caller]
    pub fn convert_to_ipl_image(&self, frame: &Frame) -> Result<IplImage> {
        let Some((pixels, step)) = pixels_of(frame)? else { return Ok(IplImage::null()) };
        let (depth, channels) = (frame.image_depth, frame.image_channels);
        if !DEPTHS.contains(&depth) || !(1..=4).contains(&channels) {
            return Err(unsupported(depth, channels));
        }
        let depth = if depth < 0 { IPL_DEPTH_SIGN | -depth } else { depth };
        let len = i32::try_from(step * frame.image_height as usize)
            .map_err(|_| invalid("an IplImage has at most 2 GiB"))?;
        // SAFETY: the pixels cover these rows, and the header keeps them.
        unsafe {
            // A setter's argument is kept only until its release, so the header gets a pointer of its own.
            let pixels =
                unscoped(|| lend(pixels.as_ptr()?, pixels.read()?.len(), 0, anchor(&pixels)?))?;
            let image =
                IplImage::create_header((frame.image_width, frame.image_height, depth, channels))?;
            image.set_image_data(&pixels)?.set_width_step(step as i32)?.set_image_size(len)?;
            Ok(image)
        }
    }
}

fn unsupported(depth: i32, channels: i32) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("a frame and OpenCV cannot both have {channels} channels of the depth {depth}"),
    )
}

/// The frame's pixels, and the bytes from one row to the next.
fn pixels_of(frame: &Frame) -> Result<Option<(BytePointer, usize)>> {
    frame.image.first().map(|_| frame.rows()).transpose()
}

/// # Safety
/// `start` and the sizes describe an image that lives as long as `keeper`.
#[track_caller]
unsafe fn frame_over(
    start: *mut u8,
    [height, width, channels, depth]: [i32; 4],
    step: i64,
    keeper: impl Send + 'static,
) -> Result<Frame> {
    let size = i64::from(Frame::pixel_size(depth).max(1));
    let stride = i32::try_from(step / size).ok().filter(|_| step % size == 0);
    let image_stride =
        stride.ok_or_else(|| invalid(format!("a frame cannot have rows of {step} bytes")))?;
    let len = i64::from(height - 1) * step + i64::from(width) * i64::from(channels) * size;
    // SAFETY: the caller promises these rows. A region has no gap after its last one.
    let bytes = unsafe { lend(start, len.max(0) as usize, 0, keeper) }?;
    Ok(Frame {
        image_width: width,
        image_height: height,
        image_depth: depth,
        image_channels: channels,
        image_stride,
        image: vec![Buffer::over(&bytes, depth)?],
        pixel_format: ff::AV_PIX_FMT_NONE,
        ..Frame::default()
    })
}

/// A null or an empty `Mat` gives a frame without an image.
///
/// # Safety
/// `mat` is null, released or valid.
#[track_caller]
pub(crate) unsafe fn frame_of(mat: &Mat) -> Result<Frame> {
    // SAFETY: a second header keeps the pixels, even when `mat` gets new ones or is released.
    unsafe {
        if mat.empty().or_else(|error| {
            if error.kind() == ErrorKind::NullPointer { Ok(true) } else { Err(error) }
        })? {
            return Ok(Frame::default());
        }
        let (header, depth) = (unscoped(|| Mat::new(mat))?, mat.depth()?);
        let depth = *DEPTHS.get(depth as usize).ok_or_else(|| unsupported(depth, 1))?;
        if header.dims()? > 2 {
            return Err(Error::new(ErrorKind::Unsupported, "a frame has only two dimensions"));
        }
        let (start, step) = (header.data()?.as_ptr()?, header.step1(0)? * header.elem_size1()?);
        frame_over(start, [header.rows()?, header.cols()?, header.channels()?, depth], step, header)
    }
}

impl Convertible<OpenCVFrameConverter_ToMat> for &Frame {
    type Output = Mat;

    fn convert(self, converter: &OpenCVFrameConverter_ToMat) -> Result<Mat> {
        converter.convert_to_mat(self)
    }
}

impl Convertible<OpenCVFrameConverter_ToIplImage> for &Frame {
    type Output = IplImage;

    fn convert(self, converter: &OpenCVFrameConverter_ToIplImage) -> Result<IplImage> {
        converter.convert_to_ipl_image(self)
    }
}

impl<T> Convertible<OpenCVFrameConverter<T>> for &Mat {
    type Output = Frame;

    fn convert(self, _: &OpenCVFrameConverter<T>) -> Result<Frame> {
        // SAFETY: the converter's maker vouches for the object.
        unsafe { frame_of(self) }
    }
}

impl<T> Convertible<OpenCVFrameConverter<T>> for &IplImage {
    type Output = Frame;

    fn convert(self, _: &OpenCVFrameConverter<T>) -> Result<Frame> {
        // SAFETY: the converter's maker vouches for the object, which the anchor keeps even after its release.
        unsafe {
            let keeper = anchor(self)?;
            let depth = if self.depth()? < 0 { -(self.depth()? & i32::MAX) } else { self.depth()? };
            let sizes = [self.height()?, self.width()?, self.n_channels()?, depth];
            frame_over(self.image_data()?.as_ptr()?, sizes, self.width_step()?.into(), keeper)
        }
    }
}
