//! The examples beside their Java.

mod support;

use std::path::Path;
use std::process::Command;

/// What the program prints, and the files that it makes. PNG has many encodings, so its pixels stand for it.
fn run(mut command: Command, folder: &Path, arguments: &[&str]) -> (String, Vec<Vec<u8>>) {
    std::fs::create_dir(folder).unwrap();
    let output = command.args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let content = |path: &std::path::PathBuf| {
        image::open(path).map_or_else(|_| std::fs::read(path).unwrap(), |it| it.into_bytes())
    };
    (String::from_utf8(output.stdout).unwrap(), files.iter().map(content).collect())
}

#[test]
#[ignore = "needs a JDK, JavaCV's jars in CLASSPATH, and `cargo build --examples`"]
fn each_example_prints_and_saves_what_its_java_does() {
    let examples = std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples");
    let cases: [(_, &[_]); 4] = [
        ("Thumbnails", &[]),
        ("Thumbnails", &["../h264.ts"]),
        ("Transcode", &["../b.mp4", "out.mp4"]),
        ("Motion", &["../b.mpg", "out.avi"]),
    ];
    for (number, (name, arguments)) in cases.into_iter().enumerate() {
        let mut java = Command::new("java");
        java.arg(format!("{}/examples/java/{name}.java", env!("CARGO_MANIFEST_DIR")));
        let expected = run(java, &support::media().join(format!("java{number}")), arguments);
        let ours = run(
            Command::new(examples.join(name.to_lowercase())),
            &support::media().join(format!("rust{number}")),
            arguments,
        );
        assert_eq!(ours.0, expected.0);
        assert!(
            !ours.0.is_empty() && !ours.1.is_empty() && ours.1 == expected.1,
            "{name} saves other files"
        );
    }
}
