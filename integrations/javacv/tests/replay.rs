//! Runs each line of scenarios.txt here and on JavaCV, and compares all that the two print.
//!
//! A step is a name, and perhaps `=` and values with `;` between them. One that begins with `g.`, `r.` or `f.` calls that
//! method of the grabber, the recorder or the filter. `Replay::take` has the others.

mod support;

use std::fmt::Write;
use std::fs::File;
use std::process::Command;

use javacv::*;
use natptr::{Result, ShortPointer};

#[derive(Default)]
struct Replay {
    grabber: Option<FFmpegFrameGrabber<'static>>,
    recorder: Option<FFmpegFrameRecorder<'static>>,
    filter: Option<FFmpegFrameFilter>,
    capture: Option<OpenCVFrameGrabber>,
    output: String,
    printed: String,
}

macro_rules! say {
    ($replay:expr, $($text:tt)*) => {{
        let line = format!($($text)*);
        writeln!($replay.printed, "{line}").unwrap()
    }};
}

/// Calls the setter that is named, or else does what follows.
macro_rules! setters {
    ($target:expr, $name:expr, $values:expr, [$($one:ident)*], [$($text:ident)*], [$($pair:ident)*], $($rest:tt)*) => {
        match $name {
            $(stringify!($one) => _ = $target.$one($values[0].parse().unwrap()),)*
            $(stringify!($text) => _ = $target.$text($values[0]),)*
            $(stringify!($pair) => _ = $target.$pair($values[0], $values[1]),)*
            $($rest)*
            other => panic!("no such step: {other}"),
        }
    };
}

fn entries(metadata: &Options) -> String {
    format!(
        "[{}]",
        metadata.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
    )
}

