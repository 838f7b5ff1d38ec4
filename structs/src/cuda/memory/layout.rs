//! What the driver has handed out to a pool, and where the pool can map more.

use std::collections::BTreeMap;

use pointer_core::Result;

use super::driver::{Piece, reserve_addresses};
use super::ranges::{Found, Ranges};
use super::span::{PAGE, Span};
use crate::cuda::context::device::Device;

/// The most address ranges that a pool reserves. Each stream grows in a range of its own, or else
/// the streams' blocks would interleave and their free bytes could not join. If there are more
/// streams than ranges, they share.
const REGIONS: usize = 16;

#[derive(Default)]
pub(super) struct Layout {
    /// The pieces by their address, each with its region.
    pieces: BTreeMap<usize, (Piece, usize)>,
    /// Reserved addresses without pages.
    holes: Ranges,
    is_reserved: [bool; REGIONS],
    /// The other devices that can reach the pool's memory.
    pub(super) peers: Vec<Device>,
}

impl Layout {
    /// Takes reserved addresses at which to map pages for a span of `len` bytes.
    ///
    /// Free bytes that end where a hole starts count towards `len`, and `free_before` gives their
    /// number for an address and its region. The hole that needs the fewest new pages is chosen.
    pub(super) fn take_addresses(
        &mut self,
        device: Device,
        list_number: usize,
        len: usize,
        free_before: impl Fn(usize, usize) -> usize,
    ) -> Option<Span> {
        let own = list_number % REGIONS;
        if !self.is_reserved[own] {
            let (start, len) = reserve_addresses(device)?;
            self.holes.insert(Span::unknown(start, len, own));
            self.is_reserved[own] = true;
        }
        let choices = self.holes.iter().filter_map(|hole| {
            let free = free_before(hole.start, hole.region);
            let lacking = len.saturating_sub(free).max(1).next_multiple_of(PAGE);
            let serves = lacking <= hole.len && (free > 0 || hole.region == own);
            serves.then_some((lacking, hole.start, hole.region))
        });
        let (lacking, start, region) = choices.min()?;
        let hole: Found = self.holes.starting_at(start, region)?;
        Some(self.holes.take_front(hole, lacking))
    }

    /// Takes back reserved addresses at which no pages are mapped.
    pub(super) fn return_addresses(&mut self, addresses: Span) {
        self.holes.insert(addresses);
    }

    /// Records new pieces, and lets the peers reach them.
    pub(super) fn add(&mut self, pieces: Vec<Piece>, region: usize) -> Result<()> {
        let share = |piece: &Piece| self.peers.iter().try_for_each(|&peer| piece.share_with(peer));
        let shared = pieces.iter().try_for_each(share);
        self.pieces.extend(pieces.into_iter().map(|piece| (piece.start, (piece, region))));
        shared
    }

    pub(super) fn add_peer(&mut self, peer: Device) -> Result<()> {
        if !self.peers.contains(&peer) {
            self.pieces.values().try_for_each(|(piece, _)| piece.share_with(peer))?;
            self.peers.push(peer);
        }
        Ok(())
    }

    /// The pieces that lie wholly between two addresses, from the last to the first.
    pub(super) fn within(&self, start: usize, end: usize) -> impl Iterator<Item = &Piece> {
        let starting_there = self.pieces.range(start..end).rev().map(|(_, (piece, _))| piece);
        starting_there.filter(move |piece| piece.start + piece.len <= end)
    }

    pub(super) fn remove(&mut self, start: usize) -> Option<(Piece, usize)> {
        self.pieces.remove(&start)
    }
}
