//! Writes the surface as calls of `c_struct!` and `c_library!`.
//!
//! The *surface* is every declaration of every release, as `merge` has joined them. A *status* is a
//! result that tells success from failure. A *topic* is a function's documentation group, and names
//! its file when the output is a folder.

mod constants;
mod files;
mod functions;
mod inline;
mod statuses;
mod types;
mod versions;

use crate::merge::Surface;
use crate::naming::Names;
use crate::wrapping::filled;

const WIDTH: usize = 88;

type Lines = Vec<String>;

pub(crate) struct Emitter<'a> {
    pub(crate) surface: &'a Surface<'a>,
    pub(crate) names: Names,
    /// Where the library of inline functions may be, best first.
    pub(crate) inline_files: Vec<String>,
}

fn indented(lines: Lines) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| if line.is_empty() { line } else { format!("    {line}") })
}

/// `head { .. }` around `items`. With `is_spaced`, a blank line separates two items if either has
/// several lines.
fn braced(head: &str, items: impl IntoIterator<Item = Lines>, is_spaced: bool) -> Lines {
    let (mut lines, mut was_long) = (vec![format!("{head} {{")], false);
    for item in items {
        if is_spaced && lines.len() > 1 && (was_long || item.len() > 1) {
            lines.push(String::new());
        }
        was_long = item.len() > 1;
        lines.extend(indented(item));
    }
    lines.push("}".into());
    lines
}

/// A list in brackets: on one line if it fits, and else on as few as it needs.
fn wrapped(opening: &str, items: &[String], closing: &str) -> Lines {
    let line = format!("{opening}{}{closing}", items.join(", "));
    if line.len() <= WIDTH || items.is_empty() {
        return vec![line];
    }
    let items: Vec<String> = items.iter().map(|item| format!("{item},")).collect();
    let inner = indented(filled(items.iter().map(String::as_str), " ", WIDTH));
    [opening.into()].into_iter().chain(inner).chain([closing.into()]).collect()
}
