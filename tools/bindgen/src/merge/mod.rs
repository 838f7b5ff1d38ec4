//! Joins the releases of a library into one surface, and works out what each function binds to.
//!
//! - The *surface* is the set of declarations that the bindings have.
//! - A name takes its meaning from the newest release that declares it.
//! - The *origin* of a declaration is the release that it comes from.
//! - If an older release declares the same name in an incompatible way, that declaration is a
//!   *form* of the name, and gets the release as a suffix. The name without the suffix is *plain*.
//! - A *twin* of a function is the same function under a name with a suffix such as `_v2`.

mod compat;
mod functions;
mod types;

use std::collections::BTreeMap;

use crate::error::Result;
use crate::exports::Exports;
use crate::model::{Function, Model, Value, label};
use crate::preset::Preset;

const NOT_EXPORTED: &str = "it is declared, but the library does not export it";

pub(crate) struct Release {
    pub(crate) model: Model,
    pub(crate) exports: Exports,
}

/// A function of the bindings.
pub(crate) struct Binding {
    pub(crate) function: Function,
    /// The index of its library in the preset. An inline function has none.
    pub(crate) library: Option<usize>,
    /// Pairs of a release and the symbol to call from that release on. `None` refuses the call.
    pub(crate) steps: Vec<(usize, Option<String>)>,
    pub(crate) origin: usize,
}

/// Every name that any release declares. A release is identified by its index in `releases`, which
/// starts with the oldest.
pub(crate) struct Surface<'a> {
    pub(crate) preset: &'a Preset,
    pub(crate) releases: &'a [Release],
    /// The merged declarations, except the functions, which are in `bindings`.
    pub(crate) model: Model,
    pub(crate) bindings: BTreeMap<String, Binding>,
    /// The library of each global variable.
    pub(crate) global_libraries: BTreeMap<String, usize>,
    /// The release that each type's declaration comes from.
    pub(crate) origins: BTreeMap<String, usize>,
    /// The plain name of each name that has a suffix.
    pub(crate) plain_names: BTreeMap<String, String>,
    /// The value of each constant in each release that has it.
    pub(crate) values: BTreeMap<String, Vec<(usize, Value)>>,
}

/// A name without its `_v2` or the like.
pub(crate) fn unversioned(name: &str) -> &str {
    let is_number =
        |text: &str| !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_digit());
    name.rsplit_once("_v").filter(|(_, number)| is_number(number)).map_or(name, |(base, _)| base)
}

impl<'a> Surface<'a> {
    pub(crate) fn merge(preset: &'a Preset, releases: &'a [Release]) -> Result<Self> {
        let (model, bindings, global_libraries, origins, plain_names, values) = Default::default();
        let mut surface = Self {
            preset,
            releases,
            model,
            bindings,
            global_libraries,
            origins,
            plain_names,
            values,
        };
        surface.add_types();
        surface.add_functions()?;
        for (number, Release { model, .. }) in releases.iter().enumerate() {
            let constants =
                model.constants.iter().map(|(name, it)| (name.as_str(), it.value.clone()));
            for (name, value) in
                constants.chain(model.enum_values().map(|(_, name, it)| (name, Value::Integer(it))))
            {
                surface.values.entry(name.into()).or_default().push((number, value));
            }
        }
        releases.iter().rev().for_each(|release| surface.add_globals_and_omissions(release));
        Ok(surface)
    }

    /// The name without a suffix for its release.
    pub(crate) fn plain<'n>(&'n self, name: &'n str) -> &'n str {
        self.plain_names.get(name).map_or(name, String::as_str)
    }

    /// The forms that other releases have of a name.
    pub(crate) fn forms_of<'n>(&'n self, plain: &'n str) -> impl Iterator<Item = &'n str> {
        self.plain_names.iter().filter(move |(_, it)| *it == plain).map(|(form, _)| form.as_str())
    }

    /// Makes a name for the form that `release` has of `plain`, whose own meaning comes from
    /// `origin`. The suffix is the major version if that is unambiguous, and otherwise the whole
    /// version.
    fn name_form(&mut self, plain: &str, release: usize, origin: usize) -> String {
        let [version, known] = [release, origin].map(|number| &self.releases[number].model.version);
        let suffixed = |parts: usize| {
            format!(
                "{plain}{}{}",
                self.preset.releases.suffix,
                label(&version[..parts]).replace('.', "_")
            )
        };
        let is_free =
            version.first() != known.first() && !self.plain_names.contains_key(&suffixed(1));
        let name = suffixed(if is_free { 1 } else { version.len() });
        self.plain_names.insert(name.clone(), plain.into());
        name
    }

    fn add_globals_and_omissions(&mut self, Release { model, exports }: &Release) {
        for (name, global) in &model.globals {
            match exports.library_of(self.preset, &global.symbol) {
                _ if self.model.globals.contains_key(name) => {}
                Some(library) => {
                    self.model.globals.insert(name.clone(), global.clone());
                    self.global_libraries.insert(name.clone(), library);
                }
                None => self.omit(name, NOT_EXPORTED),
            }
        }
        model.omitted.iter().for_each(|(name, reason)| self.omit(name, reason));
    }

    /// Lists a name as not bound, unless another release has bound it.
    fn omit(&mut self, name: &str, reason: &str) {
        if !self.bindings.contains_key(name) && !self.model.constants.contains_key(name) {
            self.model.omitted.entry(name.into()).or_insert_with(|| reason.into());
        }
    }
}