impl Replay {
    fn grabber(&mut self) -> &mut FFmpegFrameGrabber<'static> {
        self.grabber.as_mut().unwrap()
    }

    fn recorder(&mut self) -> &mut FFmpegFrameRecorder<'static> {
        self.recorder.as_mut().unwrap()
    }

    fn take(&mut self, step: &str) -> Result<()> {
        let (name, values) = step
            .split_once('=')
            .map_or((step, Vec::new()), |(name, rest)| (name, rest.split(';').collect()));
        let (n, file) =
            (|at: usize| values[at].parse::<i32>().unwrap(), || File::open(values[0]).unwrap());
        match name {
            "open" => self.grabber = Some(FFmpegFrameGrabber::new(values[0])),
            "read" => self.grabber = Some(FFmpegFrameGrabber::new(Source::reader(file()))),
            "read_seekable" => self.grabber = Some(FFmpegFrameGrabber::new(file())),
            "read_once" => {
                self.grabber = Some(FFmpegFrameGrabber::new(Source::reader_with(file(), 0)))
            }
            "capture" => self.capture.insert(OpenCVFrameGrabber::new(values[0])).start()?,
            "captured" => {
                let mut it = self.capture.take().unwrap();
                // JavaCV's `start` loses the first two images.
                it.grab().and_then(|_| it.grab())?;
                for _ in 0..n(0) {
                    self.show(it.grab()?.map(|frame| Frame { timestamp: 0, ..frame }).as_ref())?;
                }
                say!(
                    self,
                    "{} {:.1} {} {}",
                    it.get_image_width(),
                    it.get_frame_rate(),
                    it.get_length_in_frames(),
                    it.get_length_in_time()
                );
            }
            "info" => self.describe(),
            "all" => self.show_all(FFmpegFrameGrabber::grab)?,
            "images" => self.show_all(FFmpegFrameGrabber::grab_image)?,
            "samples" => self.show_all(FFmpegFrameGrabber::grab_samples)?,
            "keys" => self.show_all(FFmpegFrameGrabber::grab_key_frame)?,
            "next" => self.grabber().grab().and_then(|it| self.show_grabbed(it))?,
            "image" => self.grabber().grab_image().and_then(|it| self.show_grabbed(it))?,
            "sample" => self.grabber().grab_samples().and_then(|it| self.show_grabbed(it))?,
            "packets" => {
                while let Some(it) = self.grabber().grab_packet()? {
                    say!(
                        self,
                        "{} {} {} {} {}",
                        it.stream_index(),
                        it.pts(),
                        it.dts(),
                        it.size(),
                        it.flags()
                    );
                }
            }
            "create" | "write" => {
                let target = if name == "write" {
                    Target::writer(File::create(values[0]).unwrap())
                } else {
                    values[0].into()
                };
                (self.output, self.recorder) =
                    (values[0].into(), Some(FFmpegFrameRecorder::new((target, n(1), n(2), n(3)))));
            }
            "filter" => {
                let it = self.grabber();
                let (width, height, channels) =
                    (it.get_image_width(), it.get_image_height(), it.get_audio_channels());
                self.filter =
                    Some(FFmpegFrameFilter::new((values[0], values[1], width, height, channels)));
            }
            "copy" | "copy_timed" => {
                while let Some(frame) = self.grabber().grab()? {
                    if name == "copy_timed" && !frame.image.is_empty() {
                        self.recorder().set_timestamp(frame.timestamp);
                    }
                    self.recorder().record(&frame)?;
                }
            }
            "filtered" => self.filter_all()?,
            "remux" => {
                let (grabber, recorder) =
                    (self.grabber.as_mut().unwrap(), self.recorder.as_mut().unwrap());
                recorder.start_with(grabber.get_format_context()?)?;
                while recorder.record_packet(grabber.grab_packet()?.as_ref())? {}
            }
            "paint" => {
                for number in 0..n(0) as usize {
                    let frame = Frame::new((n(1), n(2), Frame::DEPTH_UBYTE, n(3)))?;
                    let (bytes, stride) =
                        (frame.image[0].cast::<u8>()?, frame.image_stride as usize);
                    bytes.write()?.iter_mut().enumerate().for_each(|(at, it)| {
                        *it = (at / stride * 3 + at % stride + number * 5) as u8
                    });
                    self.recorder().record(&frame)?;
                }
            }
            "tone" => {
                let samples: Vec<_> =
                    (0..n(0) * n(2)).map(|at| (at % 200 * 100 - 10000) as i16).collect();
                self.recorder().record_samples_with(
                    n(1),
                    n(2),
                    &[ShortPointer::from_vec(samples)?.into()],
                )?;
            }
            "close" => {
                let mut it = self.recorder.take().unwrap();
                say!(
                    self,
                    "{} {} {}x{}",
                    it.get_frame_number(),
                    it.get_timestamp(),
                    it.get_image_width(),
                    it.get_image_height()
                );
                it.close()?;
                let bytes = std::fs::read(&self.output).unwrap();
                let bytes = if values.is_empty() {
                    &bytes[..]
                } else {
                    &bytes[n(0) as usize..n(1) as usize]
                };
                say!(self, "{} {}", bytes.len(), crc32fast::hash(bytes));
            }
            _ => self.call(&name[..2], &name[2..], &values)?,
        }
        Ok(())
    }

    fn call(&mut self, target: &str, name: &str, values: &[&str]) -> Result<()> {
        let number = || values[0].parse::<i64>().unwrap();
        match target {
            "g." => {
                let it = self.grabber();
                setters!(it, name, values,
                    [set_image_width set_image_height set_image_scaling_flags set_pixel_format set_sample_rate set_audio_channels set_sample_format],
                    [set_format], [set_option set_video_option],
                    "start" => it.start()?,
                    "restart" => it.restart()?,
                    "set_image_mode" => _ = it.set_image_mode(if values[0] == "GRAY" { ImageMode::GRAY } else { ImageMode::RAW }),
                    "set_sample_mode" => _ = it.set_sample_mode(if values[0] == "FLOAT" { SampleMode::FLOAT } else { SampleMode::RAW }),
                    "set_timestamp" => it.set_timestamp_with(number(), values.get(1) == Some(&"true"))?,
                    "set_video_timestamp" => it.set_video_timestamp(number())?,
                    "set_audio_timestamp" => it.set_audio_timestamp(number())?,
                    "set_frame_number" => it.set_frame_number(number() as i32)?,
                    "set_video_frame_number" => it.set_video_frame_number(number() as i32)?,
                    "set_audio_frame_number" => it.set_audio_frame_number(number() as i32)?,
                );
            }
            "r." => setters!(self.recorder(), name, values,
                [set_video_codec set_audio_codec set_video_quality set_audio_quality set_frame_rate set_display_rotation set_gop_size
                    set_aspect_ratio set_pixel_format set_max_b_frames set_video_bitrate set_audio_bitrate set_sample_rate set_interleaved],
                [set_format set_video_codec_name], [set_option set_video_option set_metadata],
                "start" => self.recorder().start()?,
            ),
            _ => {
                let it = self.filter.as_mut().unwrap();
                setters!(it, name, values, [set_frame_rate set_video_inputs set_sample_rate], [], [], "start" => it.start()?,);
            }
        }
        Ok(())
    }

    fn filter_all(&mut self) -> Result<()> {
        let mut filter = self.filter.take().unwrap();
        loop {
            let frame = self.grabber().grab()?;
            (0..filter.get_video_inputs())
                .try_for_each(|input| filter.push_to(input, frame.as_ref()))?;
            while let Some(result) = filter.pull()? {
                self.show(Some(&result))?;
                self.recorder.iter_mut().try_for_each(|recorder| recorder.record(&result))?;
            }
            if frame.is_none() {
                return Ok(());
            }
        }
    }

    fn describe(&mut self) {
        let g = self.grabber.as_ref().unwrap();
        say!(self, "{} {} {}", g.get_format(), g.get_length_in_time(), entries(g.get_metadata()));
        if g.has_video() {
            let (size, codec) =
                (format!("{}x{}", g.get_image_width(), g.get_image_height()), g.get_video_codec());
            let rates = format!(
                "{} {:.4} {:.4}",
                g.get_video_bitrate(),
                g.get_aspect_ratio(),
                g.get_frame_rate()
            );
            let rest = format!(
                "{} {:.1} {}",
                g.get_length_in_frames(),
                g.get_display_rotation() + 0.0,
                entries(g.get_video_metadata())
            );
            say!(
                self,
                "video {} {size} {} {codec} {} {rates} {rest}",
                g.get_video_stream(),
                g.get_pixel_format(),
                g.get_video_codec_name()
            );
        }
        if g.has_audio() {
            let sound = format!(
                "{} {} {} {}",
                g.get_audio_channels(),
                g.get_sample_rate(),
                g.get_sample_format(),
                g.get_audio_codec()
            );
            let rest = format!(
                "{} {} {}",
                g.get_audio_codec_name(),
                g.get_audio_bitrate(),
                entries(g.get_audio_metadata())
            );
            say!(self, "audio {} {sound} {rest}", g.get_audio_stream());
        }
    }

    fn show_all(
        &mut self,
        grab: fn(&mut FFmpegFrameGrabber<'static>) -> Result<Option<Frame>>,
    ) -> Result<()> {
        while let frame @ Some(_) = grab(self.grabber())? {
            self.show_grabbed(frame)?;
        }
        Ok(())
    }

    fn show_grabbed(&mut self, frame: Option<Frame>) -> Result<()> {
        if let Some(frame) = &frame {
            let number = self.grabber().get_frame_number();
            if !frame.image.is_empty() {
                self.printed += &format!("#{number} {} {} ", frame.key_frame, frame.pict_type);
            }
            self.printed += &format!("{} ", frame.stream_index);
        }
        self.show(frame.as_ref())
    }

    fn show(&mut self, frame: Option<&Frame>) -> Result<()> {
        let mut sum = crc32fast::Hasher::new();
        match frame {
            None => say!(self, "null"),
            Some(
                it @ Frame {
                    image_width: width,
                    image_height: height,
                    image_channels: channels,
                    image_stride: stride,
                    ..
                },
            ) if !it.image.is_empty() => {
                it.image[0]
                    .cast::<u8>()?
                    .read()?
                    .chunks(*stride as usize)
                    .for_each(|row| sum.update(&row[..(width * channels) as usize]));
                say!(
                    self,
                    "{} image {width}x{height}x{channels} {stride} {}",
                    it.timestamp,
                    sum.finalize()
                );
            }
            Some(Frame { data: Some(data), type_, .. }) => {
                say!(self, "data {:?} {}", type_.unwrap(), crc32fast::hash(&data.read()?))
            }
            Some(it @ Frame { samples, sample_rate: rate, audio_channels: channels, .. }) => {
                for plane in samples {
                    sum.update(&plane.bytes()?.read()?);
                }
                say!(
                    self,
                    "{} samples {rate} {channels} {}x{} {}",
                    it.timestamp,
                    samples.len(),
                    samples[0].limit(),
                    sum.finalize()
                );
            }
        }
        Ok(())
    }
}

