//! Functions and global variables.

use super::{Emitter, Lines, wrapped};
use crate::error::{Error, Result};
use crate::merge::{Binding, unversioned};
use crate::model::{Global, Shape, Signature, Type};

impl Emitter<'_> {
    pub(super) fn function(&self, name: &str, binding: &Binding) -> Result<Lines> {
        let (preset, signature) = (self.surface.preset, &binding.function.signature);
        let base = unversioned(self.surface.plain(name));
        let mut lines =
            [self.about_form(name, binding.origin, "declares it"), self.link(name, binding)?]
                .concat();
        lines.extend(preset.hooks.get(base).map(|hook| format!("#[__hook({hook})]")));
        lines.extend(self.freeing(name, signature)?);

        let is_text = preset.static_text.matches(name)
            || preset.statuses.iter().any(|it| it.text.as_deref() == Some(name));
        let closing = match self.status_of(name, &signature.result) {
            _ if is_text => ") -> &'static CStr;".into(),
            Some(status) => format!(") -> status {status};"),
            None => self.closing(&signature.result),
        };
        // A pattern in `safe` also matches a function's other versions, such as `_v2`. One of those
        // may take a handle, which nothing can check, so each signature is examined.
        let is_safe = preset.safe.matches(base) && self.can_be_safe(signature);
        let opening = format!(
            "pub {} fn {}(",
            if is_safe { "safe" } else { "unsafe" },
            self.names.value(name)
        );
        lines.extend(wrapped(&opening, &self.parameters(signature, is_safe), &closing));
        Ok(lines)
    }

    fn can_be_safe(&self, signature: &Signature) -> bool {
        let is_plain = |type_: &Type, is_behind_pointer: bool| match type_ {
            Type::Scalar { rust, .. } => !is_behind_pointer || !["c_void", "c_char"].contains(rust),
            Type::Named(name) => match self.surface.model.shape(name) {
                Some(Shape::Enum { .. }) => true,
                shape => is_behind_pointer && matches!(shape, Some(Shape::Record(Some(_)))),
            },
            _ => false,
        };
        let is_checkable = |(_, type_): &(String, Type)| match type_ {
            Type::Pointer { target, .. } => is_plain(target, true),
            _ => is_plain(type_, false),
        };
        !signature.is_variadic && signature.parameters.iter().all(is_checkable)
    }

    /// The record that a destructor's first parameter points to.
    fn freed_by<'s>(&self, signature: &'s Signature) -> Option<&'s str> {
        let first = signature
            .parameters
            .first()
            .map(|(_, type_)| type_)
            .filter(|it| matches!(it, Type::Pointer { .. }))?;
        first
            .name_behind_pointers()
            .filter(|name| matches!(self.surface.model.shape(name), Some(Shape::Record(_))))
    }

    /// The attribute for a function that the preset lists as a destructor.
    ///
    /// Each record gets one `#[destructor]`, which its owners call. That is the first in the
    /// preset's list that takes only the record. The others get `#[frees]`.
    fn freeing(&self, name: &str, signature: &Signature) -> Result<Option<String>> {
        let destructors = &self.surface.preset.destructors;
        if !destructors.matches(name) {
            return Ok(None);
        }
        if !matches!(signature.parameters.first(), Some((_, Type::Pointer { .. }))) {
            return Err(Error::new(format!("the destructor {name} does not take a pointer first")));
        }
        let Some(record) = self.freed_by(signature) else { return Ok(Some("#[frees]".into())) };
        let rivals = self.surface.bindings.iter().filter(|(_, it)| {
            it.function.signature.parameters.len() == 1
                && self.freed_by(&it.function.signature) == Some(record)
        });
        let chosen =
            rivals.filter_map(|(rival, _)| Some((destructors.position(rival)?, rival))).min();
        let is_local = self.surface.model.types[record].home.is_none();
        Ok(Some(
            if is_local && chosen.is_some_and(|(_, rival)| rival == name) {
                "#[destructor]"
            } else {
                "#[frees]"
            }
            .into(),
        ))
    }

    pub(super) fn global(&self, name: &str, global: &Global) -> Lines {
        let rust = self.names.value(name);
        let link = (global.symbol != rust).then(|| format!("#[link_name = {:?}]", global.symbol));
        let declared = format!(
            "pub static {}{rust}: {};",
            if global.is_const { "" } else { "mut " },
            self.spell(&global.type_)
        );
        link.into_iter().chain([declared]).collect()
    }
}
