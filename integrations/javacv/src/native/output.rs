//! An open output, which takes packets.

use natptr::ffi::NULL;
use natptr::jars::Class;
use natptr::{Budget, Error, ErrorKind, IntPointer, Result};

use super::codec::{Content, Encoder};
use super::dictionary::Dictionary;
use super::input::FormatContext;
use super::io::Io;
use super::packet::Packet;
use super::{Ratio, allocated, check, ff, invalid, log, register_devices};
use crate::Options;
use crate::streams::Stream;

#[derive(PartialEq)]
enum Stage {
    Planned,
    Writing,
    Ended,
}

pub(crate) struct Output<'a> {
    context: ff::AVFormatContext,
    name: String,
    io: Option<Io<'a>>,
    /// What FFmpeg has opened for the name.
    file: ff::AVIOContext,
    stage: Stage,
    /// The ids of the format's usual codecs.
    pub(crate) video_codec: i32,
    pub(crate) audio_codec: i32,
    pub(crate) needs_global_header: bool,
}

fn find_format(format: &str, name: &str) -> Result<ff::AVOutputFormat> {
    // SAFETY: this looks names up.
    let guess = |format: &str, name: &str| unsafe {
        let [format, name] = [format, name].map(|it| Some(it).filter(|it| !it.is_empty()));
        Ok::<_, Error>(
            Some(ff::av_guess_format((format, name, None::<&str>))?).filter(|it| !it.is_null()),
        )
    };
    let found = match (format, name.split_once("://")) {
        ("", Some((protocol, _))) => {
            guess("", name)?.map_or_else(|| guess(protocol, ""), |it| Ok(Some(it)))?
        }
        ("", None) => guess("", name)?,
        _ if guess(format, "")?.is_some() => guess(format, "")?,
        _ => register_devices().and_then(|()| guess(format, ""))?,
    };
    found.ok_or_else(|| match format {
        "" => invalid(format!("the name {name:?} gives no format; call `set_format`")),
        _ => Error::new(ErrorKind::Unsupported, format!("FFmpeg writes no format {format:?}")),
    })
}

impl<'a> Output<'a> {
    /// Nothing is written before [`begin`](Self::begin).
    pub(crate) fn plan(
        name: String,
        stream: Option<Box<dyn Stream + 'a>>,
        format: &str,
        max_delay: i32,
    ) -> Result<Self> {
        log::begin()?;
        let format = find_format(format, &name)?;
        // SAFETY: the format is a static, and the context is ours.
        unsafe {
            let mut output = Self {
                context: ff::AVFormatContext::null(),
                io: stream.map(|stream| Io::new(stream, true)).transpose()?,
                file: ff::AVIOContext::null(),
                stage: Stage::Planned,
                video_codec: format.video_codec()?,
                audio_codec: format.audio_codec()?,
                needs_global_header: format.flags()? & ff::AVFMT_GLOBALHEADER != 0,
                name,
            };
            let status = ff::avformat_alloc_output_context2((
                &mut output.context,
                &format,
                None::<&str>,
                &output.name,
            ))?;
            check("preparing the output", status)?;
            output.context.set_max_delay(max_delay)?;
            Ok(output)
        }
    }

    /// A stream can be added only before the header.
    fn add_stream(&mut self, time_base: Ratio, metadata: &Options) -> Result<ff::AVStream> {
        self.expect(Stage::Planned)?;
        // SAFETY: the context is ours, and will free the stream and its dictionary.
        unsafe {
            let stream = allocated(ff::avformat_new_stream(&self.context, NULL)?)?;
            time_base.write(&stream.time_base()?)?;
            give(
                metadata,
                stream.as_ptr()?.cast(),
                natptr::jars::Loader::offsetof(ff::AVStream::CLASS, "metadata")?,
            )?;
            Ok(stream)
        }
    }

    /// Adds a stream for what `encoder` gives, and returns its index.
    pub(crate) fn add_encoded(&mut self, encoder: &Encoder, metadata: &Options) -> Result<i32> {
        let stream = self.add_stream(encoder.time_base, metadata)?;
        // SAFETY: both are live.
        unsafe {
            check(
                "describing a stream",
                ff::avcodec_parameters_from_context(&stream.codecpar()?, &encoder.context.0)?,
            )?;
            if let Content::Video { aspect_ratio, .. } = encoder.content {
                encoder.time_base.inverse().write(&stream.avg_frame_rate()?)?;
                aspect_ratio
                    .map(|ratio| ratio.write(&stream.sample_aspect_ratio()?))
                    .transpose()?;
            }
            stream.index()
        }
    }

    /// Adds a stream for the packets of the input's stream `index`, and returns its own index.
    pub(crate) fn add_copy(
        &mut self,
        input: &FormatContext<'_>,
        index: i32,
        metadata: &Options,
    ) -> Result<i32> {
        let source = input.stream(index)?;
        // A format takes such a stream's packets for addresses, and the caller could pass any packet.
        if input.tracks[index as usize].codec == ff::AV_CODEC_ID_WRAPPED_AVFRAME {
            return Err(invalid("the input has decoded images, not packets; record its frames"));
        }
        let stream = self.add_stream(input.tracks[index as usize].time_base, metadata)?;
        // SAFETY: both streams are live.
        unsafe {
            check(
                "describing a stream",
                ff::avcodec_parameters_copy(&stream.codecpar()?, &source.codecpar()?)?,
            )?;
            // Each format has tags of its own.
            stream.codecpar()?.set_codec_tag(0)?;
            Ratio::read(&source.avg_frame_rate()?)?.write(&stream.avg_frame_rate()?)?;
            Ratio::read(&source.sample_aspect_ratio()?)?.write(&stream.sample_aspect_ratio()?)?;
            stream.index()
        }
    }

