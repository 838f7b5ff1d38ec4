//! The allocator fails, under a cap on the address space.

use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::support::{isolated, totals};

const HEADROOM: usize = 16 << 20;

/// Runs `body` with no more than `HEADROOM` of new address space.
fn capped<R>(body: impl FnOnce() -> R) -> R {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    let used = size.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10;
    let set_cap = |rlim_cur| {
        let limit = libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is a valid `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    };
    set_cap(used + HEADROOM as u64);
    let result = body();
    set_cap(libc::RLIM_INFINITY);
    result
}

/// Allocates until that fails, checks the totals, and returns the pointers.
fn exhaust(len: usize) -> Vec<BytePointer> {
    let mut pointers = Vec::with_capacity(HEADROOM / 8);
    let error = capped(|| {
        loop {
            match BytePointer::new(len) {
                Ok(pointer) => pointers.push(pointer),
                Err(error) => break error,
            }
        }
    });
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert!(!pointers.is_empty());
    assert_eq!(totals(), ((pointers.len() * len) as u64, pointers.len() as u64));
    pointers
}

#[test]
fn a_large_request_fails_and_leaves_nothing_charged() {
    isolated(|| {
        let block = natptr::malloc(16)?.cast::<BytePointer>();
        block.put(15, 7)?;
        let large = 4 * HEADROOM;
        let outcomes: [Result<()>; 5] = capped(|| {
            [
                BytePointer::new(large).map(drop),
                BytePointer::new_aligned(large, 4096).map(drop),
                Budget::root()
                    .reserve(MemoryKind::Host, 1)
                    .and_then(|paid| BytePointer::new_reserved(large, paid).map(drop)),
                natptr::malloc(large).map(drop),
                natptr::realloc(&block, large).map(drop),
            ]
        });
        for outcome in outcomes {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
        assert_eq!((totals(), block.get(15)?), ((0, 0), 7));
        natptr::free(&block)
    });
}

#[test]
fn running_out_with_small_blocks_is_an_error() {
    isolated(|| {
        for len in [0, 64, 300, 5000] {
            drop(exhaust(len));
            assert_eq!(totals(), (0, 0));
        }
        Ok(())
    });
}

#[test]
fn running_out_inside_a_scope_is_an_error() {
    isolated(|| {
        // With some of these sizes it is the scope's own list that cannot grow.
        for len in [0, 16, 32, 64, 128, 300] {
            let scope = PointerScope::open();
            let pointers = exhaust(len);
            drop(scope);
            assert_eq!(totals(), (0, 0));
            assert!(pointers.iter().all(Pointer::is_null));
            drop(pointers);
            natptr::trim_memory();
        }
        Ok(())
    });
}
