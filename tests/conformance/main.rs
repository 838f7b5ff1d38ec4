//! Replays what JavaCPP did, op by op, on natptr's public API. `traces/FORMAT.md` defines the ops.
//!
//! `NATPTR_TRACES=DIR` replays the `.trace` files in `DIR` instead of those in `traces/`.

#[macro_use]
mod pointers;

mod indexers;
mod memory;
mod replay;
mod tokens;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use replay::Scenario;

/// JavaCPP's bugs, which are not to be matched. `decisions.trace` has natptr's results for them.
const QUIRKS: &str = "quirks.trace";

#[derive(Debug, Default, PartialEq)]
struct Matched {
    scenarios: usize,
    ops: usize,
}

fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance").join(path)
}

/// Prints past the test harness's capture.
fn announce(text: &str) {
    writeln!(std::io::stdout().lock(), "\n{text}").unwrap();
}

fn replay_text(file: &str, text: &str, matched: &mut Matched) -> Result<(), String> {
    // Scenarios read the process's totals and set its limit.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);

    let (mut scenario, ops_before) = (None, matched.ops);
    let (lines, mut is_left_out) = (text.lines().map(str::trim_end), false);
    for (number, line) in (1..).zip(lines.clone()) {
        let fail = |why: &str| format!("{file}:{number}: {line}\n  {why}");
        if line.is_empty() || line.starts_with('#') {
            continue;
        } else if line.starts_with("scenario ") {
            drop(scenario.take());
            scenario = Some(Scenario::new());
            matched.scenarios += 1;
            // The traces were recorded where C's `long` has 64 bits.
            let mut ops = lines.clone().skip(number).take_while(|it| !it.starts_with("scenario "));
            is_left_out = cfg!(windows) && ops.any(|op| op.contains("clong"));
            continue;
        } else if is_left_out {
            continue;
        }
        let (call, expected) = line.split_once(" => ").ok_or_else(|| fail("there is no ` => `"))?;
        let scenario = scenario.as_mut().ok_or_else(|| fail("no scenario has begun"))?;
        match scenario.run(call).map_err(|why| fail(&why))? {
            (result, _) if result == expected => matched.ops += 1,
            (result, detail) => return Err(fail(&format!("natptr gave {result}{detail}"))),
        }
    }
    if matched.ops == ops_before { Err(format!("{file}: there are no ops")) } else { Ok(()) }
}

fn replay_file(path: &Path, matched: &mut Matched) -> Result<(), String> {
    let file = path.display().to_string();
    let text = fs::read_to_string(path).map_err(|error| format!("{file}: {error}"))?;
    replay_text(&file, &text, matched)
}

fn replay_folder(folder: &Path) -> Result<Matched, String> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = entries.map_err(|error| format!("{}: {error}", folder.display()))?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "trace"));
    paths.retain(|path| !path.ends_with(QUIRKS));
    paths.sort();
    if paths.is_empty() {
        return Err(format!("{}: there is no .trace file to replay", folder.display()));
    }
    let mut matched = Matched::default();
    paths.iter().try_for_each(|path| replay_file(path, &mut matched))?;
    Ok(matched)
}

#[test]
fn recorded_scenarios_match() {
    let folder = env::var_os("NATPTR_TRACES").map_or_else(|| here("traces"), PathBuf::from);
    let Matched { scenarios, ops } = replay_folder(&folder).unwrap_or_else(|why| panic!("{why}"));
    let left_out = if folder.join(QUIRKS).exists() { ", leaving out quirks.trace" } else { "" };
    announce(&format!(
        "conformance: all {scenarios} scenarios ({ops} ops) in {} matched{left_out}",
        folder.display()
    ));
}

#[test]
fn every_quirk_is_decided_and_documented() {
    let names = |file: &str| -> Vec<String> {
        let text = fs::read_to_string(here(file)).unwrap();
        text.lines().filter_map(|line| line.strip_prefix("scenario ")).map(Into::into).collect()
    };
    let quirks = names("traces/quirks.trace");
    assert_eq!(names("decisions.trace"), quirks);
    let mut matched = Matched::default();
    replay_file(&here("decisions.trace"), &mut matched).unwrap_or_else(|why| panic!("{why}"));
    assert_eq!(matched.scenarios, quirks.len());

    let docs = fs::read_to_string(here("../../docs/porting.md")).unwrap();
    for quirk in quirks {
        assert!(docs.contains(&format!("`{quirk}`")), "docs/porting.md does not list {quirk}");
    }
}

#[test]
fn a_bad_trace_fails_at_its_line() {
    for (line, why) in [
        ("sizeof a => 8", "natptr gave 4"),
        ("get a 0 => !NullPointer", "natptr gave 0"),
        ("get a 1 => 0", "natptr gave !IndexOutOfBounds"),
        ("teleport a => ok", "unknown op"),
        ("sizeof a a => 4", "unknown op"),
        ("sizeof b => 4", "unknown name b"),
        ("get a x => 0", "not an integer"),
        ("sizeof a", "there is no ` => `"),
    ] {
        let text = format!("# Note\nscenario s\nalloc a int 1 => int a+0 0 1 1 0\n{line}\nbad\n");
        let error = replay_text("t.trace", &text, &mut Matched::default()).unwrap_err();
        assert!(error.starts_with("t.trace:4: ") && error.contains(why), "{error}");
    }
    assert!(replay_text("t.trace", "scenario s\n", &mut Matched::default()).is_err());
}

#[test]
fn a_folder_without_traces_fails() {
    let error = replay_folder(&here("../../src")).unwrap_err();
    assert!(error.ends_with("src: there is no .trace file to replay"), "{error}");
    assert!(replay_folder(&here("missing")).unwrap_err().contains("missing: "));
}
