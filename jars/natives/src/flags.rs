//! The flags of a native method. Bindings have these numbers in them, so a flag keeps its own.

/// Its JNI function catches C++ exceptions.
pub const CATCHES: u8 = 1;
/// It reads or sets a member or an element.
pub const ACCESSOR: u8 = 2;
/// It leaves the receiver's memory alone, so a guard on that may be open.
pub const READS: u8 = 4;
/// It is the constructor of an array.
pub const ARRAY: u8 = 8;
/// A closure can override it.
pub const VIRTUAL: u8 = 16;
/// Each call adds to what the receiver keeps, and does not replace it.
pub const ADDS: u8 = 32;
/// It registers a callback under the strings that it takes, and replaces only that one.
pub const KEYED: u8 = 64;
/// Its result is a reference to something that existed before, so losing it leaks nothing.
pub const LENDS: u8 = 128;
