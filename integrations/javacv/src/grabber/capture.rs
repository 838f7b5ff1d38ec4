//! Reading frames with OpenCV.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use natptr::{Error, ErrorKind, Result};
use presets::org::bytedeco::opencv::global::opencv_imgproc::{
    COLOR_BGR2GRAY, COLOR_GRAY2BGR, cvtColor,
};
use presets::org::bytedeco::opencv::global::opencv_videoio::*;
use presets::org::bytedeco::opencv::opencv_core::Mat;
use presets::org::bytedeco::opencv::opencv_videoio::VideoCapture;

use crate::convert::opencv::frame_of;
use crate::native::{invalid, unscoped};
use crate::settings::{not_started, positive, settings};
use crate::{Frame, ImageMode};

/// What an [`OpenCVFrameGrabber`] reads. A camera's number, a URL and a path convert to it.
#[derive(Debug)]
pub enum CaptureSource {
    /// A camera's number.
    Device(i32),
    /// A file or a URL.
    Name(PathBuf),
}

impl From<i32> for CaptureSource {
    fn from(number: i32) -> Self {
        Self::Device(number)
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for CaptureSource {
    fn from(name: &P) -> Self {
        Self::Name(name.as_ref().into())
    }
}

/// Reads a camera or a file with OpenCV's `VideoCapture`.
#[derive(Debug)]
pub struct OpenCVFrameGrabber {
    source: CaptureSource,
    settings: Settings,
    properties: BTreeMap<i32, f64>,
    capture: Option<VideoCapture>,
}

settings! {
    OpenCVFrameGrabber;
    /// The width that a camera is asked for.
    image_width: i32 = 0 => set_image_width;
    /// The height that a camera is asked for.
    image_height: i32 = 0 => set_image_height;
    /// The rate that a camera is asked for.
    frame_rate: f64 = 0.0 => set_frame_rate;
    /// The default is `COLOR`.
    image_mode: ImageMode = ImageMode::COLOR => set_image_mode, get_image_mode;
    /// One of OpenCV's back ends, such as `CAP_V4L2`. Java's constructors take it as `apiPreference`.
    api_preference: i32 = CAP_ANY => set_api_preference, get_api_preference;
    [texts]
    /// The four letters of the format that a camera is asked for, such as `MJPG`.
    format => set_format, get_format;
    [maps]
}

impl OpenCVFrameGrabber {
    /// Nothing is opened before [`start`](Self::start).
    pub fn new(source: impl Into<CaptureSource>) -> Self {
        Self {
            source: source.into(),
            settings: Settings::default(),
            properties: BTreeMap::new(),
            capture: None,
        }
    }

    /// Opens the camera or the file.
    pub fn start(&mut self) -> Result<()> {
        let it = &self.settings;
        let format = <[u8; 4]>::try_from(it.format.as_bytes())
            .ok()
            .map(|letters| f64::from(i32::from_le_bytes(letters)));
        let asked = [
            (CAP_PROP_FOURCC, format),
            (CAP_PROP_FRAME_WIDTH, positive(it.image_width).map(f64::from)),
            (CAP_PROP_FRAME_HEIGHT, positive(it.image_height).map(f64::from)),
            (CAP_PROP_FPS, Some(it.frame_rate).filter(|&rate| rate > 0.0)),
        ];
        // SAFETY: these take numbers and names, which OpenCV checks.
        unsafe {
            let capture = unscoped(|| match &self.source {
                CaptureSource::Device(number) => VideoCapture::new((*number, it.api_preference)),
                CaptureSource::Name(name) => VideoCapture::new((
                    name.to_str()
                        .ok_or_else(|| invalid(format!("the path {name:?} is not Unicode")))?,
                    it.api_preference,
                )),
            })?;
            if !capture.is_opened()? {
                return Err(Error::new(
                    ErrorKind::Os,
                    format!("OpenCV could not open {:?}", self.source),
                ));
            }
            let asked = asked.into_iter().filter_map(|(property, value)| Some((property, value?)));
            for (property, value) in asked.chain(self.properties.clone()) {
                capture.set(property, value)?;
            }
            self.capture = Some(capture);
        }
        Ok(())
    }

    /// The next image, or `None` at the end.
    pub fn grab(&mut self) -> Result<Option<Frame>> {
        let capture = self.capture.as_ref().ok_or_else(|| not_started("grabber"))?;
        // SAFETY: the capture is open, and nothing else knows the new `Mat`.
        unsafe {
            let image = Mat::new(())?;
            if !capture.read(&image)? {
                return Ok(None);
            }
            match (self.settings.image_mode, image.channels()?) {
                (ImageMode::GRAY, 3) => cvtColor((&image, &image, COLOR_BGR2GRAY))?,
                (ImageMode::COLOR, 1) => cvtColor((&image, &image, COLOR_GRAY2BGR))?,
                _ => {}
            }
            Ok(Some(Frame { timestamp: self.get_timestamp(), ..frame_of(&image)? }))
        }
    }

    /// The same as [`grab`](Self::grab).
    pub fn grab_frame(&mut self) -> Result<Option<Frame>> {
        self.grab()
    }

    /// Closes the camera or the file, as the drop does. The frames that it has given stay valid.
    pub fn stop(&mut self) -> Result<()> {
        self.capture = None;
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

    /// One of OpenCV's `CAP_PROP` values, or 0 if it is unknown.
    pub fn get_option(&self, property: i32) -> f64 {
        // SAFETY: the capture is ours.
        let known = self.capture.as_ref().and_then(|capture| unsafe { capture.get(property) }.ok());
        known.or_else(|| self.properties.get(&property).copied()).unwrap_or(0.0)
    }

    /// Sets one of those, now or at the start.
    pub fn set_option(&mut self, property: i32, value: f64) -> Result<()> {
        match &self.capture {
            // SAFETY: the capture is ours.
            Some(capture) => unsafe { capture.set(property, value) }.map(drop),
            None => Ok(_ = self.properties.insert(property, value)),
        }
    }

    /// In pixels.
    pub fn get_image_width(&self) -> i32 {
        positive(self.get_option(CAP_PROP_FRAME_WIDTH) as i32).unwrap_or(self.settings.image_width)
    }

    /// In pixels.
    pub fn get_image_height(&self) -> i32 {
        positive(self.get_option(CAP_PROP_FRAME_HEIGHT) as i32)
            .unwrap_or(self.settings.image_height)
    }

    /// The images in a second.
    pub fn get_frame_rate(&self) -> f64 {
        Some(self.get_option(CAP_PROP_FPS))
            .filter(|&rate| rate > 0.0)
            .unwrap_or(self.settings.frame_rate)
    }

    /// The number of the next image.
    pub fn get_frame_number(&self) -> i32 {
        self.get_option(CAP_PROP_POS_FRAMES) as i32
    }

    /// Goes to that image.
    pub fn set_frame_number(&mut self, number: i32) -> Result<()> {
        self.set_option(CAP_PROP_POS_FRAMES, number.into())
    }

    /// In microseconds.
    pub fn get_timestamp(&self) -> i64 {
        (self.get_option(CAP_PROP_POS_MSEC) * 1000.0).round() as i64
    }

    /// Goes to that time.
    pub fn set_timestamp(&mut self, timestamp: i64) -> Result<()> {
        self.set_option(CAP_PROP_POS_MSEC, timestamp as f64 / 1000.0)
    }

    /// The images of a file.
    pub fn get_length_in_frames(&self) -> i32 {
        self.get_option(CAP_PROP_FRAME_COUNT) as i32
    }

    /// In microseconds.
    pub fn get_length_in_time(&self) -> i64 {
        (f64::from(self.get_length_in_frames()) * 1e6 / self.get_frame_rate()).round() as i64
    }
}
