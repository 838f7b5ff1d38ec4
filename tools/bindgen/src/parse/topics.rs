//! Which Doxygen group a line of a header belongs to. A folder of bindings has a file for each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\\@](?:(?:defgroup|addtogroup)\s+(\w+)|([{}]))").expect("the pattern is valid")
});

/// For each header, the lines at which the innermost open group changes, each with the new group.
#[derive(Default)]
pub(super) struct Topics(HashMap<PathBuf, Vec<(u32, String)>>);

impl Topics {
    /// The group at a line, or else the header's name.
    pub(super) fn at(&mut self, header: &Path, line: u32) -> String {
        let changes = self.0.entry(header.into()).or_insert_with(|| changes_in(header));
        let group = changes[..changes.partition_point(|(from, _)| *from <= line)].last();
        let stem = || header.file_stem().unwrap_or_default().to_string_lossy().into();
        group.map(|(_, name)| name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(stem)
    }
}

fn changes_in(header: &Path) -> Vec<(u32, String)> {
    let text = String::from_utf8_lossy(&std::fs::read(header).unwrap_or_default()).into_owned();
    let (mut changes, mut open, mut announced) = (Vec::new(), Vec::<String>::new(), None);
    for (number, line) in (1..).zip(text.lines()) {
        for mark in MARKS.captures_iter(line) {
            match (mark.get(1), mark.get(2).map(|brace| brace.as_str())) {
                (Some(group), _) => announced = Some(group.as_str().to_owned()),
                (_, Some("{")) => {
                    open.push(announced.take().or_else(|| open.last().cloned()).unwrap_or_default())
                }
                _ => drop(open.pop()),
            }
            changes.push((number, open.last().cloned().unwrap_or_default()));
        }
    }
    changes
}
