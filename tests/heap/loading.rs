//! Builds and loads the tests' libraries.

use std::ffi::{CStr, CString, c_int, c_void};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Compiles a source file of this folder, and returns the path of a new library.
pub fn compile(source: &str, flags: &[&str]) -> String {
    static BUILDS: AtomicU32 = AtomicU32::new(0);
    let (folder, number) = (env!("CARGO_TARGET_TMPDIR"), BUILDS.fetch_add(1, Relaxed));
    let file = format!("{folder}/heap-library-{}-{number}.so", std::process::id());
    let (variable, default) = if source.ends_with(".c") { ("CC", "cc") } else { ("CXX", "c++") };
    let source = format!("{}/tests/heap/{source}", env!("CARGO_MANIFEST_DIR"));
    let mut compiler = Command::new(std::env::var_os(variable).unwrap_or(default.into()));
    compiler.env_remove("LD_PRELOAD").args(["-shared", "-fPIC", &source, "-o", &file]).args(flags);
    assert!(compiler.status().unwrap().success());
    file
}

pub struct Loaded(pub *mut c_void);

impl Loaded {
    pub fn new(file: &str, flags: c_int) -> Self {
        // SAFETY: the tests' libraries do nothing unsound as they load.
        let library = unsafe { libc::dlopen(CString::new(file).unwrap().as_ptr(), flags) };
        assert!(!library.is_null(), "{file}");
        Self(library)
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn get<F>(&self, name: &CStr) -> F {
        // SAFETY: the caller guarantees the type.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            assert!(!address.is_null(), "{name:?}");
            std::mem::transmute_copy(&address)
        }
    }
}

/// The forms of `new` and `delete` in library.cpp.
#[derive(Clone, Copy)]
pub struct Operators {
    pub make: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    pub unmake: unsafe extern "C" fn(usize, *mut c_void, usize),
}

impl Operators {
    pub const FORMS: usize = 25;

    pub fn of(library: &Loaded) -> Self {
        // SAFETY: the fields have the functions' types.
        unsafe { Self { make: library.get(c"make"), unmake: library.get(c"unmake") } }
    }
}
