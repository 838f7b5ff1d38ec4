//! Pictures: where their planes lie, and the conversion between formats and sizes.

use std::marker::PhantomData;

use natptr::ffi::NULL;
use natptr::jars::Class;
use natptr::{BytePointer, Error, ErrorKind, IntPointer, Result};

use super::raw_frame::RawFrame;
use super::{check, ff, invalid, text};
use crate::memory::{PADDING, Recycler, lend};

/// Rows start at multiples of this, for SIMD's sake.
const ROW_ALIGNMENT: i32 = 64;
const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    pub(crate) width: i32,
    pub(crate) height: i32,
    pub(crate) format: i32,
}

impl Shape {
    /// The bytes that `width` pixels take in the first plane.
    fn row_bytes(self, width: i32) -> Result<i32> {
        // SAFETY: this computes on numbers.
        self.checked(unsafe { ff::av_image_get_linesize(self.format, width, 0) }?)
    }

    fn checked(self, status: i32) -> Result<i32> {
        let Self { width, height, format } = self;
        check(format_args!("laying out {width}x{height} pixels of the format {format}"), status)
    }

    /// The whole bytes of one pixel in the first plane.
    pub(crate) fn pixel_bytes(self) -> Result<i32> {
        Ok((self.row_bytes(16)? / 16).max(1))
    }

    /// The least stride that has whole pixels and aligned rows.
    fn aligned_stride(self) -> Result<i32> {
        let mut step = 1;
        loop {
            let bytes = self.row_bytes(self.width.saturating_add(step - 1) & -step)?;
            if bytes % ROW_ALIGNMENT == 0 || step == ROW_ALIGNMENT {
                return Ok(bytes);
            }
            step *= 2;
        }
    }

    /// Planes that follow each other. The first has `stride`, and the others are as wide in proportion.
    fn lay_out(self, stride: i32) -> Result<Layout> {
        let least = self.row_bytes(self.width)?;
        if self.width <= 0 || self.height <= 0 || stride < least {
            let Self { width, height, .. } = self;
            return Err(invalid(format!(
                "an image of {width}x{height} pixels cannot have rows of {stride} bytes"
            )));
        }
        let (mut strides, padded) = ([0; 4], (stride / self.pixel_bytes()?).max(self.width));
        let (mut sizes, mut layout) = ([0_i64; 4], Layout { strides, offsets: [None; 4], len: 0 });
        // SAFETY: each array has the four elements that FFmpeg uses.
        unsafe {
            self.checked(ff::av_image_check_size(self.width, self.height, 0, NULL)?)?;
            self.checked(ff::av_image_fill_linesizes((&mut strides[..], self.format, padded))?)?;
            strides[0] = stride;
            let wide = strides.map(i64::from);
            let [sizes_at, wide_at] = [sizes.as_mut_ptr().cast_const(), wide.as_ptr()]
                .map(natptr::SizeTPointer::from_ptr);
            self.checked(ff::av_image_fill_plane_sizes(
                &sizes_at,
                self.format,
                self.height,
                &wide_at,
            )?)?;
        }
        for (offset, size) in layout.offsets.iter_mut().zip(sizes).filter(|(_, size)| *size > 0) {
            *offset = Some(layout.len);
            layout.len += size as usize;
        }
        Ok(Layout { strides, ..layout })
    }
}

pub(crate) fn pixel_format_name(format: i32) -> Result<String> {
    // SAFETY: the result is null or a static string.
    unsafe { Ok(text(&ff::av_get_pix_fmt_name(format)?)) }
}

#[derive(Clone, Copy)]
struct Layout {
    strides: [i32; 4],
    offsets: [Option<usize>; 4],
    len: usize,
}

impl Layout {
    fn planes_at(&self, start: *const u8) -> [*const u8; 4] {
        self.offsets.map(|offset| offset.map_or(std::ptr::null(), |it| start.wrapping_add(it)))
    }
}

