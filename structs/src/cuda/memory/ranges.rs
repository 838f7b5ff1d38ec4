//! A set of free spans, from which others are carved and taken back in constant time.
//!
//! Free and carved spans that touch each other form a linked *chain*, so a span that comes
//! back finds its neighbours without a search. Each chain starts and ends with an *edge*, which is
//! a node without bytes. Only edges are looked up by address.
//!
//! ```text
//! edge ↔ free ↔ carved ↔ carved ↔ free ┊ free ↔ edge          edge ↔ carved ↔ edge
//!                                      └ a seam
//! ```
//!
//! Free neighbours on different shelves are not joined at first, because bytes that pass to another
//! budget have to be zeroed. The boundary between them is a *seam*, which `close_seams` removes.

use std::collections::BTreeMap;

use super::bins::{Bins, Id, bin_of};
use super::span::{SHELVES, Span};

/// How many spans of a bin are compared. If a bin has more, the chosen span may not be the best,
/// but the sizes in one bin differ by at most a sixteenth.
const CANDIDATES: usize = 4;
/// How many spans of a bin are compared as a last try, before the pool grows or refuses.
const LAST_CANDIDATES: usize = 256;

/// Names a free span until the set is next changed.
#[derive(Clone, Copy)]
pub(super) struct Found(Id);

/// Names a carved span until it is taken back or forgotten.
#[derive(Clone, Copy)]
pub(super) struct Ticket(Id);

#[derive(Clone, Copy)]
struct Node {
    /// An edge has the length 0.
    span: Span,
    before: Id,
    after: Id,
    is_free: bool,
}

#[derive(Default)]
pub(super) struct Ranges {
    nodes: Vec<Node>,
    /// The indices in `nodes` that are not in use.
    vacant: Vec<Id>,
    bins: Bins,
    /// The edges at the chains' starts and ends, by address and region.
    starts: BTreeMap<(usize, usize), Id>,
    ends: BTreeMap<(usize, usize), Id>,
    bytes: usize,
    may_have_seams: bool,
}

impl Ranges {
    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Makes all spans cold, as if none had been in use since the last sweep.
    pub(super) fn cool(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.span.warm = 0);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Span> {
        self.free_ids().map(|id| &self.node(id).span)
    }

    #[inline(always)]
    pub(super) fn get(&self, found: Found) -> &Span {
        &self.node(found.0).span
    }

    /// The free span that starts at `address`, if it is the first in its chain.
    pub(super) fn starting_at(&self, address: usize, region: usize) -> Option<Found> {
        self.if_free(self.node(*self.starts.get(&(address, region))?).after)
    }

    /// The free span that ends at `address`, if it is the last in its chain.
    pub(super) fn ending_at(&self, address: usize, region: usize) -> Option<Found> {
        self.if_free(self.node(*self.ends.get(&(address, region))?).before)
    }

    /// The smallest span of a shelf with at least `len` bytes, and among equals the lowest.
    #[inline(always)]
    pub(super) fn best_fit_on(&self, shelf: usize, len: usize) -> Option<Found> {
        self.best_among(CANDIDATES, shelf, len)
    }

    #[inline(always)]
    fn best_among(&self, candidates: usize, shelf: usize, len: usize) -> Option<Found> {
        let mut bin = bin_of(len);
        loop {
            bin = self.bins.occupied_from(shelf, bin)?;
            let mut best = ((usize::MAX, usize::MAX), None);
            for id in self.bins.members(shelf, bin).take(candidates) {
                let span = &self.node(id).span;
                if span.len >= len && (span.len, span.start) < best.0 {
                    best = ((span.len, span.start), Some(Found(id)));
                }
            }
            if best.1.is_some() {
                return best.1;
            }
            bin += 1;
        }
    }

    /// The best fit of all shelves.
    pub(super) fn best_fit(&self, len: usize) -> Option<Found> {
        let fits = (0..SHELVES).filter_map(|shelf| {
            self.best_fit_on(shelf, len).or_else(|| self.best_among(LAST_CANDIDATES, shelf, len))
        });
        fits.min_by_key(|&found| self.get(found).len)
    }

    /// Carves the first `len` bytes of a span, or all if it has fewer.
    #[inline(always)]
    pub(super) fn carve(&mut self, Found(id): Found, len: usize) -> (Span, Ticket) {
        self.bins.leave(id);
        let node = &mut self.nodes[id as usize];
        let (front, before) = (node.span.cut_front(len), node.before);
        self.bytes -= front.len;
        if node.span.len == 0 {
            (node.span, node.is_free) = (front, false);
            return (front, Ticket(id));
        }
        self.bins.enter(id, node.span.shelf(), node.span.len);
        (front, Ticket(self.add_between(front, before, id)))
    }

