//! Return values that tell success from failure.

use super::{Emitter, Lines};
use crate::model::{Shape, Type, Value};
use crate::preset::{Failure, Status};

const WRAPPER_ATTRIBUTES: [&str; 4] = [
    "/// A result that may be a failure.",
    "#[doc(hidden)]",
    "#[derive(Clone, Copy, Debug)]",
    "#[repr(transparent)]",
];

impl Emitter<'_> {
    /// The type that checks a function's result, if the preset makes that result a status.
    pub(super) fn status_of(&self, function: &str, result: &Type) -> Option<String> {
        let applies = |status: &Status| {
            let has_type = match (&status.type_name, result) {
                (Some(wanted), Type::Named(name)) => wanted == name,
                (None, Type::Scalar { rust, .. }) => rust.starts_with(['i', 'u']),
                _ => false,
            };
            has_type && (status.functions.is_empty() || status.functions.matches(function))
        };
        let number = self.surface.preset.statuses.iter().position(applies)?;
        Some(match result {
            Type::Scalar { rust, .. } => format!("Status{number}<{rust}>"),
            _ => self.stored(result),
        })
    }

    /// A wrapper type for each integer status, and an `impl Status` for each status whose `failure`
    /// the preset gives.
    pub(super) fn statuses(&self) -> Lines {
        let mut lines = Lines::new();
        for (number, status) in self.surface.preset.statuses.iter().enumerate() {
            if status.type_name.is_none() {
                lines.extend(WRAPPER_ATTRIBUTES.map(String::from));
                lines.extend([format!("pub struct Status{number}<T>(pub T);"), String::new()]);
            }
            lines.extend(status.failure.into_iter().flat_map(|it| self.status(number, status, it)));
        }
        lines
    }

    fn status(&self, number: usize, status: &Status, failure: Failure) -> Lines {
        let (runtime, wrapper) = (&self.surface.preset.runtime, format!("Status{number}"));
        let (header, name, value) =
            match status.type_name.as_deref().map(|name| self.names.type_(name)) {
                Some(rust) => (
                    format!("impl {runtime}::ffi::Status for {rust}"),
                    "self.name().unwrap_or(\"an unknown status\")",
                    ("Self", "self"),
                ),
                None => (
                    format!("impl<T: Copy + TryInto<i64>> {runtime}::ffi::Status for {wrapper}<T>"),
                    "\"a status\"",
                    ("T", "self.0"),
                ),
            };
        let (test, (success, value)) = if failure == Failure::Negative {
            ("code >= 0", value)
        } else {
            ("code == 0", ("()", "()"))
        };
        let text = status
            .text
            .as_ref()
            .and_then(|name| Some((name, &self.surface.bindings.get(name)?.function.signature)));
        let text = text.map_or_else(
            || "::std::string::String::new()".into(),
            |(name, signature)| {
                let argument = match signature.parameters.first() {
                    Some((_, Type::Named(name)))
                        if matches!(self.surface.model.shape(name), Some(Shape::Enum { .. })) =>
                    {
                        format!("{}(code as _)", self.names.type_(name))
                    }
                    _ => "code as _".into(),
                };
                format!(
                    "unsafe {{ {}({argument}) }}.map(CStr::to_string_lossy).unwrap_or_default()",
                    self.names.value(name)
                )
            },
        );
        let code_of = |constant: &String| match self.surface.values[constant].last() {
            Some((_, Value::Integer(code))) => Some(code.to_string()),
            _ => None,
        };
        let codes: Vec<String> = status.out_of_memory.iter().filter_map(code_of).collect();
        let error = match codes.join(" | ") {
            codes if codes.is_empty() => "error".into(),
            codes => format!(
                "if matches!(code, {codes}) {{ error.with_kind({runtime}::ErrorKind::OutOfMemory) }} else {{ error }}"
            ),
        };
        let code = format!(
            "{header} {{
    type Success = {success};

    #[inline]
    fn check(self, function: &'static str) -> {runtime}::Result<{success}> {{
        let code: i64 = self.0.try_into().unwrap_or(i64::MAX);
        #[cold]
        fn failure(function: &str, code: i64, name: &str) -> {runtime}::Error {{
            let text = {text};
            let error = {runtime}::Error::status(function, code, name, &text);
            {error}
        }}
        if {test} {{ Ok({value}) }} else {{ Err(failure(function, code, {name})) }}
    }}
}}
"
        );
        code.split('\n').map(String::from).collect()
    }
}