#[test]
#[ignore = "needs a JDK, and JavaCV's jars in CLASSPATH"]
fn every_scenario_gives_what_javacv_gives() {
    std::env::set_current_dir(support::media()).unwrap();
    let [program, scenarios] = ["java/Replay.java", "scenarios.txt"]
        .map(|it| format!("{}/tests/{it}", env!("CARGO_MANIFEST_DIR")));
    let java = Command::new("java")
        .args(["-Dfile.encoding=UTF-8", &program, &scenarios])
        .output()
        .unwrap();
    assert!(java.status.success(), "{}", String::from_utf8_lossy(&java.stderr));
    let java = format!("\n{}", String::from_utf8(java.stdout).unwrap());

    let (mut count, mut differences) = (0, Vec::new());
    for (line, expected) in java.split("\n> ").filter_map(|scenario| scenario.split_once('\n')) {
        let mut replay = Replay::default();
        let outcome = line
            .split(' ')
            .try_for_each(|step| replay.take(step))
            .inspect_err(|_| say!(replay, "failed"));
        let lines =
            |text: &str| text.lines().chain(["the end"]).map(str::to_owned).collect::<Vec<_>>();
        let mut pairs = lines(expected).into_iter().zip(lines(&replay.printed)).enumerate();
        if let Some((at, (java, ours))) = pairs.find(|(_, (java, ours))| java != ours) {
            differences
                .push(format!("{line}\n  line {at}, JavaCV: {java}\n  here: {ours} {outcome:?}"));
        }
        count += 1;
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(
        count,
        include_str!("scenarios.txt")
            .lines()
            .filter(|it| !it.is_empty() && !it.starts_with('#'))
            .count()
    );
}