    /// The free span that follows a carved span.
    pub(super) fn after(&self, ticket: Ticket) -> Option<Found> {
        self.if_free(self.node(ticket.0).after)
    }

    /// Takes back a carved span, as `span`, and joins it with its neighbours of the same shelf.
    #[inline(always)]
    pub(super) fn take_back(&mut self, Ticket(id): Ticket, mut span: Span) -> Found {
        self.bytes += span.len;
        let (Node { before, after, .. }, shelf) = (*self.node(id), span.shelf());
        if self.can_join(before, shelf) {
            span = self.unlink(before).join(span);
        }
        if self.can_join(after, shelf) {
            span = span.join(self.unlink(after));
        }
        let node = &mut self.nodes[id as usize];
        (node.span, node.is_free) = (span, true);
        self.bins.enter(id, shelf, span.len);
        Found(id)
    }

    /// Removes a carved span from the set, which splits its chain in two.
    pub(super) fn forget(&mut self, Ticket(id): Ticket) {
        let Node { span, before, after, .. } = *self.node(id);
        let (start, end) = ((span.start, span.region), (span.end(), span.region));
        if self.starts.remove(&start).is_none() {
            let edge = self.add_between(Span::unknown(span.start, 0, span.region), before, id);
            self.ends.insert(start, edge);
        } else {
            self.vacant.push(before);
        }
        if self.ends.remove(&end).is_none() {
            let edge = self.add_between(Span::unknown(span.end(), 0, span.region), id, after);
            self.starts.insert(end, edge);
        } else {
            self.vacant.push(after);
        }
        self.vacant.push(id);
        if self.starts.is_empty() {
            // The set is empty. Its tables may be sized for a peak that is long past, so they are
            // freed.
            *self = Self::default();
        }
    }

    /// Adds a span that is not in the set, as a carved one.
    pub(super) fn adopt(&mut self, span: Span) -> Ticket {
        let (start, end) = ((span.start, span.region), (span.end(), span.region));
        let id = self.add(span);
        let before = match self.ends.remove(&start) {
            Some(edge) => {
                self.vacant.push(edge);
                self.node(edge).before
            }
            None => self.add_edge(start, |ranges| &mut ranges.starts),
        };
        self.link(before, id);
        let after = match self.starts.remove(&end) {
            Some(edge) => {
                self.vacant.push(edge);
                self.node(edge).after
            }
            None => self.add_edge(end, |ranges| &mut ranges.ends),
        };
        self.link(id, after);
        Ticket(id)
    }

    /// Adds a free span that is not in the set. An empty one is ignored.
    pub(super) fn insert(&mut self, span: Span) {
        if span.len > 0 {
            let ticket = self.adopt(span);
            self.take_back(ticket, span);
        }
    }

    /// Takes out the first `len` bytes of a span, or all if it has fewer.
    pub(super) fn take_front(&mut self, found: Found, len: usize) -> Span {
        let (span, ticket) = self.carve(found, len);
        self.forget(ticket);
        span
    }

    pub(super) fn take(&mut self, found: Found) -> Span {
        self.take_front(found, usize::MAX)
    }

    /// Takes out the spans that `wanted` accepts.
    pub(super) fn take_all(&mut self, wanted: impl Fn(&Span) -> bool) -> Vec<Span> {
        let ids: Vec<Id> = self.free_ids().filter(|&id| wanted(&self.node(id).span)).collect();
        ids.into_iter().map(|id| self.take(Found(id))).collect()
    }

    /// Joins all free neighbours, whatever their shelves.
    pub(super) fn close_seams(&mut self) {
        if !std::mem::take(&mut self.may_have_seams) {
            return;
        }
        let is_first = |&id: &Id| !self.node(self.node(id).before).is_free;
        let firsts: Vec<Id> = self.free_ids().filter(is_first).collect();
        for id in firsts {
            self.bins.leave(id);
            let mut span = self.node(id).span;
            while let Some(Found(next)) = self.if_free(self.node(id).after) {
                span = span.join(self.unlink(next));
            }
            self.nodes[id as usize].span = span;
            self.bins.enter(id, span.shelf(), span.len);
        }
    }

