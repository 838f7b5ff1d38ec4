//! Allocates the headers whose payload is not inline.
//!
//! A handle to a released block keeps the header alive after the payload is freed. If each header
//! came from `malloc`, such headers would lie between the freed payloads, and would keep those
//! pages resident. So headers are packed together: a *chunk* is one large allocation, divided into
//! *cells* that each fit one header.
//!
//! ```text
//! ┌──────────────┬──────┬──────┬─────┬──────┐
//! │ Chunk record │ cell │ cell │ ... │ cell │
//! └──────────────┴──────┴──────┴─────┴──────┘
//! ```
//!
//! One lock protects all chunks. To take that lock less often, each thread has some spare cells.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::{NonNull, null_mut};

use super::Header;
use crate::base::error::Result;
use crate::base::fork::Global;
use crate::os::heap;

/// Chunks are aligned to their size, so a cell's address gives its chunk.
const CHUNK_BYTES: usize = 64 << 10;
const CELL_BYTES: usize = size_of::<Header>();
/// The first cell holds the chunk's own record.
const CELLS_PER_CHUNK: usize = CHUNK_BYTES / CELL_BYTES - 1;
/// How many cells a thread moves to or from the chunks at a time.
const BATCH: usize = 32;

const _: () = assert!(size_of::<Chunk>() <= CELL_BYTES);

/// Unused cells, each holding the address of the next.
#[derive(Clone, Copy)]
struct FreeList {
    head: *mut u8,
    len: usize,
}

impl FreeList {
    const EMPTY: Self = Self { head: null_mut(), len: 0 };

    /// # Safety
    /// `cell` is an unused cell that is on no list.
    #[inline]
    unsafe fn push(&mut self, cell: NonNull<u8>) {
        // SAFETY: the cell is ours, and is large and aligned enough for an address.
        unsafe { cell.cast().write(self.head) };
        *self = Self { head: cell.as_ptr(), len: self.len + 1 };
    }

    #[inline]
    fn pop(&mut self) -> Option<NonNull<u8>> {
        let cell = NonNull::new(self.head)?;
        // SAFETY: `push` wrote the next address into every cell on the list.
        *self = Self { head: unsafe { cell.cast().read() }, len: self.len - 1 };
        Some(cell)
    }
}

struct Chunk {
    free: FreeList,
    previous: *mut Chunk,
    next: *mut Chunk,
}

/// The chunks that have a free cell, doubly linked.
struct OpenChunks(*mut Chunk);

// SAFETY: chunk records are reached only through this value, under its lock.
unsafe impl Send for OpenChunks {}

static OPEN_CHUNKS: Global<OpenChunks> = Global::new(OpenChunks(null_mut()), |_| {});

impl OpenChunks {
    fn take(&mut self) -> Result<NonNull<u8>> {
        loop {
            // SAFETY: a linked chunk is live, and the lock is held.
            let Some(chunk) = (unsafe { self.0.as_mut() }) else {
                self.add_chunk()?;
                continue;
            };
            let cell = chunk.free.pop();
            if chunk.free.len == 0 {
                // SAFETY: `self.0` is the first chunk of the list, so it is linked.
                unsafe { self.unlink(self.0) };
            }
            if let Some(cell) = cell {
                return Ok(cell);
            }
        }
    }

    fn add_chunk(&mut self) -> Result<()> {
        let start = heap::allocate(CHUNK_BYTES, CHUNK_BYTES)?;
        let mut free = FreeList::EMPTY;
        // SAFETY: the cells and the record lie in the new chunk, and do not overlap.
        unsafe {
            (1..=CELLS_PER_CHUNK).rev().for_each(|cell| free.push(start.add(cell * CELL_BYTES)));
            start.cast().write(Chunk { free, previous: null_mut(), next: null_mut() });
            self.link(start.as_ptr().cast());
        }
        Ok(())
    }

