//! What is written only where releases differ.

use super::{Emitter, Lines, braced, wrapped};
use crate::error::{Error, Result};
use crate::merge::{Binding, unversioned};
use crate::model::{Field, Shape, Value, label};

impl Emitter<'_> {
    fn version(&self, release: usize) -> &[u32] {
        &self.surface.releases[release].model.version
    }

    fn version_call(&self, release: usize) -> String {
        let part = |at: usize| self.version(release).get(at).unwrap_or(&0);
        format!("v({}, {}, {})", part(0), part(1), part(2))
    }

    /// The documentation of a name that has a release's suffix.
    pub(super) fn about_form(&self, name: &str, origin: usize, verb: &str) -> Lines {
        let Some(plain) = self.surface.plain_names.get(name) else { return Lines::new() };
        let rules = &self.surface.preset.releases;
        let parts = name
            .strip_prefix(&format!("{plain}{}", rules.suffix))
            .map_or(1, |it| it.split('_').count());
        vec![format!(
            "/// `{plain}` as {} {} {verb}.",
            rules.title,
            label(&self.version(origin)[..parts])
        )]
    }

    /// The documentation of a constant to which an earlier release gave another value.
    pub(super) fn history(&self, name: &str) -> Lines {
        let values = &self.surface.values[name];
        let runs = values
            .chunk_by(|a, b| a.1 == b.1)
            .filter(|run| values.last().is_some_and(|newest| newest.1 != run[0].1));
        let describe = |run: &[(usize, Value)]| {
            let [first, last] =
                [run[0].0, run[run.len() - 1].0].map(|release| label(self.version(release)));
            let Value::Integer(value) = run[0].1 else { return None };
            Some(if first == last {
                format!("{value} in {first}")
            } else {
                format!("{value} in {first} to {last}")
            })
        };
        let earlier: Vec<String> = runs.filter_map(describe).collect();
        let is_news = !earlier.is_empty()
            && !name.contains("VER")
            && !self.surface.preset.releases.moving_constants.matches(name);
        is_news.then(|| format!("/// Was {}.", earlier.join(", "))).into_iter().collect()
    }

    /// The attribute that says which symbol a function calls.
    pub(super) fn link(&self, name: &str, binding: &Binding) -> Result<Lines> {
        let rust = self.names.value(name);
        if let [(_, Some(symbol))] = &binding.steps[..] {
            return Ok((symbol != rust)
                .then(|| format!("#[link_name = {symbol:?}]"))
                .into_iter()
                .collect());
        }
        let library = binding
            .library
            .map(|it| &self.surface.preset.libraries[it])
            .filter(|it| !it.chooser.is_empty());
        let library = library.ok_or_else(|| {
            Error::new(format!("{name} differs between releases, so its library needs a `chooser`"))
        })?;
        let (plain, mut steps) = (self.surface.plain(name), Vec::new());
        for (release, symbol) in &binding.steps {
            let mut others = [unversioned(plain), plain]
                .into_iter()
                .flat_map(|it| [it].into_iter().chain(self.surface.forms_of(it)));
            match (symbol, others.find(|other| self.is_callable(other, *release))) {
                (Some(symbol), _) => {
                    steps.push(format!("({}, Symbol({symbol:?}))", self.version_call(*release)))
                }
                (None, Some(other)) => {
                    let other = self.names.value(other);
                    steps.push(format!("({}, Use({other:?}))", self.version_call(*release)))
                }
                (None, None) if steps.is_empty() => {}
                (None, None) => {
                    return Err(Error::new(format!(
                        "{name} stops working in {}, with no successor",
                        label(self.version(*release))
                    )));
                }
            }
        }
        Ok(wrapped(&format!("#[link_with({}.choose({rust:?}, &[", library.chooser), &steps, "]))]"))
    }

    /// Whether the binding `name` has a symbol to call in `release`.
    fn is_callable(&self, name: &str, release: usize) -> bool {
        let steps = self.surface.bindings.get(name).map_or(&[][..], |binding| &binding.steps);
        steps.iter().rfind(|(from, _)| *from <= release).is_some_and(|(_, symbol)| symbol.is_some())
    }

    /// The release that renumbered an enum, and the earlier number of each value that moved.
    pub(super) fn renumbered(&self, name: &str) -> Result<Lines> {
        let unsuited = || {
            Error::new(format!(
                "`renumbered` needs an enum that exactly one release renumbered, and {name} is none"
            ))
        };
        let Some(Shape::Enum { repr, values }) = self.surface.model.shape(name) else {
            return Err(unsuited());
        };
        let mut moves = Vec::new();
        for (constant, _) in values {
            for pair in self.surface.values[constant].windows(2) {
                if let ((_, Value::Integer(before)), true) = (&pair[0], pair[0].1 != pair[1].1) {
                    moves.push((pair[1].0, format!("({before}, {constant})")));
                }
            }
        }
        let (releases, pairs): (Vec<usize>, Vec<String>) = moves.into_iter().unzip();
        let release = releases
            .first()
            .filter(|first| releases.iter().all(|it| it == *first))
            .ok_or_else(unsuited)?;
        let since =
            format!("pub(crate) const RENUMBERED_IN: Version = {};", self.version_call(*release));
        let opening =
            format!("pub(crate) const EARLIER_NUMBERS: &[({}, {name})] = &[", self.spell(repr));
        Ok([vec![since, String::new()], wrapped(&opening, &pairs, "];")].concat())
    }

    /// A function that converts `form`, which is another release's form of a record, into the
    /// record with the plain name. It copies the fields that the two share, and zeroes the rest.
    pub(super) fn upgrade(&self, form: &str) -> Result<Lines> {
        let (model, name) = (&self.surface.model, self.surface.plain(form));
        let unsuited = || {
            Error::new(format!(
                "`upgrades` needs a struct's name with a release's suffix, and {form} is none"
            ))
        };
        let (new, old) =
            model.body(name).zip(model.body(form)).filter(|_| name != form).ok_or_else(unsuited)?;
        let is_shared = |field: &&Field| {
            !self.surface.preset.releases.spare_fields.matches(&field.name)
                && old.fields.iter().any(|it| {
                    it.name == field.name && self.spell(&it.type_) == self.spell(&field.type_)
                })
        };
        let fields = new
            .fields
            .iter()
            .filter(is_shared)
            .map(|Field { name, .. }| format!("{name}: old.{name},"));
        let value = braced(
            &format!("{name}_raw"),
            [fields.chain(["..bytemuck::Zeroable::zeroed()".into()]).collect()],
            false,
        );
        Ok(braced(
            &format!("pub(crate) fn upgrade_{name}(old: &{form}_raw) -> {name}_raw"),
            [value],
            false,
        ))
    }
}
