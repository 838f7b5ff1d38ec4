//! Writing frames.

mod choices;
mod encoding;

use std::fmt;

use natptr::Result;

use self::encoding::Encoding;
use crate::frame::with_sound;
use crate::native::output::Output;
use crate::native::{MICROS, ff, frames_in, invalid, log};
use crate::settings::{not_started, positive, settings};
use crate::{Buffer, FormatContext, Frame, Packet, Target};

/// Writes a file, a URL or a stream with FFmpeg. The drop finishes the file, and [`close`](Self::close) also says
/// whether that worked. The lifetime is that of a borrowed stream.
pub struct FFmpegFrameRecorder<'a> {
    target: Target<'a>,
    settings: Settings,
    encoding: Option<Encoding<'a>>,
}

settings! {
    FFmpegFrameRecorder<'_>;
    /// Images are scaled to this width. `start` rounds an odd one up, and adjusts the height.
    image_width: i32 = 0 => set_image_width, get_image_width;
    /// Images are scaled to this height.
    image_height: i32 = 0 => set_image_height, get_image_height;
    /// How to scale, such as `SWS_BICUBIC`. The default is `SWS_BILINEAR`.
    image_scaling_flags: i32 = 0 => set_image_scaling_flags, get_image_scaling_flags;
    /// The encoder's format. For most codecs the default is `AV_PIX_FMT_YUV420P`.
    pixel_format: i32 = ff::AV_PIX_FMT_NONE => set_pixel_format, get_pixel_format;
    /// An `AV_CODEC_ID`. The default depends on the format.
    video_codec: i32 = ff::AV_CODEC_ID_NONE => set_video_codec, get_video_codec;
    /// In bits per second. The default is 400,000.
    video_bitrate: i32 = 400_000 => set_video_bitrate, get_video_bitrate;
    /// A constant quality in place of the bit rate, where less is better.
    video_quality: f64 = -1.0 => set_video_quality, get_video_quality;
    /// An `AV_PROFILE`. The default for H.264 is the constrained baseline.
    video_profile: i32 = -1 => set_video_profile, get_video_profile;
    /// The most images from one key frame to the next.
    gop_size: i32 = -1 => set_gop_size, get_gop_size;
    /// The most B-frames in a row.
    max_b_frames: i32 = -1 => set_max_b_frames, get_max_b_frames;
    /// The encoder's trellis quantisation.
    trellis: i32 = -1 => set_trellis, get_trellis;
    /// The default is 30.
    frame_rate: f64 = 30.0 => set_frame_rate, get_frame_rate;
    /// The width of a pixel, divided by its height.
    aspect_ratio: f64 = 0.0 => set_aspect_ratio, get_aspect_ratio;
    /// The degrees by which a player is to turn the video counterclockwise.
    display_rotation: f64 = 0.0 => set_display_rotation, get_display_rotation;
    /// Sound is mixed to so many channels. With 0 the output has none.
    audio_channels: i32 = 0 => set_audio_channels, get_audio_channels;
    /// The default is 44,100 Hz.
    sample_rate: i32 = 44_100 => set_sample_rate, get_sample_rate;
    /// The encoder's format. The default is `AV_SAMPLE_FMT_S16` if the codec takes that.
    sample_format: i32 = ff::AV_SAMPLE_FMT_NONE => set_sample_format, get_sample_format;
    /// An `AV_CODEC_ID`. The default depends on the format.
    audio_codec: i32 = ff::AV_CODEC_ID_NONE => set_audio_codec, get_audio_codec;
    /// In bits per second. The default is 64,000.
    audio_bitrate: i32 = 64_000 => set_audio_bitrate, get_audio_bitrate;
    /// A constant quality in place of the bit rate, on the codec's own scale.
    audio_quality: f64 = -1.0 => set_audio_quality, get_audio_quality;
    /// Whether packets are held back so that video and sound keep pace in the file. The default is yes.
    interleaved: bool = true => set_interleaved, is_interleaved;
    /// The microseconds for which the format may hold a packet back.
    max_delay: i32 = -1 => set_max_delay, get_max_delay;
    [texts]
    /// The format, such as `mp4`. The default follows from the name's ending.
    format => set_format, get_format;
    /// The video's encoder, such as `libvpx-vp9`.
    video_codec_name => set_video_codec_name, get_video_codec_name;
    /// The sound's encoder.
    audio_codec_name => set_audio_codec_name, get_audio_codec_name;
    [maps]
    /// An option for the format or the protocol, such as `movflags`.
    options => set_option, set_options, get_option, get_options;
    /// An option for the video's encoder, such as `preset`.
    video_options => set_video_option, set_video_options, get_video_option, get_video_options;
    /// An option for the sound's encoder.
    audio_options => set_audio_option, set_audio_options, get_audio_option, get_audio_options;
    /// An entry of the file's metadata, such as `title`.
    metadata => set_metadata, set_all_metadata;
    /// An entry of the video stream's metadata.
    video_metadata => set_video_metadata, set_all_video_metadata;
    /// An entry of the audio stream's metadata.
    audio_metadata => set_audio_metadata, set_all_audio_metadata;
}

