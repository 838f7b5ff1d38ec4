//! The `natptr` command, on a report that the first release saved.

use std::io::Read;
use std::process::Command;

use crate::process::scratch_folder;

const SAVED: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/accounting/fixtures/report-v1.json");

/// The exit status, and all that was printed.
fn natptr(arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_natptr"));
    let output =
        command.args(arguments).stdin(std::fs::File::open(SAVED).unwrap()).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_saved_report_shows_whole() {
    let table = (0, include_str!("fixtures/report-v1.txt").to_owned());
    assert_eq!([natptr(&["show", SAVED]), natptr(&["show", "-"])], [table.clone(), table]);
    let (_, page) = natptr(&["show", SAVED, "--format=html"]);
    for text in ["2023-11-14 22:13:20 UTC", "app::cache::insert", "a/b", "device0", "3,805,696"] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn a_difference_shows_in_each_format() {
    let folder = scratch_folder("command");
    let [later, page, profile] =
        ["later.json", "page.html", "heap.pb.gz"].map(|it| format!("{}/{it}", folder.display()));
    std::fs::write(&later, std::fs::read_to_string(SAVED).unwrap().replace("4194304", "5242880"))
        .unwrap();
    assert!(natptr(&["diff", SAVED, &later]).1.contains("+1,048,576"));
    assert!(natptr(&["diff", &later, SAVED]).1.contains("-1,048,576"));

    assert_eq!([&page, &profile].map(|it| natptr(&["diff", SAVED, &later, "-o", it]).0), [0, 0]);
    assert!(std::fs::read_to_string(page).unwrap().contains("app::cache::insert: 1.0 MiB"));
    let mut fields = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(profile).unwrap())
        .read_to_end(&mut fields)
        .unwrap();
    // A sample's values: no more objects, and 1 MiB as a variable-length integer.
    assert!(fields.windows(6).any(|it| it == [0x12, 4, 0, 0x80, 0x80, 0x40]));
    assert!(String::from_utf8_lossy(&fields).contains("app::cache::insert"));
}

#[test]
fn mistakes_are_named() {
    for (arguments, status, cause) in [
        (&["show"][..], 2, "one of these forms"),
        (&["show", SAVED, "-f", "svg"], 2, "\"svg\""),
        (&["show", SAVED, "--wide"], 2, "--wide"),
        (&["show", "missing.json"], 1, "cannot read \"missing.json\""),
        (&["diff", SAVED, "Cargo.toml"], 1, "\"Cargo.toml\": this is not a natptr snapshot"),
        (&["show", SAVED, "-o", "no/such/folder"], 1, "cannot write"),
    ] {
        let (found, text) = natptr(arguments);
        assert!(found == status && text.contains(cause), "{arguments:?}: {text}");
    }
}

#[test]
fn a_folder_shows_its_newest_report_and_names_the_others() {
    let folder = scratch_folder("folder");
    let path = folder.to_str().unwrap();
    assert!(natptr(&["show", path]).1.contains("it has no file natptr-TIME-PID.json"));
    std::fs::write(folder.join("natptr-9-1.json"), "older").unwrap();
    std::fs::write(folder.join("natptr-11-1.draft"), "half").unwrap();
    std::fs::copy(SAVED, folder.join("natptr-10-1.peak.json")).unwrap();
    let (status, text) = natptr(&["show", path]);
    assert!(
        status == 0
            && text.starts_with(include_str!("fixtures/report-v1.txt"))
            && text.contains("natptr-9-1")
    );
}
