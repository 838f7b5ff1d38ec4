//! Finding free memory for a list that has no fit. No step waits on the host.

use super::free_list::{FreeList, Missed, Taken, Wanted};
use super::pool::Pool;
use super::span::{PAGE, Span};

/// How many retired blocks one search looks at.
const RETIRED_AT_ONCE: usize = 64;
/// A stream runs ahead of the streams that use its blocks by this many bytes, or by four blocks.
const LEAD_BYTES: usize = 64 << 20;

impl Pool {
    /// Brings memory into `list`, the cheapest first, until a block fits.
    pub(super) fn search(&self, list: &FreeList, wanted: &Wanted) -> Option<Taken> {
        let steps: &[&dyn Fn()] = &[
            &|| list.settle(RETIRED_AT_ONCE),
            &|| self.borrow(list, wanted),
            &|| {
                self.collect_finished_lists(list);
                self.borrow(list, wanted);
            },
            &|| self.absorb_neighbours(list),
            &|| follow_retired(list, wanted),
        ];
        let has_stream = !std::ptr::eq(list, &self.common);
        for step in steps.iter().filter(|_| has_stream) {
            match list.take(wanted) {
                Err(Missed::NoFit) => step(),
                outcome => return outcome.ok(),
            }
        }
        list.take(wanted).ok()
    }

    /// Takes a fit from the common list, with the rest of its last page for the next small blocks.
    fn borrow(&self, list: &FreeList, wanted: &Wanted) {
        let (_shared, mut own, mut common) = (self.shared.lock(), list.lock(), self.common.lock());
        if let Some(found) = common.fit(wanted) {
            let span = common.free.get(found);
            let to_page_end = (span.start + wanted.len).next_multiple_of(PAGE) - span.start;
            let len = if span.is_whole() { span.len } else { to_page_end };
            own.insert(common.free.take_front(found, len).passed_to(wanted.user));
        }
    }

    /// Makes common what other streams are known to have finished with. It looks at their events,
    /// and leaves the streams themselves alone.
    fn collect_finished_lists(&self, own: &FreeList) {
        for list in self.lists().into_iter().filter(|&list| !std::ptr::eq(list, own)) {
            let unfinished = list.lock().own_work();
            if unfinished.is_none_or(|work| work.queue.poll() >= work.epoch) {
                list.lock().give_finished(&mut self.common.lock());
            }
        }
        self.common.settle(RETIRED_AT_ONCE);
    }

    /// Takes the common spans that touch the list's own, since together they may make a fit.
    fn absorb_neighbours(&self, list: &FreeList) {
        let (_shared, mut own, mut common) = (self.shared.lock(), list.lock(), self.common.lock());
        let touching = common.free.take_all(|span| {
            let before = own.free.ending_at(span.start, span.region);
            before.or(own.free.starting_at(span.end(), span.region)).is_some()
        });
        touching.into_iter().for_each(|span| own.insert(span));
    }
}

/// Makes the stream wait, on the device, for the streams that used its oldest blocks. Otherwise a
/// producer that runs ahead of its consumer would take memory without end.
fn follow_retired(list: &FreeList, wanted: &Wanted) {
    loop {
        let mut stock = list.lock();
        let (count, bytes) = stock.backlog();
        let is_far_ahead =
            count >= RETIRED_AT_ONCE || bytes >= LEAD_BYTES.max(wanted.len.saturating_mul(4));
        if !is_far_ahead || stock.fit(wanted).is_some() {
            return;
        }
        let Some((queue, oldest)) = stock.queue.clone().zip(stock.take_oldest_retired()) else {
            return;
        };
        drop(stock);
        if oldest.work.iter().try_for_each(|work| work.precede(&queue)).is_err() {
            return list.lock().keep(oldest.span, oldest.work);
        }
        list.lock().insert(Span { epoch: queue.now(), ..oldest.span });
    }
}
