//! Sound: the conversion between formats, rates and channels, and a queue that cuts it into a codec's frames.

use std::marker::PhantomData;

use natptr::ffi::NULL;
use natptr::jars::Class;
use natptr::{PointerPointer, Result};

use super::raw_frame::RawFrame;
use super::{allocated, check, ff, invalid, text};
use crate::Buffer;

/// The most that FFmpeg's resampler takes.
const MOST_CHANNELS: i32 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Audio {
    pub(crate) format: i32,
    pub(crate) rate: i32,
    pub(crate) channels: i32,
}

impl Audio {
    /// The number of planes, and the values that one sample has in each.
    fn planes(self) -> Result<(usize, usize)> {
        if !(1..=MOST_CHANNELS).contains(&self.channels) || self.rate <= 0 {
            return Err(invalid(format!(
                "sound cannot have {} channels at {} Hz",
                self.channels, self.rate
            )));
        }
        // SAFETY: this looks a number up.
        let is_planar = unsafe { ff::av_sample_fmt_is_planar(self.format) }? != 0;
        Ok(if is_planar { (self.channels as usize, 1) } else { (1, self.channels as usize) })
    }

    /// Java's type for one value.
    fn depth(self) -> Result<i32> {
        // SAFETY: this looks a number up.
        let packed = unsafe { ff::av_get_packed_sample_fmt(self.format) }?;
        let found = DEPTHS.into_iter().find(|&(_, [format, _])| format == packed);
        found
            .map(|(depth, _)| depth)
            .ok_or_else(|| invalid(format!("{} is no sample format", self.format)))
    }

    /// How a filter's source is told this.
    pub(crate) fn describe(self) -> Result<String> {
        // SAFETY: the layout is filled before it is read, and the name is null or a static string.
        unsafe {
            let (name, mask) =
                (text(&ff::av_get_sample_fmt_name(self.format)?), layout(self.channels)?.u_mask()?);
            let layout = if mask == 0 {
                format!("channels={}", self.channels)
            } else {
                format!("channel_layout={mask:#x}")
            };
            Ok(format!("time_base=1/{0}:sample_rate={0}:sample_fmt={name}:{layout}", self.rate))
        }
    }
}

/// The packed and the planar format for each of `Frame`'s depths.
const DEPTHS: [(i32, [i32; 2]); 6] = [
    (crate::Frame::DEPTH_UBYTE, [ff::AV_SAMPLE_FMT_U8, ff::AV_SAMPLE_FMT_U8P]),
    (crate::Frame::DEPTH_SHORT, [ff::AV_SAMPLE_FMT_S16, ff::AV_SAMPLE_FMT_S16P]),
    (crate::Frame::DEPTH_INT, [ff::AV_SAMPLE_FMT_S32, ff::AV_SAMPLE_FMT_S32P]),
    (crate::Frame::DEPTH_LONG, [ff::AV_SAMPLE_FMT_S64, ff::AV_SAMPLE_FMT_S64P]),
    (crate::Frame::DEPTH_FLOAT, [ff::AV_SAMPLE_FMT_FLT, ff::AV_SAMPLE_FMT_FLTP]),
    (crate::Frame::DEPTH_DOUBLE, [ff::AV_SAMPLE_FMT_DBL, ff::AV_SAMPLE_FMT_DBLP]),
];

/// The usual layout for so many channels. It has no memory of its own to free.
fn layout(channels: i32) -> Result<ff::AVChannelLayout> {
    // SAFETY: FFmpeg fills the new struct.
    unsafe {
        let layout = ff::AVChannelLayout::new(())?;
        ff::av_channel_layout_default(&layout, channels).map(|()| layout)
    }
}

/// Sound to read.
pub(crate) struct Sound<'a> {
    pub(crate) audio: Audio,
    pub(crate) count: i32,
    planes: Vec<*const u8>,
    /// Which speaker each channel is for, if that is known.
    frame: Option<&'a RawFrame>,
    _memory: PhantomData<&'a [u8]>,
}

