//! Times the same work here and on JavaCV. It needs Linux, a JDK, and JavaCV's jars in `CLASSPATH`.
//!
//! The two take turns as processes. Each repeats its work, so that the JVM is warm, and gives its best time. A row with one
//! round is timed as a whole process. The peak is that of resident memory.

#![allow(unsafe_code)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use javacv::*;

const TURNS: usize = 3;
/// Each has a name, the work, its file and its rounds.
const ROWS: [(&str, &str, &str, u32); 11] = [
    ("One frame of a small clip, as a whole process", "first", "b.mp4", 1),
    ("The same, in a warm process", "first", "b.mp4", 500),
    ("Decode 160x120 with sound", "decode", "b.mp4", 100),
    ("Decode 1280x720 H.264", "decode", "hd.mp4", 8),
    ("Decode MP3", "decode", "long.mp3", 30),
    ("Ten seeks in 1280x720", "seek", "hd.mp4", 8),
    ("Decode 160x120 to a `Mat` and back", "mat", "b.mp4", 100),
    ("Filter 1280x720", "filter", "hd.mp4", 8),
    ("Transcode 160x120 with sound", "record", "b.mp4", 15),
    ("Transcode 1280x720", "record", "hd.mp4", 5),
    ("Remux", "remux", "b.mp4", 500),
];

fn work(kind: &str, file: &str) -> natptr::Result<()> {
    let mut grabber = FFmpegFrameGrabber::new(file);
    grabber.start()?;
    let (width, height) = (grabber.get_image_width(), grabber.get_image_height());
    let mut recorder =
        FFmpegFrameRecorder::new(("out.mp4", width, height, grabber.get_audio_channels()));
    match kind {
        "first" => _ = grabber.grab_image()?,
        "decode" => while grabber.grab()?.is_some() {},
        "seek" => {
            for i in (0..10).rev() {
                grabber.set_video_timestamp(grabber.get_length_in_time() * i / 10)?;
                grabber.grab_image()?;
            }
        }
        "mat" => {
            // SAFETY: nothing else uses the `Mat`.
            let converter = unsafe { OpenCVFrameConverter_ToMat::new() };
            while let Some(frame) = grabber.grab_image()? {
                converter.convert(&converter.convert(&frame)?)?;
            }
        }
        "filter" => {
            let mut filter = FFmpegFrameFilter::new(("hflip", width, height));
            filter.start()?;
            while let Some(frame) = grabber.grab_image()? {
                filter.push(&frame).and_then(|()| filter.pull())?;
            }
        }
        "remux" => {
            recorder.start_with(grabber.get_format_context()?)?;
            while recorder.record_packet(grabber.grab_packet()?.as_ref())? {}
        }
        _ => recorder
            .start()
            .and_then(|()| grabber.try_for_each(|frame| recorder.record(&frame?)))?,
    }
    recorder.close()
}

/// The milliseconds and the peak in MiB.
fn measure(mut command: Command, (_, kind, file, rounds): (&str, &str, &str, u32)) -> [f64; 2] {
    let start = Instant::now();
    let output = command
        .args([kind, file, &rounds.to_string()])
        .current_dir(support::media())
        .output()
        .unwrap();
    let (whole, text) =
        (start.elapsed().as_nanos() as f64, String::from_utf8(output.stdout).unwrap());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let number = |text: &str| text.split_whitespace().next().unwrap().parse::<f64>().unwrap();
    [
        if rounds == 1 { whole } else { number(&text) } / 1e6,
        number(text.split_once("VmHWM:").unwrap().1) / 1024.0,
    ]
}

fn main() {
    if let [_, kind, file, rounds] = &std::env::args().collect::<Vec<_>>()[..] {
        let time = |_| {
            Some(Instant::now()).inspect(|_| work(kind, file).unwrap()).map(|start| start.elapsed())
        };
        let best = (0..rounds.parse().unwrap()).filter_map(time).min().unwrap();
        return println!(
            "{}\n{}",
            best.as_nanos(),
            std::fs::read_to_string("/proc/self/status").unwrap()
        );
    }
    let folder = support::media();
    support::run_ffmpeg(
        folder,
        "-f lavfi -i testsrc2=d=3:s=1280x720:r=30 -c:v libopenh264 -b:v 3M -g 30 hd.mp4",
    );
    support::run_ffmpeg(folder, "-f lavfi -i anoisesrc=d=30:r=44100 -ac 2 long.mp3");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/Compare.java");
    assert!(Command::new("javac").arg("-d").arg(folder).arg(source).status().unwrap().success());
    let classpath = format!(".:{}", std::env::var("CLASSPATH").unwrap());

    println!(
        "| Work | natptr (ms) | JavaCV | Ratio | natptr's peak (MiB) | JavaCV's | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for row in ROWS {
        let mut best = [[f64::MAX; 2]; 2];
        for _ in 0..TURNS {
            let mut java = Command::new("java");
            java.args(["-cp", &classpath, "Compare"]);
            for (best, command) in
                best.iter_mut().zip([Command::new(std::env::current_exe().unwrap()), java])
            {
                let [time, peak] = measure(command, row);
                *best = [best[0].min(time), best[1].min(peak)];
            }
        }
        let [[time, peak], [java_time, java_peak]] = best;
        let (name, ratios) = (row.0, [time / java_time, peak / java_peak]);
        println!(
            "| {name} | {time:.2} | {java_time:.2} | {:.2}x | {peak:.0} | {java_peak:.0} | {:.2}x |",
            ratios[0], ratios[1]
        );
    }
}
