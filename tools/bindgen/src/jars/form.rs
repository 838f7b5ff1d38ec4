//! A *form*: one Java signature, with the Rust that calls it.

use super::classes::{Method, Type};

/// Why something is not bound.
pub(super) type Unbound = String;

#[derive(Clone)]
pub(super) struct Parameter<'a> {
    pub(super) of: Type<'a>,
    /// The marker, without what the other fields add.
    pub(super) base: String,
    pub(super) how: u8,
    /// Whether the call repoints it.
    pub(super) is_out: bool,
    /// Whether it takes no subclass.
    pub(super) is_exact: bool,
}

impl Parameter<'_> {
    pub(super) fn marker(&self) -> String {
        let mut marker = match &*self.base {
            "_rt::Any" if self.is_exact => "_rt::Pointer".into(),
            base if self.is_exact => format!("_rt::Exact<{base}>"),
            base => base.to_owned(),
        };
        if self.how != 0 {
            marker = format!("_rt::With<{marker}, {}>", self.how);
        }
        if self.is_out { format!("_rt::Out<{marker}>") } else { marker }
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Output<'a> {
    /// The receiver. The call itself gives `()`.
    This,
    /// The Rust type, and the Java type.
    Value(String, Type<'a>),
}

impl Output<'_> {
    pub(super) fn unit() -> Self {
        Self::Value("()".into(), Type::Void)
    }

    pub(super) fn rust(&self) -> &str {
        match self {
            Self::This => "()",
            Self::Value(rust, _) => rust,
        }
    }
}

#[derive(Clone)]
pub(super) enum Body {
    /// One native method: the Rust type that declares it, its result's marker and its flags.
    Native { class: String, result: String, flags: u8 },
    /// A Rust block that may use `?`. It has the receiver in `_t`, and values in `_0`, `_1` and on.
    Block(String),
}

#[derive(Clone)]
pub(super) struct Form<'a> {
    pub(super) method: &'a Method<'a>,
    pub(super) parameters: Vec<Parameter<'a>>,
    pub(super) output: Output<'a>,
    pub(super) body: Body,
    /// The native methods that it calls.
    pub(super) natives: Vec<&'a Method<'a>>,
}

/// `(a, b,)`, which is a tuple of any length.
pub(super) fn tuple(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let parts: Vec<String> = parts.into_iter().map(|it| it.as_ref().to_owned()).collect();
    format!("({}{})", parts.join(", "), if parts.len() == 1 { "," } else { "" })
}

/// `(_0, _1)`.
pub(super) fn variables(count: usize) -> String {
    tuple((0..count).map(|at| format!("_{at}")))
}

impl Form<'_> {
    pub(super) fn markers(&self) -> String {
        tuple(self.parameters.iter().map(Parameter::marker))
    }

    /// The type that stands for a native form.
    pub(super) fn native_type(&self) -> Option<String> {
        let Body::Native { class, result, flags } = &self.body else { return None };
        Some(format!("_rt::Native<{class}, {}, {result}, {flags}>", self.markers()))
    }

    /// An expression that calls it. `this` is a `Reference`, and `values` are values.
    pub(super) fn call(&self, this: &str, values: &[String]) -> String {
        match &self.body {
            Body::Native { .. } => {
                let (native, name) = (self.native_type().unwrap_or_default(), self.natives[0].name);
                format!("<{native} as _rt::Form>::call({name:?}, {this}, {})?", tuple(values))
            }
            Body::Block(block) => format!(
                "{{ let (_t, {}) = ({this}, {}); {block} }}",
                variables(values.len()),
                tuple(values)
            ),
        }
    }
}
