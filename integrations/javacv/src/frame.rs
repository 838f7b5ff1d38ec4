//! An image, a stretch of sound or a piece of data, with its time.

use natptr::indexer::{Index, Indexer, Kind};
use natptr::{BytePointer, Error, ErrorKind, Result};

use crate::Buffer;
use crate::native::picture::{Picture, Shape};
use crate::native::sound::Sound;
use crate::native::{ff, invalid};

/// Java's `Frame.Type`.
#[allow(non_camel_case_types, missing_docs, reason = "these are Java's names")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame_Type {
    VIDEO,
    AUDIO,
    DATA,
    SUBTITLE,
    ATTACHMENT,
}

/// An image, a stretch of sound or a piece of data. It has memory of its own, which lasts until the last handle to
/// it is dropped or its scope ends.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Whether a decoder can start here.
    pub key_frame: bool,
    /// `I`, `P` or `B` for a decoded image.
    pub pict_type: char,
    /// In pixels.
    pub image_width: i32,
    /// In pixels.
    pub image_height: i32,
    /// The type of each value, such as [`DEPTH_UBYTE`](Self::DEPTH_UBYTE).
    pub image_depth: i32,
    /// The values of each pixel.
    pub image_channels: i32,
    /// The values from one row to the next.
    pub image_stride: i32,
    /// Empty where Java has `null`. The other planes of a planar format follow the limit of the first buffer.
    pub image: Vec<Buffer>,
    /// FFmpeg's format of the image, which Java keeps in `opaque`. With `AV_PIX_FMT_NONE`, 1, 2, 3 and 4 channels
    /// mean grey, NV21, BGR and RGBA.
    pub pixel_format: i32,
    /// In Hz.
    pub sample_rate: i32,
    /// The number of channels.
    pub audio_channels: i32,
    /// One buffer in which the channels take turns, or one for each channel. Empty where Java has `null`.
    pub samples: Vec<Buffer>,
    /// The bytes of a subtitle or of other data.
    pub data: Option<BytePointer>,
    /// The stream that it came from, or -1.
    pub stream_index: i32,
    /// The type of that stream.
    pub type_: Option<Frame_Type>,
    /// In microseconds.
    pub timestamp: i64,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            key_frame: false,
            pict_type: '\0',
            image_width: 0,
            image_height: 0,
            image_depth: 0,
            image_channels: 0,
            image_stride: 0,
            image: Vec::new(),
            pixel_format: ff::AV_PIX_FMT_NONE,
            sample_rate: 0,
            audio_channels: 0,
            samples: Vec::new(),
            data: None,
            stream_index: -1,
            type_: None,
            timestamp: 0,
        }
    }
}

/// The arguments of [`Frame::new`]: `()`, `(width, height, depth, channels)`, or those and a stride.
pub trait FrameForm {
    #[doc(hidden)]
    #[track_caller]
    fn make(self) -> Result<Frame>;
}

impl FrameForm for () {
    fn make(self) -> Result<Frame> {
        Ok(Frame::default())
    }
}

impl FrameForm for (i32, i32, i32, i32) {
    /// Each row starts at a multiple of eight bytes.
    fn make(self) -> Result<Frame> {
        let (width, height, depth, channels) = self;
        let per_word = 8 / Frame::pixel_size(depth).clamp(1, 8);
        let stride =
            width.saturating_mul(channels).saturating_add(per_word - 1) / per_word * per_word;
        (width, height, depth, channels, stride).make()
    }
}

impl FrameForm for (i32, i32, i32, i32, i32) {
    fn make(self) -> Result<Frame> {
        let (image_width, image_height, image_depth, image_channels, image_stride) = self;
        let mut frame = Frame {
            image_width,
            image_height,
            image_depth,
            image_channels,
            image_stride,
            ..Frame::default()
        };
        let [height, _, _, stride] = frame.dimensions()?;
        frame.image.push(Buffer::new(image_depth, height.saturating_mul(stride))?);
        Ok(frame)
    }
}

