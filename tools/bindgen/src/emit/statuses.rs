//! Return values that tell success from failure.

use super::{Emitter, Lines};
use crate::model::{Shape, Type};
use crate::preset::{Failure, Status};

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
            _ => self.spell(result),
        })
    }

    /// The checks of the statuses for which the preset says what a failure is.
    pub(super) fn statuses(&self) -> Lines {
        let numbered = self.surface.preset.statuses.iter().enumerate();
        numbered
            .filter_map(|(number, status)| Some(self.status(number, status, status.failure?)))
            .flatten()
            .collect()
    }

    fn status(&self, number: usize, status: &Status, failure: Failure) -> Lines {
        let (runtime, wrapper) = (&self.surface.preset.runtime, format!("Status{number}"));
        let (declared, header, name, value) = match status
            .type_name
            .as_deref()
            .map(|name| self.names.type_(name))
        {
            Some(rust) => (
                String::new(),
                format!("impl {runtime}::ffi::Status for {rust}"),
                "self.name().unwrap_or(\"an unknown status\")",
                ("Self", "self"),
            ),
            None => (
                format!(
                    "/// A result that may be a failure.\n#[derive(Clone, Copy, Debug)]\n#[repr(transparent)]\npub struct {wrapper}<T>(T);\n\n"
                ),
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
        let code = format!(
            "{declared}{header} {{
    type Success = {success};

    #[inline]
    fn check(self, function: &'static str) -> {runtime}::Result<{success}> {{
        let code: i64 = self.0.try_into().unwrap_or(i64::MAX);
        if {test} {{
            return Ok({value});
        }}
        let text = {text};
        Err({runtime}::Error::status(function, code, {name}, &text))
    }}
}}
"
        );
        code.split('\n').map(String::from).collect()
    }
}
