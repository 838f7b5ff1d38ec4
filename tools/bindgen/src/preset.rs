//! A preset: what the headers cannot say. `docs/bindgen.md` describes each key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::pattern::Patterns;

const FORMAT: i64 = 1;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    pub(crate) version: i64,
    /// The folder of the preset file, which its paths start from.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    pub(crate) extends: Option<PathBuf>,

    pub(crate) headers: Vec<String>,
    pub(crate) bind: Patterns,
    pub(crate) include_folders: Vec<PathBuf>,
    pub(crate) clang_args: Vec<String>,
    #[serde(rename = "library")]
    pub(crate) libraries: Vec<Library>,

    pub(crate) exclude: Patterns,
    pub(crate) exclude_macros: Patterns,
    pub(crate) opaque: Patterns,
    pub(crate) cpp_functions: Patterns,
    pub(crate) hidden_suffix: Option<String>,
    pub(crate) rename: BTreeMap<String, String>,
    pub(crate) keep_tags: Patterns,
    pub(crate) drop_tags: Patterns,
    pub(crate) unsigned_constants: Patterns,

    pub(crate) trusted: bool,
    pub(crate) inline: bool,
    #[serde(rename = "status")]
    pub(crate) statuses: Vec<Status>,
    pub(crate) safe: Patterns,
    pub(crate) static_text: Patterns,
    pub(crate) destructors: Patterns,
    pub(crate) lengths: BTreeMap<String, String>,
    pub(crate) defaults: BTreeMap<String, toml::Value>,
    pub(crate) binary: Patterns,

    pub(crate) runtime: String,
    pub(crate) prelude: String,
    pub(crate) imports: BTreeMap<String, Patterns>,
    pub(crate) hooks: BTreeMap<String, String>,
    pub(crate) topic_noise: Option<String>,
    pub(crate) releases: Releases,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Library {
    /// The name of the static.
    pub(crate) name: String,
    /// The library's file names, best first. If there are none, the preset's `prelude` has to
    /// import the static.
    pub(crate) files: Vec<String>,
    pub(crate) symbols: Patterns,
    pub(crate) feature: Option<String>,
    pub(crate) exports: Option<String>,
    pub(crate) chooser: String,
    pub(crate) twins: Vec<String>,
    pub(crate) twins_are_fallbacks: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Status {
    #[serde(rename = "type")]
    pub(crate) type_name: Option<String>,
    #[serde(default)]
    pub(crate) functions: Patterns,
    pub(crate) failure: Option<Failure>,
    pub(crate) text: Option<String>,
    #[serde(default)]
    pub(crate) out_of_memory: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Failure {
    Negative,
    Nonzero,
}

/// For bindings that serve several releases of a library at once.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Releases {
    pub(crate) folders: BTreeMap<String, String>,
    pub(crate) shared: Vec<String>,
    /// Format 1 has this key, so it is accepted. It only causes a warning.
    pub(crate) names: Option<PathBuf>,
    pub(crate) title: String,
    pub(crate) suffix: String,
    pub(crate) refuse_older_forms: bool,
    pub(crate) superseded_under: Option<String>,
    pub(crate) superseded_by_suffix: Option<String>,
    pub(crate) version_field: Patterns,
    pub(crate) may_grow: Patterns,
    pub(crate) unsteady: Patterns,
    pub(crate) spare_fields: Patterns,
    pub(crate) moving_constants: Patterns,
    pub(crate) renumbered: Option<String>,
    pub(crate) upgrades: Vec<String>,
}

impl Default for Preset {
    fn default() -> Self {
        Self {
            version: FORMAT,
            folder: PathBuf::new(),
            extends: None,
            headers: Vec::new(),
            bind: Patterns::default(),
            include_folders: Vec::new(),
            clang_args: Vec::new(),
            libraries: Vec::new(),
            exclude: Patterns::default(),
            exclude_macros: Patterns::default(),
            opaque: Patterns::default(),
            cpp_functions: Patterns::default(),
            hidden_suffix: None,
            rename: BTreeMap::new(),
            keep_tags: Patterns::default(),
            drop_tags: Patterns::default(),
            unsigned_constants: Patterns::default(),
            trusted: true,
            inline: true,
            statuses: Vec::new(),
            safe: Patterns::default(),
            static_text: Patterns::default(),
            destructors: Patterns::default(),
            lengths: BTreeMap::new(),
            defaults: BTreeMap::new(),
            binary: Patterns::default(),
            runtime: "natptr".into(),
            prelude: String::new(),
            imports: BTreeMap::new(),
            hooks: BTreeMap::new(),
            topic_noise: None,
            releases: Releases::default(),
        }
    }
}

/// A preset file's text and keys.
fn read_table(path: &Path) -> Result<(String, toml::Table)> {
    let text = std::fs::read_to_string(path).map_err(Error::at(path))?;
    // The version is read first, since a later format may have keys that this one lacks.
    let table: toml::Table = toml::from_str(&text).map_err(Error::at(path))?;
    match table.get("version") {
        Some(toml::Value::Integer(FORMAT)) => Ok((text, table)),
        Some(_) => Err(Error::in_file(
            path,
            format!("this natptr-bindgen reads only presets of version {FORMAT}"),
        )),
        None => Err(Error::in_file(path, format!("a preset starts with `version = {FORMAT}`"))),
    }
}

/// Gives `table` each key of `base` that it lacks, in its inner tables too.
fn inherit(table: &mut toml::Table, base: toml::Table) {
    for (key, inherited) in base {
        match (table.get_mut(&key), inherited) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(base)) => inherit(inner, base),
            (Some(_), _) => {}
            (None, inherited) => drop(table.insert(key, inherited)),
        }
    }
}

impl Preset {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (text, mut table) = read_table(path)?;
        // Reading the text, and not the table, lets an error show its line.
        let mut preset: Self = toml::from_str(&text).map_err(Error::at(path))?;
        let folder = path.parent().unwrap_or(path);
        if let Some(base) = preset.extends.as_ref().map(|base| folder.join(base)) {
            let (text, inherited) = read_table(&base)?;
            if toml::from_str::<Self>(&text).map_err(Error::at(&base))?.extends.is_some() {
                return Err(Error::in_file(
                    &base,
                    "a preset that is extended cannot extend another",
                ));
            }
            inherit(&mut table, inherited);
            preset = table.try_into().map_err(Error::at(path))?;
        }
        Ok(Self { folder: folder.into(), ..preset })
    }
}

impl Library {
    /// The name of the static for a library's file. For `/usr/lib/libfoo-2.so.1` it is `LIBFOO_2`.
    pub(crate) fn name_for(file: &str) -> String {
        let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
        let stem = [".so", ".dylib", ".dll"]
            .iter()
            .find_map(|kind| name.split_once(kind))
            .map_or(&*name, |(stem, _)| stem);
        let stem = stem.strip_prefix("lib").unwrap_or(stem);
        format!(
            "LIB{}",
            stem.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
        )
    }
}