    /// # Safety
    /// `cell` came from [`take`](Self::take) and is no longer used.
    unsafe fn put(&mut self, cell: NonNull<u8>) {
        let chunk = cell.as_ptr().map_addr(|address| address & !(CHUNK_BYTES - 1)).cast::<Chunk>();
        // SAFETY: a chunk lives while one of its cells is out, and is linked exactly while it has a
        // free cell. With all its cells back, nothing else refers to it.
        unsafe {
            (*chunk).free.push(cell);
            let is_alone = (*chunk).previous.is_null() && (*chunk).next.is_null();
            match (*chunk).free.len {
                1 => self.link(chunk),
                // Free a chunk that is wholly unused, unless it is the only open one. Otherwise a
                // loop that takes and returns one cell could allocate a chunk on every turn.
                CELLS_PER_CHUNK if !is_alone => {
                    self.unlink(chunk);
                    heap::free_aligned(NonNull::new_unchecked(chunk.cast()), CHUNK_BYTES);
                }
                _ => {}
            }
        }
    }

    /// # Safety
    /// `chunk` is live and not linked.
    unsafe fn link(&mut self, chunk: *mut Chunk) {
        // SAFETY: `chunk` and the first linked chunk are live and distinct.
        unsafe {
            ((*chunk).previous, (*chunk).next) = (null_mut(), self.0);
            if let Some(first) = self.0.as_mut() {
                first.previous = chunk;
            }
        }
        self.0 = chunk;
    }

    /// # Safety
    /// `chunk` is linked.
    unsafe fn unlink(&mut self, chunk: *mut Chunk) {
        // SAFETY: a linked chunk and its neighbours are live.
        unsafe {
            let Chunk { previous, next, .. } = *chunk;
            *previous.as_mut().map_or(&mut self.0, |previous| &mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        }
    }
}

/// A thread's own unused cells.
struct SpareCells(Cell<FreeList>);

impl SpareCells {
    /// Takes a batch of cells from the chunks, returns one, and keeps the rest as spares.
    #[cold]
    #[inline(never)]
    fn refill(&self) -> Result<NonNull<u8>> {
        let (mut chunks, mut spare) = (OPEN_CHUNKS.lock(), self.0.get());
        let first = chunks.take()?;
        for cell in (1..BATCH).map_while(|_| chunks.take().ok()) {
            // SAFETY: the cell was just taken.
            unsafe { spare.push(cell) };
        }
        self.0.set(spare);
        Ok(first)
    }

    #[cold]
    #[inline(never)]
    fn return_to_chunks(&self, count: usize) {
        let (mut chunks, mut spare) = (OPEN_CHUNKS.lock(), self.0.get());
        for cell in (0..count).map_while(|_| spare.pop()) {
            // SAFETY: spare cells came from the chunks and are unused.
            unsafe { chunks.put(cell) };
        }
        self.0.set(spare);
    }
}

impl Drop for SpareCells {
    fn drop(&mut self) {
        self.return_to_chunks(usize::MAX);
    }
}

thread_local! {
    static SPARE: SpareCells = const { SpareCells(Cell::new(FreeList::EMPTY)) };
}

/// Registers the destructor of this thread's spare cells now, and not at their first use.
pub(super) fn register_destructor() {
    _ = SPARE.try_with(|_| ());
}

/// An uninitialised cell for one header.
#[inline(always)]
pub(super) fn take() -> Result<NonNull<u8>> {
    let from_spare = |spare: &SpareCells| {
        let mut list = spare.0.get();
        let cell = list.pop();
        spare.0.set(list);
        cell.map_or_else(|| spare.refill(), Ok)
    };
    SPARE.try_with(from_spare).unwrap_or_else(|_| OPEN_CHUNKS.lock().take())
}

/// # Safety
/// `cell` came from [`take`] and is no longer used.
#[inline(always)]
pub(super) unsafe fn put(cell: NonNull<u8>) {
    let to_spare = |spare: &SpareCells| {
        let mut list = spare.0.get();
        // SAFETY: the caller gives the cell up.
        unsafe { list.push(cell) };
        spare.0.set(list);
        if list.len > 2 * BATCH {
            spare.return_to_chunks(BATCH);
        }
    };
    if SPARE.try_with(to_spare).is_err() {
        // SAFETY: the caller gives the cell up, and `to_spare` did not run.
        unsafe { OPEN_CHUNKS.lock().put(cell) };
    }
}
