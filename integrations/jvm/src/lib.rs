//! Shares native memory between natptr and a running JavaCPP program, without a copy.
//!
//! ```no_run
//! use jni::EnvUnowned;
//! use jni::objects::{JClass, JObject};
//! use natptr::FloatPointer;
//!
//! /// `static native FloatPointer squares(FloatPointer values)` of the class `app.Signal`.
//! #[unsafe(no_mangle)]
//! extern "system" fn Java_app_Signal_squares<'local>(
//!     env: EnvUnowned<'local>,
//!     _class: JClass<'local>,
//!     values: JObject<'local>,
//! ) -> JObject<'local> {
//!     natptr_jvm::run(env, |env| {
//!         // SAFETY: `Signal` leaves `values` alone until this call returns.
//!         let values: FloatPointer = unsafe { natptr_jvm::from_java(env, &values) }?;
//!         let squares: Vec<f32> = values.read()?.iter().map(|value| value * value).collect();
//!         // SAFETY: Rust does not touch the result again.
//!         unsafe { natptr_jvm::to_java(env, &FloatPointer::from_vec(squares)?) }
//!     })
//! }
//! ```
//!
//! # Who frees
//!
//! Each side lets go for itself, and the memory is freed once both have. Java's `close`,
//! `deallocate`, scopes and collector end only Java's use. Rust's `close`, `deallocate`, scopes
//! and drop end only Rust's.
//!
//! All Rust handles to one allocation share one block and one charge, however often it crosses.
//! Java's memory is charged for as long as Rust has it, and Rust's until it is freed.
//!
//! # The caller's promises
//!
//! A *crossing* is a call that passes memory from one side to the other. Rust cannot see what Java
//! does with an address, so every crossing is `unsafe`:
//!
//! 1. **No race on the bytes.** Java and its C++ libraries do not write them while Rust reads, nor
//!    touch them while Rust writes. A guard reads or writes for as long as it is open.
//! 2. **The Java object is accurate during the call.** No other thread closes or changes it or its
//!    owner then. Its address and capacity describe writable memory of the host, and Rust reads no
//!    byte that was never written. Any memory that Rust allocated reached Java through this crate.
//! 3. **Only the deallocator frees.** While Rust has the memory, nothing else frees or moves it, as
//!    `Mat.release`, `Pointer.free` or closing an `Arena` would. That includes all ways to free
//!    memory that has no deallocator and no named owner.
//! 4. **Java keeps JavaCPP's rules.** It stays within the capacity, and does not use a view, buffer
//!    or indexer after it has closed the pointer that these came from. It passes nothing that it
//!    got from Rust to C++ code that takes ownership, such as a `shared_ptr` parameter.
//!
//! Only the allocation itself is shared. What its pointer fields lead to must cross separately.
//!
//! A process has one native library that contains this crate, and one copy of JavaCPP that it
//! talks to. Once used, that library is never unloaded.

#![deny(unsafe_code)]

mod attach;
mod collector;
mod error;
mod export;
mod import;
mod keepers;
mod layout;
mod natives;
mod owner;
mod raw;
mod region;
mod shares;
mod subclass;
mod takeover;
mod throw;
mod window;

pub use jni;

pub use crate::error::{Error, Result};
pub use crate::export::{to_java, to_java_as, to_java_buffer};
pub use crate::import::{from_java, from_java_view};
pub use crate::layout::init;
pub use crate::throw::{Throw, run};

/// Locks `mutex`, even if it is poisoned. No update under this crate's locks can be left half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/migrating.md")]
struct MigrationGuide;