/// A picture to read.
pub(crate) struct Picture<'a> {
    pub(crate) shape: Shape,
    planes: [*const u8; 4],
    strides: [i32; 4],
    _copy: Option<Vec<u8>>,
    _memory: PhantomData<&'a [u8]>,
}

impl<'a> Picture<'a> {
    pub(crate) fn in_bytes(bytes: &'a [u8], shape: Shape, stride: i32) -> Result<Self> {
        let layout = shape.lay_out(stride)?;
        // A region of a larger image has no gap after its last row.
        let gap =
            if layout.offsets[1].is_none() { stride - shape.row_bytes(shape.width)? } else { 0 };
        let Some(bytes) = bytes.get(..layout.len - gap as usize) else {
            let message = format!(
                "the image needs {} bytes, and has {}",
                layout.len - gap as usize,
                bytes.len()
            );
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        };
        // FFmpeg reads whole vectors past the end, and drops the surplus. That is harmless within a page.
        let end = bytes.as_ptr_range().end.addr();
        let is_at_an_edge = (end - 1) / PAGE != (end + PADDING) / PAGE;
        let copy = is_at_an_edge.then(|| [bytes, &[0; PADDING]].concat());
        let planes = layout.planes_at(copy.as_deref().unwrap_or(bytes).as_ptr());
        Ok(Self { shape, planes, strides: layout.strides, _copy: copy, _memory: PhantomData })
    }

    pub(crate) fn of(frame: &'a RawFrame) -> Result<Self> {
        // SAFETY: the frame is live, and both arrays have more than four elements.
        unsafe {
            let frame = &frame.0;
            let shape =
                Shape { width: frame.width()?, height: frame.height()?, format: frame.format()? };
            let planes = frame.data()?.as_ptr()?.cast::<[*const u8; 4]>().read();
            let strides = frame.linesize()?.as_ptr()?.cast::<[i32; 4]>().read();
            Ok(Self { shape, planes, strides, _copy: None, _memory: PhantomData })
        }
    }
}

impl RawFrame {
    /// Hands a picture of one plane over to a pointer without a copy, with its stride. This frame is then blank.
    pub(crate) fn give_up_image(&mut self) -> Result<Option<(BytePointer, i32)>> {
        let Picture { shape, planes: [start, second, ..], strides: [stride, ..], .. } =
            Picture::of(self)?;
        let (row, len) =
            (shape.row_bytes(shape.width)?, shape.height as usize * stride.max(0) as usize);
        // SAFETY: the frame is ours. A writable one shares its buffer with nobody, and all rows lie in that.
        unsafe {
            if !second.is_null() || stride < row || ff::av_frame_is_writable(&self.0)? == 0 {
                return Ok(None);
            }
            let buffer = self.0.buf_at(0)?;
            if start.addr() + len > buffer.data()?.address() + buffer.size()? as usize {
                return Ok(None);
            }
            // FFmpeg never writes the gaps between the rows.
            for gap in (0..len).step_by(stride as usize) {
                start.cast_mut().add(gap + row as usize).write_bytes(0, (stride - row) as usize);
            }
            let is_counted = natptr::extend::service::is_metered(natptr::heap::Heap::C);
            let (charged, owner) =
                (if is_counted { 0 } else { len }, std::mem::replace(self, Self::new()?));
            Ok(Some((lend(start.cast_mut(), len, charged, owner)?, stride)))
        }
    }
}

/// Converts pictures, and keeps what it has prepared for the last one.
pub(crate) struct Scaler {
    context: ff::SwsContext,
    prepared_for: Option<(Shape, Shape, i32)>,
    memory: Recycler,
    layout: Option<(Shape, Layout)>,
}

impl Scaler {
    pub(crate) fn new() -> Self {
        Self {
            context: ff::SwsContext::null(),
            prepared_for: None,
            memory: Recycler::default(),
            layout: None,
        }
    }