impl<'a> Sound<'a> {
    /// Sound in one plane, or in one for each channel, with values of `depth`.
    pub(crate) fn in_bytes(
        planes: &[&'a [u8]],
        depth: i32,
        rate: i32,
        channels: i32,
    ) -> Result<Self> {
        let formats =
            DEPTHS.into_iter().find(|&(it, _)| it == depth).map_or([-1; 2], |(_, formats)| formats);
        let audio = Audio { format: formats[usize::from(planes.len() > 1)], rate, channels };
        let ((needed, values), len) =
            (audio.planes()?, planes.first().map_or(0, |plane| plane.len()));
        let sample_bytes = values * crate::Frame::pixel_size(audio.depth()?) as usize;
        if planes.len() != needed
            || planes.iter().any(|it| it.len() != len)
            || len % sample_bytes != 0
        {
            let lens: Vec<_> = planes.iter().map(|plane| plane.len()).collect();
            return Err(invalid(format!(
                "buffers of {lens:?} bytes are not whole samples of {channels} channels"
            )));
        }
        let count = i32::try_from(len)
            .map_err(|_| invalid("2 GiB of samples are too many at once"))?
            / sample_bytes as i32;
        let planes = planes.iter().map(|plane| plane.as_ptr()).collect();
        Ok(Self { audio, count, planes, frame: None, _memory: PhantomData })
    }

    pub(crate) fn of(frame: &'a RawFrame) -> Result<Self> {
        // SAFETY: the frame is live, and has an address for each plane.
        unsafe {
            let raw = &frame.0;
            let audio = Audio {
                format: raw.format()?,
                rate: raw.sample_rate()?,
                channels: raw.ch_layout()?.nb_channels()?,
            };
            let planes = std::slice::from_raw_parts(
                raw.extended_data()?.as_ptr()?.cast(),
                audio.planes()?.0,
            )
            .to_vec();
            Ok(Self {
                audio,
                count: raw.nb_samples()?,
                planes,
                frame: Some(frame),
                _memory: PhantomData,
            })
        }
    }

    fn table(&self) -> PointerPointer {
        super::table(self.planes.as_ptr())
    }
}

/// Converts sound. With another rate it holds the last few samples back, until more come or it is drained.
pub(crate) struct Resampler {
    context: ff::SwrContext,
    prepared_for: Option<(Audio, Audio)>,
}

impl Resampler {
    pub(crate) fn new() -> Self {
        Self { context: ff::SwrContext::null(), prepared_for: None }
    }

    /// The most samples that `from` and those held back can become.
    fn prepare(&mut self, from: &Sound<'_>, to: Audio) -> Result<i32> {
        // SAFETY: the context is null or ours, and the layouts are live.
        unsafe {
            if self.prepared_for != Some((from.audio, to)) {
                self.prepared_for = None;
                to.planes()?;
                let known = from.frame.map(|frame| frame.0.ch_layout()).transpose()?;
                let source = known.map_or_else(|| layout(from.audio.channels), Ok)?;
                // With as many channels, none is mixed into another.
                let target = if to.channels == from.audio.channels {
                    Clone::clone(&source)
                } else {
                    layout(to.channels)?
                };
                let Audio { format, rate, .. } = from.audio;
                let options = (
                    &mut self.context,
                    &target,
                    to.format,
                    to.rate,
                    &source,
                    format,
                    rate,
                    0,
                    NULL,
                );
                check("converting sound", ff::swr_alloc_set_opts2(options)?)?;
                check("converting sound", ff::swr_init(&self.context)?)?;
                self.prepared_for = Some((from.audio, to));
            }
            check("converting sound", ff::swr_get_out_samples(&self.context, from.count)?)
        }
    }

    /// # Safety
    /// The context is prepared for `from`, and `to` has room for `room` samples.
    unsafe fn convert(
        &mut self,
        from: Option<&Sound<'_>>,
        to: &PointerPointer,
        room: i32,
    ) -> Result<i32> {
        let (source, count) = from.map_or((PointerPointer::null(), 0), |it| (it.table(), it.count));
        // SAFETY: the caller promises the same.
        check("converting sound", unsafe {
            ff::swr_convert((&self.context, to, room, &source, count))
        }?)
    }

