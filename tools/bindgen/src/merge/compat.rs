//! Whether a library of one release can be given the types of another.

use std::collections::HashMap;

use crate::model::{Field, Group, Model, Shape, Signature, Type};
use crate::preset::Releases;

/// Compares the types that a caller has, `ours`, with those that a library expects, `theirs`.
pub(super) struct Comparison<'a> {
    ours: &'a Model,
    theirs: &'a Model,
    rules: &'a Releases,
    /// The answers of `named`, by our name and theirs.
    known: HashMap<(String, String), bool>,
}

/// A record's members, with those of nested records in place of the records.
fn members(model: &Model, group: &Group) -> Vec<Field> {
    let expanded = |leaf: Field| match (
        &leaf.type_,
        leaf.type_.name_behind_pointers().and_then(|it| model.body(it)),
    ) {
        (Type::Named(_), Some(inner)) => {
            members(model, inner).into_iter().map(|it| it.within(&leaf)).collect()
        }
        _ => vec![leaf],
    };
    group.leaves().into_iter().flat_map(expanded).collect()
}

impl Releases {
    /// Whether a struct's first member is a version, by which the caller tells the library which
    /// layout it passes.
    pub(super) fn states_its_version(&self, body: &Group) -> bool {
        body.fields.first().is_some_and(|first| self.version_field.matches(&first.name))
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn new(ours: &'a Model, theirs: &'a Model, rules: &'a Releases) -> Self {
        Self { ours, theirs, rules, known: HashMap::new() }
    }

    pub(super) fn signatures(&mut self, ours: &Signature, theirs: &Signature) -> bool {
        (ours.parameters.len(), ours.is_variadic) == (theirs.parameters.len(), theirs.is_variadic)
            && ours
                .types()
                .zip(theirs.types())
                .all(|(ours, theirs)| self.types(ours, theirs, false))
    }

    pub(super) fn types(&mut self, ours: &Type, theirs: &Type, is_behind_pointer: bool) -> bool {
        match (ours, theirs) {
            (
                Type::Scalar { rust: a, size: a_size, .. },
                Type::Scalar { rust: b, size: b_size, .. },
            ) => a_size == b_size && a.starts_with('f') == b.starts_with('f'),
            (Type::Pointer { target: a, .. }, Type::Pointer { target: b, .. }) => {
                self.types(a, b, true)
            }
            (Type::Array { element: a, len: a_len }, Type::Array { element: b, len: b_len }) => {
                a_len == b_len && self.types(a, b, false)
            }
            (Type::Named(a), Type::Named(b)) => {
                self.named(a, b) && self.sizes(a, b, is_behind_pointer)
            }
            (Type::Foreign { .. }, Type::Foreign { .. }) => ours == theirs,
            _ => false,
        }
    }

    /// Whether the sizes of two records agree. Behind a pointer they may differ, if both state
    /// their version, or if ours is larger and the preset lets it grow.
    fn sizes(&self, ours: &str, theirs: &str, is_behind_pointer: bool) -> bool {
        let Some((a, b)) = self.ours.body(ours).zip(self.theirs.body(theirs)) else { return true };
        let both_say = self.rules.states_its_version(a) && self.rules.states_its_version(b);
        a.size == b.size
            || (is_behind_pointer
                && (both_say || (self.rules.may_grow.matches(ours) && a.size > b.size)))
    }

    /// Whether our declaration has everything that theirs has, in the same place.
    fn named(&mut self, ours: &str, theirs: &str) -> bool {
        let pair = (ours.to_owned(), theirs.to_owned());
        if let Some(&known) = self.known.get(&pair) {
            return known;
        }
        // A record may point to itself, so the pair is assumed to fit while it is examined.
        self.known.insert(pair.clone(), true);
        let fits = self.examine(ours, theirs);
        if !fits {
            // Other pairs may have been found to fit only because this pair was assumed to.
            self.known.retain(|_, fitted| !*fitted);
        }
        self.known.insert(pair, fits);
        fits
    }

    fn examine(&mut self, ours: &str, theirs: &str) -> bool {
        match (self.ours.shape(ours), self.theirs.shape(theirs)) {
            (Some(Shape::Callback(a)), Some(Shape::Callback(b))) => self.signatures(a, b),
            (Some(Shape::Enum { repr: a, values: own }), Some(Shape::Enum { repr: b, values })) => {
                let is_kept = |(name, value): &(String, i128)| {
                    own.iter().all(|(it, own)| own == value || it != name)
                        || self.rules.moving_constants.matches(name)
                };
                // The values of a renumbered enum are translated when a call returns.
                let is_translated = self.rules.renumbered.as_deref() == Some(ours);
                (is_translated || own == values || values.iter().all(is_kept))
                    && self.types(a, b, false)
            }
            (Some(Shape::Record(None)), Some(Shape::Record(None))) => ours == theirs,
            (Some(Shape::Record(Some(a))), Some(Shape::Record(Some(b)))) => {
                (self.rules.states_its_version(a) && self.rules.states_its_version(b))
                    || self.holds(a, b)
            }
            _ => false,
        }
    }

    /// Whether each of their members, except spare ones, has a compatible member of ours at the
    /// same offset.
    fn holds(&mut self, ours: &Group, theirs: &Group) -> bool {
        let own = members(self.ours, ours);
        members(self.theirs, theirs).iter().all(|wanted| {
            let is_renamed = || own.iter().all(|member| member.name != wanted.name);
            let has_place = own.iter().any(|member| {
                (member.offset, &member.bits) == (wanted.offset, &wanted.bits)
                    && (member.name == wanted.name || is_renamed())
                    && self.types(&member.type_, &wanted.type_, false)
            });
            has_place || self.rules.spare_fields.matches(&wanted.name)
        })
    }
}
