//! The command's messages, and bindings for several releases.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use natptr_bindgen::Builder;

struct Folder(PathBuf);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let path =
            PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(std::thread::current().name().unwrap());
        _ = fs::remove_dir_all(&path);
        let folder = Self(path);
        files.iter().for_each(|(name, text)| folder.put(name, text));
        folder
    }

    fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.0.join(name), text).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_natptr-bindgen"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Runs the command, and returns the bindings without their layout.
    #[track_caller]
    fn bind(&self, arguments: &str) -> String {
        let output = self.command(&format!("-o out.rs {arguments}")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::read_to_string(self.0.join("out.rs"))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[track_caller]
fn assert_fails(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(words), "{message}");
}

#[test]
#[ignore = "needs libclang"]
fn what_is_missing_is_named_with_its_remedy() {
    let folder = Folder::with(&[
        ("a.h", "int f(void);"),
        ("needs.h", "#include <absent.h>"),
        ("broken.h", "FILE *f(void);"),
    ]);
    for (arguments, words) in [
        ("absent.h -l libc.so.6 -o out.rs", "development package"),
        ("a.h needs.h -l libc.so.6 -o out.rs", "'absent.h' file not found"),
        ("broken.h -l libc.so.6 -o out.rs", "-include stdio.h"),
        ("a.h -o out.rs", "--library libfoo.so.1"),
        ("a.h -l libc.so.6", "--output is missing"),
        ("a.h -l libc.so.6 -l libabsent.so -o out.rs", "libabsent.so was not found"),
        ("a.h -I. -l libc.so.6 -o out.rs", "after `--`"),
        ("a.h -l libc.so.6 -o out.rs --check", "would change out.rs"),
    ] {
        assert_fails(&mut folder.command(arguments), words);
    }
    assert_fails(
        folder.command("a.h -l libc.so.6 -o out.rs").env("LIBCLANG_PATH", &folder.0),
        "apt install libclang-dev",
    );
    assert!(!folder.0.join("out.rs").exists());
}

#[test]
#[ignore = "needs libclang"]
fn an_error_gives_the_failure_behind_it() {
    let folder = Folder::with(&[("later.toml", "version = 2")]);
    let error_of = |preset: &str| {
        Builder::new().preset(folder.0.join(preset)).write(folder.0.join("out.rs")).unwrap_err()
    };
    let absent = error_of("absent.toml");
    let cause = absent.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.kind(), io::ErrorKind::NotFound);
    assert!(error_of("later.toml").source().is_none());
}

#[test]
#[ignore = "needs libclang"]
fn a_slip_in_a_preset_is_an_error() {
    let header = "struct s { int *items; float n; }; int f(int); const char *why(struct s *);";
    let folder = Folder::with(&[("a.h", header)]);
    for (preset, words) in [
        ("headers = []", "starts with `version = 1`"),
        ("version = 2\nnew_key = 1", "only presets of version 1"),
        ("version = 1\nheader = []", "unknown field `header`"),
        ("version = 1\nsafe = 'g'", "`g`, which matches no function"),
        ("version = 1\nexclude = '('", "unclosed group"),
        ("version = 1\ndestructors = 'f'", "does not take a pointer first"),
        ("version = 1\nlengths.'s.item' = 'n'", "is no member"),
        ("version = 1\nlengths.'s.items' = 'n'", "is no integer in s"),
        ("version = 1\nstatus = [{ functions = 'f', text = 'why' }]", "must take only the status"),
        ("version = 1\nrename.f = 'a b'", "is no identifier"),
    ] {
        folder.put("a.toml", preset);
        assert_fails(&mut folder.command("a.h -l libabsent.so -p a.toml -o out.rs"), words);
    }
}

#[test]
#[ignore = "needs libclang"]
fn only_the_named_headers_are_bound_with_the_types_that_they_need() {
    let inner = "#ifndef OUTER\n#error include outer.h\n#endif\nstruct used { int a; }; struct unused { int a; }; int hidden(void);";
    let folder = Folder::with(&[
        ("outer.h", "#define OUTER\n#include \"inner.h\"\n#undef OUTER\nint shown(struct used *);"),
        ("inner.h", inner),
    ]);
    let outer = folder.bind("outer.h -l libabsent.so");
    assert!(
        outer.contains("fn shown(")
            && outer.contains("struct used {")
            && !outer.contains("hidden")
            && !outer.contains("struct unused")
    );
    assert!(folder.bind("outer.h inner.h -l libabsent.so").contains("fn hidden("));
}

const TWO_RELEASES: &str = "version = 1\nheaders = ['a.h']\n\
    [[library]]\nname = 'LIB'\nsymbols = '.*'\nchooser = 'API'\n\
    [releases]\nsuffix = '_r'\n[releases.folders]\n'1.0' = 'one'\n'2.0' = 'two'\n";

