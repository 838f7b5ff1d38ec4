//! Getting more memory from the driver, for a block that is charged already.
//!
//! Whatever the driver hands out beyond the charge counts as cached.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;

use pointer_core::extend::cache::{Patience, add_cached, force_cached, remove_cached};
use pointer_core::extend::report;
use pointer_core::{Budget, ErrorKind, MemoryKind, Result};

use super::driver::{Piece, segment_len};
use super::free_list::{FreeList, Stock, Wanted};
use super::pool::Pool;
use super::span::{PAGE, Span, WHOLE};

/// The most that is mapped as one piece. Large pieces are hard to give back, since one live byte
/// keeps its whole piece. Small ones are slow, since each costs about 50 µs to map.
const LARGEST_PIECE: usize = 32 << 20;
/// If the root has a limit, a piece is at most that limit divided by this number.
const PIECES_IN_A_LIMIT: u64 = 64;

/// A plan to grow in place. While the plan exists, no other thread can take its two spans.
struct Extension {
    /// The free span that ends where `addresses` start, and that the new pages will extend.
    tail: Option<Span>,
    /// Reserved addresses at which to map pages.
    addresses: Span,
}

impl Pool {
    /// A span for the block: whole pages if the limits have room for those, or else a segment.
    pub(super) fn grow(&self, list: &FreeList, wanted: &Wanted) -> Result<Span> {
        match self.grow_by_pages(list, wanted) {
            Ok(Some(span)) => Ok(Span { warm: span.len, ..span }),
            Err(error) if error.kind() != ErrorKind::OutOfMemory => Err(error),
            _ => self.grow_by_block(wanted),
        }
    }

    fn grow_by_pages(&self, list: &FreeList, wanted: &Wanted) -> Result<Option<Span>> {
        let extension = self.plan(list, wanted.len);
        let len =
            extension.as_ref().map_or(wanted.len.next_multiple_of(PAGE), |it| it.addresses.len);
        let spare = (len as u64).saturating_sub(wanted.charged);
        let fits = || add_cached(self.kind, spare);
        let has_room = fits() || (self.drain(spare, Patience::Brief) > 0 && fits());
        if !has_room {
            extension.inspect(|extension| self.abandon(list, extension));
            return Ok(None);
        }
        let pieces = match &extension {
            Some(extension) => self.map(extension.addresses),
            None => Piece::segment(self.device, self.kind, len).map(|piece| vec![piece]),
        };
        let pieces = pieces.inspect_err(|_| {
            extension.as_ref().inspect(|extension| self.abandon(list, extension));
            remove_cached(self.kind, spare);
        })?;
        self.held.fetch_add(len as u64, SeqCst);
        // If the charge exceeds the new pages, the rest of it pays for bytes of the tail. Those
        // bytes no longer count as cached.
        remove_cached(self.kind, wanted.charged.saturating_sub(len as u64));
        let Extension { tail, addresses } = extension.unwrap_or_else(|| {
            let start = pieces[0].start;
            Extension { tail: None, addresses: Span::unknown(start, len, start) }
        });
        report(self.shared.lock().layout.add(pieces, addresses.region));
        Ok(Some(tail.map_or(addresses, |tail| tail.join(addresses))))
    }

    /// Takes the addresses, and any free tail before them, for a span of `len` bytes. `None` if
    /// pages cannot be mapped, so that the pool has to grow by a segment.
    fn plan(&self, list: &FreeList, len: usize) -> Option<Extension> {
        if self.kind == MemoryKind::Pinned {
            return None;
        }
        let mut shared = self.shared.lock();
        let mut stocks = [list.lock(), self.common.lock()];
        stocks.iter_mut().for_each(|stock| stock.free.close_seams());
        let addresses =
            shared.layout.take_addresses(self.device, list.number, len, |end, region| {
                let tail =
                    |stock: &Stock| Some(stock.free.get(stock.free.ending_at(end, region)?).len);
                stocks.iter().find_map(|stock| tail(stock)).unwrap_or(0)
            })?;
        let tail = stocks.iter_mut().find_map(|stock| {
            let found = stock.free.ending_at(addresses.start, addresses.region)?;
            Some(stock.free.take(found))
        });
        Some(Extension { tail, addresses })
    }

    /// Puts the spans of a plan back.
    fn abandon(&self, list: &FreeList, extension: &Extension) {
        let mut shared = self.shared.lock();
        shared.layout.return_addresses(extension.addresses);
        extension.tail.inspect(|&tail| list.lock().insert(tail));
    }

    fn map(&self, addresses: Span) -> Result<Vec<Piece>> {
        let share =
            Budget::root().limit_for(self.kind).map_or(u64::MAX, |limit| limit / PIECES_IN_A_LIMIT);
        let step = (share as usize / PAGE * PAGE).clamp(PAGE, LARGEST_PIECE);
        // If the device lacks the memory, one large request fails at once. Mapping piece by piece
        // would first take all free memory away from other processes.
        let is_hopeless =
            addresses.len > step && self.device.free_and_total_bytes()?.0 < addresses.len as u64;
        let step = if is_hopeless { addresses.len } else { step };
        let mut pieces = Vec::new();
        for start in (addresses.start..addresses.end()).step_by(step) {
            // SAFETY: the layout gave these pages of its reserved range to this call alone.
            match unsafe { Piece::mapped(self.device, start, step.min(addresses.end() - start)) } {
                Ok(piece) => pieces.push(piece),
                Err(error) => {
                    // SAFETY: nothing has used the new pages.
                    pieces.into_iter().for_each(|piece| report(unsafe { piece.free() }));
                    return Err(error);
                }
            }
        }
        Ok(pieces)
    }

    /// A segment for this block alone. A block that fits the root's limit is never refused for its
    /// rounding, so the segment's last page can exceed that limit.
    fn grow_by_block(&self, wanted: &Wanted) -> Result<Span> {
        let spare_of = |len: usize| len as u64 - wanted.charged;
        let mut len = segment_len(self.kind, wanted.len);
        if !add_cached(self.kind, spare_of(len)) {
            len = segment_len(self.kind, wanted.charged.max(1) as usize);
            drop(force_cached(self.kind, spare_of(len)));
        }
        let piece = Piece::segment(self.device, self.kind, len)
            .inspect_err(|_| _ = remove_cached(self.kind, spare_of(len)))?;
        let span = Span::unknown(piece.start, len, piece.start | WHOLE);
        self.held.fetch_add(len as u64, SeqCst);
        report(self.shared.lock().layout.add(vec![piece], span.region));
        Ok(span)
    }
}