#[allow(missing_docs, reason = "each is a number of bits, which is negative for a signed integer")]
impl Frame {
    pub const DEPTH_BYTE: i32 = -8;
    pub const DEPTH_UBYTE: i32 = 8;
    pub const DEPTH_SHORT: i32 = -16;
    pub const DEPTH_USHORT: i32 = 16;
    pub const DEPTH_INT: i32 = -32;
    pub const DEPTH_LONG: i32 = -64;
    pub const DEPTH_FLOAT: i32 = 32;
    pub const DEPTH_DOUBLE: i32 = 64;
}

impl Frame {
    /// An empty frame, or one with a black image.
    #[track_caller]
    pub fn new(arguments: impl FrameForm) -> Result<Self> {
        arguments.make()
    }

    /// The bytes of one value of `depth`.
    pub fn pixel_size(depth: i32) -> i32 {
        (depth / 8).abs()
    }

    /// An indexer by row, column and channel. The wrong element type is an error.
    pub fn create_indexer<K: Kind>(&self) -> Result<Indexer<K>> {
        self.create_indexer_with(true)
    }

    /// Java's `createIndexer(direct)`.
    pub fn create_indexer_with<K: Kind>(&self, is_direct: bool) -> Result<Indexer<K>> {
        let ([height, width, channels, stride], buffer) = (self.dimensions()?, self.first_plane()?);
        let is_signed = matches!(
            self.image_depth,
            Self::DEPTH_BYTE | Self::DEPTH_SHORT | Self::DEPTH_INT | Self::DEPTH_LONG
        );
        let name = match buffer {
            Buffer::Byte(_) => ["UByte", "Byte"][usize::from(is_signed)],
            Buffer::Short(_) => ["UShort", "Short"][usize::from(is_signed)],
            Buffer::Int(_) => "Int",
            Buffer::Long(_) => "Long",
            Buffer::Float(_) => "Float",
            Buffer::Double(_) => "Double",
        };
        if K::NAME.strip_suffix("Indexer") != Some(name) {
            return Err(invalid(format!(
                "the elements are those of a {name}Indexer, and not of a {}",
                K::NAME
            )));
        }
        let index =
            Index::strided(&[height, width, channels], &[stride as isize, channels as isize, 1])?;
        let pointer = buffer.bytes()?.get_pointer_as(0)?;
        if is_direct {
            Indexer::create_with(&pointer, index)
        } else {
            Indexer::create_copy(&pointer, index)
        }
    }

    /// A copy with memory of its own, as in Java. `Clone::clone(&frame)` gives another handle to the same memory.
    #[allow(clippy::should_implement_trait, reason = "it is Java's name, and can fail")]
    #[track_caller]
    pub fn clone(&self) -> Result<Self> {
        let mut copy = Clone::clone(self);
        for buffer in copy.image.iter_mut().chain(&mut copy.samples) {
            *buffer = buffer.copy()?;
        }
        copy.data = self.data.clone().map(|data| Buffer::from(data).copy()?.cast()).transpose()?;
        Ok(copy)
    }

    /// What the frame has.
    pub fn get_types(&self) -> Vec<Frame_Type> {
        let has = [!self.image.is_empty(), !self.samples.is_empty(), self.data.is_some()];
        let types = [Frame_Type::VIDEO, Frame_Type::AUDIO, Frame_Type::DATA].into_iter().zip(has);
        types.filter_map(|(kind, has)| has.then_some(kind)).collect()
    }

    /// Releases the memory now, for all handles to it.
    pub fn close(&self) {
        self.image.iter().chain(&self.samples).for_each(Buffer::close);
        self.data.iter().for_each(BytePointer::close);
    }

    /// The height, the width, the channels and the stride.
    pub(crate) fn dimensions(&self) -> Result<[usize; 4]> {
        let all @ [height, width, channels, stride] =
            [self.image_height, self.image_width, self.image_channels, self.image_stride];
        if all.iter().any(|&it| it < 0) || i64::from(width) * i64::from(channels) > stride.into() {
            return Err(invalid(format!(
                "an image cannot have {width}x{height}x{channels} values with a stride of {stride}"
            )));
        }
        Ok(all.map(|it| it as usize))
    }

    pub(crate) fn first_plane(&self) -> Result<&Buffer> {
        self.image
            .first()
            .ok_or_else(|| Error::new(ErrorKind::NullPointer, "the frame has no image"))
    }

