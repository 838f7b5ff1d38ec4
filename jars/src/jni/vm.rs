//! The `JavaVM`, which gives each thread the environment for its upcalls.

use std::cell::UnsafeCell;

use pointer_core::{Error, ErrorKind, Result};
use pointer_natives::Loaded;

use super::env::Env;
use super::object::Object;
pub(crate) use super::table::Offsets;
use super::table::{OFFSETS, Table, VERSION, new_env};

/// Frees what the thread's environment holds when the thread ends.
struct Clear;

impl Drop for Clear {
    fn drop(&mut self) {
        OF_THREAD.with(|env| env.clear());
    }
}

thread_local! {
    /// It has no destructor, because other thread-locals' destructors may still release objects.
    static OF_THREAD: Env = const { new_env(false, 8) };
    static PLACES: UnsafeCell<[Object; 8]> = const { UnsafeCell::new([Object::EMPTY; 8]) };
    static CLEAR: Clear = const { Clear };
}

/// Every thread counts as attached.
extern "system" fn get_env(_: usize, result: &mut *const Env) -> i32 {
    _ = CLEAR.try_with(|_| ());
    OF_THREAD.with(|env| {
        // SAFETY: the places are as many as the environment has, and live as long.
        unsafe { env.place_locals_at(PLACES.with(UnsafeCell::get).cast()) };
        // The upcall of a `@NoException` method never looks at its exception.
        env.take_thrown();
        *result = env;
    });
    0
}

extern "system" fn succeed(_: usize) -> i32 {
    0
}

static TABLE: Table<8> = {
    let (other, get_env) = (succeed as *const (), get_env as *const ());
    Table([other, other, other, other, get_env, other, get_env, get_env])
};
static VM: &Table<8> = &TABLE;

/// Calls the library's `JNI_OnLoad`, and returns the offsets that it reports.
pub(crate) fn introduce(library: &Loaded) -> Result<Offsets> {
    let unsupported = |message| Error::new(ErrorKind::Unsupported, message);
    let on_load = library
        .symbol("JNI_OnLoad")
        .ok_or_else(|| unsupported("JavaCPP did not build this library"))?;
    // SAFETY: the JNI specification gives the function this type.
    let version = unsafe {
        let on_load: unsafe extern "system" fn(&'static &'static Table<8>, usize) -> i32 =
            std::mem::transmute(on_load);
        on_load(&VM, 0)
    };
    let offsets = OFFSETS.take();
    match OF_THREAD.with(|env| env.take_thrown()) {
        Some(error) => Err(error),
        None if version != VERSION => Err(unsupported("the library's JNI_OnLoad failed")),
        None => Ok(offsets),
    }
}
