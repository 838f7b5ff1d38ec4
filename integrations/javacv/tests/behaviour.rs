//! What is not as in JavaCV: lasting frames, errors, and the deliberate differences.

mod support;

use std::io::{self, Cursor, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use javacv::org::bytedeco::ffmpeg::global::{avcodec::*, avutil::*};
use javacv::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use support::media;

fn started<'a>(source: impl Into<Source<'a>>) -> FFmpegFrameGrabber<'a> {
    let mut grabber = FFmpegFrameGrabber::new(source);
    grabber.start().unwrap();
    grabber
}

fn open(name: &str) -> FFmpegFrameGrabber<'static> {
    started(media().join(name))
}

fn content(frame: &Frame) -> Vec<u8> {
    frame
        .image
        .iter()
        .chain(&frame.samples)
        .flat_map(|it| it.bytes().unwrap().to_vec().unwrap())
        .collect()
}

fn samples_of(grabber: FFmpegFrameGrabber<'_>) -> Vec<i16> {
    grabber
        .flat_map(|frame| {
            frame
                .unwrap()
                .samples
                .first()
                .map_or(vec![], |it| it.cast::<i16>().unwrap().to_vec().unwrap())
        })
        .collect()
}

fn images_of(grabber: FFmpegFrameGrabber<'_>) -> Vec<Frame> {
    grabber.map(Result::unwrap).filter(|frame| !frame.image.is_empty()).collect()
}

fn black() -> Frame {
    Frame::new((64, 48, Frame::DEPTH_UBYTE, 3)).unwrap()
}