    /// The picture in natptr's memory, with its stride in bytes.
    pub(crate) fn export(
        &mut self,
        from: &Picture<'_>,
        to: Shape,
        flags: i32,
    ) -> Result<(BytePointer, i32)> {
        let known = self.layout.filter(|(shape, _)| *shape == to).map(|(_, layout)| Ok(layout));
        let layout = known.unwrap_or_else(|| to.lay_out(to.aligned_stride()?))?;
        self.layout = Some((to, layout));
        let image = self.memory.take(layout.len)?;
        let mut bytes = image.write()?;
        // SAFETY: the guard has the layout's bytes, and the recycler adds the padding.
        unsafe {
            self.convert(from, to, flags, layout.planes_at(bytes.as_mut_ptr()), layout.strides)
        }?;
        drop(bytes);
        Ok((image, layout.strides[0]))
    }

    /// Fills `frame` with the picture. It keeps its memory, unless a codec or a filter still uses that.
    pub(crate) fn import(
        &mut self,
        from: &Picture<'_>,
        to: Shape,
        flags: i32,
        frame: &mut RawFrame,
    ) -> Result<()> {
        // SAFETY: the frame is ours. Afterwards it has memory of its own for that shape.
        unsafe {
            if ff::av_frame_is_writable(&frame.0)? == 0 || Picture::of(frame)?.shape != to {
                frame.clear()?;
                frame.0.set_width(to.width)?.set_height(to.height)?.set_format(to.format)?;
                to.checked(ff::av_frame_get_buffer(&frame.0, 0)?)?;
            }
            let Picture { planes, strides, .. } = Picture::of(frame)?;
            self.convert(from, to, flags, planes, strides)
        }
    }

    /// # Safety
    /// `planes` and `strides` describe writable memory for `to`, with padding after it.
    unsafe fn convert(
        &mut self,
        from: &Picture<'_>,
        to: Shape,
        flags: i32,
        planes: [*const u8; 4],
        strides: [i32; 4],
    ) -> Result<()> {
        let [source, target] = [&from.planes, &planes].map(|it| super::table(it.as_ptr()));
        let [source_strides, strides] =
            [&from.strides, &strides].map(|it| IntPointer::from_ptr(it.as_ptr()));
        let Shape { width, height, format } = from.shape;
        // SAFETY: a picture describes readable memory, and the context is prepared for both shapes.
        unsafe {
            if from.shape == to {
                return ff::av_image_copy((
                    &target,
                    &strides,
                    &source,
                    &source_strides,
                    format,
                    width,
                    height,
                ));
            }
            // A context would carry its dithering over to the next picture, so that still parts flicker.
            let is_dithered = [ff::AV_PIX_FMT_RGB8, ff::AV_PIX_FMT_BGR8].contains(&to.format);
            if is_dithered || self.prepared_for != Some((from.shape, to, flags)) {
                self.prepared_for = None;
                ff::sws_free_context(&mut self.context)?;
                let algorithm = if flags == 0 { ff::SWS_BILINEAR } else { flags };
                let none = &natptr::DoublePointer::null();
                self.context = ff::sws_getContext((
                    width, height, format, to.width, to.height, to.format, algorithm, NULL, NULL,
                    none,
                ))?;
                if self.context.is_null() {
                    let (names, cause) =
                        ([format, to.format].map(pixel_format_name), super::log::take_complaint());
                    let [source, target] = names.map(Result::unwrap_or_default);
                    return Err(invalid(format!(
                        "FFmpeg cannot convert {source} to {target}: {cause}"
                    )));
                }
                self.prepared_for = Some((from.shape, to, flags));
            }
            let status = ff::sws_scale((
                &self.context,
                &source,
                &source_strides,
                0,
                height,
                &target,
                &strides,
            ))?;
            check("converting a picture", status).map(drop)
        }
    }
}

impl Drop for Scaler {
    fn drop(&mut self) {
        // SAFETY: the context is null or ours.
        _ = unsafe { ff::sws_free_context(&mut self.context) };
    }
}
