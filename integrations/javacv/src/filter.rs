//! FFmpeg's filters.

use std::fmt;

use natptr::Result;

use crate::frame::with_sound;
use crate::native::graph::{Graph, Outlet};
use crate::native::picture::{Picture, Scaler, Shape};
use crate::native::raw_frame::RawFrame;
use crate::native::sound::{Audio, Resampler, Sound};
use crate::native::{Ratio, ff, invalid, log};
use crate::settings::{not_started, positive, settings};
use crate::{Buffer, Frame, Frame_Type};

/// Runs frames through FFmpeg's filters, such as `hflip,scale=640:-2`. Images or sound that it has no filters for
/// pass unchanged.
pub struct FFmpegFrameFilter {
    settings: Settings,
    running: Option<Running>,
}

settings! {
    FFmpegFrameFilter;
    /// The width that the filters are given. Other images are scaled to it.
    image_width: i32 = 0 => set_image_width;
    /// The height that the filters are given.
    image_height: i32 = 0 => set_image_height;
    /// The format that the filters are given. The default is `AV_PIX_FMT_BGR24`.
    pixel_format: i32 = ff::AV_PIX_FMT_BGR24 => set_pixel_format;
    /// The rate at which the images are taken to come, whatever their timestamps. The default is 30.
    frame_rate: f64 = 30.0 => set_frame_rate;
    /// The width of a pixel, divided by its height.
    aspect_ratio: f64 = 0.0 => set_aspect_ratio;
    /// With several, the filters call them `[0:v]`, `[1:v]` and so on.
    video_inputs: i32 = 1 => set_video_inputs, get_video_inputs;
    /// The channels that the filters are given. Other sound is converted.
    audio_channels: i32 = 0 => set_audio_channels;
    /// The format that the filters are given. The default is `AV_SAMPLE_FMT_S16`.
    sample_format: i32 = ff::AV_SAMPLE_FMT_S16 => set_sample_format;
    /// The rate that the filters are given. The default is 44,100 Hz.
    sample_rate: i32 = 44_100 => set_sample_rate;
    /// With several, the filters call them `[0:a]`, `[1:a]` and so on.
    audio_inputs: i32 = 1 => set_audio_inputs, get_audio_inputs;
    [texts]
    /// The filters for images.
    filters => set_filters, get_filters;
    /// The filters for sound.
    afilters => set_afilters, get_afilters;
    [maps]
}

/// The arguments of [`FFmpegFrameFilter::new`]: `(filters, width, height)`, `(afilters, audio_channels)` or
/// `(filters, afilters, width, height, audio_channels)`. An empty text stands for Java's `null`.
pub trait FilterForm {
    #[doc(hidden)]
    fn split(self) -> ([String; 2], [i32; 3]);
}

impl<V: Into<String>, A: Into<String>> FilterForm for (V, A, i32, i32, i32) {
    fn split(self) -> ([String; 2], [i32; 3]) {
        ([self.0.into(), self.1.into()], [self.2, self.3, self.4])
    }
}

impl<V: Into<String>> FilterForm for (V, i32, i32) {
    fn split(self) -> ([String; 2], [i32; 3]) {
        (self.0, "", self.1, self.2, 0).split()
    }
}

impl<A: Into<String>> FilterForm for (A, i32) {
    fn split(self) -> ([String; 2], [i32; 3]) {
        ("", self.0, 0, 0, self.1).split()
    }
}

/// One graph. `C` converts what enters it and what leaves it.
struct Lane<Given, C> {
    graph: Graph,
    given: Given,
    outlet: Outlet,
    /// The converter of each input, and the time of its next frame.
    inputs: Vec<(C, i64)>,
    output: C,
}

impl<Given, C> Lane<Given, C> {
    fn new(
        filters: &str,
        source: &str,
        count: i32,
        given: Given,
        is_audio: bool,
        converter: fn() -> C,
    ) -> Result<Self> {
        let graph = Graph::new(filters, source, count, is_audio)?;
        let inputs = (0..count).map(|_| (converter(), 0)).collect();
        Ok(Self { outlet: graph.describe()?, graph, given, inputs, output: converter() })
    }

    /// `fill` converts into the frame, and gives its length in ticks.
    fn push(
        &mut self,
        number: i32,
        frame: &mut RawFrame,
        fill: impl FnOnce(&mut C, &Given, &mut RawFrame) -> Result<i32>,
    ) -> Result<()> {
        let missing = || invalid(format!("the filter has no input {number}"));
        let (converter, ticks) = self.inputs.get_mut(number as usize).ok_or_else(missing)?;
        frame.clear()?;
        match fill(converter, &self.given, frame)? {
            0 => Ok(()),
            length => {
                frame.set_ticks(std::mem::replace(ticks, *ticks + i64::from(length)))?;
                self.graph.push(number, Some(frame))
            }
        }
    }