#[track_caller]
fn fails<T>(outcome: Result<T>, kind: ErrorKind, text: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn a_frame_outlasts_the_next_grab_and_the_grabber() {
    let one_by_one: Vec<_> = open("b.mp4").map(|frame| content(&frame.unwrap())).collect();
    let kept =
        std::thread::spawn(|| open("b.mp4").collect::<Result<Vec<_>>>()).join().unwrap().unwrap();
    assert!(kept.len() > 200 && kept.iter().map(content).eq(one_by_one));
}

#[test]
fn a_scope_releases_the_frames_and_not_what_made_them() -> Result<()> {
    let scope = PointerScope::open();
    let mut grabber = started(Source::reader(std::fs::File::open(media().join("b.mpg")).unwrap()));
    let mut filter = FFmpegFrameFilter::new(("vflip", 160, 120));
    let frame = filter.start().and_then(|()| grabber.grab())?.unwrap();
    drop(scope);
    fails(filter.push(&frame), ErrorKind::Released, "");
    filter.push(grabber.grab()?.as_ref())?;
    assert_eq!(filter.pull()?.unwrap().image_width, 160);
    Ok(())
}

#[test]
fn a_frame_has_indexers_and_copies() -> Result<()> {
    let frame = Frame::new((5, 3, Frame::DEPTH_USHORT, 3))?;
    let pixels: UShortIndexer = frame.create_indexer()?;
    pixels.put([2, 4, 1], 60_000)?;
    let copy = frame.clone()?;
    frame.close();
    assert_eq!(
        (copy.image_stride, copy.image[0].cast::<i16>()?.get(2 * 16 + 13)?),
        (16, 60_000_u16 as i16)
    );
    fails(pixels.get([0, 0, 0]), ErrorKind::Released, "");
    fails(
        copy.create_indexer::<natptr::indexer::kind::Float>(),
        ErrorKind::InvalidArgument,
        "UShortIndexer",
    );
    fails(copy.image[0].cast::<u8>(), ErrorKind::InvalidArgument, "ShortBuffer");
    fails(Frame::new((-1, 3, 8, 3)), ErrorKind::InvalidArgument, "-1x3");
    fails(Frame::new((1, 3, 7, 3)), ErrorKind::InvalidArgument, "depths");
    Ok(())
}

#[test]
fn what_is_no_media_is_an_error_with_ffmpegs_text() {
    let start = |name: &str, bytes: &[u8]| {
        std::fs::write(media().join(name), bytes).unwrap();
        FFmpegFrameGrabber::new(media().join(name)).start()
    };
    let whole = std::fs::read(media().join("b.mp4")).unwrap();
    fails(start("empty.mp4", &[]), ErrorKind::Status, "Invalid data found");
    fails(start("half.mp4", &whole[..whole.len() / 2]), ErrorKind::Status, "moov atom not found");
    fails(
        FFmpegFrameGrabber::new(Source::reader(io::empty())).start(),
        ErrorKind::Status,
        "Invalid data found",
    );
    fails(FFmpegFrameGrabber::new("missing.mp4").start(), ErrorKind::Status, "No such file");
    fails(
        FFmpegFrameGrabber::new("x").set_format("nothing").start(),
        ErrorKind::Unsupported,
        "nothing",
    );
    fails(FFmpegFrameGrabber::new("x").grab(), ErrorKind::Closed, "`start`");
    let mut grabber = FFmpegFrameGrabber::new(media().join("b.mp4"));
    fails(
        grabber.set_video_codec_name("nothing").start(),
        ErrorKind::Unsupported,
        "Decoder not found",
    );
    fails(FFmpegFrameFilter::new(("nothing", 64, 48)).start(), ErrorKind::Status, "No such filter");
}

#[test]
fn a_truncated_or_damaged_input_gives_its_frames_and_then_one_error() {
    for name in [
        "turned.mp4",
        "variable.mkv",
        "odd.webm",
        "plain.avi",
        "h264.ts",
        "b.mpg",
        "a.flac",
        "a.wav",
    ] {
        let whole = std::fs::read(media().join(name)).unwrap();
        let (mut damaged, middle) = (whole.clone(), whole.len() / 2);
        damaged[middle..middle + 1500]
            .iter_mut()
            .for_each(|byte| *byte = byte.wrapping_mul(7) ^ 0x55);
        // Any bytes are valid samples, and VP9 decodes nearly any.
        for (how, bytes) in [("cut", &whole[..whole.len() * 2 / 3 + 1]), ("damaged", &damaged)]
            .into_iter()
            .take(if ["a.wav", "odd.webm"].contains(&name) { 1 } else { 2 })
        {
            let mut grabber = started(Source::seekable(Cursor::new(bytes)));
            let outcomes: Vec<_> = grabber.by_ref().collect();
            let last = outcomes.last().unwrap().as_ref().map(drop).map_err(ToString::to_string);
            assert!(
                outcomes.len() > 3 && last.as_ref().is_err_and(|it| it.contains("damaged")),
                "{name} {how}: {last:?}"
            );
            assert!(grabber.grab().unwrap().is_none());
        }
    }
}

#[test]
fn a_stream_that_is_joined_in_the_middle_is_not_damaged() {
    let whole = std::fs::read(media().join("h264.ts")).unwrap();
    let images = images_of(started(Source::reader_with(&whole[whole.len() / 188 / 4 * 188..], 0)));
    assert!((45..=75).contains(&images.len()), "{}", images.len());
}

#[test]
fn no_change_to_a_file_crashes() {
    let mut seed = 1_u64;
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % below
    };
    let mut errors = 0;
    for name in ["tiny.mov", "odd.webm", "odd.avi", "a.mp3", "turned.mp4"].repeat(20) {
        let mut bytes = std::fs::read(media().join(name)).unwrap();
        for _ in 0..20 {
            let len = if random(2) == 0 { 1500 } else { bytes.len() }.min(bytes.len());
            bytes[random(len)] = random(256) as u8;
        }
        let (budget, mut grabber) = (
            Budget::root().child("fuzz"),
            FFmpegFrameGrabber::new(Source::seekable(Cursor::new(bytes))),
        );
        budget.set_limit(Some(64 << 20));
        let _entered = budget.enter();
        errors += usize::from(
            grabber
                .start()
                .and_then(|()| grabber.set_video_timestamp(200_000))
                .and_then(|()| grabber.try_for_each(|it| it.map(drop)))
                .is_err(),
        );
    }
    assert!((10..100).contains(&errors), "{errors}");
}