    fn stream(&self, index: i32) -> Result<ff::AVStream> {
        // SAFETY: the context is ours, and has so many streams.
        unsafe {
            let is_there = (0..self.context.nb_streams()?).contains(&index);
            is_there
                .then(|| self.context.streams_at(index))
                .ok_or_else(|| invalid(format!("the output has no stream {index}")))?
        }
    }

    /// Has players turn the stream counterclockwise.
    pub(crate) fn rotate(&mut self, index: i32, degrees: f64) -> Result<()> {
        let kind = ff::AV_PKT_DATA_DISPLAYMATRIX;
        // SAFETY: the two addresses are those of the list's fields, and the new entry has a matrix's 36 bytes.
        unsafe {
            let start = self.stream(index)?.codecpar()?.as_ptr()?.cast::<u8>();
            let field = |name| {
                Ok::<_, Error>(
                    start.add(natptr::jars::Loader::offsetof(ff::AVCodecParameters::CLASS, name)?),
                )
            };
            let (list, len) = (
                super::table(field("coded_side_data")?),
                IntPointer::from_ptr(field("nb_coded_side_data")?),
            );
            let entry = allocated(ff::av_packet_side_data_new((&list, &len, kind, 36_i64, 0))?)?;
            ff::av_display_rotation_set((&entry.data()?.cast::<IntPointer>(), -degrees))
        }
    }

    /// Writes the header, and returns each stream's time base, which the format may have changed.
    pub(crate) fn begin(&mut self, options: &Options, metadata: &Options) -> Result<Vec<Ratio>> {
        self.expect(Stage::Planned)?;
        self.stage = Stage::Ended;
        let (mut options, what) = (Dictionary::new(options)?, format!("opening {:?}", self.name));
        // SAFETY: the context is ours, and is freed before its `Io` and its file.
        unsafe {
            give(
                metadata,
                self.context.as_ptr()?.cast(),
                natptr::jars::Loader::offsetof(ff::AVFormatContext::CLASS, "metadata")?,
            )?;
            if self.io.is_none() && self.context.oformat()?.flags()? & ff::AVFMT_NOFILE == 0 {
                check(
                    what,
                    ff::avio_open2((
                        &mut self.file,
                        &self.name,
                        ff::AVIO_FLAG_WRITE,
                        NULL,
                        &mut options.0,
                    ))?,
                )?;
            }
            self.context.set_pb(self.io.as_ref().map_or(&self.file, |io| &io.context))?;
            let status = ff::avformat_write_header((&self.context, &mut options.0));
            self.checked("writing the header", status)?;
            self.stage = Stage::Writing;
            (0..self.context.nb_streams()?)
                .map(|index| Ratio::read(&self.stream(index)?.time_base()?))
                .collect()
        }
    }

    /// With `interleaves`, FFmpeg holds packets back so that the streams keep pace in the file.
    pub(crate) fn write(&mut self, packet: &mut Packet, interleaves: bool) -> Result<()> {
        self.expect(Stage::Writing)?;
        // SAFETY: the header is written, and FFmpeg checks the packet's stream.
        let status = unsafe {
            match interleaves {
                true => ff::av_interleaved_write_frame(&self.context, &packet.0),
                false => ff::av_write_frame(&self.context, &packet.0),
            }
        };
        packet.clear().and(self.checked("writing", status))
    }

    /// Writes what FFmpeg has held back.
    pub(crate) fn flush(&mut self, interleaves: bool) -> Result<()> {
        self.expect(Stage::Writing)?;
        // SAFETY: the header is written.
        let status = unsafe {
            match interleaves {
                true => ff::av_interleaved_write_frame(&self.context, NULL),
                false => ff::av_write_frame(&self.context, NULL),
            }
        };
        self.checked("writing", status)
    }

    /// Writes the trailer, and closes the file.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.expect(Stage::Writing)?;
        self.stage = Stage::Ended;
        // SAFETY: the header is written, and the file is not used again.
        unsafe {
            let status = ff::av_write_trailer(&self.context);
            let written = self.checked("finishing the file", status);
            let closed = ff::avio_closep(&mut self.file)
                .and_then(|status| check("closing the file", status));
            written.and(closed).and(self.io.as_mut().map_or(Ok(()), Io::flush))
        }
    }

    fn expect(&self, stage: Stage) -> Result<()> {
        (self.stage == stage)
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Closed, "the output has ended"))
    }

    fn checked(&mut self, what: &str, status: Result<i32>) -> Result<()> {
        let outcome = status.and_then(|status| check(what, status).map(drop));
        match &mut self.io {
            Some(io) => io.explain(outcome),
            None => outcome,
        }
    }
}

/// Stores a new dictionary in a field. The field's setter would keep a link to it for good.
///
/// # Safety
/// At `offset`, `object` has a dictionary that is null, and that it will free.
unsafe fn give(metadata: &Options, object: *mut u8, offset: usize) -> Result<()> {
    let address = Dictionary::new(metadata)?.give_away().address();
    // SAFETY: the caller promises such a field.
    unsafe { object.add(offset).cast::<usize>().write(address) };
    Ok(())
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        let _entered = Budget::root().enter();
        // SAFETY: both are null or ours. The setter drops its link to the `AVIOContext`.
        unsafe {
            _ = self.context.set_pb(NULL);
            _ = ff::avformat_free_context(&self.context);
            _ = ff::avio_closep(&mut self.file);
        }
    }
}
