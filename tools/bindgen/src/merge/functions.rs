//! The surface's functions, and the symbol that each calls in each release.

use std::collections::BTreeMap;

use super::compat::Comparison;
use super::{Binding, NOT_EXPORTED, Surface, unversioned};
use crate::error::{Error, Result};
use crate::model::{Function, Signature};

/// The function that a name calls in one release.
struct Meaning<'a> {
    /// Its declared name.
    called: &'a str,
    function: &'a Function,
    /// The index of its library, unless it is inline.
    library: Option<usize>,
}

impl<'a> Surface<'a> {
    pub(super) fn add_functions(&mut self) -> Result<()> {
        for (number, release) in self.releases.iter().enumerate().rev() {
            let names = release.model.functions.keys().chain(release.model.renames.keys());
            names.into_iter().try_for_each(|name| self.add_function(name, number))?;
        }
        Ok(())
    }

    /// `None` if no library exports the function.
    fn meaning(&self, name: &str, release: usize) -> Option<Meaning<'a>> {
        let release = &self.releases[release];
        let (called, function) =
            release.model.functions.get_key_value(release.model.called(name)?)?;
        let library = release.exports.library_of(self.preset, &function.symbol);
        (library.is_some() || function.inline.is_some()).then_some(Meaning {
            called,
            function,
            library: library.filter(|_| function.inline.is_none()),
        })
    }

    fn add_function(&mut self, name: &str, release: usize) -> Result<()> {
        if self.is_superseded(name, release) {
            return Ok(());
        }
        let Some(meaning) = self.meaning(name, release) else {
            self.omit(name, NOT_EXPORTED);
            return Ok(());
        };
        let Some(known) = self.bindings.get(name) else {
            self.model.omitted.remove(name);
            return self.bind(name.into(), &meaning, release);
        };
        let mut forms = [name]
            .into_iter()
            .chain(self.forms_of(name))
            .filter_map(|form| self.bindings.get(form));
        // With `twins_are_fallbacks`, no second form is needed if every release has a symbol that
        // fits the known signature.
        let has_fallback =
            meaning.library.is_some_and(|it| self.preset.libraries[it].twins_are_fallbacks)
                && known.steps.iter().all(|(_, symbol)| symbol.is_some());
        if has_fallback
            || (release < known.origin && self.preset.releases.refuse_older_forms)
            || forms.any(|form| self.fits(&form.function.signature, release, meaning.called))
        {
            return Ok(());
        }
        drop(forms);
        let form = self.name_form(name, release, known.origin);
        self.bind(form, &meaning, release)
    }

    /// Whether `release` declares a twin of the function with the suffix `superseded_by_suffix`,
    /// and the newest release no longer exports the function itself.
    fn is_superseded(&self, name: &str, release: usize) -> bool {
        self.preset.releases.superseded_by_suffix.as_ref().is_some_and(|suffix| {
            self.releases[release].model.functions.contains_key(&format!("{name}{suffix}"))
                && self.releases.last().is_some_and(|newest| !newest.exports.lists(name))
        })
    }

    fn bind(&mut self, name: String, meaning: &Meaning<'_>, origin: usize) -> Result<()> {
        let mut function = meaning.function.clone();
        function.signature = self.adopt_signature(&function.signature, origin);
        self.require_steady_sizes(&name, &function.signature)?;
        let mut binding = Binding { function, library: meaning.library, steps: Vec::new(), origin };
        binding.steps = self.steps(&name, meaning.called, &binding);
        self.bindings.insert(name, binding);
        Ok(())
    }

    fn fits(&self, signature: &Signature, release: usize, name: &str) -> bool {
        let theirs = &self.releases[release].model;
        let mut comparison = Comparison::new(&self.model, theirs, &self.preset.releases);
        theirs
            .functions
            .get(name)
            .is_some_and(|function| comparison.signatures(signature, &function.signature))
    }

    /// Works out `Binding::steps`: which symbol, if any, fits the binding's signature in each
    /// release.
    fn steps(&self, name: &str, called: &str, binding: &Binding) -> Vec<(usize, Option<String>)> {
        let (library, base) =
            (binding.library.map(|it| &self.preset.libraries[it]), unversioned(self.plain(name)));
        let mut steps: Vec<(usize, Option<String>)> = Vec::new();
        for (number, release) in self.releases.iter().enumerate() {
            let functions = &release.model.functions;
            let mut candidates =
                vec![called.to_owned(), release.model.called(name).unwrap_or(called).into()];
            if let Some(library) =
                library.filter(|it| !it.twins_are_fallbacks || functions.contains_key(called))
            {
                candidates.extend(library.twins.iter().map(|suffix| format!("{base}{suffix}")));
            }
            let fits = |it: &&String| {
                (number == binding.origin && *it == called)
                    || self.fits(&binding.function.signature, number, it)
            };
            let chosen = candidates.iter().find(fits).map(|it| functions[it].symbol.clone());
            // An older library may export a symbol that its headers do not declare yet.
            let is_hidden = number < binding.origin && release.exports.lists(called);
            // A release that does not know the function adds no step. There the symbol is either
            // missing, which the call reports, or still exported for programs that were built
            // earlier.
            let is_known = is_hidden || candidates.iter().any(|it| functions.contains_key(it));
            if is_known && steps.last().is_none_or(|(_, last)| *last != chosen) {
                steps.push((number, chosen));
            }
        }
        steps
    }

    /// Fails if a record that the function takes changed its size within a major version. The
    /// bindings also accept libraries that are newer than the preset's releases, which is safe only
    /// if such records do not grow.
    fn require_steady_sizes(&self, function: &str, signature: &Signature) -> Result<()> {
        let records = signature.types().filter_map(|it| it.name_behind_pointers());
        for name in records.filter(|name| !self.preset.releases.unsteady.matches(name)) {
            let mut by_major = BTreeMap::new();
            for model in self.releases.iter().map(|release| &release.model) {
                let body =
                    model.body(name).filter(|body| !self.preset.releases.states_its_version(body));
                if body.is_some_and(|body| {
                    *by_major.entry(model.version.first()).or_insert(body.size) != body.size
                }) {
                    return Err(Error::new(format!(
                        "{function} takes {name}, whose size changed within a major version; if that is safe to bind, add it to `unsteady`"
                    )));
                }
            }
        }
        Ok(())
    }
}
