//! Decoders and encoders.

use natptr::extend::service::is_metered;
use natptr::ffi::NULL;
use natptr::heap::Heap;
use natptr::{Budget, Error, ErrorKind, Result};

use super::dictionary::Dictionary;
use super::input::FormatContext;
use super::packet::Packet;
use super::picture::Shape;
use super::raw_frame::RawFrame;
use super::sound::Audio;
use super::{AVERROR_EOF, Ratio, allocated, check, ff, is_dry, text};
use crate::Options;

/// One of the codecs that FFmpeg was built with.
pub(crate) struct Codec {
    codec: ff::AVCodec,
    pub(crate) id: i32,
    pub(crate) name: String,
}

impl Codec {
    /// The codec that has `name`, or without a name the usual one for `id`. It has to be of `kind`.
    pub(crate) fn find(name: &str, id: i32, kind: i32, encodes: bool) -> Result<Self> {
        // SAFETY: these look a name or a number up, and give null or a static.
        unsafe {
            let codec = match (name.is_empty(), encodes) {
                (true, true) => ff::avcodec_find_encoder(id),
                (true, false) => ff::avcodec_find_decoder(id),
                (false, true) => ff::avcodec_find_encoder_by_name(name),
                (false, false) => ff::avcodec_find_decoder_by_name(name),
            }?;
            if !codec.is_null() && codec.type_()? == kind {
                return Ok(Self { id: codec.id()?, name: text(&codec.name()?), codec });
            }
            let name = if name.is_empty() { text(&ff::avcodec_get_name(id)?) } else { name.into() };
            let status =
                if encodes { ff::AVERROR_ENCODER_NOT_FOUND } else { ff::AVERROR_DECODER_NOT_FOUND };
            let what = format!(
                "finding the {} codec {name:?}",
                text(&ff::av_get_media_type_string(kind)?)
            );
            Err(super::failure(what, status).with_kind(ErrorKind::Unsupported))
        }
    }

    /// The values that the codec allows for a setting. It is empty if there is no rule.
    ///
    /// # Safety
    /// `T` is the type of `setting`.
    unsafe fn allowed<T: Copy>(&self, setting: i32) -> Result<Vec<T>> {
        let (mut start, mut count) = (std::ptr::null::<T>(), [0]);
        let place = super::table(&raw mut start);
        // SAFETY: FFmpeg stores the address of a static array, and its length.
        unsafe {
            let count_at = natptr::IntPointer::from_ptr(count.as_mut_ptr());
            let status = ff::avcodec_get_supported_config((
                NULL,
                &self.codec,
                setting,
                0,
                &place,
                &count_at,
            ))?;
            check("asking a codec", status)?;
            Ok(if start.is_null() {
                Vec::new()
            } else {
                std::slice::from_raw_parts(start, count[0] as usize).to_vec()
            })
        }
    }

    pub(crate) fn frame_rates(&self) -> Result<Vec<Ratio>> {
        // SAFETY: an `AVRational` is two numbers.
        let rates = unsafe { self.allowed::<[i32; 2]>(ff::AV_CODEC_CONFIG_FRAME_RATE) }?;
        Ok(rates.into_iter().map(|[num, den]| Ratio(num, den)).collect())
    }

    /// The formats of its pixels or its samples.
    pub(crate) fn formats(&self) -> Result<Vec<i32>> {
        // SAFETY: the codec is a static, and either kind of format is a number.
        unsafe {
            let is_video = self.codec.type_()? == ff::AVMEDIA_TYPE_VIDEO;
            self.allowed(if is_video {
                ff::AV_CODEC_CONFIG_PIX_FORMAT
            } else {
                ff::AV_CODEC_CONFIG_SAMPLE_FORMAT
            })
        }
    }
}

pub(super) struct Context(pub(super) ff::AVCodecContext);

impl Context {
    fn new(codec: &Codec) -> Result<Self> {
        // SAFETY: the codec is a static.
        allocated(unsafe { ff::avcodec_alloc_context3(&codec.codec) }?).map(Self)
    }

    fn open(&self, codec: &Codec, options: &Options) -> Result<()> {
        let mut options = Dictionary::new(options)?;
        // SAFETY: the context is ours, and was made for this codec.
        unsafe {
            self.0.set_thread_count(0)?;
            // Threads that each work on a frame would allocate those frames outside the caller's budget.
            if is_metered(Heap::C) && Budget::current() != Budget::root() {
                self.0.set_thread_type(ff::AVCodecContext::FF_THREAD_SLICE)?;
            }
            let status = ff::avcodec_open2((&self.0, &codec.codec, &mut options.0))?;
            check(format_args!("opening the codec {:?}", codec.name), status).map(drop)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours.
        _ = unsafe { ff::avcodec_free_context(&mut self.0) };
    }
}

pub(crate) struct Decoder(Context);

impl Decoder {
    pub(crate) fn open(
        codec: &Codec,
        input: &FormatContext<'_>,
        index: i32,
        options: &Options,
    ) -> Result<Self> {
        let (context, stream) = (Context::new(codec)?, input.stream(index)?);
        // SAFETY: the context is ours, and the stream is live.
        check("copying a stream's parameters", unsafe {
            ff::avcodec_parameters_to_context(&context.0, &stream.codecpar()?)
        }?)?;
        context.open(codec, options).map(|()| Self(context))
    }

