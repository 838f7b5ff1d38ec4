//! An open input, which gives packets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use natptr::{Error, ErrorKind, IntPointer, Pointer, Result};

use super::dictionary::Dictionary;
use super::io::Io;
use super::log::made_once;
use super::packet::Packet;
use super::picture::Shape;
use super::sound::Audio;
use super::{
    AV_NOPTS_VALUE, AVERROR_EOF, Ratio, allocated, check, ff, invalid, log, register_devices, text,
};
use crate::Options;
use crate::streams::Stream;

/// What a file says about one of its streams.
#[derive(Clone, Debug)]
pub(crate) struct Track {
    pub(crate) index: i32,
    /// `AVMEDIA_TYPE_VIDEO` or one of its relatives.
    pub(crate) kind: i32,
    pub(crate) disposition: i32,
    pub(crate) codec: i32,
    pub(crate) bit_rate: i64,
    pub(crate) time_base: Ratio,
    /// In microseconds.
    pub(crate) start: Option<i64>,
    pub(crate) shape: Shape,
    pub(crate) frame_rate: Option<f64>,
    pub(crate) aspect_ratio: Option<f64>,
    pub(crate) rotation: f64,
    pub(crate) audio: Audio,
    pub(crate) samples_per_frame: i32,
    pub(crate) metadata: Options,
}

/// The time by which a call has to end, in milliseconds after `EPOCH`. FFmpeg's threads read it too.
struct Deadline(AtomicU64);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

impl Deadline {
    fn has_passed(&self) -> bool {
        EPOCH.elapsed().as_millis() > self.0.load(Relaxed).into()
    }
}

/// The open input of a grabber, which a recorder can take its streams from: Java's `AVFormatContext`.
#[doc(alias = "AVFormatContext")]
pub struct FormatContext<'a> {
    context: ff::AVFormatContext,
    io: Option<Io<'a>>,
    timeout: Option<(Duration, Arc<Deadline>)>,
    pub(crate) format: String,
    pub(crate) metadata: Options,
    pub(crate) tracks: Vec<Track>,
    /// In microseconds.
    pub(crate) start: i64,
    pub(crate) duration: Option<i64>,
    /// Whether FFmpeg has met the end of the input before the end of its content.
    pub(crate) is_cut_short: bool,
}

pub(crate) struct Opening<'o> {
    pub(crate) format: &'o str,
    pub(crate) options: &'o Options,
    pub(crate) max_delay: i32,
    pub(crate) timeout: Option<Duration>,
    pub(crate) probes_streams: bool,
}

fn find_format(name: &str) -> Result<ff::AVInputFormat> {
    // SAFETY: this looks a name up.
    let find = || unsafe { ff::av_find_input_format(name) };
    match find()? {
        format if name.is_empty() || !format.is_null() => Ok(format),
        _ => Some(register_devices().and_then(|()| find())?)
            .filter(|format| !format.is_null())
            .ok_or_else(|| {
                Error::new(ErrorKind::Unsupported, format!("FFmpeg reads no format {name:?}"))
            }),
    }
}

impl<'a> FormatContext<'a> {
    pub(crate) fn open(
        name: &str,
        stream: Option<Box<dyn Stream + 'a>>,
        how: &Opening<'_>,
    ) -> Result<Self> {
        static INTERRUPT: OnceLock<ff::AVIOInterruptCB_Callback_Pointer> = OnceLock::new();

        log::begin()?;
        if name.starts_with("/dev/") {
            register_devices()?;
        }
        let (format, mut options) = (find_format(how.format)?, Dictionary::new(how.options)?);
        let mut input = Self {
            io: stream.map(|stream| Io::new(stream, false)).transpose()?,
            // SAFETY: this takes no argument.
            context: allocated(unsafe { ff::avformat_alloc_context() }?)?,
            timeout: how.timeout.map(|it| (it, Arc::new(Deadline(AtomicU64::new(u64::MAX))))),
            format: String::new(),
            metadata: Options::new(),
            tracks: Vec::new(),
            start: 0,
            duration: None,
            is_cut_short: false,
        };
        let what =
            if name.is_empty() { "opening the stream".into() } else { format!("opening {name:?}") };
        // SAFETY: the context is ours, and is freed before its `Io` and its deadline. A failed opening makes it null.
        unsafe {
            if let Some(io) = &input.io {
                input.context.set_pb(&io.context)?.set_flags(
                    input.context.flags()? | ff::AVFormatContext::AVFMT_FLAG_CUSTOM_IO,
                )?;
            }
            if let Some((_, deadline)) = &input.timeout {
                let has_passed =
                    |it: Pointer| Ok((*it.as_ptr()?.cast::<Deadline>()).has_passed().into());
                let callback = made_once(&INTERRUPT, || {
                    ff::AVIOInterruptCB_Callback_Pointer::new(0, has_passed)
                })?;
                let opaque: Pointer = Pointer::from_ptr(Arc::as_ptr(deadline));
                input.context.interrupt_callback()?.set_opaque(&opaque)?.set_callback(callback)?;
            }
            input.wait_for(&what, |context| {
                ff::avformat_open_input((context, name, &format, &mut options.0))
            })?;
            if how.max_delay >= 0 {
                input.context.set_max_delay(how.max_delay)?;
            }
            if how.probes_streams {
                let none = &natptr::PointerPointer::null();
                input
                    .wait_for(&what, |context| ff::avformat_find_stream_info((&*context, none)))?;
            }
            let (context, known) =
                (&input.context, |time| Some(time).filter(|&it| it != AV_NOPTS_VALUE));
            input.format = text(&context.iformat()?.name()?);
            input.metadata = Dictionary::read(&context.metadata()?)?;
            (input.start, input.duration) =
                (known(context.start_time()?).unwrap_or(0), known(context.duration()?));
        }
        input.learn_tracks()?;
        Ok(input)
    }

