//! The flags of a pointer parameter. Bindings have these numbers in them, so a flag keeps its own.

/// An adapter copies the elements from the position to the limit.
pub const COPIED: u8 = 1;
/// They are a string, which ends at its NUL if the limit is 0.
pub const TEXT: u8 = 2;
/// The receiver or the result keeps the pointer.
pub const KEPT: u8 = 4;
/// It does so only if C++ cannot keep the object alive itself. Otherwise it keeps what the object
/// keeps, since C++ has a copy that points there too.
pub const HELD: u8 = 8;
/// C++ takes a shared pointer.
pub const SHARED: u8 = 16;
/// C++ takes a plain function pointer.
pub const FUNCTION: u8 = 32;
/// JNI code follows the pointer without a test for null.
pub const REQUIRED: u8 = 64;
/// C++ takes an array of pointers, and may store in it.
pub const TABLE: u8 = 128;