    /// Takes a packet, or `None` at the end. [`receive`](Self::receive) must have run dry.
    pub(crate) fn send(&mut self, packet: Option<&Packet>) -> Result<()> {
        // SAFETY: the context is open, and the packet is live.
        match unsafe { ff::avcodec_send_packet(&self.0.0, packet.map(|it| &it.0)) }? {
            AVERROR_EOF => Ok(()),
            status => check("decoding", status).map(drop),
        }
    }

    /// Fills `frame`, and says whether there was one.
    pub(crate) fn receive(&mut self, frame: &mut RawFrame) -> Result<bool> {
        // SAFETY: the context is open, and the frame is ours.
        let status = unsafe { ff::avcodec_receive_frame(&self.0.0, &frame.0) }?;
        Ok(status >= 0 || !is_dry(status)? && check("decoding", status)? >= 0)
    }

    /// Forgets what it has been sent.
    pub(crate) fn reset(&mut self) -> Result<()> {
        // SAFETY: the context is open.
        unsafe { ff::avcodec_flush_buffers(&self.0.0) }
    }
}

/// What an encoder takes.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Video { shape: Shape, aspect_ratio: Option<Ratio> },
    Audio(Audio),
}

pub(crate) struct Encoder {
    pub(super) context: Context,
    pub(crate) content: Content,
    pub(crate) time_base: Ratio,
}

impl Encoder {
    /// `settings` have the names of the fields that all codecs share, and `options` can replace them.
    pub(crate) fn open(
        codec: &Codec,
        content: Content,
        time_base: Ratio,
        settings: &[(&str, i64)],
        options: &Options,
    ) -> Result<Self> {
        let context = Context::new(codec)?;
        // SAFETY: the context is ours, and its opening checks these values.
        unsafe {
            let it = &context.0;
            time_base.write(&it.time_base()?)?;
            match content {
                Content::Video { shape, aspect_ratio } => {
                    it.set_width(shape.width)?
                        .set_height(shape.height)?
                        .set_pix_fmt(shape.format)?;
                    aspect_ratio
                        .map(|ratio| ratio.write(&it.sample_aspect_ratio()?))
                        .transpose()?;
                }
                Content::Audio(Audio { format, rate, channels }) => {
                    let bits = 8 * ff::av_get_bytes_per_sample(format)?;
                    it.set_sample_fmt(format)?
                        .set_sample_rate(rate)?
                        .set_bits_per_raw_sample(bits)?;
                    ff::av_channel_layout_default(&it.ch_layout()?, channels)?;
                }
            }
            for &(name, value) in settings {
                check(
                    format_args!("setting {name} to {value}"),
                    ff::av_opt_set_int((it, name, value, 0))?,
                )?;
            }
        }
        context.open(codec, options).map(|()| Self { context, content, time_base })
    }

    /// The samples that each frame but the last must have, or 0 if any number will do.
    pub(crate) fn samples_per_frame(&self) -> Result<i32> {
        // SAFETY: the context is ours.
        unsafe { self.context.0.frame_size() }
    }

    /// Takes a frame, or `None` at the end. [`receive`](Self::receive) must have run dry.
    pub(crate) fn send(&mut self, frame: Option<&mut RawFrame>) -> Result<()> {
        // SAFETY: the context is open, and the frame is of the kind that it reads.
        let status = unsafe {
            let it = &self.context.0;
            if let Some(frame) = &frame {
                let fits = match self.content {
                    Content::Video { .. } => {
                        let (width, height, format) = (it.width()?, it.height()?, it.pix_fmt()?);
                        super::picture::Picture::of(frame)?.shape == Shape { width, height, format }
                    }
                    Content::Audio(audio) => {
                        let (format, channels) = (it.sample_fmt()?, it.ch_layout()?.nb_channels()?);
                        super::sound::Sound::of(frame)?.audio == Audio { format, channels, ..audio }
                    }
                };
                if !fits {
                    return Err(Error::new(
                        ErrorKind::InvalidArgument,
                        "an option has changed what the encoder takes",
                    ));
                }
                frame.0.set_quality(it.global_quality()?)?;
            }
            ff::avcodec_send_frame(it, frame.map(|frame| &frame.0))?
        };
        check("encoding", status).map(drop)
    }

    /// Fills `packet`, and says whether there was one.
    pub(crate) fn receive(&mut self, packet: &mut Packet) -> Result<bool> {
        // SAFETY: the context is open, and the packet is ours.
        let status = unsafe { ff::avcodec_receive_packet(&self.context.0, &packet.0) }?;
        Ok(status >= 0 || !is_dry(status)? && check("encoding", status)? >= 0)
    }
}
