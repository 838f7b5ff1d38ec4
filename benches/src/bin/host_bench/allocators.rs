//! natptr, its floors and its peers, each as a source of zeroed allocations.

use std::ffi::c_void;
use std::hint::black_box;
use std::sync::Arc;

use arrow_buffer::{MutableBuffer, TrackingMemoryPool};
use natptr::{Budget, BytePointer};

pub trait Allocator: Sync {
    type Allocation: Send;

    fn allocate(&self, bytes: usize) -> Self::Allocation;

    #[inline]
    fn free(&self, allocation: Self::Allocation) {
        drop(allocation);
    }
}

/// In the current budget.
pub struct Natptr;

impl Allocator for Natptr {
    type Allocation = BytePointer;

    #[inline]
    fn allocate(&self, bytes: usize) -> BytePointer {
        BytePointer::new(bytes).unwrap()
    }
}

impl Allocator for Budget {
    type Allocation = BytePointer;

    #[inline]
    fn allocate(&self, bytes: usize) -> BytePointer {
        BytePointer::new_in(bytes, self).unwrap()
    }
}

/// `calloc`, or `malloc` and `memset`.
pub struct Libc<const CALLOC: bool>;

impl<const CALLOC: bool> Allocator for Libc<CALLOC> {
    type Allocation = usize;

    #[inline]
    fn allocate(&self, bytes: usize) -> usize {
        // SAFETY: the allocation has `bytes` bytes. Hiding it keeps the compiler from making a `calloc`.
        unsafe {
            let allocation =
                if CALLOC { libc::calloc(bytes, 1) } else { black_box(libc::malloc(bytes)) };
            assert!(!allocation.is_null());
            if !CALLOC {
                libc::memset(allocation, 0, bytes);
            }
            allocation.expose_provenance()
        }
    }

    #[inline]
    fn free(&self, allocation: usize) {
        // SAFETY: each allocation is freed once.
        unsafe { libc::free(std::ptr::with_exposed_provenance_mut(allocation)) }
    }
}

/// Another allocator's `calloc` and `free`, as a floor.
pub struct Floor(
    unsafe extern "C" fn(usize, usize) -> *mut c_void,
    unsafe extern "C" fn(*mut c_void),
);

pub const MIMALLOC: Floor = Floor(libmimalloc_sys::mi_calloc, libmimalloc_sys::mi_free);
pub const JEMALLOC: Floor = Floor(tikv_jemalloc_sys::calloc, tikv_jemalloc_sys::free);

impl Allocator for Floor {
    type Allocation = usize;

    #[inline]
    fn allocate(&self, bytes: usize) -> usize {
        // SAFETY: `calloc` accepts any size.
        unsafe { self.0(bytes, 1) }.expose_provenance()
    }

    #[inline]
    fn free(&self, allocation: usize) {
        // SAFETY: each allocation is freed once.
        unsafe { self.1(std::ptr::with_exposed_provenance_mut(allocation)) }
    }
}

/// Anything that is freed by dropping it.
pub struct Owned<F>(pub F);

impl<B: Send, F: Fn(usize) -> B + Sync> Allocator for Owned<F> {
    type Allocation = B;

    #[inline]
    fn allocate(&self, bytes: usize) -> B {
        self.0(bytes)
    }
}

pub fn arc_slice(bytes: usize) -> Arc<[u8]> {
    // SAFETY: zeros are bytes.
    unsafe { Arc::new_zeroed_slice(bytes).assume_init() }
}

/// It counts, but has no limit.
#[derive(Default)]
pub struct Arrow(TrackingMemoryPool);

impl Allocator for Arrow {
    type Allocation = MutableBuffer;

    #[inline]
    fn allocate(&self, bytes: usize) -> MutableBuffer {
        let buffer = MutableBuffer::from_len_zeroed(bytes);
        buffer.claim(&self.0);
        buffer
    }
}

#[cfg(feature = "datafusion")]
pub use datafusion::DataFusion;

#[cfg(feature = "datafusion")]
mod datafusion {
    use std::sync::Arc;

    use datafusion_execution::memory_pool::{
        GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
    };

    /// Its cheapest use: the simplest pool with a limit, and one reservation made beforehand.
    pub struct DataFusion(pub MemoryReservation);

    impl DataFusion {
        pub fn with_limit(bytes: usize) -> Self {
            let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
            Self(MemoryConsumer::new("bench").register(&pool))
        }
    }

    impl super::Allocator for DataFusion {
        type Allocation = Vec<u8>;

        #[inline]
        fn allocate(&self, bytes: usize) -> Vec<u8> {
            self.0.try_grow(bytes).unwrap();
            vec![0; bytes]
        }

        #[inline]
        fn free(&self, allocation: Vec<u8>) {
            let bytes = allocation.len();
            drop(allocation);
            self.0.shrink(bytes);
        }
    }
}
