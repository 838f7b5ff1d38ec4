//! Calling C: libraries, statuses, arguments and callbacks.
//!
//! [`c_struct!`](crate::c_struct) and [`c_library!`](crate::c_library) are built on the items here.
//!
//! - A *view* is the pointer type that `c_struct!` declares for a struct.
//! - An argument is *prepared* for C: it is checked, and its memory is kept alive until the call
//!   returns.
//! - A *trusted* pointer from C can be read without known bounds. See
//!   [`from_c`](crate::PointerType::from_c).
//! - A *callback* is a Rust closure that C can call. If the closure panics or was released, C gets
//!   the callback's *fallback* value.

pub(crate) mod argument;
mod callback;
pub(crate) mod function;
pub(crate) mod layout;
pub(crate) mod library;
pub(crate) mod macros;
pub(crate) mod prepared;
mod thunks;
pub(crate) mod value;
pub(crate) mod variadic;

pub use self::argument::{
    ByValue, ConstPtr, FnPtr, MutPtr, NULL, Null, Out, PassesAs, PtrPtr, Untyped,
};
pub use self::function::{Code, Signature};
pub use self::library::Library;
pub use self::value::Passed;
pub use self::variadic::{VarArg, VarArgs};
use crate::base::error::Result;

/// A C return type that tells success from failure, for `-> status T` in
/// [`c_library!`](crate::c_library).
pub trait Status {
    /// What a call returns on success; usually `()`.
    type Success;

    /// Turns a failure of `function` into an error, usually with
    /// [`Error::status`](crate::Error::status).
    fn check(self, function: &'static str) -> Result<Self::Success>;
}
