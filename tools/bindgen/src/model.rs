//! What one release's headers declare: names, layouts and signatures.
//!
//! A *record* is a struct or a union with a name. A *group* is the members of a struct or a union,
//! whether or not it has a name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    /// A number, `bool`, `c_char` or `c_void`, with the typedef that the header spells it by.
    Scalar {
        rust: &'static str,
        size: usize,
        alias: Option<String>,
    },
    /// An enum, a record or a callback, which is declared on its own.
    Named(String),
    Pointer {
        target: Box<Type>,
        is_const: bool,
    },
    Array {
        element: Box<Type>,
        len: usize,
    },
    /// A struct or union that has no name of its own.
    Group(Group),
    /// A type that Rust lacks, such as `long double`.
    Foreign {
        name: String,
        size: usize,
    },
}

pub(crate) const VOID: Type = Type::Scalar { rust: "c_void", size: 0, alias: None };

/// A member at a byte offset in its parent. An anonymous member has an empty name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) type_: Type,
    pub(crate) offset: usize,
    pub(crate) size: usize,
    /// A bit-field's bits, counted from the start of its parent.
    pub(crate) bits: Option<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) is_union: bool,
    pub(crate) fields: Vec<Field>,
    pub(crate) size: usize,
    pub(crate) align: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signature {
    pub(crate) parameters: Vec<(String, Type)>,
    pub(crate) result: Type,
    pub(crate) is_variadic: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// A struct or union, which is opaque without a body.
    Record(Option<Group>),
    Enum {
        repr: Type,
        values: Vec<(String, i128)>,
    },
    Callback(Signature),
}

#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    /// The Rust module that already declares the type, if the preset's `[imports]` names one.
    pub(crate) home: Option<String>,
    /// How a C program names the type, if it can.
    pub(crate) spelling: Option<String>,
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Integer(i128),
    Real(f64),
    Text(Vec<u8>),
}

#[derive(Clone, Debug)]
pub(crate) struct Constant {
    pub(crate) type_: Type,
    pub(crate) value: Value,
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    /// What the linker calls it, which an `asm` label can change.
    pub(crate) symbol: String,
    /// Its documentation group, or else its header.
    pub(crate) topic: String,
    pub(crate) signature: Signature,
    /// For a `static inline` function: its result and its parameters as C spells them.
    pub(crate) inline: Option<(String, Vec<String>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Global {
    pub(crate) symbol: String,
    pub(crate) type_: Type,
    pub(crate) is_const: bool,
}

/// The numbers of a release's version. A library without releases has none.
pub(crate) type Version = Vec<u32>;

pub(crate) fn parse_version(text: &str) -> Option<Version> {
    text.split('.').map(|number| number.parse().ok()).collect()
}

pub(crate) fn label(version: &[u32]) -> String {
    version.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
}

#[derive(Debug, Default)]
pub(crate) struct Model {
    pub(crate) version: Version,
    /// The `#include` lines, and the arguments with which a compiler reads them.
    pub(crate) source: String,
    pub(crate) arguments: Vec<String>,
    /// Every file that was read.
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) types: BTreeMap<String, Declaration>,
    pub(crate) aliases: BTreeMap<String, Type>,
    pub(crate) constants: BTreeMap<String, Constant>,
    pub(crate) functions: BTreeMap<String, Function>,
    pub(crate) globals: BTreeMap<String, Global>,
    /// The macros that stand for a function.
    pub(crate) renames: BTreeMap<String, String>,
    /// What could not be bound, and why.
    pub(crate) omitted: BTreeMap<String, String>,
}

impl Type {
    pub(crate) fn pointer_to(target: Self, is_const: bool) -> Self {
        Self::Pointer { target: Box::new(target), is_const }
    }

    /// The element type of an array of any number of dimensions. Any other type is its own leaf.
    pub(crate) fn leaf(&self) -> &Self {
        if let Self::Array { element, .. } = self { element.leaf() } else { self }
    }

    /// The declaration that this is or leads to, through any number of pointers.
    pub(crate) fn name_behind_pointers(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Pointer { target, .. } => target.name_behind_pointers(),
            _ => None,
        }
    }
}

impl Group {
    /// The members that get accessors. Nested groups are flattened, so each member has its C path
    /// as its name, and an offset from the start of this group.
    pub(crate) fn leaves(&self) -> Vec<Field> {
        let leaves_of = |field: &Field| match &field.type_ {
            Type::Group(inner) => {
                inner.leaves().into_iter().map(|leaf| leaf.within(field)).collect()
            }
            _ => vec![field.clone()],
        };
        self.fields.iter().flat_map(leaves_of).collect()
    }
}

impl Field {
    /// Turns a member of the field `parent` into a member of the group that contains `parent`.
    pub(crate) fn within(self, parent: &Self) -> Self {
        let name = if parent.name.is_empty() {
            self.name
        } else {
            format!("{}.{}", parent.name, self.name)
        };
        let bits =
            self.bits.map(|bits| bits.start + 8 * parent.offset..bits.end + 8 * parent.offset);
        Self { name, offset: parent.offset + self.offset, bits, ..self }
    }
}

impl Signature {
    pub(crate) fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().map(|(_, type_)| type_).chain([&self.result])
    }
}

impl Model {
    /// The function that a C program gets when it calls `name`.
    pub(crate) fn called<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        Some(self.renames.get(name).map_or(name, String::as_str))
            .filter(|it| self.functions.contains_key(*it))
    }

    pub(crate) fn shape(&self, name: &str) -> Option<&Shape> {
        self.types.get(name).map(|declaration| &declaration.shape)
    }

    /// The members of the record with this name, unless it is opaque.
    pub(crate) fn body(&self, name: &str) -> Option<&Group> {
        if let Shape::Record(body) = self.shape(name)? { body.as_ref() } else { None }
    }

    /// The enums' values, each with its enum.
    pub(crate) fn enum_values(&self) -> impl Iterator<Item = (&str, &str, i128)> {
        self.types.iter().flat_map(|(name, declaration)| {
            let values =
                if let Shape::Enum { values, .. } = &declaration.shape { &values[..] } else { &[] };
            values.iter().map(move |(constant, value)| (name.as_str(), constant.as_str(), *value))
        })
    }
}