    fn free_ids(&self) -> impl Iterator<Item = Id> {
        (0..SHELVES).flat_map(move |shelf| {
            let next = move |bin: &usize| self.bins.occupied_from(shelf, bin + 1);
            let bins = std::iter::successors(self.bins.occupied_from(shelf, 0), next);
            bins.flat_map(move |bin| self.bins.members(shelf, bin))
        })
    }

    #[inline(always)]
    fn node(&self, id: Id) -> &Node {
        &self.nodes[id as usize]
    }

    fn if_free(&self, id: Id) -> Option<Found> {
        self.node(id).is_free.then_some(Found(id))
    }

    #[inline(always)]
    fn can_join(&mut self, id: Id, shelf: usize) -> bool {
        let node = &self.nodes[id as usize];
        let is_alike = node.span.shelf() == shelf;
        self.may_have_seams |= node.is_free & !is_alike;
        node.is_free & is_alike
    }

    /// Takes a free span out of its chain, for its neighbour to join.
    #[inline(always)]
    fn unlink(&mut self, id: Id) -> Span {
        let Node { span, before, after, .. } = *self.node(id);
        self.bins.leave(id);
        self.link(before, after);
        self.vacant.push(id);
        span
    }

    #[inline(always)]
    fn link(&mut self, before: Id, after: Id) {
        self.nodes[before as usize].after = after;
        self.nodes[after as usize].before = before;
    }

    #[inline(always)]
    fn add(&mut self, span: Span) -> Id {
        let node = Node { span, before: 0, after: 0, is_free: false };
        let Some(id) = self.vacant.pop() else {
            self.nodes.push(node);
            self.bins.add_id();
            return (self.nodes.len() - 1) as Id;
        };
        self.nodes[id as usize] = node;
        id
    }

    #[inline(always)]
    fn add_between(&mut self, span: Span, before: Id, after: Id) -> Id {
        let id = self.add(span);
        self.link(before, id);
        self.link(id, after);
        id
    }

    fn add_edge(
        &mut self,
        at: (usize, usize),
        edges: fn(&mut Self) -> &mut BTreeMap<(usize, usize), Id>,
    ) -> Id {
        let edge = self.add(Span::unknown(at.0, 0, at.1));
        edges(self).insert(at, edge);
        edge
    }
}

#[cfg(test)]
mod tests {
    use pointer_core::Budget;
    use pointer_core::extend::cache::LastUser;

    use super::*;
    use crate::cuda::memory::span::ALIGN;

    #[test]
    fn spans_never_overlap_and_all_join_again() {
        const TOTAL: usize = 1 << 24;
        let (mut ranges, mut live) = (Ranges::default(), Vec::<(Span, Ticket)>::new());
        let users = ["a", "b", "c"].map(|name| {
            let _entered = Budget::root().child(name).enter();
            LastUser::current()
        });
        ranges.insert(Span::unknown(0, TOTAL, 0));
        ranges.insert(Span::unknown(TOTAL, TOTAL, 1));
        let mut state = 1u64;
        let mut random = |below: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % below
        };
        for _ in 0..20_000 {
            let len = (1 + random(400)) * ALIGN;
            let smallest = ranges.iter().map(|span| span.len).filter(|&it| it >= len).min();
            match ranges.best_fit(len).filter(|_| random(5) < 3) {
                Some(found) => {
                    assert!(
                        ranges.get(found).len <= smallest.unwrap() * 5 / 4
                            || smallest.unwrap() <= len * 17 / 16
                    );
                    let (span, ticket) = ranges.carve(found, len);
                    assert_eq!((span.len, span.region), (len, (span.end() - 1) / TOTAL));
                    assert!(
                        live.iter().all(|(it, _)| it.end() <= span.start || span.end() <= it.start)
                    );
                    live.push((Span { user: users[random(3)], ..span }, ticket));
                }
                None if live.is_empty() => {}
                None if random(50) == 0 => ranges.close_seams(),
                None => {
                    let (span, ticket) = live.swap_remove(random(live.len()));
                    if random(4) == 0 {
                        ranges.forget(ticket);
                        ranges.insert(span);
                    } else {
                        ranges.take_back(ticket, span);
                    }
                }
            }
        }
        live.into_iter().for_each(|(span, ticket)| _ = ranges.take_back(ticket, span));
        ranges.close_seams();
        assert_eq!(
            ranges.take_all(|_| true).iter().map(|span| span.len).collect::<Vec<_>>(),
            [TOTAL; 2]
        );
        assert!(ranges.nodes.is_empty());
    }
}
