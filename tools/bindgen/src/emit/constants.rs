//! Constants.

use super::{Emitter, Lines};
use crate::model::{Constant, Shape, Type, Value};

fn real(rust: &str, value: f64) -> String {
    match value {
        _ if value.is_nan() => format!("{rust}::NAN"),
        f64::INFINITY => format!("{rust}::INFINITY"),
        f64::NEG_INFINITY => format!("{rust}::NEG_INFINITY"),
        _ if rust == "f32" => format!("{:?}", value as f32),
        _ => format!("{value:?}"),
    }
}

impl Emitter<'_> {
    pub(super) fn constant(&self, name: &str, Constant { type_, value }: &Constant) -> Lines {
        let record = |target: &Type| match target {
            Type::Named(name)
                if matches!(self.surface.model.shape(name), Some(Shape::Record(_))) =>
            {
                format!("{}_raw", self.names.type_(name))
            }
            _ => "c_void".into(),
        };
        let (rust, text) = match (type_, value) {
            (_, Value::Text(text)) => ("&CStr".into(), format!("c\"{}\"", text.escape_ascii())),
            (_, Value::Real(value)) => (self.spell(type_), real(&self.spell(type_), *value)),
            (Type::Named(type_name), Value::Integer(value)) => {
                let is_callback =
                    matches!(self.surface.model.shape(type_name), Some(Shape::Callback(_)));
                let rust = self.names.type_(type_name);
                (
                    rust.into(),
                    if is_callback {
                        format!("{rust}::from_address({value:#x})")
                    } else {
                        format!("{rust}({value})")
                    },
                )
            }
            (Type::Pointer { target, .. }, Value::Integer(value)) => (
                format!("*mut {}", record(target)),
                format!("::core::ptr::without_provenance_mut({value})"),
            ),
            (Type::Scalar { rust: "bool", .. }, Value::Integer(value)) => {
                ("bool".into(), (*value != 0).to_string())
            }
            (Type::Scalar { rust: "c_char", .. }, Value::Integer(value)) => {
                (if *value < 0 { "i8" } else { "u8" }.into(), value.to_string())
            }
            (_, Value::Integer(value)) => {
                let rust = self.spell(type_);
                let is_flag = *value >= 0 && self.surface.preset.unsigned_constants.matches(name);
                (
                    rust.strip_prefix('i')
                        .filter(|_| is_flag)
                        .map_or(rust.clone(), |bits| format!("u{bits}")),
                    value.to_string(),
                )
            }
        };
        [
            self.history(name),
            vec![format!("pub const {}: {rust} = {text};", self.names.value(name))],
        ]
        .concat()
    }
}
