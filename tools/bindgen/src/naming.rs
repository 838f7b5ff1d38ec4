//! The Rust name of each C name.
//!
//! A name stays as it is, unless the preset renames it. A name that is a keyword, or that is
//! already in use, gets a `_` at its end.

use std::collections::{HashMap, HashSet};

use crate::keywords::{KEYWORDS, has};
use crate::merge::Surface;
use crate::model::Shape;

/// The names that the bindings and natptr's macros use without a path, and that a C name must not
/// shadow.
const IN_USE: &str = "CStr Err None Ok Some SYMBOL bool c_char c_void core f32 f64 i8 i16 i32 i64 i128 isize natptr \
    status std str u8 u16 u32 u64 u128 usize";

/// The variables of natptr's macros. If a constant or a view had such a name, Rust would read the
/// variable's binding as a pattern.
const VARIABLES: &str =
    "address budget capacity count f index len limit member name other pointer position value";

#[derive(Default)]
pub(crate) struct Names {
    values: HashMap<String, String>,
    types: HashMap<String, String>,
    taken_values: HashSet<String>,
    taken_types: HashSet<String>,
    /// The names of the constants and the views. A parameter with such a name would be read as a
    /// pattern.
    patterns: HashSet<String>,
}

impl Names {
    /// C keeps struct tags and functions in separate namespaces, but in Rust a view and a function
    /// can clash. Functions and constants are named first, so the type is the one that gets the
    /// `_`.
    pub(crate) fn of(surface: &Surface<'_>) -> Self {
        let (model, mut names) = (&surface.model, Self::default());
        let wished = |name: &str| {
            surface.preset.rename.get(name).map_or(name, String::as_str).replace('$', "_")
        };
        for library in &surface.preset.libraries {
            names.taken_values.insert(library.name.clone());
            names.patterns.insert(library.name.clone());
        }
        for name in surface.bindings.keys().chain(model.globals.keys()) {
            let rust = names.choose(wished(name), true, false, false);
            names.values.insert(name.clone(), rust);
        }
        for name in model
            .enum_values()
            .map(|(_, name, _)| name)
            .chain(model.constants.keys().map(String::as_str))
        {
            let rust = names.choose(wished(name), true, false, true);
            names.values.insert(name.into(), rust);
        }
        for (name, declaration) in &model.types {
            let is_view = !matches!(declaration.shape, Shape::Callback(_));
            let rust = names.choose(wished(name), is_view, true, is_view);
            if matches!(declaration.shape, Shape::Record(_)) {
                names.taken_types.extend([format!("{rust}_raw"), format!("{rust}_raw_abi")]);
            }
            names.types.insert(name.clone(), rust);
        }
        for name in model.aliases.keys() {
            let rust = names.choose(wished(name), false, true, false);
            names.types.insert(name.clone(), rust);
        }
        names
    }

    fn choose(
        &mut self,
        mut name: String,
        is_value: bool,
        is_type: bool,
        is_pattern: bool,
    ) -> String {
        while has(KEYWORDS, &name)
            || has(IN_USE, &name)
            || (is_pattern && has(VARIABLES, &name))
            || (is_value && self.taken_values.contains(&name))
            || (is_type && self.taken_types.contains(&name))
        {
            name.push('_');
        }
        self.taken_values.extend(is_value.then(|| name.clone()));
        self.taken_types.extend(is_type.then(|| name.clone()));
        self.patterns.extend(is_pattern.then(|| name.clone()));
        name
    }

    /// The name of a function, a variable or a constant.
    pub(crate) fn value<'a>(&'a self, name: &'a str) -> &'a str {
        self.values.get(name).map_or(name, String::as_str)
    }

    pub(crate) fn type_<'a>(&'a self, name: &'a str) -> &'a str {
        self.types.get(name).map_or(name, String::as_str)
    }

    pub(crate) fn parameter(&self, name: &str) -> String {
        let mut name = name.replace('$', "_");
        while has(KEYWORDS, &name)
            || has("Err None Ok Some SYMBOL", &name)
            || self.patterns.contains(&name)
        {
            name.push('_');
        }
        name
    }
}
