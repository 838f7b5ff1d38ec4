//! The file that says which release each published name takes its meaning from.
//!
//! ```text
//! version 1
//! [types 13.5]
//! name name name
//! [functions 12.9]
//! name name
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::model::{Version, label};

const HEAD: &str = "# Each name keeps the meaning that it has in the release above it. natptr-bindgen adds new names.\nversion 1\n";
const WIDTH: usize = 120;

#[derive(Clone, Default)]
pub(crate) struct Ties {
    pub(crate) types: BTreeMap<String, Version>,
    pub(crate) functions: BTreeMap<String, Version>,
}

pub(crate) fn parse_version(text: &str) -> Option<Version> {
    text.split('.').map(|number| number.parse().ok()).collect()
}

impl Ties {
    /// A file that does not exist yet ties nothing.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut ties = Self::default();
        if !path.exists() {
            return Ok(ties);
        }
        let text = std::fs::read_to_string(path).map_err(Error::at(path))?;
        let mut lines =
            text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty());
        if lines.next() != Some("version 1") {
            return Err(Error::in_file(
                path,
                "this natptr-bindgen reads only files of names that start with `version 1`",
            ));
        }
        let mut section = None;
        for line in lines {
            if let Some(heading) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                section = heading
                    .split_once(' ')
                    .and_then(|(kind, version)| Some((kind, parse_version(version)?)));
                continue;
            }
            let (names, version) = match &section {
                Some(("types", version)) => (&mut ties.types, version),
                Some(("functions", version)) => (&mut ties.functions, version),
                _ => {
                    return Err(Error::in_file(
                        path,
                        "names stand under `[types 1.2]` or `[functions 1.2]`",
                    ));
                }
            };
            names.extend(line.split_whitespace().map(|name| (name.into(), version.clone())));
        }
        Ok(ties)
    }

    pub(crate) fn to_text(&self) -> String {
        let mut sections: BTreeMap<(&str, &Version), Vec<&str>> = BTreeMap::new();
        for (kind, names) in [("types", &self.types), ("functions", &self.functions)] {
            names.iter().for_each(|(name, version)| {
                sections.entry((kind, version)).or_default().push(name)
            });
        }
        let section = |((kind, version), names): (&(&str, &Version), &Vec<&str>)| {
            format!(
                "\n[{kind} {}]\n{}\n",
                label(version),
                crate::wrapping::filled(names.iter().copied(), " ", WIDTH).join("\n")
            )
        };
        HEAD.to_owned() + &sections.iter().map(section).collect::<String>()
    }
}