/// Fails, or panics, after so many bytes.
struct Breaking<T>(T, usize, bool);

impl<T> Breaking<T> {
    fn spend(&mut self, len: usize) -> io::Result<usize> {
        assert!(self.1 > 0 || !self.2, "the stream panics");
        let len = len.min(self.1);
        self.1 -= len;
        if len == 0 { Err(io::Error::other("the cable is cut")) } else { Ok(len) }
    }
}

impl<T: Read> Read for Breaking<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.spend(buffer.len())?;
        self.0.read(&mut buffer[..len])
    }
}

impl Write for Breaking<()> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spend(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_streams_own_error_or_panic_is_passed_on() {
    for (panics, kind, text) in [
        (false, ErrorKind::Os, "the cable is cut"),
        (true, ErrorKind::Panicked, "the stream panics"),
    ] {
        let file = std::fs::File::open(media().join("h264.ts")).unwrap();
        let mut grabber = FFmpegFrameGrabber::new(Source::reader(Breaking(file, 100_000, panics)));
        fails(grabber.start().and_then(|()| grabber.try_for_each(|it| it.map(drop))), kind, text);

        let mut recorder =
            FFmpegFrameRecorder::new((Target::writer(Breaking((), 1000, panics)), 64, 48));
        recorder.set_format("mpegts").start().unwrap();
        fails(
            (0..30).try_for_each(|_| recorder.record(&black())).and(recorder.close()),
            kind,
            text,
        );
    }
}

#[test]
fn a_reader_can_go_back_only_within_its_maximum_size() {
    let bytes = std::fs::read(media().join("b.mp4")).unwrap();
    assert_eq!(images_of(started(Source::reader(&bytes[..]))).len(), 75);
    let mut grabber = FFmpegFrameGrabber::new(Source::reader_with(&bytes[..], 1000));
    assert!(grabber.start().and_then(|()| grabber.try_for_each(|it| it.map(drop))).is_err());
    fails(grabber.restart(), ErrorKind::InvalidArgument, "only once");
}

#[test]
fn a_url_plays_and_a_silent_server_times_out() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, bytes) = (
        format!("tcp://{}", listener.local_addr().unwrap()),
        std::fs::read(media().join("h264.ts")).unwrap(),
    );
    let server = std::thread::spawn(move || {
        listener.accept().unwrap().0.write_all(&bytes).unwrap();
        let silent = listener.accept().unwrap().0;
        io::copy(&mut &silent, &mut io::sink())
    });
    assert_eq!(images_of(started(&url)).len(), 90);
    let since = Instant::now();
    fails(FFmpegFrameGrabber::new(&url).set_timeout(200).start(), ErrorKind::TimedOut, "200ms");
    assert!(since.elapsed() >= Duration::from_millis(200));
    server.join().unwrap().unwrap();
}