/// The arguments of [`FFmpegFrameRecorder::new`]: `(target, width, height, audio_channels)`,
/// `(target, width, height)` or `(target, audio_channels)`.
pub trait RecorderForm<'a> {
    #[doc(hidden)]
    fn split(self) -> (Target<'a>, [i32; 3]);
}

impl<'a, T: Into<Target<'a>>> RecorderForm<'a> for (T, i32, i32, i32) {
    fn split(self) -> (Target<'a>, [i32; 3]) {
        (self.0.into(), [self.1, self.2, self.3])
    }
}

impl<'a, T: Into<Target<'a>>> RecorderForm<'a> for (T, i32, i32) {
    fn split(self) -> (Target<'a>, [i32; 3]) {
        (self.0.into(), [self.1, self.2, 0])
    }
}

impl<'a, T: Into<Target<'a>>> RecorderForm<'a> for (T, i32) {
    fn split(self) -> (Target<'a>, [i32; 3]) {
        (self.0.into(), [0, 0, self.1])
    }
}

impl<'a> FFmpegFrameRecorder<'a> {
    /// Nothing is opened before [`start`](Self::start).
    pub fn new(arguments: impl RecorderForm<'a>) -> Self {
        let (target, [image_width, image_height, audio_channels]) = arguments.split();
        let settings =
            Settings { image_width, image_height, audio_channels, ..Settings::default() };
        Self { target, settings, encoding: None }
    }

    /// Opens the encoders, and writes the header. If an encoder cannot be opened, no file is touched.
    pub fn start(&mut self) -> Result<()> {
        let output = self.plan()?;
        self.encoding = Some(Encoding::of_frames(output, &mut self.settings)?);
        Ok(())
    }

    /// Java's `start(AVFormatContext)`: starts an output for [the packets](Self::record_packet) of `input`. It gets
    /// the first video stream if it has a size, and the first audio stream if it has channels.
    pub fn start_with(&mut self, input: &FormatContext<'_>) -> Result<()> {
        let output = self.plan()?;
        self.encoding = Some(Encoding::of_packets(output, &self.settings, input)?);
        Ok(())
    }

