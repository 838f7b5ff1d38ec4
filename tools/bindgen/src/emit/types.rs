//! Records, enums, function types and aliases.

use super::{Emitter, Lines, braced, indented, wrapped};
use crate::model::{Field, Group, Shape, Signature, Type, VOID};

impl Emitter<'_> {
    /// A type as the two macros take it.
    pub(super) fn spell(&self, type_: &Type) -> String {
        match type_ {
            Type::Scalar { alias: Some(alias), .. }
                if self.surface.model.aliases.contains_key(alias) =>
            {
                self.names.type_(alias).into()
            }
            Type::Scalar { rust, .. } => (*rust).into(),
            Type::Pointer { target, is_const } => {
                format!("*{} {}", if *is_const { "const" } else { "mut" }, self.spell(target))
            }
            Type::Array { element, len } => format!("[{}; {len}]", self.spell(element)),
            Type::Foreign { size, .. } | Type::Group(Group { size, .. }) => format!("[u8; {size}]"),
            Type::Named(name) => match self.surface.model.shape(name) {
                Some(Shape::Record(_)) => format!("struct {}", self.names.type_(name)),
                Some(Shape::Callback(_)) => format!("fn {}", self.names.type_(name)),
                _ => self.names.type_(name).into(),
            },
        }
    }

    /// The type of a value in memory, as plain Rust spells it.
    pub(super) fn stored(&self, type_: &Type) -> String {
        match type_ {
            Type::Scalar { rust: "c_char", .. } => "u8".into(),
            Type::Scalar { rust: "c_void", .. } => format!("{}::Void", self.surface.preset.runtime),
            Type::Scalar { rust: "bool", .. } => format!("{}::Bool", self.surface.preset.runtime),
            Type::Scalar { rust, .. } => (*rust).into(),
            Type::Array { element, len } => format!("[{}; {len}]", self.stored(element)),
            Type::Named(name)
                if matches!(self.surface.model.shape(name), Some(Shape::Record(_))) =>
            {
                format!("{}_raw", self.names.type_(name))
            }
            _ if self.is_address(type_) => format!("{}::Address", self.surface.preset.runtime),
            _ => self.spell(type_),
        }
    }

    fn is_address(&self, type_: &Type) -> bool {
        matches!(type_, Type::Pointer { .. })
            || matches!(type_, Type::Named(name) if matches!(self.surface.model.shape(name), Some(Shape::Callback(_))))
    }

    pub(super) fn alias(&self, name: &str, target: &Type) -> String {
        let runtime = &self.surface.preset.runtime;
        let target = match target {
            Type::Named(name) => self.names.type_(name).into(),
            Type::Scalar { rust: "bool", .. } => "bool".into(),
            Type::Pointer { target, .. } if self.is_address(target.leaf()) => {
                format!("{runtime}::PointerPointer")
            }
            Type::Pointer { target, .. } => {
                format!("{runtime}::Pointer<{}>", self.stored(target.leaf()))
            }
            other => self.stored(other),
        };
        format!("pub type {} = {target};", self.names.type_(name))
    }

    pub(super) fn declaration(&self, name: &str, shape: &Shape) -> Lines {
        let (mut lines, rust) = (
            self.about_form(name, self.surface.origins[name], "lays it out"),
            self.names.type_(name),
        );
        lines.extend(match shape {
            Shape::Record(None) => vec![format!("pub struct {rust};")],
            Shape::Record(Some(body)) => self.record(name, body),
            Shape::Callback(signature) => wrapped(
                &format!("pub type {rust} = fn("),
                &self.parameters(signature, false),
                &self.closing(&signature.result),
            ),
            Shape::Enum { repr, values } => {
                let value = |(name, value): &(String, i128)| {
                    [self.history(name), vec![format!("{} = {value},", self.names.value(name))]]
                        .concat()
                };
                braced(
                    &format!("pub enum {rust}: {}", self.spell(repr)),
                    values.iter().map(value),
                    false,
                )
            }
        });
        lines
    }

    /// Each pointer of a safe function is to exactly one element.
    pub(super) fn parameters(&self, signature: &Signature, is_safe: bool) -> Vec<String> {
        let parameter = |(name, type_): &(String, Type)| match type_ {
            Type::Pointer { target, .. } if is_safe => {
                format!("{}: &mut {}", self.names.parameter(name), self.spell(target))
            }
            _ => format!("{}: {}", self.names.parameter(name), self.spell(type_)),
        };
        signature
            .parameters
            .iter()
            .map(parameter)
            .chain(signature.is_variadic.then(|| "...".into()))
            .collect()
    }

    pub(super) fn closing(&self, result: &Type) -> String {
        if *result == VOID { ");".into() } else { format!(") -> {};", self.spell(result)) }
    }

    fn record(&self, name: &str, body: &Group) -> Lines {
        let (model, mut lines) = (
            &self.surface.model,
            vec![format!("#[layout(size = {}, align = {})]", body.size, body.align)],
        );
        let is_natural = model.is_natural(body);
        if is_natural && body.align > model.members_alignment(body) {
            lines.push(format!("#[repr(align({}))]", body.align));
        }
        let members = if is_natural {
            self.members(name, body)
        } else {
            body.leaves().iter().flat_map(|leaf| self.placed(name, leaf)).collect()
        };
        let keyword = if body.is_union && is_natural { "union" } else { "struct" };
        lines.extend(braced(
            &format!("pub {keyword} {}", self.names.type_(name)),
            [members],
            false,
        ));
        lines
    }

    /// The members in their order, with C's padding written out. `path` leads to the group.
    fn members(&self, path: &str, group: &Group) -> Lines {
        let (mut lines, mut end) = (Lines::new(), 0);
        let padding = |from: usize, to: usize| {
            (to > from && !group.is_union).then(|| format!("_: [u8; {}],", to - from))
        };
        for field in &group.fields {
            lines.extend(padding(end, field.offset));
            end = field.offset + field.size;
            let (name, inner_path) = if field.name.is_empty() {
                ("_", path.into())
            } else {
                (&*field.name, format!("{path}.{}", field.name))
            };
            if let Type::Group(inner) = &field.type_ {
                lines.push(format!(
                    "{name}: {} {{",
                    if inner.is_union { "union" } else { "struct" }
                ));
                lines.extend(indented(self.members(&inner_path, inner)).chain(["},".into()]));
            } else {
                let mut member = self.member(&inner_path, name, &field.type_);
                // The members of a union would overwrite each other.
                member.retain(|line| !group.is_union || line != "#[default]");
                lines.extend(member);
            }
        }
        lines.extend(padding(end, group.size));
        lines
    }

    /// A member of a record that `repr(C)` cannot describe, with its place.
    fn placed(&self, record: &str, leaf: &Field) -> Lines {
        let is_signed = |type_: &Type| matches!(type_, Type::Scalar { rust, .. } if rust.starts_with('i') || *rust == "c_char");
        let integer =
            match leaf.type_.name_behind_pointers().and_then(|name| self.surface.model.shape(name))
            {
                Some(Shape::Enum { repr, .. }) => repr,
                _ => &leaf.type_,
            };
        let place = match &leaf.bits {
            Some(bits) => {
                format!("#[bits({bits:?}{})]", if is_signed(integer) { ", signed" } else { "" })
            }
            None => format!("#[offset({})]", leaf.offset),
        };
        let mut lines = self.member(
            &format!("{record}.{}", leaf.name),
            &leaf.name.replace('.', "_"),
            &leaf.type_,
        );
        lines.last_mut().into_iter().for_each(|line| *line = format!("{place} {line}"));
        lines
    }

    /// A member, with what the preset says about its `path`.
    fn member(&self, path: &str, name: &str, type_: &Type) -> Lines {
        let (preset, mut lines) = (self.surface.preset, Lines::new());
        let path = &path
            .split_once('.')
            .map_or(path.into(), |(record, rest)| format!("{}.{rest}", self.surface.plain(record)));
        lines.extend(preset.rename.get(path).map(|new| format!("#[name = \"{new}\"]")));
        lines.extend(
            preset.lengths.get(path).map(|length| format!("#[len({})]", length.replace('.', "_"))),
        );
        lines.extend(match preset.defaults.get(path) {
            Some(toml::Value::String(word)) if word == "sizeof" => {
                let record = path.split('.').next().and_then(|it| self.surface.model.body(it));
                record.map(|body| format!("#[default({})]", body.size))
            }
            Some(toml::Value::String(constant)) => {
                // C would convert a number to the member's type.
                let cast = if matches!(type_, Type::Scalar { .. })
                    && self.surface.model.constants.contains_key(constant)
                {
                    " as _"
                } else {
                    ""
                };
                Some(format!("#[default({}{cast})]", self.names.value(constant)))
            }
            Some(toml::Value::Integer(value)) if self.stored(type_).starts_with('f') => {
                Some(format!("#[default({value}.0)]"))
            }
            Some(toml::Value::Integer(value)) => Some(format!("#[default({value})]")),
            Some(toml::Value::Float(value)) => Some(format!("#[default({value:?})]")),
            Some(value) => value.as_bool().map(|value| format!("#[default({value})]")),
            None => self.has_defaults(type_).then(|| "#[default]".into()),
        });
        let is_binary = matches!(type_, Type::Array { .. }) && preset.binary.matches(path);
        let spelled =
            if is_binary { self.spell(type_).replace("c_char", "u8") } else { self.spell(type_) };
        lines.push(format!("{}: {spelled},", name.replace('$', "_")));
        lines
    }

    /// Whether this is a struct that does not start out as zeros.
    fn has_defaults(&self, type_: &Type) -> bool {
        let Type::Named(name) = type_ else { return false };
        let has_default = |field: &Field| {
            self.surface.preset.defaults.contains_key(&format!("{name}.{}", field.name))
                || self.has_defaults(&field.type_)
        };
        self.surface
            .model
            .body(name)
            .is_some_and(|body| !body.is_union && body.fields.iter().any(has_default))
    }
}
