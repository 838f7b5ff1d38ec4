//! natptr, its floors and its peers, each as a source of zeroed blocks.

use std::ffi::c_void;
use std::hint::black_box;
use std::sync::Arc;

use arrow_buffer::{MutableBuffer, TrackingMemoryPool};
use natptr::{Budget, BytePointer};

pub trait Allocator: Sync {
    type Block: Send;

    fn allocate(&self, bytes: usize) -> Self::Block;

    #[inline]
    fn free(&self, block: Self::Block) {
        drop(block);
    }
}

/// In the current budget.
pub struct Natptr;

impl Allocator for Natptr {
    type Block = BytePointer;

    #[inline]
    fn allocate(&self, bytes: usize) -> BytePointer {
        BytePointer::new(bytes).unwrap()
    }
}

impl Allocator for Budget {
    type Block = BytePointer;

    #[inline]
    fn allocate(&self, bytes: usize) -> BytePointer {
        BytePointer::new_in(bytes, self).unwrap()
    }
}

/// `calloc`, or `malloc` and `memset`.
pub struct Libc<const CALLOC: bool>;

impl<const CALLOC: bool> Allocator for Libc<CALLOC> {
    type Block = usize;

    #[inline]
    fn allocate(&self, bytes: usize) -> usize {
        // SAFETY: the block has `bytes` bytes. Hiding it keeps the compiler from making a `calloc`.
        unsafe {
            let block =
                if CALLOC { libc::calloc(bytes, 1) } else { black_box(libc::malloc(bytes)) };
            assert!(!block.is_null());
            if !CALLOC {
                libc::memset(block, 0, bytes);
            }
            block.expose_provenance()
        }
    }

    #[inline]
    fn free(&self, block: usize) {
        // SAFETY: each block is freed once.
        unsafe { libc::free(std::ptr::with_exposed_provenance_mut(block)) }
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
    type Block = usize;

    #[inline]
    fn allocate(&self, bytes: usize) -> usize {
        // SAFETY: `calloc` accepts any size.
        unsafe { self.0(bytes, 1) }.expose_provenance()
    }

    #[inline]
    fn free(&self, block: usize) {
        // SAFETY: each block is freed once.
        unsafe { self.1(std::ptr::with_exposed_provenance_mut(block)) }
    }
}

/// Anything that is freed by dropping it.
pub struct Owned<F>(pub F);

impl<B: Send, F: Fn(usize) -> B + Sync> Allocator for Owned<F> {
    type Block = B;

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
    type Block = MutableBuffer;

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
        type Block = Vec<u8>;

        #[inline]
        fn allocate(&self, bytes: usize) -> Vec<u8> {
            self.0.try_grow(bytes).unwrap();
            vec![0; bytes]
        }

        #[inline]
        fn free(&self, block: Vec<u8>) {
            let bytes = block.len();
            drop(block);
            self.0.shrink(bytes);
        }
    }
}
