//! Checks that the names in a preset exist in the headers. A misspelt name would otherwise have no
//! effect, and go unnoticed.

use crate::error::{Error, Result};
use crate::merge::{Surface, unversioned};
use crate::model::{Field, Shape, Type};

impl Surface<'_> {
    /// The member that a preset calls `Record.member`.
    fn member(&self, path: &str) -> Option<Field> {
        let (record, member) = path.split_once('.')?;
        self.model.body(record)?.leaves().into_iter().find(|leaf| leaf.name == member)
    }

    /// Whether `function` takes one integer or enum, and returns a string.
    fn describes_a_number(&self, function: &str) -> bool {
        let is_number = |type_: &Type| match type_ {
            Type::Named(name) => matches!(self.model.shape(name), Some(Shape::Enum { .. })),
            _ => matches!(type_, Type::Scalar { .. }),
        };
        self.bindings.get(function).map(|it| &it.function.signature).is_some_and(|signature| {
            matches!(&signature.parameters[..], [(_, status)] if is_number(status))
                && matches!(signature.result, Type::Pointer { .. })
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (preset, model) = (self.preset, &self.model);
        let wrong = |key: &str, name: &str, why: &str| {
            Err(Error::new(format!("the preset's `{key}` has `{name}`, which {why}")))
        };
        let no_member = "is no member of a struct; write `Struct.member`, with the struct's name in the bindings";
        let functions: Vec<&str> =
            self.bindings.keys().flat_map(|name| [name, unversioned(self.plain(name))]).collect();

        let lists = [
            ("safe", &preset.safe),
            ("static_text", &preset.static_text),
            ("destructors", &preset.destructors),
            ("cpp_functions", &preset.cpp_functions),
        ];
        for (key, patterns) in
            lists.into_iter().chain(preset.statuses.iter().map(|it| ("functions", &it.functions)))
        {
            patterns
                .unused(&functions)
                .map_or(Ok(()), |it| wrong(key, it, "matches no function that is bound"))?;
        }
        for name in preset.hooks.keys().chain(preset.statuses.iter().flat_map(|it| &it.text)) {
            if !functions.contains(&name.as_str()) {
                return wrong("hooks` or `text", name, "is no function that is bound");
            }
        }
        for status in &preset.statuses {
            if let Some(name) = status.text.as_ref().filter(|it| !self.describes_a_number(it)) {
                return wrong("text", name, "must take only the status, and return a `char *`");
            }
            if let Some(name) =
                status.out_of_memory.iter().find(|it| !self.values.contains_key(*it))
            {
                return wrong("out_of_memory", name, "is no constant");
            }
            match status.type_name.as_deref().map(|name| (name, model.shape(name))) {
                Some((_, Some(Shape::Enum { .. }))) => {}
                Some((_, Some(Shape::Record(Some(_))))) if status.failure.is_none() => {}
                Some((name, _)) => {
                    return wrong(
                        "status",
                        name,
                        "is no enum; for an integer, give `functions` in place of `type`",
                    );
                }
                None if status.functions.is_empty() => {
                    return wrong("status", "no type", "then needs `functions`");
                }
                None => {}
            }
        }
        for (name, new) in &preset.rename {
            let is_value = self.bindings.contains_key(name)
                || model.globals.contains_key(name)
                || self.values.contains_key(name);
            if !(is_value
                || model.types.contains_key(name)
                || model.aliases.contains_key(name)
                || self.member(name).is_some())
            {
                return wrong("rename", name, "is not bound");
            } else if new.starts_with(char::is_numeric)
                || new.is_empty()
                || !new.chars().all(|it| it.is_alphanumeric() || it == '_')
            {
                return wrong("rename", new, "is no identifier");
            }
        }
        for (array, length) in &preset.lengths {
            let Some((record, field)) =
                array.split_once('.').map(|(record, _)| record).zip(self.member(array))
            else {
                return wrong("lengths", array, no_member);
            };
            let is_integer = |it: &Field| matches!(it.type_, Type::Scalar { rust, .. } if rust.starts_with(['i', 'u']));
            if !matches!(field.type_, Type::Pointer { .. } | Type::Array { .. }) {
                return wrong("lengths", array, "is no pointer or array");
            } else if !self.member(&format!("{record}.{length}")).as_ref().is_some_and(is_integer) {
                return wrong("lengths", length, &format!("is no integer in {record}"));
            }
        }
        for (path, value) in &preset.defaults {
            match (self.member(path).map(|it| it.type_), value) {
                (None, _) => return wrong("defaults", path, no_member),
                (
                    Some(Type::Scalar { .. } | Type::Named(_)),
                    toml::Value::Integer(_)
                    | toml::Value::Float(_)
                    | toml::Value::Boolean(_)
                    | toml::Value::String(_),
                ) => {}
                _ => {
                    return wrong(
                        "defaults",
                        path,
                        "is no number or enum with a number or a constant's name as its value",
                    );
                }
            }
        }
        Ok(())
    }
}
