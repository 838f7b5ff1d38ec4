//! Finding free memory for a list that has no fit. No step waits on the host.

use super::free_list::{FreeList, Missed, Taken, Wanted};
use super::pool::Pool;
use super::span::{PAGE, Span};

/// How many retired spans one search looks at.
const RETIRED_AT_ONCE: usize = 64;
/// How many bytes of retired spans a stream may have before it waits for the streams that use
/// them. For a large request, the bound is four times the request instead.
const LEAD_BYTES: usize = 64 << 20;

impl Pool {
    /// Brings free memory into `list` step by step, the cheapest step first, until the block fits.
    pub(super) fn search(&self, list: &FreeList, wanted: &Wanted) -> Option<Taken> {
        let steps: &[&dyn Fn()] = &[
            &|| list.settle(RETIRED_AT_ONCE),
            &|| self.take_from_common(list, wanted),
            &|| {
                self.collect_finished_lists(list);
                self.take_from_common(list, wanted);
            },
            &|| self.absorb_neighbours(list),
            &|| wait_for_retired(list, wanted),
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

    /// Moves a fitting span from the common list to `list`. The rest of the block's last page comes
    /// along, for the next small blocks.
    fn take_from_common(&self, list: &FreeList, wanted: &Wanted) {
        let (mut own, mut common) = (list.lock(), self.common.lock());
        if let Some(found) = common.fit(wanted) {
            let span = common.free.get(found);
            let to_page_end = (span.start + wanted.len).next_multiple_of(PAGE) - span.start;
            let len = if span.is_whole() { span.len } else { to_page_end };
            own.insert(common.free.take_front(found, len).passed_to(wanted.user));
        }
    }

    /// Moves the spans that other streams are known to have finished with to the common list. It
    /// only queries events that were recorded earlier, and never touches those streams.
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
        let (mut own, mut common) = (list.lock(), self.common.lock());
        let touching = common.free.take_all(|span| {
            let before = own.free.ending_at(span.start, span.region);
            before.or(own.free.starting_at(span.end(), span.region)).is_some()
        });
        touching.into_iter().for_each(|span| own.insert(span));
    }
}

/// If the list has too many retired spans, frees the oldest ones by making the list's stream wait,
/// on the device, for the streams that used them. Otherwise a producer that runs ahead of its
/// consumer would take memory without end.
fn wait_for_retired(list: &FreeList, wanted: &Wanted) {
    loop {
        let mut stock = list.lock();
        let (count, bytes) = stock.retired_totals();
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
