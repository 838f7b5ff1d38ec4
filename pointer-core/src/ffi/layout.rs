//! Helpers with which `c_struct!` aligns a struct, and checks its layout at compile time.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::base::element::Element;

/// Takes no space, and gives its struct the alignment of `T`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AlignedAs<T>([T; 0]);

// SAFETY: the type has no bytes.
unsafe impl<T> Zeroable for AlignedAs<T> {}
// SAFETY: a type without bytes has no padding and no invalid value.
unsafe impl<T: Copy + 'static> Pod for AlignedAs<T> {}

impl<T> fmt::Debug for AlignedAs<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[]")
    }
}

/// A message that is put together while compiling, where `format!` cannot run.
struct Message {
    bytes: [u8; 512],
    len: usize,
}

impl Message {
    const fn text(mut self, text: &str) -> Self {
        let mut at = 0;
        while at < text.len() && self.len < self.bytes.len() {
            self.bytes[self.len] = text.as_bytes()[at];
            (self.len, at) = (self.len + 1, at + 1);
        }
        self
    }

    const fn number(self, number: usize) -> Self {
        let before = if number >= 10 { self.number(number / 10) } else { self };
        before.text(["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"][number % 10])
    }
}

/// The layout of a field. The bound fails the build if the field is not an [`Element`].
pub const fn layout_of_element<T: Element>() -> Layout {
    Layout::new::<T>()
}

/// Fails the build unless the sizes of the `fields` add up to the size of the `whole` struct. The
/// error says where C would put the first gap.
pub const fn check_no_padding(name: &str, fields: &[Layout], whole: Layout) {
    let (mut end, mut index) = (0_usize, 0);
    while index <= fields.len() {
        let (start, len) = if index == fields.len() {
            (whole.size(), 0)
        } else {
            // In a packed struct, no field is aligned more strictly than the struct.
            let field = fields[index];
            let align = if field.align() < whole.align() { field.align() } else { whole.align() };
            (end.next_multiple_of(align), field.size())
        };
        if start != end {
            let gap = start.saturating_sub(end);
            let message = Message { bytes: [0; 512], len: 0 }.text("`").text(name);
            let message =
                message.text("` has implicit padding: ").number(gap).text(" bytes at offset ");
            let message =
                message.number(end).text("; write it out as `_: [u8; ").number(gap).text("]`");
            match std::str::from_utf8(message.bytes.split_at(message.len).0) {
                Ok(text) => panic!("{}", text),
                Err(_) => panic!("a struct has implicit padding"),
            }
        }
        (end, index) = (start + len, index + 1);
    }
}
