//! The Java side of JNI, as far as JavaCPP's libraries use it.
//!
//! - An [`Object`](object::Object) stands for any Java object.
//! - An [`Env`](env::Env) is a `JNIEnv`. Each call has its own on the stack, so the functions of the
//!   [`table`] find the call's state without a thread-local.
//! - An *upcall* is a call from C++ into what it takes for Java. A *token* names its receiver.

#![allow(unsafe_code)]

pub(crate) mod env;
pub(crate) mod members;
pub(crate) mod object;
pub(crate) mod table;
pub(crate) mod upcalls;
pub(crate) mod vm;