fn two_releases(preset: &str) -> Folder {
    Folder::with(&[
        ("a.toml", preset),
        ("one/include/a.h", "typedef struct { int a; } s; int f(s *); int g(int); enum e { A };"),
        (
            "two/include/a.h",
            "typedef struct { long b; } s; int f(s *); int g(int, int); enum e { A, B };",
        ),
    ])
}

#[test]
#[ignore = "needs libclang"]
fn the_newest_release_has_the_plain_name() {
    let both = two_releases(TWO_RELEASES).bind("-p a.toml");
    for expected in [
        "struct s { b: i64, }",
        "fn f(arg0: *mut struct s)",
        "fn g(arg0: i32, arg1: i32)",
        "(v(1, 0, 0), Use(\"g_r1\"))",
        "struct s_r1 { a: i32, }",
        "fn f_r1(arg0: *mut struct s_r1)",
        "fn g_r1(arg0: i32) ->",
        "B = 1",
    ] {
        assert!(both.contains(expected), "{expected} in {both}");
    }
}

#[test]
#[ignore = "needs libclang"]
fn a_preset_with_a_file_of_names_opens_with_a_warning_and_can_keep_its_names() {
    const NAMES: &str = "version 1\n\n[functions 1.0]\nf g\n\n[types 1.0]\ne s\n";
    let stored = TWO_RELEASES.replace("[releases]\n", "[releases]\nnames = 'a.names'\n");
    let folder = two_releases(&stored);
    folder.put("a.names", NAMES);
    let output = folder.command("-p a.toml -o stored.rs").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && message.contains("`names` has no effect"), "{message}");
    assert_eq!(fs::read_to_string(folder.0.join("a.names")).unwrap(), NAMES);

    folder.put("a.toml", TWO_RELEASES);
    let output = folder.command("-p a.toml -o stored.rs --check").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !message.contains("warning"), "{message}");

    let renames = "[rename]\ng = 'g_r2'\ng_r1 = 'g'\ns = 's_r2'\ns_r1 = 's'\n";
    folder.put("a.toml", &format!("{TWO_RELEASES}{renames}"));
    let kept = folder.bind("-p a.toml");
    for expected in [
        "struct s { a: i32, }",
        "struct s_r2 { b: i64, }",
        "fn g(arg0: i32) ->",
        "fn g_r2(arg0: i32, arg1: i32)",
        "(v(2, 0, 0), Use(\"g_r2\"))",
    ] {
        assert!(kept.contains(expected), "{expected} in {kept}");
    }
}

#[test]
#[ignore = "needs libclang"]
fn a_preset_extends_another_and_reaches_what_c_does_not_see() {
    const HEADER: &str = r#"#include "other.h"
        struct Secret { int inside; };
        typedef struct { unsigned size; } Options;
        int open_it(struct Secret *secret, Options *options, Shared *shared);
        int open_it_v2(void);
        #define open_it open_it_v2
        #ifdef __cplusplus
        class Small; class Unknown;
        extern "C" { int takes_small(const Small *it); int takes_unknown(Unknown *it); }
        #else
        typedef short Small;
        #endif"#;
    const PRESET: &str = r#"version = 1
        extends = "base.toml"
        hidden_suffix = "_first"
        cpp_functions = "takes_.*"
        defaults = { "Options.size" = "sizeof" }"#;
    const BASE: &str = r#"version = 1
        hidden_suffix = "_overridden"
        opaque = "Secret"
        imports = { "crate::other" = ".*other.h" }"#;
    let other = ("other.h", "typedef struct { int x; } Shared;");
    let folder = Folder::with(&[("a.h", HEADER), other, ("a.toml", PRESET), ("base.toml", BASE)]);
    let output = folder.bind("a.h --library libnone.so --preset a.toml");
    for expected in [
        "pub struct Secret;",
        "use crate::other::Shared;",
        "#[default(4)] size: u32",
        r#"#[link_name = "open_it_v2"] pub unsafe fn open_it()"#,
        r#"#[link_name = "open_it"] pub unsafe fn open_it_first("#,
        "fn takes_small(it: *const Small)",
        "it takes Unknown, and C has no typedef of that name. // takes_unknown",
    ] {
        assert!(output.contains(expected), "{expected} is not in {output}");
    }
}

#[test]
#[ignore = "needs libclang"]
fn a_typedefs_alignment_counts_and_a_macro_of_its_own_line_is_no_constant() {
    let header = "typedef struct { long a, b; } wide __attribute__((aligned(16)));
        typedef struct { long a; } odd __attribute__((aligned(16)));
        struct both { char c; wide w; odd o; };
        int f(wide *, odd *, struct both *);
        #define HERE __LINE__
        #define NEXT (HERE + 1)";
    let bindings = Folder::with(&[("a.h", header)]).bind("a.h -l libabsent.so");
    assert!(bindings.contains("#[repr(align(16))] pub struct wide {"), "{bindings}");
    assert!(
        bindings.contains("pub struct odd;") && bindings.contains("no multiple of its alignment"),
        "{bindings}"
    );
    assert!(!bindings.contains("const HERE") && !bindings.contains("const NEXT"), "{bindings}");
}
