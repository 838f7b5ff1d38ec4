//! The media that the tests read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use javacv::org::bytedeco::ffmpeg::ffmpeg;

/// Runs the jar's own `ffmpeg` in `folder`.
pub fn run_ffmpeg(folder: &Path, arguments: &str) {
    let mut command = Command::new(natptr::jars::Loader::load(ffmpeg::CLASS).unwrap());
    command.args(["-nostdin", "-v", "error", "-y"]).args(arguments.split(' ')).current_dir(folder);
    assert!(command.status().unwrap().success(), "{arguments}");
}

/// A folder with the files of media.txt. Each test program has its own.
pub fn media() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME"));
        _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("words.srt"), "1\n00:00:00,200 --> 00:00:00,600\nSome words\n")
            .unwrap();
        for line in include_str!("../media.txt").lines().filter(|line| !line.starts_with('#')) {
            let (name, arguments) = line.split_once(' ').unwrap();
            run_ffmpeg(&folder, &format!("{arguments} {name}"));
        }
        folder
    })
}
