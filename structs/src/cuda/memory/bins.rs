//! Finds free spans by their size in constant time.
//!
//! A *bin* is a linked list of spans of about the same size. Each doubling of the size has sixteen
//! bins, and bitmaps tell which bins have spans. Each shelf has its own set of bins, so that a
//! budget finds its own spans first.

use super::span::{ALIGN, SHELVES};

const BIN_BITS: u32 = 4;
const WORDS: usize = 16;

/// The index of a span's node in `Ranges`.
pub(super) type Id = u32;
const NONE: Id = Id::MAX;

#[derive(Clone, Copy, Default)]
struct Link {
    newer: Id,
    older: Id,
    /// Which list the span is in, as `bin * SHELVES + shelf`.
    list: u32,
}

/// Which bins of one shelf have spans.
#[derive(Clone, Copy, Default)]
struct Occupied {
    /// One bit for each word of `bins` that is not zero.
    words: u16,
    /// One bit for each bin.
    bins: [u64; WORDS],
}

#[derive(Default)]
pub(super) struct Bins {
    /// The newest span of each list.
    heads: Vec<Id>,
    links: Vec<Link>,
    occupied: [Occupied; SHELVES],
}

#[inline(always)]
pub(super) fn bin_of(len: usize) -> usize {
    let units = len / ALIGN;
    let step = (units | 1 << BIN_BITS).ilog2() - BIN_BITS;
    ((step as usize) << BIN_BITS) + (units >> step)
}

impl Bins {
    /// Makes space for the next id.
    pub(super) fn add_id(&mut self) {
        self.links.push(Link::default());
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, id: Id, shelf: usize, len: usize) {
        let bin = bin_of(len);
        let list = bin * SHELVES + shelf;
        if list >= self.heads.len() {
            self.heads.resize(list + 1, NONE);
        }
        let older = std::mem::replace(&mut self.heads[list], id);
        self.links[id as usize] = Link { newer: NONE, older, list: list as u32 };
        if let Some(older) = self.links.get_mut(older as usize) {
            older.newer = id;
        }
        let occupied = &mut self.occupied[shelf % SHELVES];
        occupied.bins[bin / 64 % WORDS] |= 1 << (bin % 64);
        occupied.words |= 1 << (bin / 64 % WORDS);
    }

    #[inline(always)]
    pub(super) fn leave(&mut self, id: Id) {
        let Link { newer, older, list } = self.links[id as usize];
        if let Some(older) = self.links.get_mut(older as usize) {
            older.newer = newer;
        }
        if let Some(newer) = self.links.get_mut(newer as usize) {
            return newer.older = older;
        }
        self.heads[list as usize] = older;
        let (bin, occupied) =
            (list as usize / SHELVES, &mut self.occupied[list as usize % SHELVES]);
        let word = &mut occupied.bins[bin / 64 % WORDS];
        *word &= !(u64::from(older == NONE) << (bin % 64));
        occupied.words &= !(u16::from(*word == 0) << (bin / 64 % WORDS));
    }

    /// The first bin from `bin` on that has spans.
    #[inline(always)]
    pub(super) fn occupied_from(&self, shelf: usize, bin: usize) -> Option<usize> {
        let (occupied, word) = (&self.occupied[shelf % SHELVES], bin / 64 % WORDS);
        let in_word = occupied.bins[word] & (u64::MAX << (bin % 64));
        if in_word != 0 {
            return Some(word * 64 + in_word.trailing_zeros() as usize);
        }
        let word = (occupied.words & (!1 << word)).trailing_zeros() as usize;
        occupied.bins.get(word).map(|bins| word * 64 + bins.trailing_zeros() as usize)
    }

    /// The spans in a bin, newest first. The bin must not be empty.
    #[inline(always)]
    pub(super) fn members(&self, shelf: usize, bin: usize) -> impl Iterator<Item = Id> {
        let mut next = self.heads[bin * SHELVES + shelf];
        std::iter::from_fn(move || {
            let older = self.links.get(next as usize)?.older;
            Some(std::mem::replace(&mut next, older))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_grow_with_the_size() {
        let sizes = (0..100_000).map(|units| units * ALIGN).chain([1 << 40, usize::MAX]);
        let bins: Vec<usize> = sizes.map(bin_of).collect();
        assert!(bins.is_sorted() && bins[bins.len() - 1] < WORDS * 64 - 1);
    }
}
