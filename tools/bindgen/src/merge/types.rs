//! The surface's types, aliases and constants.

use std::collections::BTreeSet;

use super::Surface;
use super::compat::Comparison;
use crate::model::{Field, Group, Shape, Signature, Type};

impl Surface<'_> {
    pub(super) fn add_types(&mut self) {
        // All declarations are added first. Only then can `restate` replace the names that they use
        // with the surface's names.
        (0..self.releases.len()).rev().for_each(|release| self.add_declarations(release));
        self.origins.clone().iter().for_each(|(name, &release)| self.restate(name, release));
        (0..self.releases.len()).rev().for_each(|release| self.add_values(release));
    }

    fn insert_type(&mut self, name: &str, plain: &str, release: usize) {
        self.model.types.insert(name.into(), self.releases[release].model.types[plain].clone());
        self.origins.insert(name.into(), release);
    }

    fn add_declarations(&mut self, release: usize) {
        let own = &self.releases[release].model;
        for name in own.types.keys() {
            if !self.is_taken(name) {
                self.insert_type(name, name, release);
            }
        }
        for (name, target) in &own.aliases {
            if !self.is_taken(name) {
                self.model.aliases.insert(name.clone(), self.resolve(target));
            }
        }
    }

    fn is_taken(&self, name: &str) -> bool {
        self.model.types.contains_key(name) || self.model.aliases.contains_key(name)
    }

    /// Adds the constants that no newer release has, each to its enum if it has one.
    fn add_values(&mut self, release: usize) {
        let own = &self.releases[release].model;
        let mut taken: BTreeSet<String> =
            self.model.enum_values().map(|(_, name, _)| name.into()).collect();
        taken.extend(self.model.constants.keys().cloned());
        for (type_name, name, value) in own.enum_values() {
            if let Some(Shape::Enum { values, .. }) =
                self.model.types.get_mut(type_name).map(|it| &mut it.shape)
                && taken.insert(name.into())
            {
                values.push((name.into(), value));
            }
        }
        let added = own.constants.iter().filter(|(name, _)| !taken.contains(*name));
        self.model.constants.extend(added.map(|(name, constant)| (name.clone(), constant.clone())));
    }

    /// Replaces the type names in a declaration that has just come from `release` with the
    /// surface's names.
    fn restate(&mut self, name: &str, release: usize) {
        let shape = match self.model.types[name].shape.clone() {
            Shape::Record(body) => Shape::Record(body.map(|body| self.adopt_group(&body, release))),
            Shape::Callback(signature) => {
                Shape::Callback(self.adopt_signature(&signature, release))
            }
            // A value that a newer release has moved to another enum belongs to that one.
            Shape::Enum { repr, mut values } => {
                let newer = &self.releases[release + 1..];
                let has_moved = |constant: &str| {
                    newer.iter().any(|it| {
                        it.model.constants.contains_key(constant)
                            || it.model.enum_values().any(|(_, it, _)| it == constant)
                    })
                };
                values.retain(|(constant, _)| !has_moved(constant));
                Shape::Enum { repr, values }
            }
        };
        self.model.types.entry(name.into()).and_modify(|declaration| declaration.shape = shape);
    }

    /// Follows a name that a later release turned into an alias.
    fn resolve(&self, type_: &Type) -> Type {
        let alias = if let Type::Named(name) = type_ { self.model.aliases.get(name) } else { None };
        alias.unwrap_or(type_).clone()
    }

    pub(super) fn adopt_signature(&mut self, signature: &Signature, release: usize) -> Signature {
        let parameters = signature
            .parameters
            .iter()
            .map(|(name, it)| (name.clone(), self.adopt(it, release)))
            .collect();
        Signature { parameters, result: self.adopt(&signature.result, release), ..*signature }
    }

    fn adopt_group(&mut self, group: &Group, release: usize) -> Group {
        let adopt =
            |field: &Field| Field { type_: self.adopt(&field.type_, release), ..field.clone() };
        Group { fields: group.fields.iter().map(adopt).collect(), ..*group }
    }

    /// Restates a release's type in the surface's names.
    fn adopt(&mut self, type_: &Type, release: usize) -> Type {
        match type_ {
            Type::Pointer { target, is_const } => {
                Type::pointer_to(self.adopt(target, release), *is_const)
            }
            Type::Array { element, len } => {
                Type::Array { element: Box::new(self.adopt(element, release)), len: *len }
            }
            Type::Group(group) => Type::Group(self.adopt_group(group, release)),
            Type::Named(name) if self.origins.get(name) != Some(&release) => {
                self.adopt_name(name, release)
            }
            _ => type_.clone(),
        }
    }

    /// The surface's type for what `release` calls `name`. If neither the plain type nor any of its
    /// forms is compatible, a new form is added.
    fn adopt_name(&mut self, name: &str, release: usize) -> Type {
        let theirs = Type::Named(name.into());
        let mut comparison =
            Comparison::new(&self.model, &self.releases[release].model, &self.preset.releases);
        let forms = self
            .forms_of(name)
            .filter(|form| self.origins.contains_key(*form))
            .map(|form| Type::Named(form.into()));
        if let Some(fitting) = [self.resolve(&theirs)]
            .into_iter()
            .chain(forms)
            .find(|ours| comparison.types(ours, &theirs, true))
        {
            return fitting;
        }
        let origin = self.origins.get(name).copied().unwrap_or(self.releases.len() - 1);
        let form = self.name_form(name, release, origin);
        self.insert_type(&form, name, release);
        self.restate(&form, release);
        Type::Named(form)
    }
}
