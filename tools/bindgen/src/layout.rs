//! Whether Rust lays a record out, and passes it, as C does.
//!
//! A layout is *natural* if `repr(C)` reproduces it. Any other record, such as one with bit-fields,
//! is stored as bytes.

use crate::model::{Field, Group, Model, Shape, Type};

/// Larger records are passed in memory, whatever their members are.
const LARGEST_IN_REGISTERS: usize = 16;

impl Model {
    /// The alignment that Rust gives a type without any attribute.
    pub(crate) fn alignment(&self, type_: &Type) -> usize {
        match type_ {
            Type::Scalar { size, .. } => (*size).max(1),
            Type::Array { element, .. } => self.alignment(element),
            Type::Group(group) => self.members_alignment(group),
            Type::Foreign { .. } => 1,
            Type::Named(name) => match self.shape(name) {
                Some(Shape::Record(Some(body))) => body.align,
                Some(Shape::Enum { repr, .. }) => self.alignment(repr),
                _ => size_of::<usize>(),
            },
            Type::Pointer { .. } => size_of::<usize>(),
        }
    }

    pub(crate) fn members_alignment(&self, group: &Group) -> usize {
        group.fields.iter().map(|field| self.alignment(&field.type_)).max().unwrap_or(1)
    }

    /// Whether `repr(C)` gives this layout, perhaps with a higher alignment for the whole.
    pub(crate) fn is_natural(&self, group: &Group) -> bool {
        let mut end = 0usize;
        let is_in_place = |field: &Field| {
            let start =
                if group.is_union { 0 } else { end.next_multiple_of(self.alignment(&field.type_)) };
            end = end.max(field.offset + field.size);
            let is_plain = match field.type_.leaf() {
                Type::Group(inner) => {
                    inner.align == self.members_alignment(inner) && self.is_natural(inner)
                }
                Type::Foreign { .. } => false,
                Type::Named(name) => self.shape(name) != Some(&Shape::Record(None)),
                _ => field.bits.is_none(),
            };
            is_plain && field.offset == start
        };
        group.fields.iter().all(is_in_place)
            && !group.fields.is_empty()
            && group.align >= self.members_alignment(group)
            && group.size == end.next_multiple_of(group.align)
    }

    /// Why a value of this type cannot be an argument or a result.
    pub(crate) fn obstacle_to_passing(&self, type_: &Type) -> Option<String> {
        match type_ {
            Type::Foreign { name, .. } => Some(format!("Rust has no type for {name}")),
            Type::Named(name) => match self.shape(name)? {
                Shape::Record(None) => {
                    Some(format!("{name} is passed by value, and has no members"))
                }
                // A record with an unnatural layout is stored as bytes, which Rust passes in the
                // integer registers. C does the same only if the members are aligned integers.
                Shape::Record(Some(body))
                    if body.size <= LARGEST_IN_REGISTERS && self.has_odd_part(body, 0) =>
                {
                    Some(format!(
                        "{name} is passed by value, and its layout hides which registers carry it"
                    ))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the record at `offset` has a part with an unnatural layout whose members are not all
    /// aligned integers.
    fn has_odd_part(&self, body: &Group, offset: usize) -> bool {
        if !self.is_natural(body) {
            return !self.is_aligned_integers(body, offset);
        }
        body.leaves().iter().any(|leaf| {
            self.inner(leaf).is_some_and(|inner| self.has_odd_part(inner, offset + leaf.offset))
        })
    }

    fn is_aligned_integers(&self, body: &Group, offset: usize) -> bool {
        body.leaves().iter().all(|leaf| match (leaf.type_.leaf(), self.inner(leaf)) {
            (_, Some(inner)) => self.is_aligned_integers(inner, offset + leaf.offset),
            (Type::Foreign { .. } | Type::Scalar { rust: "f32" | "f64", .. }, _) => false,
            (type_, _) => {
                leaf.bits.is_some() || (offset + leaf.offset).is_multiple_of(self.alignment(type_))
            }
        })
    }

    fn inner(&self, field: &Field) -> Option<&Group> {
        if let Type::Named(name) = field.type_.leaf() { self.body(name) } else { None }
    }
}
