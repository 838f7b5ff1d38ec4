//! What C libraries allocate is charged, and refused only where the program asks for that.

use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::LazyLock;

use natptr::heap::with_fallible_malloc;
use natptr::prelude::*;

use crate::loading::{Loaded, compile};
use crate::support::*;

pub struct Library {
    take: unsafe extern "C" fn(usize) -> *mut c_void,
    give_back: unsafe extern "C" fn(*mut c_void),
    #[cfg(feature = "stacks")]
    pub leak_in_c: unsafe extern "C" fn(usize, usize),
    thread_scratch: extern "C" fn() -> *mut u8,
}

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let library = Loaded::new(&compile("library.c", &[]), libc::RTLD_NOW);
    // SAFETY: the fields have the functions' types.
    unsafe {
        Library {
            take: library.get(c"take"),
            give_back: library.get(c"give_back"),
            #[cfg(feature = "stacks")]
            leak_in_c: library.get(c"leak_in_c"),
            thread_scratch: library.get(c"thread_scratch"),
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
    assert!(rust == 0 && (MIB + 100..MIB + MIB / 4).contains(&c), "{rust} {c}");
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
            // mimalloc 2.0.9 misses an alignment of 256 by itself.
            (128, |size| libc::memalign(128, size)),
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
                let [rust, c] = heaps(&budget);
                assert!(rust == 0 && (8..=12).contains(&(c - usable as u64)), "{c} for {usable}");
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
        assert!((MIB - 2000..=MIB + 64).contains(&budget.used_bytes()));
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
    let kept = inside(&bystander, || bytes(MIB));
    let mut charged = 0;
    for damage in [0, 1, 8, 0x4141_4141, u32::MAX] {
        // SAFETY: the four bytes after the usable ones belong to the same allocation.
        unsafe {
            let allocation = inside(&budget, || libc::malloc(20));
            let usable = libc::malloc_usable_size(allocation);
            charged += usable as u64 + 12;
            allocation.byte_add(usable).cast::<u32>().write_volatile(damage);
            libc::free(black_box(allocation));
        }
    }
    assert_eq!((budget.used_bytes(), bystander.used_bytes()), (charged, kept.len() as u64));
}

#[test]
fn an_untagged_allocation_keeps_its_bytes_even_if_they_end_as_a_tagged_one_did_there() {
    const WHOLE: usize = 264;
    let (budget, mut reused) = (tenant(), 0);
    let kept = inside(&budget, || bytes(MIB));
    // SAFETY: both allocations have `WHOLE` bytes, the tag included, and each is freed once.
    unsafe {
        for _ in 0..100 {
            let tagged = inside(&budget, || libc::calloc(WHOLE - 4, 1));
            let contents = tagged.cast::<[u8; WHOLE]>().read_volatile();
            libc::free(tagged);
            let pointer = BytePointer::new(WHOLE).unwrap();
            pointer.put_slice(&contents).unwrap().untrack();
            let untagged = pointer.as_ptr().unwrap().cast();
            reused += usize::from(untagged == tagged);
            assert!(libc::malloc_usable_size(untagged) >= WHOLE);
            assert!(black_box(libc::realloc(untagged, black_box(1 << 62))).is_null());
            let grown = black_box(libc::realloc(untagged, 1000));
            assert_eq!(grown.cast::<[u8; WHOLE]>().read(), contents);
            libc::free(grown);
            reused += reuse_without_a_tag(&budget);
        }
    }
    // mimalloc is slow to use an address again.
    assert!(
        reused > 0 || std::env::var_os("LD_PRELOAD").is_some(),
        "no address was used twice, so this shows nothing"
    );
    assert_eq!(budget.used_bytes(), kept.len() as u64);
}

/// Frees a tagged allocation, and then one that has no tag and whose bytes are not cleared. Returns 1 if
/// the two had the same address.
fn reuse_without_a_tag(budget: &Budget) -> usize {
    // SAFETY: each is freed once. On glibc, Rust's allocator is `malloc`.
    unsafe {
        let tagged = inside(budget, || libc::malloc(100));
        libc::free(tagged);
        let untagged = std::alloc::alloc(std::alloc::Layout::new::<[u8; 100]>()).cast();
        libc::free(black_box(untagged));
        usize::from(untagged == tagged)
    }
}

#[test]
fn a_refused_realloc_leaves_the_allocation_and_its_charge() {
    let budget = limited(&Budget::root(), MIB);
    for size in [100, 5000] {
        // SAFETY: the allocation is live until it is freed, once.
        unsafe {
            let allocation = inside(&budget, || libc::malloc(size).cast::<u8>());
            let charged = (allocation.write(7), budget.used_bytes()).1;
            let grow = |size| {
                inside(&budget, || with_fallible_malloc(|| libc::realloc(allocation.cast(), size)))
            };
            assert!(grow(2 << 20).is_null());
            assert_eq!((allocation.read(), budget.used_bytes()), (7, charged));
            libc::free(grow(100_000));
        }
    }
    assert_eq!((budget.used_bytes(), budget.usage(MemoryKind::Host).refusals()), (0, 2));
}

#[test]
fn the_loader_gets_its_memory_while_the_library_is_refused() {
    thread_local!(static WITH_DESTRUCTOR: Vec<u8> = const { Vec::new() });
    alone(|| {
        let (budget, _loaded) = (limited(&Budget::root(), 1000), take(1));
        let _entered = budget.enter();
        with_fallible_malloc(|| {
            let held: Vec<_> = (0..5000).map(|_| take(16)).collect();
            assert!(held[4999].is_none() && !(LIBRARY.thread_scratch)().is_null());
            assert!(WITH_DESTRUCTOR.with(Vec::is_empty) && take(16).is_none());
        });
    });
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