#[test]
fn the_drop_finishes_the_file() -> Result<()> {
    let mut file = Cursor::new(Vec::new());
    let mut recorder = FFmpegFrameRecorder::new((Target::seekable(&mut file), 64, 48));
    recorder
        .set_format("mp4")
        .set_display_rotation(90.0)
        .set_video_metadata("language", "deu")
        .start()?;
    (0..7).try_for_each(|_| recorder.record(&black()))?;
    drop(recorder);
    let grabber = started(Source::reader(&file.get_ref()[..]));
    assert_eq!(
        (grabber.get_display_rotation(), &*grabber.get_video_metadata()["language"]),
        (90.0, "deu")
    );
    assert_eq!(images_of(grabber).len(), 7);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_of_close() {
    let mut recorder = FFmpegFrameRecorder::new(("/dev/full", 64, 48));
    let recorded = recorder.set_format("mpegts").start().and_then(|()| recorder.record(&black()));
    fails(recorded.and(recorder.close()), ErrorKind::Status, "No space left on device");
}

#[test]
fn a_recorder_refuses_what_it_cannot_do_before_it_touches_the_file() -> Result<()> {
    let path = media().join("12:30.mp4");
    std::fs::write(&path, "precious").unwrap();
    let mut recorder = FFmpegFrameRecorder::new((&path, 64, 48));
    fails(
        recorder.set_video_codec_name("nothing").start(),
        ErrorKind::Unsupported,
        "Encoder not found",
    );
    fails(
        recorder.set_video_codec_name("").set_pixel_format(AV_PIX_FMT_RGBA).start(),
        ErrorKind::Status,
        "not supported",
    );
    fails(
        FFmpegFrameRecorder::new(("name.unknown", 64, 48)).start(),
        ErrorKind::InvalidArgument,
        "set_format",
    );
    assert_eq!(std::fs::read(&path).unwrap(), b"precious");

    recorder.set_pixel_format(AV_PIX_FMT_NONE).start()?;
    fails(recorder.record(&Frame { image_height: 49, ..black() }), ErrorKind::OutOfBounds, "needs");
    fails(
        recorder.record(&Frame { image_stride: 3, ..black() }),
        ErrorKind::InvalidArgument,
        "rows of 3",
    );
    fails(recorder.record(&Frame { pixel_format: 99_999, ..black() }), ErrorKind::Status, "99999");
    fails(
        recorder.record_samples_with(8000, 1, &[ShortPointer::new(9)?.into()]),
        ErrorKind::InvalidArgument,
        "no sound",
    );
    recorder.record(&black()).and(recorder.close())?;
    assert_eq!(images_of(started(&path)).len(), 1);
    Ok(())
}

#[test]
fn sound_of_another_rate_and_other_channels_keeps_its_length_and_its_pitch() -> Result<()> {
    let mut recorder = FFmpegFrameRecorder::new((media().join("mixed.wav"), 2));
    recorder.start()?;
    let tone: Vec<_> =
        (0..22_050).map(|at| (at as f32 * std::f32::consts::TAU / 100.0).sin() / 2.0).collect();
    fails(
        recorder.record_samples_with(8000, 2, &[FloatPointer::new(3)?.into()]),
        ErrorKind::InvalidArgument,
        "whole samples",
    );
    recorder
        .record_samples_with(22_050, 1, &[FloatPointer::from_vec(tone)?.into()])
        .and(recorder.close())?;
    let samples = samples_of(open("mixed.wav"));
    let rises = samples
        .chunks(2)
        .zip(samples.chunks(2).skip(1))
        .filter(|(one, next)| one[0] < 0 && next[1] >= 0)
        .count();
    assert_eq!((samples.len(), rises), (2 * 44_100, 220));
    Ok(())
}

#[test]
fn a_recording_states_its_true_length() -> Result<()> {
    for name in ["length.mkv", "length.flv"] {
        let mut recorder = FFmpegFrameRecorder::new((media().join(name), 160, 120, 2));
        recorder
            .set_video_codec(if name.ends_with("flv") {
                AV_CODEC_ID_FLV1
            } else {
                AV_CODEC_ID_MPEG4
            })
            .set_frame_rate(25.0)
            .start()?;
        open("b.mp4").try_for_each(|frame| recorder.record(&frame?)).and(recorder.close())?;
        assert!((3_000_000..3_100_000).contains(&open(name).get_length_in_time()), "{name}");
    }
    Ok(())
}

#[test]
fn packets_move_to_another_format() -> Result<()> {
    for (from, to) in [("b.mp4", "moved.mkv"), ("h264.ts", "moved.mp4")] {
        let (mut grabber, mut recorder) =
            (open(from), FFmpegFrameRecorder::new((media().join(to), 1, 1, 1)));
        recorder.start_with(grabber.get_format_context()?)?;
        while recorder.record_packet(grabber.grab_packet()?.as_ref())? {}
        recorder.close()?;
        assert!(
            images_of(open(to)).iter().map(content).eq(images_of(open(from)).iter().map(content)),
            "{to}"
        );
    }
    Ok(())
}

#[test]
fn decoded_images_are_not_copied_as_packets() -> Result<()> {
    let mut grabber = FFmpegFrameGrabber::new("testsrc=d=1");
    grabber.set_format("lavfi").start()?;
    let mut recorder = FFmpegFrameRecorder::new((media().join("copy.y4m"), 1, 1));
    fails(recorder.start_with(grabber.get_format_context()?), ErrorKind::InvalidArgument, "frames");
    Ok(())
}

#[test]
fn a_planar_image_of_any_width_is_whole() -> Result<()> {
    let raw = |name: &str| {
        let mut grabber = FFmpegFrameGrabber::new(media().join(name));
        grabber.set_image_mode(ImageMode::RAW).start().map(|()| images_of(grabber))
    };
    let mut recorder = FFmpegFrameRecorder::new((media().join("planar.mkv"), 160, 120));
    recorder.set_video_codec(AV_CODEC_ID_FFV1).set_pixel_format(AV_PIX_FMT_YUV420P).start()?;
    raw("b.mpg")?.iter().try_for_each(|frame| recorder.record(frame)).and(recorder.close())?;
    assert!(
        images_of(open("planar.mkv"))
            .iter()
            .map(content)
            .eq(images_of(open("b.mpg")).iter().map(content))
    );
    assert_eq!(open("tiny.mov").grab()?.unwrap().image_channels, 3);
    Ok(())
}

#[test]
fn a_seek_finds_its_frame_where_javacv_misses_it() -> Result<()> {
    let mut grabber = open("b.mpg");
    grabber
        .set_timestamp(1_500_000)
        .and_then(|()| grabber.grab_image())
        .and_then(|_| grabber.set_timestamp(300_000))?;
    assert!(grabber.grab_image()?.is_some() && grabber.get_frame_number() <= 12);
    let mut grabber = open("a.flac");
    grabber.set_audio_timestamp(700_000)?;
    assert_eq!(grabber.grab()?.unwrap().timestamp, 672_000);

    for name in ["b.mp4", "h264.ts", "b.mpg", "odd.webm"] {
        let (all, mut grabber) = (images_of(open(name)), open(name));
        for number in (0..all.len()).rev().step_by(3) {
            grabber.set_video_frame_number(number as i32)?;
            assert!(
                content(&grabber.grab_image()?.unwrap()) == content(&all[number]),
                "{name} {number}"
            );
        }
    }
    Ok(())
}

#[test]
fn frames_come_at_their_pace() -> Result<()> {
    let (mut grabber, since) = (open("plain.avi"), Instant::now());
    (0..3).try_for_each(|_| grabber.grab_at_frame_rate().map(drop))?;
    assert!(since.elapsed() >= Duration::from_millis(200));
    Ok(())
}

#[test]
fn the_log_goes_to_a_listener() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&lines);
    FFmpegLogCallback::set_with(move |level, line| {
        heard.lock().unwrap().push((level, line.to_owned()))
    })
    .unwrap();
    FFmpegFrameFilter::new(("unheard_of", 64, 48)).start().unwrap_err();
    let lines = lines.lock().unwrap().clone();
    assert!(
        lines.iter().any(|(level, line)| *level == AV_LOG_ERROR && line.ends_with("'unheard_of'")),
        "{lines:?}"
    );
    assert!(lines.iter().all(|(level, _)| *level <= FFmpegLogCallback::get_level().unwrap()));
}
