//! What a grabber knows of its input. Before the start, a getter gives what was set.

use super::FFmpegFrameGrabber;
use super::decoding::{Lane, Medium};
use crate::Options;
use crate::native::input::{FormatContext, Track};
use crate::native::picture::Shape;
use crate::native::sound::Audio;
use crate::native::{ff, frames_in};
use crate::settings::not_started;

static NO_METADATA: Options = Options::new();

impl<'a> FFmpegFrameGrabber<'a> {
    fn input(&self) -> Option<&FormatContext<'a>> {
        self.decoding.as_ref().map(|it| &it.input)
    }

    fn lane(&self, medium: Medium) -> Option<&Lane> {
        self.decoding.as_ref()?.lanes[medium as usize].as_ref()
    }

    fn video(&self) -> Option<&Track> {
        self.lane(Medium::Video).map(|lane| &lane.track)
    }

    fn audio(&self) -> Option<&Track> {
        self.lane(Medium::Audio).map(|lane| &lane.track)
    }

    fn given_shape(&self) -> Shape {
        let unknown = Shape { width: 0, height: 0, format: ff::AV_PIX_FMT_NONE };
        self.shape_for(self.video().map_or(unknown, |track| track.shape))
    }

    fn given_audio(&self) -> Audio {
        let unknown = Audio { format: ff::AV_SAMPLE_FMT_NONE, rate: 0, channels: 0 };
        self.audio_for(self.audio().map_or(unknown, |track| track.audio))
    }

    /// The open input, for [`FFmpegFrameRecorder::start_with`](crate::FFmpegFrameRecorder::start_with).
    pub fn get_format_context(&self) -> natptr::Result<&FormatContext<'a>> {
        self.input().ok_or_else(|| not_started("grabber"))
    }

    /// FFmpeg's names for the format, with commas between them.
    pub fn get_format(&self) -> &str {
        self.input().map_or(&self.settings.format, |input| &input.format)
    }

    /// The file's metadata, such as `title`.
    pub fn get_metadata(&self) -> &Options {
        self.input().map_or(&NO_METADATA, |input| &input.metadata)
    }

    /// The time of the last frame, in microseconds. A file need not start at 0.
    pub fn get_timestamp(&self) -> i64 {
        self.decoding.as_ref().map_or(0, |it| it.timestamp)
    }

    /// The number of the last image, as its time and the frame rate give it.
    pub fn get_frame_number(&self) -> i32 {
        self.frame_number
    }

    /// In microseconds, or 0 if it is unknown.
    pub fn get_length_in_time(&self) -> i64 {
        self.input().and_then(|input| input.duration).unwrap_or(0)
    }

    /// An estimate from the length and the frame rate.
    pub fn get_length_in_frames(&self) -> i32 {
        frames_in(self.get_length_in_time(), self.get_frame_rate())
    }

    /// The same as [`get_length_in_frames`](Self::get_length_in_frames).
    pub fn get_length_in_video_frames(&self) -> i32 {
        self.get_length_in_frames()
    }

    /// An estimate from the length and [the rate](Self::get_audio_frame_rate).
    pub fn get_length_in_audio_frames(&self) -> i32 {
        (self.get_length_in_time() as f64 * self.get_audio_frame_rate() / 1e6) as i32
    }

    /// Whether a video stream is being decoded.
    pub fn has_video(&self) -> bool {
        self.video().is_some()
    }

    /// The index of that stream, or -1.
    pub fn get_video_stream(&self) -> i32 {
        self.video().map_or(self.settings.video_stream, |track| track.index)
    }

    /// The width of the images that are given out.
    pub fn get_image_width(&self) -> i32 {
        self.given_shape().width
    }

    /// The height of the images that are given out.
    pub fn get_image_height(&self) -> i32 {
        self.given_shape().height
    }

    /// The format of the images that are given out.
    pub fn get_pixel_format(&self) -> i32 {
        self.given_shape().format
    }

    /// The video's `AV_CODEC_ID`.
    pub fn get_video_codec(&self) -> i32 {
        self.video().map_or(ff::AV_CODEC_ID_NONE, |track| track.codec)
    }

    /// The name of the video's decoder.
    pub fn get_video_codec_name(&self) -> &str {
        self.lane(Medium::Video).map_or(&self.settings.video_codec_name, |lane| &lane.codec_name)
    }

    /// In bits per second, or 0 if it is unknown.
    pub fn get_video_bitrate(&self) -> i32 {
        self.video().map_or(0, |track| track.bit_rate.min(i32::MAX.into()) as i32)
    }

    /// The width of a pixel, divided by its height.
    pub fn get_aspect_ratio(&self) -> f64 {
        self.video().map_or(0.0, |track| track.aspect_ratio.unwrap_or(1.0))
    }

    /// The mean number of images in a second.
    pub fn get_frame_rate(&self) -> f64 {
        self.video().and_then(|track| track.frame_rate).unwrap_or(self.settings.frame_rate)
    }

    /// The same as [`get_frame_rate`](Self::get_frame_rate).
    pub fn get_video_frame_rate(&self) -> f64 {
        self.get_frame_rate()
    }

    /// The degrees by which a player turns the video counterclockwise. The images are not turned.
    pub fn get_display_rotation(&self) -> f64 {
        self.video().map_or(0.0, |track| track.rotation)
    }

    /// The video stream's metadata.
    pub fn get_video_metadata(&self) -> &Options {
        self.video().map_or(&NO_METADATA, |track| &track.metadata)
    }

    /// Whether an audio stream is being decoded.
    pub fn has_audio(&self) -> bool {
        self.audio().is_some()
    }

    /// The index of that stream, or -1.
    pub fn get_audio_stream(&self) -> i32 {
        self.audio().map_or(self.settings.audio_stream, |track| track.index)
    }

    /// The channels of the sound that is given out, or 0 without sound.
    pub fn get_audio_channels(&self) -> i32 {
        self.given_audio().channels
    }

    /// The rate of the sound that is given out.
    pub fn get_sample_rate(&self) -> i32 {
        self.given_audio().rate
    }

    /// The format of the sound that is given out.
    pub fn get_sample_format(&self) -> i32 {
        self.given_audio().format
    }

    /// The sound's `AV_CODEC_ID`.
    pub fn get_audio_codec(&self) -> i32 {
        self.audio().map_or(ff::AV_CODEC_ID_NONE, |track| track.codec)
    }

    /// The name of the sound's decoder.
    pub fn get_audio_codec_name(&self) -> &str {
        self.lane(Medium::Audio).map_or(&self.settings.audio_codec_name, |lane| &lane.codec_name)
    }

    /// In bits per second, or 0 if it is unknown.
    pub fn get_audio_bitrate(&self) -> i32 {
        self.audio().map_or(0, |track| track.bit_rate.min(i32::MAX.into()) as i32)
    }

    /// The frames of sound in a second. For some codecs, such as PCM, it is 0 until one has been grabbed.
    pub fn get_audio_frame_rate(&self) -> f64 {
        let rate = |lane: &Lane| {
            let samples =
                [lane.track.samples_per_frame, lane.last_samples].into_iter().find(|&it| it > 0)?;
            Some(f64::from(lane.track.audio.rate) / f64::from(samples))
        };
        self.lane(Medium::Audio).and_then(rate).unwrap_or(0.0)
    }

    /// The audio stream's metadata.
    pub fn get_audio_metadata(&self) -> &Options {
        self.audio().map_or(&NO_METADATA, |track| &track.metadata)
    }
}
