//! Reading frames.

#[cfg(feature = "opencv")]
pub(crate) mod capture;
mod decoding;
mod facts;

use std::fmt;
use std::time::{Duration, Instant};

use natptr::{BytePointer, Result};

use self::decoding::{Decoding, Lane, Medium, Wanted};
use crate::native::input::{FormatContext, Opening};
use crate::native::picture::{Picture, Scaler, Shape, pixel_format_name};
use crate::native::sound::{Audio, Resampler, Sound};
use crate::native::{MICROS, Ratio, ff, frames_in, invalid, log};
use crate::settings::{not_started, positive, settings};
use crate::{Frame, Frame_Type, Packet, Source};

/// The format of a grabber's images, unless `set_pixel_format` names one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageMode {
    /// BGR.
    COLOR,
    /// One channel.
    GRAY,
    /// The decoder's own format and size.
    RAW,
}

/// The format of a grabber's samples, unless `set_sample_format` names one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleMode {
    /// One buffer of `i16`.
    SHORT,
    /// One buffer of `f32`.
    FLOAT,
    /// The decoder's own format.
    RAW,
}

/// Reads a file, a URL, a device or a stream with FFmpeg. Once it is started, it is also an iterator over what
/// [`grab`](Self::grab) gives. The lifetime is that of a borrowed stream.
pub struct FFmpegFrameGrabber<'a> {
    source: Source<'a>,
    settings: Settings,
    decoding: Option<Decoding<'a>>,
    scaler: Scaler,
    resampler: Resampler,
    frame_number: i32,
    /// When [`wait_for_timestamp`](Self::wait_for_timestamp) saw its first frame, and that frame's time.
    pace: Option<(Instant, i64)>,
    has_yielded_an_error: bool,
}

settings! {
    FFmpegFrameGrabber<'_>;
    /// Scales the images to this width. A device is asked for the size, if both are set.
    image_width: i32 = 0 => set_image_width;
    /// Scales the images to this height.
    image_height: i32 = 0 => set_image_height;
    /// How to scale, such as `SWS_BICUBIC`. The default is `SWS_BILINEAR`.
    image_scaling_flags: i32 = 0 => set_image_scaling_flags, get_image_scaling_flags;
    /// The default is `COLOR`.
    image_mode: ImageMode = ImageMode::COLOR => set_image_mode, get_image_mode;
    /// Converts the images to this format, such as `AV_PIX_FMT_RGBA`.
    pixel_format: i32 = ff::AV_PIX_FMT_NONE => set_pixel_format;
    /// The rate that a device or a raw stream is asked for.
    frame_rate: f64 = 0.0 => set_frame_rate;
    /// Mixes the sound to so many channels.
    audio_channels: i32 = 0 => set_audio_channels;
    /// Converts the sound to this rate.
    sample_rate: i32 = 0 => set_sample_rate;
    /// The default is `SHORT`.
    sample_mode: SampleMode = SampleMode::SHORT => set_sample_mode, get_sample_mode;
    /// Converts the sound to this format, such as `AV_SAMPLE_FMT_FLTP`.
    sample_format: i32 = ff::AV_SAMPLE_FMT_NONE => set_sample_format;
    /// The index of the video stream to decode. The default is the first.
    video_stream: i32 = -1 => set_video_stream;
    /// The index of the audio stream to decode. The default is the first.
    audio_stream: i32 = -1 => set_audio_stream;
    /// Prefers a video stream with this disposition, such as `AV_DISPOSITION_DEFAULT`.
    video_disposition: i32 = 0 => set_video_disposition, get_video_disposition;
    /// Prefers an audio stream with this disposition.
    audio_disposition: i32 = 0 => set_audio_disposition, get_audio_disposition;
    /// The microseconds for which a network stream may wait for a missing packet.
    max_delay: i32 = -1 => set_max_delay, get_max_delay;
    /// After so many milliseconds, opening, a seek or the wait for a packet is `TimedOut`. With 0, the default,
    /// they wait for ever. Set it before `start`. A Rust reader that blocks needs a time-out of its own.
    timeout: i32 = 0 => set_timeout, get_timeout;
    [texts]
    /// The input's format, such as `h264` or `v4l2`, where FFmpeg cannot tell it.
    format => set_format;
    /// The decoder to use for the video.
    video_codec_name => set_video_codec_name;
    /// The decoder to use for the sound.
    audio_codec_name => set_audio_codec_name;
    [maps]
    /// An option for the format or the protocol, such as `rtsp_transport`.
    options => set_option, set_options, get_option, get_options;
    /// An option for the video's decoder, such as `threads`.
    video_options => set_video_option, set_video_options, get_video_option, get_video_options;
    /// An option for the sound's decoder.
    audio_options => set_audio_option, set_audio_options, get_audio_option, get_audio_options;
}

