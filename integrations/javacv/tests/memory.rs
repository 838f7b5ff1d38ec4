//! With both heaps charged, all that FFmpeg holds shows in a budget.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

mod support;

use std::io::Cursor;

use javacv::*;
use natptr::{Budget, ErrorKind, Result};
use support::{media, run_ffmpeg};

#[global_allocator]
static HEAP: natptr::heap::BudgetAllocator = natptr::heap::BudgetAllocator::new(std::alloc::System);
natptr::charge_malloc!();

const MIB: u64 = 1 << 20;

/// Opens and closes one of each, and meets each kind of error.
fn use_everything(clip: &[u8], round: usize) -> Result<()> {
    let mut grabber = FFmpegFrameGrabber::new(Source::reader(clip));
    grabber.set_timeout(60_000).start()?;
    let frame = grabber.grab_image()?;
    if round.is_multiple_of(10) {
        let mut filter = FFmpegFrameFilter::new(("hflip", "volume=2", 33, 17, 1));
        let mut recorder =
            FFmpegFrameRecorder::new((Target::seekable(Cursor::new(Vec::new())), 64, 48, 1));
        recorder
            .set_format("mp4")
            .set_metadata("title", "a")
            .set_video_metadata("b", "c")
            .set_display_rotation(90.0)
            .start()?;
        filter.start().and_then(|()| filter.push(frame.as_ref()))?;
        recorder.record(filter.pull()?.as_ref())?;
        recorder.record_samples_with(8000, 1, &[natptr::ShortPointer::new(100)?.into()])?;

        FFmpegFrameGrabber::new(Source::reader(&clip[..200])).start().unwrap_err();
        FFmpegFrameGrabber::new("missing.mp4").set_timeout(60_000).start().unwrap_err();
        FFmpegFrameFilter::new(("hflip,nothing", 33, 17)).start().unwrap_err();
        FFmpegFrameRecorder::new(("a.mp4", 64, 48, 1))
            .set_audio_codec_name("nothing")
            .start()
            .unwrap_err();
        let mut full = FFmpegFrameRecorder::new(("/dev/full", 64, 48));
        full.set_format("mpegts")
            .start()
            .and_then(|()| full.record(frame.as_ref()))
            .and(full.close())
            .unwrap_err();
    }
    Ok(())
}

fn opens_and_closes_leave_memory_flat() {
    let (clip, budget) =
        (std::fs::read(media().join("tiny.mov")).unwrap(), Budget::root().child("opens"));
    let held_after = |rounds: std::ops::Range<usize>| {
        let _entered = budget.enter();
        rounds.for_each(|round| use_everything(&clip, round).unwrap());
        [Budget::root().used_bytes(), natptr::physical_bytes().unwrap()]
    };
    let (early, late) = (held_after(0..1000), held_after(1000..11_000));
    assert!(late[0] < early[0] + 8000 && late[1] < early[1] + 4 * MIB, "{early:?} {late:?}");
}

fn a_decode_that_needs_more_than_its_budget_fails_cleanly() {
    run_ffmpeg(media(), "-f lavfi -i color=d=0.2:s=7680x4320 -c:v mpeg2video -bf 2 huge.mkv");
    run_ffmpeg(media(), "-f lavfi -i testsrc2=d=2:s=1280x720 -c:v mpeg4 large.mkv");
    let budget = Budget::root().child("tenant");
    budget.set_limit(Some(64 * MIB));
    let _entered = budget.enter();
    let decode = |name: &str, width: i32, most_kept: usize| {
        let (mut grabber, mut kept) = (FFmpegFrameGrabber::new(media().join(name)), Vec::new());
        grabber.set_image_width(width).set_image_height(width).start()?;
        grabber.try_for_each(|frame| {
            frame.map(|frame| kept.extend((kept.len() < most_kept).then_some(frame)))
        })
    };
    // The image is too large, the decoder's own frames are, and too many images are kept.
    for (name, width, most_kept) in [("huge.mkv", 0, 0), ("huge.mkv", 64, 0), ("large.mkv", 0, 50)]
    {
        assert_eq!(
            decode(name, width, most_kept).unwrap_err().kind(),
            ErrorKind::LimitExceeded,
            "{name} {width}"
        );
        assert!(budget.used_bytes() < MIB / 4, "{name} left {}", budget.used_bytes());
    }
    decode("large.mkv", 0, 5).unwrap();
}

/// One test runs both, since each reads figures of the whole process.
#[test]
fn memory_is_accounted_and_comes_back() {
    opens_and_closes_leave_memory_flat();
    a_decode_that_needs_more_than_its_budget_fails_cleanly();
    assert_eq!(natptr::fault_count(), 0, "{:?}", natptr::take_faults());
}