    fn end(&mut self, number: i32) -> Result<()> {
        if (number as usize) < self.inputs.len() { self.graph.push(number, None) } else { Ok(()) }
    }

    /// Fills `frame`, and gives its time.
    fn pull(&mut self, frame: &mut RawFrame) -> Result<Option<i64>> {
        let ticks = self.graph.pull(frame)?.then(|| frame.ticks()).transpose()?;
        Ok(ticks.map(|ticks| self.outlet.time_base.micros(ticks.unwrap_or(0))))
    }
}

struct Running {
    video: Option<Lane<Shape, Scaler>>,
    audio: Option<Lane<Audio, Resampler>>,
    frame: RawFrame,
    /// What the last frame had that there are no filters for.
    unfiltered: Option<Frame>,
}

impl FFmpegFrameFilter {
    /// The filters are not read before [`start`](Self::start).
    pub fn new(arguments: impl FilterForm) -> Self {
        let ([filters, afilters], [image_width, image_height, audio_channels]) = arguments.split();
        let settings = Settings {
            filters,
            afilters,
            image_width,
            image_height,
            audio_channels,
            ..Settings::default()
        };
        Self { settings, running: None }
    }

    /// Makes the filters.
    pub fn start(&mut self) -> Result<()> {
        if self.running.is_some() {
            return Err(invalid("the filter is started already; call `stop` first"));
        }
        let it = &self.settings;
        let video = || {
            let shape @ Shape { width, height, format } = self.given_shape();
            let (Ratio(frames, seconds), Ratio(across, down)) = (
                Ratio::of_rate(it.frame_rate)?,
                Ratio::near(if it.aspect_ratio > 0.0 { it.aspect_ratio } else { 1.0 }, 255)?,
            );
            let source = format!(
                "video_size={width}x{height}:pix_fmt={format}:time_base={seconds}/{frames}:frame_rate={frames}/{seconds}:pixel_aspect={across}/{down}"
            );
            Lane::new(&it.filters, &source, it.video_inputs, shape, false, Scaler::new)
        };
        let given = self.given_audio();
        let audio = || {
            Lane::new(
                &it.afilters,
                &given.describe()?,
                it.audio_inputs,
                given,
                true,
                Resampler::new,
            )
        };
        self.running = Some(Running {
            video: (!it.filters.is_empty() && it.image_width > 0 && it.image_height > 0)
                .then(video)
                .transpose()?,
            audio: (!it.afilters.is_empty() && it.audio_channels > 0).then(audio).transpose()?,
            frame: RawFrame::new()?,
            unfiltered: None,
        });
        Ok(())
    }

    fn given_shape(&self) -> Shape {
        Shape {
            width: self.settings.image_width,
            height: self.settings.image_height,
            format: self.settings.pixel_format,
        }
    }

    fn given_audio(&self) -> Audio {
        Audio {
            format: self.settings.sample_format,
            rate: self.settings.sample_rate,
            channels: self.settings.audio_channels,
        }
    }

    fn running(&mut self) -> Result<&mut Running> {
        log::take_complaint();
        self.running.as_mut().ok_or_else(|| not_started("filter"))
    }

