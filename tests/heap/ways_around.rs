//! Calls that would pass the program's `malloc` by. `.ci/run allocators` also runs these on preloaded
//! allocators.

use std::ffi::{c_char, c_int, c_void};
use std::hint::black_box;
use std::process::Command;

use natptr::heap::with_fallible_malloc;
use natptr::prelude::*;

use crate::loading::{Loaded, Operators, compile};
use crate::process::alone_with;
use crate::support::*;

#[test]
fn a_library_under_deepbind_is_refunded_and_charged() {
    let library = Loaded::new(&compile("library.c", &[]), libc::RTLD_NOW | libc::RTLD_DEEPBIND);
    let budget = tenant();
    // SAFETY: these are the functions' types, and each allocation is freed once.
    unsafe {
        let copy_and_free: unsafe extern "C" fn(*const c_char) -> usize =
            library.get(c"copy_and_free");
        assert_eq!(inside(&budget, || copy_and_free(c"some text".as_ptr())), 9);
        assert_eq!(budget.used_bytes(), 0);

        let take: unsafe extern "C" fn(usize) -> *mut c_void = library.get(c"take");
        let allocation = inside(&budget, || take(1000));
        assert!(budget.used_bytes() >= 1000);
        libc::free(allocation);
    }
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn what_c_allocated_is_refunded_by_a_bound_free_and_by_free_foreign() {
    // SAFETY: glibc is loaded already.
    static GLIBC: natptr::ffi::Library =
        unsafe { natptr::ffi::Library::new("glibc", &["libc.so.6"]) };
    let budget = tenant();
    // SAFETY: this is the type of `free`, and each copy is freed once.
    unsafe {
        let free: unsafe extern "C" fn(*mut c_char) =
            std::mem::transmute(GLIBC.symbol("free").unwrap());
        let [first, second] =
            inside(&budget, || [(); 2].map(|()| libc::strdup(black_box(c"text").as_ptr())));
        assert_eq!(budget.used_bytes(), 64);
        free(first);
        natptr::free_foreign(&BytePointer::from_ptr(second)).unwrap();
    }
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
#[cfg(feature = "stacks")]
fn sampling_never_waits_for_the_unwinders_own_lock() {
    alone(|| {
        let library = Loaded::new(&compile("library.c", &["-shared-libgcc"]), libc::RTLD_NOW);
        natptr::set_stack_sampling(Some(0));
        let budget = tenant();
        // SAFETY: this is the function's type.
        inside(&budget, || unsafe { library.get::<extern "C" fn()>(c"unwind_beside_a_jit")() });
        assert_eq!(budget.used_bytes(), 0);
    });
}

fn use_every_operator(library: &Loaded) {
    let (Operators { make, unmake }, budget) = (Operators::of(library), tenant());
    // SAFETY: each allocation is used within its size, and freed once in the form that suits it.
    unsafe {
        for (form, size) in
            (0..Operators::FORMS).flat_map(|form| [1, 16, 128, 448, 5000].map(|it| (form, it)))
        {
            // A free by a wrong size does its harm once the allocator's cache is full.
            let allocations = inside(&budget, || [(); 300].map(|()| make(form, size)));
            assert!(heaps(&budget)[1] >= 300 * size as u64, "form {form}");
            for allocation in allocations {
                assert!(allocation.addr() % if (12..24).contains(&form) { 64 } else { 8 } == 0);
                allocation.write_bytes(0xff, size);
                unmake(form, allocation, size);
            }
            assert_eq!(budget.used_bytes(), 0, "form {form}");
        }
        let large = inside(&budget, || make(3, 64 << 20));
        assert!(budget.used_bytes() >= 64 * MIB);
        unmake(3, large, 64 << 20);

        library.get::<unsafe extern "C" fn()>(c"delete_early")();
        let throws: unsafe extern "C" fn(usize) -> bool = library.get(c"throws_bad_alloc");
        let outcomes = inside(&limited(&budget, MIB), || {
            with_fallible_malloc(|| [throws(1000), throws(2 << 20)])
        });
        assert_eq!(outcomes, [false, true]);
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn every_form_of_new_and_delete_is_charged_in_a_library_that_is_loaded_later() {
    for flags in [libc::RTLD_LAZY, libc::RTLD_NOW | libc::RTLD_DEEPBIND] {
        use_every_operator(&Loaded::new(&compile("library.cpp", &["-std=c++17"]), flags));
    }
}

/// Runs `body` in a process that starts with the libraries from `preloaded`.
fn with_preloaded(preloaded: impl FnOnce() -> String, body: impl FnOnce()) {
    const IS_INSIDE: &str = "NATPTR_TEST_PRELOADED";
    let libraries = match std::env::var_os(IS_INSIDE) {
        Some(_) => std::env::var("LD_PRELOAD").unwrap(),
        None => preloaded(),
    };
    alone_with(
        &[(IS_INSIDE, "yes"), ("LD_PRELOAD", &libraries), ("ASAN_OPTIONS", "detect_leaks=0")],
        body,
    );
}

#[test]
#[ignore = "needs a C++ compiler"]
fn every_form_is_charged_in_a_library_that_was_bound_before_the_first_malloc() {
    let allocator = std::env::var("LD_PRELOAD").unwrap_or_default();
    let preloaded =
        || format!("{allocator} {}", compile("library.cpp", &["-std=c++17", "-Wl,-z,now"]));
    with_preloaded(preloaded, || use_every_operator(&Loaded(libc::RTLD_DEFAULT)));
}

#[test]
#[ignore = "needs the shared library of AddressSanitizer"]
fn a_preloaded_sanitizer_finds_what_it_finds_without_natptr() {
    let find = || Command::new("cc").arg("-print-file-name=libasan.so").output().unwrap().stdout;
    with_preloaded(
        || String::from_utf8(find()).unwrap().trim().into(),
        || {
            let library =
                Loaded::new(&compile("library.c", &["-fsanitize=address"]), libc::RTLD_NOW);
            // SAFETY: this is the function's type. Each fault is in a child, which the sanitizer ends.
            let status_of = |offset: usize, frees_first: c_int| unsafe {
                let (child, mut status) = (libc::fork(), 0);
                if child == 0 {
                    library.get::<unsafe extern "C" fn(usize, c_int) -> c_char>(c"read_at")(
                        offset,
                        frees_first,
                    );
                    libc::_exit(0);
                }
                libc::waitpid(child, &mut status, 0);
                status
            };
            assert_eq!([status_of(9, 0), status_of(10, 0), status_of(0, 1)], [0, 1 << 8, 1 << 8]);
            assert_eq!(natptr::report::Report::take().c_heap_bytes(), None);
        },
    );
}

#[test]
#[ignore = "needs `cargo build --example plugin`"]
fn a_thread_may_end_after_the_unloading_of_a_library_that_it_allocated_in() {
    alone(|| {
        let path = std::env::current_exe().unwrap().with_file_name("../examples/libplugin.so");
        let work = move || {
            let plugin = Loaded::new(path.to_str().unwrap(), libc::RTLD_NOW);
            // SAFETY: this is the function's type, and nothing calls the library after it is closed.
            unsafe { (plugin.get::<extern "C" fn() -> usize>(c"work")(), libc::dlclose(plugin.0)) }
        };
        assert_eq!(std::thread::spawn(work).join().unwrap(), (100, 0));
    });
}
