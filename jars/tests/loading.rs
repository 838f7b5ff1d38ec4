//! Libraries that cannot be used. `tests/jars` tests those that JavaCPP built.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use pointer_core::ErrorKind;
use pointer_jars::rt::Library;
use pointer_jars::{ClassInfo, Loader};

/// Asks for a field that no known `Pointer` has. The numbers are slots of JNI's tables.
const FROM_THE_FUTURE: &str = r#"
    typedef void *(*Function)(void *, void *, const char *, const char *);
    int JNI_OnLoad(Function **vm) {
        Function **env;
        (*vm)[6](vm, &env, 0, 0);
        return (*env)[94](env, (*env)[6](env, "org/bytedeco/javacpp/Pointer", 0, 0), "segment", "J") ? 0x10006 : -1;
    }"#;

fn load(name: &'static str, jars: &'static [&'static str]) -> (ErrorKind, String) {
    let library = Box::leak(Box::new(Library { name, jars, preloads: &[], is_program: false }));
    let error = Loader::load(&ClassInfo::new(&["a/T"], Some(library))).unwrap_err();
    (error.kind(), error.to_string())
}

fn compile(folder: &Path, name: &str, source: &str, options: &[&str]) {
    fs::write(folder.join("source.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "source.c", "-L.", "-o", &format!("lib{name}.so")]).args(options);
    assert!(cc.current_dir(folder).status().unwrap().success());
}

#[test]
fn each_failure_says_what_to_do() {
    let root = std::env::current_exe().unwrap().with_file_name(pointer_natives::BESIDE_THE_PROGRAM);
    let folder = root.join("test").join(Loader::get_platform());
    fs::create_dir_all(&folder).unwrap();
    compile(&folder, "future", FROM_THE_FUTURE, &[]);
    compile(&folder, "plain", "int plain;", &[]);
    compile(&folder, "needy", "extern int plain; int *needed = &plain;", &["-lplain"]);

    for ((kind, message), (wanted_kind, advice)) in [
        (load("future", &["never unpacked"]), (ErrorKind::LibraryNotFound, "--gather")),
        (load("absent", &["test"]), (ErrorKind::LibraryNotFound, "has no library absent")),
        (load("needy", &["test"]), (ErrorKind::LibraryNotFound, "libplain.so")),
        (load("plain", &["test"]), (ErrorKind::Unsupported, "JavaCPP did not build")),
        (load("future", &["test"]), (ErrorKind::Unsupported, "Pointer.segment of type J")),
    ] {
        assert!(kind == wanted_kind && message.contains(advice), "{kind:?}: {message}");
    }
}