    /// Gives a frame to the first input. `None` ends that input, so that the filters give what they still hold.
    pub fn push<'f>(&mut self, frame: impl Into<Option<&'f Frame>>) -> Result<()> {
        self.push_to(0, frame)
    }

    /// Java's `push(frame, pixelFormat)`, for an image that is not in the frame's own format.
    pub fn push_with(&mut self, frame: &Frame, pixel_format: i32) -> Result<()> {
        self.push(&Frame { pixel_format, ..Clone::clone(frame) })
    }

    /// Java's `push(n, frame)`.
    pub fn push_to<'f>(&mut self, input: i32, frame: impl Into<Option<&'f Frame>>) -> Result<()> {
        let Running { video, audio, frame: raw, unfiltered } = self.running()?;
        let Some(frame) = frame.into() else {
            return video
                .as_mut()
                .map_or(Ok(()), |it| it.end(input))
                .and(audio.as_mut().map_or(Ok(()), |it| it.end(input)));
        };
        let mut rest = Clone::clone(frame);
        if let Some(lane) = video.as_mut().filter(|_| !std::mem::take(&mut rest.image).is_empty()) {
            lane.push(input, raw, |scaler, &shape, raw| {
                frame
                    .with_picture(ff::AV_PIX_FMT_NONE, |picture| {
                        scaler.import(picture, shape, 0, raw)
                    })
                    .map(|()| 1)
            })?;
        }
        if let Some(lane) = audio.as_mut().filter(|_| !std::mem::take(&mut rest.samples).is_empty())
        {
            let rate = positive(frame.sample_rate).unwrap_or(lane.given.rate);
            let channels = positive(frame.audio_channels).unwrap_or(lane.given.channels);
            with_sound(&frame.samples, rate, channels, |sound| {
                lane.push(input, raw, |resampler, &audio, raw| {
                    match resampler.import(Some(sound), audio, raw)? {
                        true => Ok(Sound::of(raw)?.count),
                        false => Ok(0),
                    }
                })
            })?;
        }
        *unfiltered = Some(rest).filter(|rest| !rest.get_types().is_empty());
        Ok(())
    }

    /// Gives sound that is in no frame to an input.
    pub fn push_samples(
        &mut self,
        input: i32,
        audio_channels: i32,
        sample_rate: i32,
        samples: &[Buffer],
    ) -> Result<()> {
        self.push_to(
            input,
            &Frame { audio_channels, sample_rate, samples: samples.to_vec(), ..Frame::default() },
        )
    }

    /// The next result, or `None` if the filters need more input.
    pub fn pull(&mut self) -> Result<Option<Frame>> {
        match self.pull_image()?.map_or_else(|| self.pull_samples(), |image| Ok(Some(image)))? {
            None => Ok(self.running()?.unfiltered.take()),
            filtered => Ok(filtered),
        }
    }

    /// The next image that the filters have made.
    pub fn pull_image(&mut self) -> Result<Option<Frame>> {
        let Running { video: Some(lane), frame, .. } = self.running()? else { return Ok(None) };
        let Some(timestamp) = lane.pull(frame)? else { return Ok(None) };
        let shape = Picture::of(frame)?.shape;
        let (image, stride) = match frame.give_up_image()? {
            Some(taken) => taken,
            None => lane.output.export(&Picture::of(frame)?, shape, 0)?,
        };
        Ok(Some(Frame { timestamp, ..Frame::of_image(image, shape, stride)? }))
    }

    /// The next sound that the filters have made.
    pub fn pull_samples(&mut self) -> Result<Option<Frame>> {
        let Running { audio: Some(lane), frame, .. } = self.running()? else { return Ok(None) };
        let Some(timestamp) = lane.pull(frame)? else { return Ok(None) };
        let sound = Sound::of(frame)?;
        let (samples, Audio { rate, channels, .. }) =
            (lane.output.export(&sound, sound.audio)?, sound.audio);
        let type_ = Some(Frame_Type::AUDIO);
        Ok(Some(Frame {
            timestamp,
            samples,
            sample_rate: rate,
            audio_channels: channels,
            type_,
            ..Frame::default()
        }))
    }

    /// Drops all results that are ready.
    pub fn flush(&mut self) -> Result<()> {
        while self.pull()?.is_some() {}
        Ok(())
    }

    /// Frees the filters, as the drop does. The frames that they have given stay valid.
    pub fn stop(&mut self) -> Result<()> {
        self.running = None;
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

    /// Stops and starts, which applies new settings.
    pub fn restart(&mut self) -> Result<()> {
        self.stop().and_then(|()| self.start())
    }
}

/// Once the filter is started, these describe what it gives.
impl FFmpegFrameFilter {
    fn video_outlet(&self) -> Option<Outlet> {
        Some(self.running.as_ref()?.video.as_ref()?.outlet)
    }

    fn shape(&self) -> Shape {
        self.video_outlet().map_or(self.given_shape(), |it| it.shape)
    }

    fn audio(&self) -> Audio {
        self.running
            .as_ref()
            .and_then(|it| it.audio.as_ref())
            .map_or(self.given_audio(), |lane| lane.outlet.audio)
    }

    /// In pixels.
    pub fn get_image_width(&self) -> i32 {
        self.shape().width
    }

    /// In pixels.
    pub fn get_image_height(&self) -> i32 {
        self.shape().height
    }

    /// An `AV_PIX_FMT`.
    pub fn get_pixel_format(&self) -> i32 {
        self.shape().format
    }

    /// The images in a second.
    pub fn get_frame_rate(&self) -> f64 {
        self.video_outlet().and_then(|it| it.frame_rate).unwrap_or(self.settings.frame_rate)
    }

    /// The width of a pixel, divided by its height.
    pub fn get_aspect_ratio(&self) -> f64 {
        self.video_outlet().map_or(self.settings.aspect_ratio, |it| it.aspect_ratio.unwrap_or(1.0))
    }

    /// The number of channels.
    pub fn get_audio_channels(&self) -> i32 {
        self.audio().channels
    }

    /// An `AV_SAMPLE_FMT`.
    pub fn get_sample_format(&self) -> i32 {
        self.audio().format
    }

    /// In Hz.
    pub fn get_sample_rate(&self) -> i32 {
        self.audio().rate
    }
}

impl fmt::Debug for FFmpegFrameFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FFmpegFrameFilter");
        fields
            .field("filters", &self.settings.filters)
            .field("afilters", &self.settings.afilters)
            .finish_non_exhaustive()
    }
}