    /// The first plane as bytes that cover all rows, and the bytes from one row to the next.
    #[cfg(any(feature = "opencv", feature = "tesseract"))]
    pub(crate) fn rows(&self) -> Result<(BytePointer, usize)> {
        let ([height, width, channels, stride], bytes) =
            (self.dimensions()?, self.first_plane()?.whole_bytes()?);
        let (size, len) = (Self::pixel_size(self.image_depth) as usize, bytes.read()?.len());
        let needed = (height.saturating_sub(1) * stride + width * channels).saturating_mul(size);
        match needed {
            0 => Err(invalid("the image is empty")),
            _ if needed > len => Err(Error::new(
                ErrorKind::OutOfBounds,
                format!("the image needs {needed} bytes, and has {len}"),
            )),
            _ => Ok((bytes, stride * size)),
        }
    }

    /// A frame with an image of bytes.
    pub(crate) fn of_image(mut image: BytePointer, shape: Shape, stride: i32) -> Result<Self> {
        image.set_limit(shape.height as usize * stride as usize);
        Ok(Self {
            image_width: shape.width,
            image_height: shape.height,
            image_depth: Self::DEPTH_UBYTE,
            image_channels: shape.pixel_bytes()?,
            image_stride: stride,
            image: vec![image.into()],
            pixel_format: shape.format,
            type_: Some(Frame_Type::VIDEO),
            ..Self::default()
        })
    }

    /// Lends the image to `read`. A `format` other than `AV_PIX_FMT_NONE` replaces the frame's own.
    pub(crate) fn with_picture<R>(
        &self,
        format: i32,
        read: impl FnOnce(&Picture<'_>) -> Result<R>,
    ) -> Result<R> {
        let (depth, channels) = (self.image_depth, self.image_channels);
        let mut stride = self.image_stride.saturating_mul(Self::pixel_size(depth));
        let format = match (
            [format, self.pixel_format].into_iter().find(|&it| it >= 0),
            depth.unsigned_abs(),
            channels,
        ) {
            (Some(format), ..) => format,
            (_, 8, 1) => ff::AV_PIX_FMT_GRAY8,
            (_, 8, 2) => ff::AV_PIX_FMT_NV21,
            (_, 8, 3) => ff::AV_PIX_FMT_BGR24,
            (_, 8, 4) => ff::AV_PIX_FMT_RGBA,
            (_, 16, 1) if cfg!(target_endian = "big") => ff::AV_PIX_FMT_GRAY16BE,
            (_, 16, 1) => ff::AV_PIX_FMT_GRAY16LE,
            _ => {
                return Err(invalid(format!(
                    "{channels} channels of the depth {depth} need a pixel format"
                )));
            }
        };
        // A camera's NV21 comes as a frame of two channels, whose stride is not that of a plane.
        if format == ff::AV_PIX_FMT_NV21 && channels == 2 {
            stride = self.image_width;
        }
        let (shape, bytes) = (
            Shape { width: self.image_width, height: self.image_height, format },
            self.first_plane()?.whole_bytes()?,
        );
        let bytes = bytes.read()?;
        read(&Picture::in_bytes(&bytes, shape, stride)?)
    }
}

/// Lends `planes` to `read`, unless they are empty.
pub(crate) fn with_sound(
    planes: &[Buffer],
    rate: i32,
    channels: i32,
    read: impl FnOnce(&Sound<'_>) -> Result<()>,
) -> Result<()> {
    let Some(depth) = planes.iter().find(|plane| !plane.is_empty()).map(Buffer::depth) else {
        return Ok(());
    };
    if planes.iter().any(|plane| plane.depth() != depth) {
        return Err(invalid("the buffers of samples have different types"));
    }
    let pointers = planes.iter().map(Buffer::bytes).collect::<Result<Vec<_>>>()?;
    let guards = pointers.iter().map(BytePointer::read).collect::<Result<Vec<_>>>()?;
    read(&Sound::in_bytes(
        &guards.iter().map(|guard| &guard[..]).collect::<Vec<_>>(),
        depth,
        rate,
        channels,
    )?)
}