impl<'a> FFmpegFrameGrabber<'a> {
    /// Nothing is opened before [`start`](Self::start).
    pub fn new(source: impl Into<Source<'a>>) -> Self {
        Self {
            source: source.into(),
            settings: Settings::default(),
            decoding: None,
            scaler: Scaler::new(),
            resampler: Resampler::new(),
            frame_number: 0,
            pace: None,
            has_yielded_an_error: false,
        }
    }

    /// Opens the input and its decoders.
    pub fn start(&mut self) -> Result<()> {
        self.start_with(true)
    }

    /// Java's `start(findStreamInfo)`. Without that search a live stream opens sooner, but less is known of it.
    pub fn start_with(&mut self, finds_stream_info: bool) -> Result<()> {
        if self.decoding.is_some() {
            return Err(invalid("the grabber is started already; call `stop` first"));
        }
        let input = self.open(finds_stream_info)?;
        let it = &self.settings;
        let open_lane = |kind, index, disposition: i32, name, options| {
            let mut of_kind = input.tracks.iter().filter(|track| track.kind == kind);
            let preferred = of_kind
                .clone()
                .find(|track| disposition != 0 && track.disposition & disposition == disposition);
            let track = match index {
                ..0 => preferred.or_else(|| of_kind.next()),
                _ => Some(of_kind.find(|track| track.index == index).ok_or_else(|| {
                    invalid(format!("the input has no stream {index} of that kind"))
                })?),
            };
            track.map(|track| Lane::open(&input, track, name, options)).transpose()
        };
        let lanes = [
            open_lane(
                ff::AVMEDIA_TYPE_VIDEO,
                it.video_stream,
                it.video_disposition,
                &it.video_codec_name,
                &it.video_options,
            )?,
            open_lane(
                ff::AVMEDIA_TYPE_AUDIO,
                it.audio_stream,
                it.audio_disposition,
                &it.audio_codec_name,
                &it.audio_options,
            )?,
        ];
        if lanes.iter().all(Option::is_none) {
            return Err(invalid(format!("{:?} has neither video nor sound", self.source.0)));
        }
        self.decoding = Some(Decoding::new(input, lanes)?);
        Ok(())
    }

