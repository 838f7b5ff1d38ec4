//! The command on jars that are missing, damaged or hostile. `tests/jars` has the real ones.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

/// A folder that is also the home, and the only place on the path.
struct Home(PathBuf);

impl Home {
    fn new(name: &str) -> Self {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("jars").join(name);
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    fn jar(&self, path: &str, entries: &[(&str, &[u8])]) {
        fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
        let mut jar = zip::ZipWriter::new(fs::File::create(self.0.join(path)).unwrap());
        for (name, bytes) in entries {
            jar.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            jar.write_all(bytes).unwrap();
        }
        jar.finish().unwrap();
    }

    /// A JNI library for [`class`].
    fn library(&self) -> Vec<u8> {
        fs::write(
            self.0.join("t.c"),
            "int JNI_OnLoad() { return 0; } int Java_a_T_f() { return 1; }",
        )
        .unwrap();
        let mut cc = Command::new("cc");
        assert!(
            cc.args(["-shared", "-fPIC", "t.c", "-o", "t.so"])
                .current_dir(&self.0)
                .status()
                .unwrap()
                .success()
        );
        fs::read(self.0.join("t.so")).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_natptr-bindgen"));
        command
            .args(arguments.split(' '))
            .env_clear()
            .env("HOME", &self.0)
            .env("PATH", &self.0)
            .current_dir(&self.0);
        command
    }

    fn run(&self, arguments: &str) -> Result<String, String> {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    #[track_caller]
    fn fails_with(&self, arguments: &str, advice: &str) {
        let error = self.run(&format!("{arguments} --output out.rs")).unwrap_err();
        assert!(error.contains(advice), "{error}");
        assert!(!self.0.join("out.rs").exists());
    }
}

/// The file of `public class a.T extends <superclass> { public static native int f(); }`.
fn class(superclass: &str) -> Vec<u8> {
    let text = |text: &str| [&[1, 0, text.len() as u8], text.as_bytes()].concat();
    let pool =
        [text("a/T"), vec![7, 0, 1], text(superclass), vec![7, 0, 3], text("f"), text("()I")]
            .concat();
    let members = [0, 0x21, 0, 2, 0, 4, 0, 0, 0, 0, 0, 1, 1, 9, 0, 5, 0, 6, 0, 0, 0, 0];
    [&[0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 52, 0, 7][..], &pool, &members].concat()
}

const POINTER: &str = "org/bytedeco/javacpp/Pointer";

fn native_entry(file: &str) -> String {
    format!("a/{}/{file}", pointer_natives::platform())
}

#[test]
fn a_bad_jar_says_what_to_do() {
    let home = Home::new("bad");
    home.fails_with("--jar missing.jar", "missing.jar: No such file");
    fs::write(home.0.join("text.jar"), "<html>not found</html>").unwrap();
    home.fails_with("--jar text.jar", "text.jar: the jar is damaged");
    home.jar("cut.jar", &[("a/T.class", &class(POINTER)[..30])]);
    home.fails_with("--jar cut.jar", "damaged (a/T.class");
    home.jar("other.jar", &[("a/T.class", &class("java/lang/Object"))]);
    home.fails_with("--jar other.jar", "no native methods that JavaCPP built");
    home.jar("own.jar", &[("a/T.class", &class(POINTER))]);
    home.fails_with("--jar own.jar", "Add the jar that has them");
    home.jar("wrong.jar", &[(&native_entry("libjniT.so"), b"text")]);
    home.fails_with("--jar own.jar --jar wrong.jar", "are the jars from one build?");
    home.jar("natives.jar", &[(&native_entry("libjniT.so"), &home.library())]);
    home.fails_with("--jar natives.jar", "pass the jar with the classes too");
    home.fails_with("--jar own.jar --jar natives.jar --package b", "no package b, but these: a");
    home.fails_with("--jar own.jar zlib.h", "either headers or jars");
}

#[test]
fn a_missing_artifact_or_maven_says_what_to_do() {
    let home = Home::new("maven");
    home.fails_with("--maven org.bytedeco:opencv", "is not group:artifact:version");
    home.fails_with("--maven a:../b:1", "is not group:artifact:version");
    home.fails_with("--maven a:b:1", "Install Maven");

    fs::write(home.0.join("mvn"), "#!/bin/sh\necho '[ERROR] no such artifact'\nexit 1\n").unwrap();
    fs::set_permissions(home.0.join("mvn"), fs::Permissions::from_mode(0o755)).unwrap();
    home.fails_with("--maven a:b:1", "It says: no such artifact");

    home.jar(".m2/repository/a/b/1/b-1.jar", &[("a/T.class", &class(POINTER))]);
    fs::write(home.0.join(".m2/repository/a/b/1/b-1.pom"), "\u{feff}<project/>\r\n").unwrap();
    let platform = pointer_natives::platform();
    home.fails_with("--maven a:b:1", &format!("could not fetch a:b:1:jar:{platform}"));

    let in_gradle = format!(".gradle/caches/modules-2/files-2.1/a/b/1/0f3a/b-1-{platform}.jar");
    home.jar(&in_gradle, &[(&native_entry("libjniT.so"), &home.library())]);
    assert!(
        home.run("--maven a:b-platform:1 --output out.rs")
            .unwrap()
            .contains("1 of 1 native methods")
    );
}

#[test]
fn unpacking_stays_in_its_folder_and_beside_other_processes() {
    let home = Home::new("unpack");
    let [own, up, absolute] = [
        native_entry("libjniT.so"),
        format!("../../{}", native_entry("up")),
        native_entry("..\\..\\out"),
    ];
    home.jar(
        "own.jar",
        &[("a/T.class", &class(POINTER)), (&own, &home.library()), (&up, b""), (&absolute, b"")],
    );
    let running: Vec<_> =
        (0..8).map(|_| home.command("--jar own.jar --gather shipped").spawn().unwrap()).collect();
    assert!(running.into_iter().all(|mut it| it.wait().unwrap().success()));

    let only_entry = |folder: PathBuf| match &fs::read_dir(folder).unwrap().collect::<Vec<_>>()[..]
    {
        [Ok(entry)] => entry.path(),
        entries => panic!("{entries:?}"),
    };
    let folder = only_entry(only_entry(only_entry(home.0.join("shipped"))));
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["libjniT.so", "up"]);
}

#[test]
fn the_output_is_repeatable_and_has_no_path() {
    let home = Home::new("repeatable");
    home.jar(
        "own.jar",
        &[("a/T.class", &class(POINTER)), (&native_entry("libjniT.so"), &home.library())],
    );
    home.run("--jar own.jar --output out.rs").unwrap();
    home.run("--jar own.jar --output out.rs --check").unwrap();
    let text = fs::read_to_string(home.0.join("out.rs")).unwrap();
    assert!(text.contains("/// `int f()`") && !text.contains(home.0.to_str().unwrap()), "{text}");
    fs::write(home.0.join("out.rs"), "").unwrap();
    home.run("--jar own.jar --output out.rs --check").unwrap_err();
}
