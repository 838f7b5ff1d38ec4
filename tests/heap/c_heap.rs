//! What C libraries allocate is charged, and refused only where the program asks for that.

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::LazyLock;

use natptr::heap::with_fallible_malloc;
use natptr::prelude::*;

use crate::support::*;

pub struct Library {
    take: unsafe extern "C" fn(usize) -> *mut c_void,
    give_back: unsafe extern "C" fn(*mut c_void),
    #[cfg(feature = "stacks")]
    pub leak_in_c: unsafe extern "C" fn(usize, usize),
}

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let file = format!("{}/heap-library-{}.so", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/heap/library.c");
    let built = Command::new(std::env::var_os("CC").unwrap_or("cc".into()))
        .args(["-shared", "-fPIC", source, "-o", &file])
        .status();
    assert!(built.unwrap().success());
    // SAFETY: the library runs no code as it loads, and its functions have these signatures.
    #[expect(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    unsafe {
        let library = libc::dlopen(CString::new(file).unwrap().as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        Library {
            take: std::mem::transmute(libc::dlsym(library, c"take".as_ptr())),
            give_back: std::mem::transmute(libc::dlsym(library, c"give_back".as_ptr())),
            #[cfg(feature = "stacks")]
            leak_in_c: std::mem::transmute(libc::dlsym(library, c"leak_in_c".as_ptr())),
        }
    }
});

/// An allocation of the loaded library's.
struct Taken(*mut c_void);

fn take(bytes: u64) -> Option<Taken> {
    // SAFETY: `take` accepts any size.
    Some(unsafe { (LIBRARY.take)(bytes as usize) })
        .filter(|allocation| !allocation.is_null())
        .map(Taken)
}

impl Drop for Taken {
    fn drop(&mut self) {
        // SAFETY: the allocation is live, and is given back once.
        unsafe { (LIBRARY.give_back)(self.0) }
    }
}

#[test]
fn a_library_that_is_loaded_later_is_charged() {
    let (budget, _loaded) = (tenant(), take(1));
    let allocations = inside(&budget, || [take(100), take(MIB)]);
    let [rust, c] = heaps(&budget);
    assert!(rust == 0 && (MIB + 100..MIB + 8192).contains(&c), "{rust} {c}");
    drop(allocations);
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn each_function_charges_and_all_usable_bytes_may_be_written() {
    unsafe extern "C" {
        fn valloc(size: usize) -> *mut c_void;
        fn pvalloc(size: usize) -> *mut c_void;
    }
    type Make = fn(usize) -> *mut c_void;
    // SAFETY: each is called as C says.
    let makers: [(usize, Make); 10] = unsafe {
        [
            (16, |size| libc::malloc(size)),
            (16, |size| libc::calloc(size, 1)),
            (16, |size| libc::realloc(black_box(null_mut()), size)),
            (16, |size| libc::realloc(black_box(libc::malloc(5000)), size.max(1))),
            (16, |size| libc::reallocarray(black_box(libc::malloc(7)), size.max(1), 1)),
            (256, |size| libc::memalign(256, size)),
            (64, |size| libc::aligned_alloc(64, size)),
            (4096, |size| valloc(size)),
            (4096, |size| pvalloc(size)),
            (128, |size| {
                let mut allocation = null_mut();
                assert_eq!(libc::posix_memalign(&mut allocation, 128, size), 0);
                allocation
            }),
        ]
    };
    let budget = tenant();
    for (align, make) in makers {
        for size in (0..50).chain(490..530).chain(4070..4110).chain([200_000]) {
            let allocation = inside(&budget, || make(size));
            // SAFETY: the allocation is live, and is freed once.
            unsafe {
                let usable = libc::malloc_usable_size(allocation);
                assert!(allocation.addr() % align == 0 && usable >= size);
                assert_eq!(heaps(&budget), [0, usable as u64]);
                black_box(allocation).write_bytes(0xff, usable);
                libc::free(black_box(allocation));
            }
            assert_eq!(budget.used_bytes(), 0);
        }
    }
}

#[test]
fn impossible_requests_fail_as_they_do_in_glibc() {
    let budget = tenant();
    // SAFETY: each is called as C says, and the one allocation is freed once.
    inside(&budget, || unsafe {
        let allocation = black_box(libc::malloc(10));
        for size in [usize::MAX, usize::MAX - 3, 1 << 62].map(black_box) {
            assert!(black_box(libc::malloc(size)).is_null());
            assert!(black_box(libc::calloc(size, 4)).is_null());
            assert!(black_box(libc::realloc(allocation, size)).is_null());
            assert!(black_box(libc::reallocarray(allocation, size, 4)).is_null());
        }
        assert_eq!(libc::posix_memalign(&mut null_mut(), black_box(3), 8), libc::EINVAL);
        libc::free(black_box(null_mut()));
        assert!(black_box(libc::realloc(allocation, black_box(0))).is_null());
    });
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn malloc_refuses_only_where_it_is_asked_to() {
    let (budget, _loaded) = (limited(&Budget::root(), MIB), take(1));
    let mut allocations = Vec::with_capacity(2000);
    let _entered = budget.enter();
    with_fallible_malloc(|| {
        allocations.extend(std::iter::from_fn(|| take(1000)).take(2000));
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOMEM));
        assert!((MIB - 2000..=MIB + 16).contains(&budget.used_bytes()));
        assert!(take(100).is_some(), "a library must be able to report its failure");
        assert_eq!(bytes(2 * MIB).len() as u64, 2 * MIB, "Rust never gets the null");
    });
    assert_eq!(budget.usage(MemoryKind::Host).refusals(), 1);

    let beyond = take(MIB);
    assert!(beyond.is_some() && budget.check().is_err());
    drop((allocations, beyond));
    assert!(with_fallible_malloc(|| take(MIB / 2)).is_some());
}

