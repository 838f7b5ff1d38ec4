//! The top-level declarations of a header.

use clang::{Entity, EntityKind, Linkage};

use super::types::Place;
use super::{Reader, place_of};
use crate::model::{Function, Global, Shape, Type};

/// The name in the library's table of symbols, without the prefix that Apple's linker adds.
fn symbol_of(entity: &Entity<'_>, name: &str) -> String {
    let mangled = entity.get_mangled_name().unwrap_or_else(|| name.into());
    let symbol = mangled.trim_start_matches('\u{1}');
    symbol.strip_prefix('_').filter(|_| cfg!(target_vendor = "apple")).unwrap_or(symbol).into()
}

impl Reader<'_> {
    pub(super) fn declare(&mut self, entity: &Entity<'_>) {
        let place = Place::of(entity);
        let Some(type_) = entity.get_type().filter(|_| !self.preset.exclude.matches(&place.name))
        else {
            return;
        };
        match entity.get_kind() {
            EntityKind::EnumDecl => drop(self.convert(type_, &place)),
            // A record without a name is converted along with the declaration that uses it.
            EntityKind::StructDecl | EntityKind::UnionDecl if !entity.is_anonymous() => {
                drop(self.convert(type_, &place))
            }
            EntityKind::TypedefDecl => self.declare_typedef(type_, &place),
            EntityKind::FunctionDecl => self.declare_function(type_, &place),
            EntityKind::VarDecl => self.declare_variable(type_, &place),
            _ => {}
        }
    }

    fn declare_typedef<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) {
        let mut target = self.convert(type_, place);
        // A typedef of a pointer to a record names the record's view, which is a pointer too.
        if let Type::Pointer { target: record, .. } = &target
            && let Type::Named(name) = &**record
            && let Some(Shape::Record(_)) = self.model.shape(name)
        {
            target = Type::Named(name.clone());
        }
        if let Type::Foreign { name, .. } = target.leaf() {
            self.omit(&place.name, format!("Rust has no type for {name}"));
        } else if target != Type::Named(place.name.clone()) {
            self.model.aliases.insert(place.name.clone(), target);
        }
    }

    fn declare_function<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) {
        let (name, is_static) =
            (&place.name, place.entity.get_linkage() != Some(Linkage::External));
        let symbol = symbol_of(&place.entity, name);
        if let Some(known) = self.model.functions.get_mut(name) {
            // A later declaration can add an `asm` label, as glibc's do.
            known.symbol = if is_static { known.symbol.clone() } else { symbol };
            return;
        } else if is_static && !self.preset.inline {
            return self.omit(name, "it is inline, and the preset turns those off");
        }
        let signature = self.signature(type_, place);
        if let Some(obstacle) = signature.types().find_map(|it| self.model.obstacle_to_passing(it))
        {
            return self.omit(name, obstacle);
        } else if is_static && signature.is_variadic {
            return self.omit(name, "it is inline and variadic, so no wrapper can call it");
        }
        let spelled = |type_: clang::Type<'_>| type_.get_display_name();
        let inline = is_static.then(|| {
            let parameters =
                type_.get_argument_types().unwrap_or_default().into_iter().map(spelled);
            (type_.get_result_type().map_or_else(|| "void".into(), spelled), parameters.collect())
        });
        let symbol = if is_static { format!("natptr_inline_{name}") } else { symbol };
        let topic = place_of(&place.entity)
            .map(|(file, line)| self.topics.at(&file, line))
            .unwrap_or_default();
        self.model.functions.insert(name.clone(), Function { symbol, topic, signature, inline });
    }

    fn declare_variable<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) {
        let (name, is_const) = (&place.name, type_.get_canonical_type().is_const_qualified());
        if place.entity.get_tls_kind().is_some() {
            return self.omit(name, "it is a thread-local variable");
        } else if place.entity.get_linkage() != Some(Linkage::External) {
            if !(is_const && self.read_constant(name, &place.entity, None)) {
                self.omit(name, "it is a static variable, and no plain constant");
            }
            return;
        }
        let type_ = self.convert(type_, &Place { expression: Some(name.clone()), ..place.clone() });
        if let Type::Foreign { name: foreign, .. } = type_.leaf() {
            return self.omit(name, format!("Rust has no type for {foreign}"));
        }
        let symbol = symbol_of(&place.entity, name);
        self.model.globals.insert(name.clone(), Global { symbol, type_, is_const });
    }
}
