//! JavaCPP's presets without a JVM.
//!
//! Each preset ships a JNI library that does all the C++ work, and asks Java for little more than
//! `Pointer`. This runtime answers in Java's place. `natptr-bindgen --maven` writes the bindings
//! that call it, and docs/jars.md is the guide.
//!
//! A generated *class* is a pointer type. It derefs to its superclass, at last to an [`Instance`],
//! and from there to a `Pointer`. A *form* is one of the Java signatures that share a name.

mod arrays;
mod call;
mod class;
mod closures;
mod jni;
mod library;
mod loader;
mod ownership;
#[doc(hidden)]
pub mod rt;
mod signature;

pub use self::call::arguments::{Arg, Args};
pub use self::class::{Class, Instance, Is};
pub use self::loader::Loader;
pub use self::signature::ClassInfo;