#[test]
fn a_panic_ends_the_refusals() {
    let (budget, _loaded) = (limited(&Budget::root(), 1000), take(1));
    let unwind = || std::panic::resume_unwind(Box::new(()));
    std::panic::catch_unwind(|| with_fallible_malloc(unwind)).unwrap_err();
    assert!(inside(&budget, || take(MIB)).is_some());
}

#[test]
fn a_damaged_tag_loses_its_refund_and_nothing_else() {
    let (budget, bystander) = (tenant(), tenant());
    let kept = inside(&bystander, || bytes(100));
    // glibc may hand out more than was asked for, and all of an allocation is charged.
    let mut charged = 0;
    for damage in [0, 1, 8, 0x4141_4141, u32::MAX] {
        // SAFETY: the four bytes after the usable ones belong to the same allocation of glibc's.
        unsafe {
            let allocation = inside(&budget, || libc::malloc(20));
            let usable = libc::malloc_usable_size(allocation);
            charged += usable as u64;
            allocation.byte_add(usable).cast::<u32>().write_volatile(damage);
            libc::free(black_box(allocation));
        }
    }
    assert_eq!((budget.used_bytes(), bystander.used_bytes()), (charged, kept.len() as u64));
}

#[test]
fn an_allocation_that_never_had_a_tag_keeps_all_its_bytes_when_it_is_resized() {
    unsafe extern "C" {
        fn __libc_malloc(size: usize) -> *mut c_void;
    }
    // SAFETY: the allocation has 24 bytes, then 100, and is freed once.
    unsafe {
        let allocation = __libc_malloc(24);
        allocation.write_bytes(0x41, 24);
        assert!(black_box(libc::realloc(allocation, black_box(1 << 62))).is_null());
        let grown = black_box(libc::realloc(allocation, 100));
        assert_eq!(grown.cast::<[u8; 24]>().read(), [0x41; 24]);
        libc::free(grown);
    }
}

#[test]
fn a_library_that_fills_the_limit_with_small_allocations_can_still_report_its_failure() {
    let (budget, _loaded) = (limited(&Budget::root(), 10_000), take(1));
    let mut allocations = Vec::with_capacity(2000);
    let _entered = budget.enter();
    with_fallible_malloc(|| {
        allocations.extend(std::iter::from_fn(|| take(100)).take(2000));
        assert!(allocations.len() < 300 && take(100).is_some());
    });
}