    fn plan(&mut self) -> Result<Output<'a>> {
        if self.encoding.is_some() {
            return Err(invalid("the recorder is started already; call `stop` first"));
        }
        let (name, stream) = self.target.0.open()?;
        Output::plan(name, stream, &self.settings.format, self.settings.max_delay)
    }

    fn encoding(&mut self) -> Result<&mut Encoding<'a>> {
        log::take_complaint();
        self.encoding.as_mut().ok_or_else(|| not_started("recorder"))
    }

    /// Records the frame's image and its sound. `None` does nothing.
    ///
    /// # Errors
    /// `InvalidArgument` if the output has no stream for what the frame has.
    pub fn record<'f>(&mut self, frame: impl Into<Option<&'f Frame>>) -> Result<()> {
        self.record_with(frame, ff::AV_PIX_FMT_NONE)
    }

    /// Java's `record(frame, pixelFormat)`, for an image that is not in the frame's own format.
    pub fn record_with<'f>(
        &mut self,
        frame: impl Into<Option<&'f Frame>>,
        pixel_format: i32,
    ) -> Result<()> {
        let Some(frame) = frame.into() else { return self.encoding().map(drop) };
        if !frame.image.is_empty() {
            let (flags, encoding) = (self.settings.image_scaling_flags, self.encoding()?);
            frame.with_picture(pixel_format, |picture| encoding.add_picture(picture, flags))?;
        }
        self.record_samples_with(frame.sample_rate, frame.audio_channels, &frame.samples)
    }

    /// Records an image that is in no frame. `stride` counts values.
    #[allow(clippy::too_many_arguments, reason = "they are Java's")]
    pub fn record_image(
        &mut self,
        image_width: i32,
        image_height: i32,
        image_depth: i32,
        image_channels: i32,
        image_stride: i32,
        pixel_format: i32,
        image: &[Buffer],
    ) -> Result<()> {
        let image = image.to_vec();
        let sizes = Frame {
            image_width,
            image_height,
            image_depth,
            image_channels,
            image_stride,
            ..Frame::default()
        };
        self.record(&Frame { pixel_format, image, ..sizes })
    }

    /// Records sound of the recorder's own rate and channels: one buffer, or one for each channel.
    pub fn record_samples(&mut self, samples: &[Buffer]) -> Result<()> {
        self.record_samples_with(0, 0, samples)
    }

    /// Java's `recordSamples(sampleRate, audioChannels, samples)`.
    pub fn record_samples_with(
        &mut self,
        sample_rate: i32,
        audio_channels: i32,
        samples: &[Buffer],
    ) -> Result<()> {
        let rate = positive(sample_rate).unwrap_or(self.settings.sample_rate);
        let channels = positive(audio_channels).unwrap_or(self.settings.audio_channels);
        let encoding = self.encoding()?;
        with_sound(samples, rate, channels, |sound| encoding.add_sound(sound))
    }

    /// Writes a packet of the input that [`start_with`](Self::start_with) was given. One of a stream that the output
    /// lacks is dropped. Says whether there was a packet.
    pub fn record_packet<'p>(&mut self, packet: impl Into<Option<&'p Packet>>) -> Result<bool> {
        let encoding = self.encoding()?;
        Ok(packet.into().map(|packet| encoding.add_packet(packet)).transpose()?.is_some())
    }

    /// The number that the next image gets.
    pub fn get_frame_number(&self) -> i32 {
        self.encoding.as_ref().map_or(0, |it| it.frame_number as i32)
    }

    /// Sets [that number](Self::get_frame_number). It must not go back.
    pub fn set_frame_number(&mut self, number: i32) -> &mut Self {
        self.encoding.iter_mut().for_each(|it| it.frame_number = number.into());
        self
    }

    /// The time of the next image, in microseconds.
    pub fn get_timestamp(&self) -> i64 {
        (f64::from(self.get_frame_number()) * MICROS as f64 / self.settings.frame_rate).round()
            as i64
    }

    /// Gives the next image the number that is nearest to that time.
    pub fn set_timestamp(&mut self, timestamp: i64) -> &mut Self {
        self.set_frame_number(frames_in(timestamp, self.settings.frame_rate))
    }

    /// Writes out the packets that are held back. Recording can go on.
    pub fn flush(&mut self) -> Result<()> {
        self.encoding()?.flush()
    }

    /// Finishes the file. It does nothing unless the recorder is started.
    ///
    /// # Errors
    /// If the end could not be written, as on a full disk. The recorder is stopped all the same.
    pub fn stop(&mut self) -> Result<()> {
        log::take_complaint();
        self.encoding.take().map_or(Ok(()), Encoding::finish)
    }

    /// The same as [`stop`](Self::stop).
    pub fn close(&mut self) -> Result<()> {
        self.stop()
    }

    /// The same as [`stop`](Self::stop).
    pub fn release(&mut self) -> Result<()> {
        self.stop()
    }
}

impl Drop for FFmpegFrameRecorder<'_> {
    /// An error goes to `natptr::take_faults`.
    fn drop(&mut self) {
        natptr::extend::report(self.stop());
    }
}

impl fmt::Debug for FFmpegFrameRecorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FFmpegFrameRecorder");
        fields
            .field("target", &self.target.0)
            .field("is_started", &self.encoding.is_some())
            .finish_non_exhaustive()
    }
}