    /// The sound in natptr's memory, with a buffer for each plane.
    pub(crate) fn export(&mut self, from: &Sound<'_>, to: Audio) -> Result<Vec<Buffer>> {
        let (room, (planes, values)) = (self.prepare(from, to)?, to.planes()?);
        // SIMD writes whole vectors.
        let len = room as usize * values + crate::memory::PADDING;
        let mut buffers =
            (0..planes).map(|_| Buffer::new(to.depth()?, len)).collect::<Result<Vec<_>>>()?;
        let starts = buffers.iter().map(|it| it.bytes()?.as_ptr()).collect::<Result<Vec<_>>>()?;
        // SAFETY: the buffers have that room, and nothing else knows them yet.
        let count = unsafe { self.convert(Some(from), &super::table(starts.as_ptr()), room) }?;
        buffers.iter_mut().for_each(|buffer| buffer.truncate(count as usize * values));
        Ok(buffers)
    }

    /// Fills `frame` with the sound, or with `None` with what was held back. Says whether that gave any.
    pub(crate) fn import(
        &mut self,
        from: Option<&Sound<'_>>,
        to: Audio,
        frame: &mut RawFrame,
    ) -> Result<bool> {
        // SAFETY: the context is prepared, and the frame has memory for `room` samples.
        unsafe {
            let room = match from {
                Some(from) => self.prepare(from, to)?,
                None if self.prepared_for.is_some_and(|(_, it)| it == to) => {
                    ff::swr_get_out_samples(&self.context, 0)?
                }
                None => return Ok(false),
            };
            make_room(frame, to, room.max(1))?;
            let count = self.convert(from, &frame.0.extended_data()?, room.max(0))?;
            frame.0.set_nb_samples(count).map(|_| count > 0)
        }
    }
}

impl Drop for Resampler {
    fn drop(&mut self) {
        // SAFETY: the context is null or ours.
        _ = unsafe { ff::swr_free(&mut self.context) };
    }
}

fn make_room(frame: &mut RawFrame, audio: Audio, count: i32) -> Result<()> {
    frame.clear()?;
    // SAFETY: the frame is ours, and blank.
    unsafe {
        let frame =
            frame.0.set_format(audio.format)?.set_sample_rate(audio.rate)?.set_nb_samples(count)?;
        ff::av_channel_layout_default(&frame.ch_layout()?, audio.channels)?;
        check("allocating sound", ff::av_frame_get_buffer(frame, 0)?).map(drop)
    }
}

/// Samples of one kind, which leave in the order in which they came.
pub(crate) struct Queue(ff::AVAudioFifo, Audio);

impl Queue {
    pub(crate) fn new(audio: Audio) -> Result<Self> {
        // SAFETY: this takes numbers, and checks them.
        Ok(Self(
            allocated(unsafe { ff::av_audio_fifo_alloc(audio.format, audio.channels, 1) }?)?,
            audio,
        ))
    }

    pub(crate) fn len(&self) -> Result<i32> {
        // SAFETY: the queue is ours.
        unsafe { ff::av_audio_fifo_size(&self.0) }
    }

    pub(crate) fn push(&mut self, sound: &Sound<'_>) -> Result<()> {
        (sound.audio == self.1)
            .then_some(())
            .ok_or_else(|| invalid("the sound is of another kind"))?;
        // SAFETY: the sound has so many samples of the queue's kind.
        check("queueing sound", unsafe {
            ff::av_audio_fifo_write((&self.0, &sound.table(), sound.count))
        }?)
        .map(drop)
    }

    pub(crate) fn pop(&mut self, count: i32, frame: &mut RawFrame) -> Result<()> {
        let count = count.min(self.len()?);
        make_room(frame, self.1, count)?;
        // SAFETY: the frame has room for so many samples of the queue's kind.
        check("queueing sound", unsafe {
            ff::av_audio_fifo_read((&self.0, &frame.0.extended_data()?, count))
        }?)
        .map(drop)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours.
        _ = unsafe { ff::av_audio_fifo_free(&self.0) };
    }
}