    /// Tells a device or a raw stream what to give. Any other input ignores these options.
    fn open(&mut self, probes_streams: bool) -> Result<FormatContext<'a>> {
        let (it, mut options) = (&self.settings, self.settings.options.clone());
        let rate = (it.frame_rate > 0.0).then(|| Ratio::of_rate(it.frame_rate)).transpose()?;
        let size = positive(it.image_width).zip(positive(it.image_height));
        let hints = [
            ("framerate", rate.map(|Ratio(num, den)| format!("{num}/{den}"))),
            ("video_size", size.map(|(width, height)| format!("{width}x{height}"))),
            ("sample_rate", positive(it.sample_rate).map(|rate| rate.to_string())),
            ("ch_layout", positive(it.audio_channels).map(|channels| format!("{channels}c"))),
        ];
        for (key, value) in hints.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            options.entry(key.into()).or_insert(value);
        }
        let mut with_format = options.clone();
        if let Some(format) = self.asked_pixel_format() {
            with_format.entry("pixel_format".into()).or_insert(pixel_format_name(format)?);
        }
        let timeout = positive(it.timeout).map(|millis| Duration::from_millis(millis as u64));
        let how = Opening {
            format: &it.format,
            options: &with_format,
            max_delay: it.max_delay,
            timeout,
            probes_streams,
        };
        let (name, stream) = self.source.0.open()?;
        // A camera may lack the format, which is then converted to.
        let is_device = stream.is_none()
            && (!it.format.is_empty() || name.starts_with("/dev/"))
            && !name.contains("://");
        match FormatContext::open(&name, stream, &how) {
            Err(error) if is_device && error.status_code().is_some() => {
                FormatContext::open(&name, None, &Opening { options: &options, ..how })
            }
            outcome => outcome,
        }
    }

    fn asked_pixel_format(&self) -> Option<i32> {
        let usual = match self.settings.image_mode {
            ImageMode::COLOR => ff::AV_PIX_FMT_BGR24,
            ImageMode::GRAY => ff::AV_PIX_FMT_GRAY8,
            ImageMode::RAW => ff::AV_PIX_FMT_NONE,
        };
        [self.settings.pixel_format, usual].into_iter().find(|&format| format >= 0)
    }

    /// What an image of the decoder's `own` shape is given out as.
    fn shape_for(&self, own: Shape) -> Shape {
        match self.asked_pixel_format().filter(|_| self.settings.image_mode != ImageMode::RAW) {
            Some(format) => Shape {
                width: positive(self.settings.image_width).unwrap_or(own.width),
                height: positive(self.settings.image_height).unwrap_or(own.height),
                format,
            },
            None => own,
        }
    }

    fn audio_for(&self, own: Audio) -> Audio {
        let it = &self.settings;
        let format = match it.sample_mode {
            SampleMode::RAW => own.format,
            _ if it.sample_format >= 0 => it.sample_format,
            SampleMode::SHORT => ff::AV_SAMPLE_FMT_S16,
            SampleMode::FLOAT => ff::AV_SAMPLE_FMT_FLT,
        };
        let (rate, channels) = (positive(it.sample_rate), positive(it.audio_channels));
        Audio { format, rate: rate.unwrap_or(own.rate), channels: channels.unwrap_or(own.channels) }
    }

    /// Closes the input, as the drop does. The frames that it has given stay valid.
    pub fn stop(&mut self) -> Result<()> {
        (self.decoding, self.scaler, self.resampler) = (None, Scaler::new(), Resampler::new());
        (self.frame_number, self.pace) = (0, None);
        Ok(())
    }

    /// The same as [`stop`](Self::stop).
    pub fn close(&mut self) -> Result<()> {
        self.stop()
    }

    /// The same as [`stop`](Self::stop).
    pub fn release(&mut self) -> Result<()> {
        self.stop()
    }

    /// Stops and starts.
    pub fn restart(&mut self) -> Result<()> {
        self.stop().and_then(|()| self.start())
    }

    fn decoding(&mut self) -> Result<&mut Decoding<'a>> {
        log::take_complaint();
        self.decoding.as_mut().ok_or_else(|| not_started("grabber"))
    }

    /// The next image, sound or data, or `None` at the end.
    ///
    /// # Errors
    /// The parts of a damaged or truncated input that FFmpeg can decode come as usual. The first fault then comes
    /// once as an error, in place of the end.
    pub fn grab(&mut self) -> Result<Option<Frame>> {
        self.grab_frame_with(true, true, true, false, true)
    }

    /// The same as [`grab`](Self::grab).
    pub fn grab_frame(&mut self) -> Result<Option<Frame>> {
        self.grab()
    }

    /// The next image. The sound before it is dropped.
    pub fn grab_image(&mut self) -> Result<Option<Frame>> {
        self.grab_frame_with(false, true, true, false, false)
    }

    /// The next sound. The images before it are dropped.
    pub fn grab_samples(&mut self) -> Result<Option<Frame>> {
        self.grab_frame_with(true, false, true, false, false)
    }

    /// The next key frame. The images before it are not decoded.
    pub fn grab_key_frame(&mut self) -> Result<Option<Frame>> {
        self.grab_frame_with(false, true, true, true, false)
    }

    /// Java's `grabFrame` with five arguments. Without `do_processing` the frame has only its time and its type,
    /// which is the fast way to skip one.
    pub fn grab_frame_with(
        &mut self,
        do_audio: bool,
        do_video: bool,
        do_processing: bool,
        key_frames: bool,
        do_data: bool,
    ) -> Result<Option<Frame>> {
        let decoding = self.decoding()?;
        let wanted =
            Wanted { video: do_video, audio: do_audio, data: do_data, only_keys: key_frames };
        let Some(medium) = decoding.next(wanted)? else { return decoding.end() };
        let Some(decoding) = &self.decoding else { return Ok(None) };
        let Some(Some(lane)) = decoding.lanes.get(medium as usize) else {
            return data_frame(decoding).map(Some);
        };
        let frame = match (medium, do_processing) {
            (Medium::Video, true) => {
                let picture = Picture::of(&lane.frame)?;
                let shape = self.shape_for(picture.shape);
                let (image, stride) =
                    self.scaler.export(&picture, shape, self.settings.image_scaling_flags)?;
                Frame::of_image(image, shape, stride)?
            }
            (_, true) => {
                let sound = Sound::of(&lane.frame)?;
                let audio = self.audio_for(sound.audio);
                let samples = self.resampler.export(&sound, audio)?;
                Frame {
                    samples,
                    sample_rate: audio.rate,
                    audio_channels: audio.channels,
                    ..Frame::default()
                }
            }
            _ => Frame::default(),
        };
        let (timestamp, is_video) = (decoding.timestamp, medium == Medium::Video);
        if is_video {
            self.frame_number =
                frames_in(timestamp.saturating_sub(decoding.input.start), self.get_frame_rate());
        }
        Ok(Some(Frame {
            key_frame: lane.frame.is_key()?,
            pict_type: if is_video { lane.frame.picture_type()? } else { '\0' },
            stream_index: lane.track.index,
            type_: Some(if is_video { Frame_Type::VIDEO } else { Frame_Type::AUDIO }),
            timestamp,
            ..frame
        }))
    }

    /// The next packet of any stream, for [`record_packet`](crate::FFmpegFrameRecorder::record_packet).
    pub fn grab_packet(&mut self) -> Result<Option<Packet>> {
        let (blank, decoding) = (Packet::new()?, self.decoding()?);
        if decoding.read()? {
            Ok(Some(std::mem::replace(&mut decoding.packet, blank)))
        } else {
            decoding.end()
        }
    }

    /// [`grab`](Self::grab), which then [waits until the frame is due](Self::wait_for_timestamp).
    pub fn grab_at_frame_rate(&mut self) -> Result<Option<Frame>> {
        Ok(self.grab()?.inspect(|frame| _ = self.wait_for_timestamp(frame)))
    }

    /// Sleeps until as much time has passed since the first frame as their timestamps say. Says whether it slept.
    pub fn wait_for_timestamp(&mut self, frame: &Frame) -> bool {
        let (since, first) = *self.pace.get_or_insert((Instant::now(), frame.timestamp));
        let due = Duration::from_micros(frame.timestamp.saturating_sub(first).max(0) as u64);
        due.checked_sub(since.elapsed()).map(std::thread::sleep).is_some()
    }

    /// Makes the next frame the first for [`wait_for_timestamp`](Self::wait_for_timestamp).
    pub fn reset_start_time(&mut self) {
        self.pace = None;
    }

    fn seek(&mut self, micros: i64, exactly: Option<Wanted>) -> Result<()> {
        let decoding = self.decoding()?;
        match exactly {
            Some(wanted) => decoding.seek_exactly(micros, wanted),
            None => decoding.seek_roughly(micros),
        }?;
        let since_start = decoding.timestamp.saturating_sub(decoding.input.start);
        (self.frame_number, self.resampler) =
            (frames_in(since_start, self.get_frame_rate()), Resampler::new());
        Ok(())
    }

    /// Goes to so many microseconds after the start. It stops at the first frame of either stream that is not earlier,
    /// so the next image can still be a little early.
    pub fn set_timestamp(&mut self, timestamp: i64) -> Result<()> {
        self.seek(timestamp, None)
    }

    /// Java's `setTimestamp(timestamp, checkFrame)`. With `check_frame`, the next frame is one that covers that time.
    pub fn set_timestamp_with(&mut self, timestamp: i64, check_frame: bool) -> Result<()> {
        self.seek(timestamp, check_frame.then_some(Wanted::BOTH))
    }

    /// Makes the next image the one that is shown at that time.
    pub fn set_video_timestamp(&mut self, timestamp: i64) -> Result<()> {
        self.seek(timestamp, Some(Wanted::VIDEO))
    }

    /// Makes the next sound the one that is heard at that time.
    pub fn set_audio_timestamp(&mut self, timestamp: i64) -> Result<()> {
        self.seek(timestamp, Some(Wanted::AUDIO))
    }

    /// [`set_timestamp`](Self::set_timestamp) for the middle of that image.
    pub fn set_frame_number(&mut self, number: i32) -> Result<()> {
        self.set_timestamp(middle_of(number, self.get_frame_rate()))
    }

    /// Makes the next image the one with that number.
    pub fn set_video_frame_number(&mut self, number: i32) -> Result<()> {
        self.set_video_timestamp(middle_of(number, self.get_frame_rate()))
    }

    /// Makes the next sound the one with that number.
    pub fn set_audio_frame_number(&mut self, number: i32) -> Result<()> {
        self.set_audio_timestamp(middle_of(number, self.get_audio_frame_rate()))
    }
}

