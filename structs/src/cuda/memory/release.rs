//! Giving free memory back to the driver.
//!
//! A piece can go back only when all of it is free and in the common list. So a drain or a sweep
//! first moves spans from the streams' lists to the common list.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use pointer_core::Result;
use pointer_core::extend::cache::{Patience, remove_cached};
use pointer_core::extend::report;

use super::driver::Piece;
use super::layout::Layout;
use super::pool::Pool;
use super::ranges::Ranges;
use super::span::Span;
use crate::cuda::ordering::marker::poll_for;
use crate::cuda::ordering::users::Work;

/// Long enough for an event on an idle stream to pass.
const BRIEF_WAIT: Duration = Duration::from_millis(2);
/// How long a sweep waits for the streams to finish their work. Freeing a segment before then would
/// stall other threads.
const SWEEP_WAIT: Duration = Duration::from_millis(100);

/// Which free pieces to give back.
#[derive(Clone, Copy)]
struct Choice {
    /// Stop once this many bytes are taken.
    bytes: u64,
    /// Take only pieces that were not in use since the last sweep.
    only_cold: bool,
    /// Take mapped pages if true, and segments if false.
    are_mapped: bool,
}

impl Choice {
    fn pieces_in<'a>(
        self,
        layout: &'a Layout,
        span: &Span,
    ) -> impl Iterator<Item = &'a Piece> + use<'a> {
        let start = span.start + if self.only_cold { span.warm } else { 0 };
        layout
            .within(start, span.end())
            .take_while(move |piece| piece.is_mapped() == self.are_mapped)
    }

    /// Takes pieces out of `layout` and `free`, from the ends of the spans.
    fn take(self, layout: &mut Layout, free: &mut Ranges) -> Vec<(Piece, usize)> {
        let (mut taken, mut lacking) = (Vec::new(), self.bytes);
        free.close_seams();
        for mut span in free.take_all(|span| self.pieces_in(layout, span).next().is_some()) {
            let starts: Vec<usize> =
                self.pieces_in(layout, &span).map(|piece| piece.start).collect();
            for start in starts {
                let Some((piece, region)) = (lacking > 0).then(|| layout.remove(start)).flatten()
                else {
                    break;
                };
                let before = span.cut_front(start - span.start);
                span.cut_front(piece.len);
                free.insert(std::mem::replace(&mut span, before));
                lacking = lacking.saturating_sub(piece.len as u64);
                taken.push((piece, region));
            }
            free.insert(span);
        }
        taken
    }
}

impl Pool {
    /// Frees about `needed` bytes, and returns how many it freed.
    pub(super) fn drain(&self, needed: u64, patience: Patience) -> u64 {
        let wait = if patience == Patience::Brief { BRIEF_WAIT } else { Duration::MAX };
        if patience == Patience::Unlimited {
            // A busy stream keeps reusing its free memory, so its work on that memory would never
            // end. The memory is therefore taken away from the streams first.
            self.lists().iter().for_each(|list| list.lock().give_all(&mut self.common.lock()));
        }
        let (mut awaited, mut freed) = (self.awaited(), 0);
        poll_for(wait, || {
            awaited.retain(Work::is_running);
            for list in self.lists() {
                list.settle(usize::MAX);
                list.lock().give_finished(&mut self.common.lock());
            }
            self.common.settle(usize::MAX);
            freed += self.release(needed - freed, false, wait);
            awaited.is_empty() || freed >= needed
        });
        freed
    }

    /// Records an event after the work on each stream's free memory, so that a search can see when
    /// that work is over. It also frees the retired spans whose work is over.
    pub(super) fn record_events(&self) {
        self.awaited().iter().for_each(|work| _ = work.is_running());
        self.lists().into_iter().chain([&self.common]).for_each(|list| list.settle(usize::MAX));
    }

    /// Frees what nothing has used since the last sweep.
    pub(super) fn sweep(&self) {
        self.record_events();
        self.lists().iter().for_each(|list| list.lock().give_cold(&mut self.common.lock()));
        self.release(u64::MAX, true, SWEEP_WAIT);
        let mut common = self.common.lock();
        common.free.cool();
        common.records = Vec::new();
        drop(common);
        // The next sweep needs an event after all work up to this one.
        self.record_events();
    }

    /// Frees pages first, and segments only if the streams finish their work within `wait`.
    fn release(&self, bytes: u64, only_cold: bool, wait: Duration) -> u64 {
        let freed = self.release_chosen(Choice { bytes, only_cold, are_mapped: true });
        let segments = Choice { bytes: bytes.saturating_sub(freed), only_cold, are_mapped: false };
        let has_segments = || {
            let (shared, common) = (self.shared.lock(), self.common.lock());
            common.free.iter().any(|span| segments.pieces_in(&shared.layout, span).next().is_some())
        };
        let is_due = segments.bytes > 0 && has_segments() && self.wait_for_streams(wait);
        freed + if is_due { self.release_chosen(segments) } else { 0 }
    }

    /// Waits for the work that natptr's streams have now, and says whether it ended within `wait`.
    ///
    /// The driver frees a segment only when the device is idle, and holds up other threads' calls
    /// while it waits for that. Waiting here first holds up nobody else.
    fn wait_for_streams(&self, wait: Duration) -> bool {
        // An event on the default stream would make other streams wait for each other.
        let created = self.queues().into_iter().filter(|queue| queue.raw.address() != 0);
        let mut running: Vec<Work> =
            created.map(|queue| Work { epoch: queue.now(), queue }).collect();
        poll_for(wait, || {
            running.retain(Work::is_running);
            running.is_empty()
        })
    }

    fn release_chosen(&self, choice: Choice) -> u64 {
        let turn = self.releasing.lock();
        let pieces = choice.take(&mut self.shared.lock().layout, &mut self.common.lock().free);
        let bytes = pieces.iter().map(|(piece, _)| piece.len as u64).sum();
        for (piece, region) in pieces {
            let name = format!(
                "freeing {} bytes of {} memory at {:#x}",
                piece.len, self.kind, piece.start
            );
            report(self.free(piece, region).map_err(|error| error.context(name)));
        }
        let woken_after_the_lock = remove_cached(self.kind, bytes);
        drop((turn, woken_after_the_lock));
        bytes
    }

    /// Frees a piece that has left the layout and the common list.
    fn free(&self, piece: Piece, region: usize) -> Result<()> {
        let (addresses, is_mapped) =
            (Span::unknown(piece.start, piece.len, region), piece.is_mapped());
        self.held.fetch_sub(addresses.len as u64, SeqCst);
        // SAFETY: no block lies in the piece, and the work on its former blocks is over.
        unsafe { piece.free() }?;
        if is_mapped {
            self.shared.lock().layout.return_addresses(addresses);
        }
        Ok(())
    }
}