    /// Makes a call that may wait for the input.
    fn wait_for(
        &mut self,
        what: &str,
        call: impl FnOnce(&mut ff::AVFormatContext) -> Result<i32>,
    ) -> Result<i32> {
        if let Some((timeout, deadline)) = &self.timeout {
            deadline.0.store((EPOCH.elapsed() + *timeout).as_millis() as u64, Relaxed);
        }
        let status = call(&mut self.context);
        self.is_cut_short |= log::has_heard_of_a_cut();
        let missed = self
            .timeout
            .as_ref()
            .filter(|(_, deadline)| deadline.has_passed())
            .map(|(timeout, _)| *timeout);
        self.timeout.iter().for_each(|(_, deadline)| deadline.0.store(u64::MAX, Relaxed));
        let outcome = status.and_then(|status| match missed.filter(|_| status < 0) {
            Some(timeout) => {
                Err(Error::new(ErrorKind::TimedOut, format!("{what} took more than {timeout:?}")))
            }
            None => check(what, status),
        });
        match &mut self.io {
            Some(io) => io.explain(outcome),
            None => outcome,
        }
    }

    /// Adds the streams that have appeared since the last call.
    fn learn_tracks(&mut self) -> Result<()> {
        // SAFETY: the context is open, and has so many streams.
        unsafe {
            for index in self.tracks.len() as i32..self.context.nb_streams()? {
                self.tracks.push(describe(index, &self.context.streams_at(index)?)?);
            }
        }
        Ok(())
    }

    /// Fills `packet` with the next one, and says whether there was one.
    pub(crate) fn read(&mut self, packet: &mut Packet) -> Result<bool> {
        loop {
            packet.clear()?;
            // SAFETY: the context is open, and the packet is blank.
            let outcome = self
                .wait_for("reading", |context| unsafe { ff::av_read_frame(&*context, &packet.0) });
            match outcome.as_ref().err().and_then(Error::status_code).map(|status| status as i32) {
                Some(AVERROR_EOF) => return Ok(false),
                // A device has nothing yet.
                Some(status) if super::is_dry(status)? => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                _ => return outcome.and_then(|_| self.learn_tracks()).map(|()| true),
            }
        }
    }

    /// Goes to a key frame near `micros`, and not before `earliest`.
    pub(crate) fn seek(&mut self, earliest: i64, micros: i64) -> Result<()> {
        self.wait_for("seeking", |context| {
            // SAFETY: the context is open.
            unsafe {
                ff::avformat_seek_file(
                    &*context,
                    -1,
                    earliest,
                    micros,
                    i64::MAX,
                    ff::AVSEEK_FLAG_BACKWARD,
                )
            }
        })
        .map(drop)
    }

    /// A view that lives as long as this input.
    pub(super) fn stream(&self, index: i32) -> Result<ff::AVStream> {
        self.tracks
            .get(index as usize)
            .ok_or_else(|| invalid(format!("the input has no stream {index}")))?;
        // SAFETY: the context is open, and has that stream.
        unsafe { self.context.streams_at(index) }
    }

    /// The context as the preset's class.
    ///
    /// # Safety
    /// The result is not used after the grabber stops, and leaves the context open and valid.
    pub unsafe fn as_av_format_context(&self) -> &ff::AVFormatContext {
        &self.context
    }
}

/// # Safety
/// `stream` is live.
unsafe fn describe(index: i32, stream: &ff::AVStream) -> Result<Track> {
    // SAFETY: a stream has parameters, and a display matrix has nine numbers.
    unsafe {
        let it = stream.codecpar()?;
        let matrix = ff::av_packet_side_data_get(
            &it.coded_side_data()?,
            it.nb_coded_side_data()?,
            ff::AV_PKT_DATA_DISPLAYMATRIX,
        )?;
        let rotation = match !matrix.is_null() && matrix.size()? >= 36 {
            true => ff::av_display_rotation_get(&matrix.data()?.cast::<IntPointer>())?,
            false => 0.0,
        };
        let rates =
            [Ratio::read(&stream.avg_frame_rate()?)?, Ratio::read(&stream.r_frame_rate()?)?];
        let time_base = Ratio::read(&stream.time_base()?)?;
        Ok(Track {
            index,
            kind: it.codec_type()?,
            disposition: stream.disposition()?,
            codec: it.codec_id()?,
            bit_rate: it.bit_rate()?,
            time_base,
            start: Some(stream.start_time()?)
                .filter(|&it| it != AV_NOPTS_VALUE)
                .map(|it| time_base.micros(it)),
            shape: Shape { width: it.width()?, height: it.height()?, format: it.format()? },
            frame_rate: rates.into_iter().find_map(Ratio::value),
            aspect_ratio: Ratio::read(&stream.sample_aspect_ratio()?)?.value(),
            rotation,
            audio: Audio {
                format: it.format()?,
                rate: it.sample_rate()?,
                channels: it.ch_layout()?.nb_channels()?,
            },
            samples_per_frame: it.frame_size()?,
            metadata: Dictionary::read(&stream.metadata()?)?,
        })
    }
}

impl Drop for FormatContext<'_> {
    fn drop(&mut self) {
        // SAFETY: the context is null or ours. Some protocols say goodbye, which may wait.
        _ = self.wait_for("closing", |context| unsafe {
            ff::avformat_close_input(context).map(|()| 0)
        });
    }
}

impl std::fmt::Debug for FormatContext<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FormatContext").field("format", &self.format).finish_non_exhaustive()
    }
}