fn middle_of(number: i32, rate: f64) -> i64 {
    if rate > 0.0 { ((f64::from(number) + 0.5) * MICROS as f64 / rate).round() as i64 } else { 0 }
}

fn data_frame(decoding: &Decoding<'_>) -> Result<Frame> {
    let packet = &decoding.packet;
    let track = &decoding.input.tracks[packet.stream_index() as usize];
    Ok(Frame {
        data: Some(BytePointer::from_slice(packet.data()?)?),
        stream_index: track.index,
        type_: Some(match track.kind {
            ff::AVMEDIA_TYPE_SUBTITLE => Frame_Type::SUBTITLE,
            ff::AVMEDIA_TYPE_ATTACHMENT => Frame_Type::ATTACHMENT,
            _ => Frame_Type::DATA,
        }),
        timestamp: match packet.pts() {
            ff::AV_NOPTS_VALUE => decoding.timestamp,
            ticks => track.time_base.micros(ticks),
        },
        ..Frame::default()
    })
}

/// An error ends the iteration.
impl Iterator for FFmpegFrameGrabber<'_> {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        let item = if self.has_yielded_an_error { None } else { self.grab().transpose() };
        self.has_yielded_an_error = matches!(item, Some(Err(_)));
        item
    }
}

impl fmt::Debug for FFmpegFrameGrabber<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FFmpegFrameGrabber");
        fields
            .field("source", &self.source.0)
            .field("is_started", &self.decoding.is_some())
            .finish_non_exhaustive()
    }
}
