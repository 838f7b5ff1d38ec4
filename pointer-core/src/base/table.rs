//! Tables of records that are found by a small id. An id fits where a pointer does not: in a
//! receipt, or in the tag after a heap allocation.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::counter::Counter;
use super::sync::const_fn;

/// Hands out the numbers from 1 up, and takes them back for reuse, without a lock.
pub(crate) struct Ids {
    /// The head of a linked list of free ids. The low 32 bits are the first id, or 0 for none.
    ///
    /// The high 32 bits count the changes, against the ABA problem. While one thread is between
    /// reading and replacing the word, others may take the first id and give it back. Without the
    /// count, that thread's compare-and-swap would succeed, and store an outdated next id.
    first_free: Counter,
    highest: Counter,
}

impl Ids {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { first_free: Counter::new(0), highest: Counter::new(0) }
        }
    }

    /// An unused id up to `most`. `link(id)` is the cell in which a free `id` stores the next free
    /// id.
    pub(crate) fn take<'a>(
        &self,
        most: u32,
        link: impl Fn(u32) -> Option<&'a AtomicU32>,
    ) -> Option<u32> {
        let pop = |word| Some(Self::with_first(word, link(word as u32)?.load(Relaxed)));
        let grow = |highest| (highest < u64::from(most)).then_some(highest + 1);
        let reused = self.first_free.update(|word| if word as u32 == 0 { None } else { pop(word) });
        reused.or_else(|| Some(self.highest.update(grow)? + 1)).map(|id| id as u32)
    }

    pub(crate) fn give_back(&self, id: u32, link: &AtomicU32) {
        self.first_free.update(|word| {
            link.store(word as u32, Relaxed);
            Some(Self::with_first(word, id))
        });
    }

    /// The highest id that was ever handed out.
    pub(crate) fn highest(&self) -> u32 {
        self.highest.get() as u32
    }

    fn with_first(word: u64, first: u32) -> u64 {
        (word >> 32).wrapping_add(1) << 32 | u64::from(first)
    }
}

/// A growing array whose records never move and are never freed, only used again. So any thread may
/// look up any id without a lock. At worst, a wrong id finds a wrong record, or none.
pub(crate) struct Table<T, const SEGMENT_LEN: usize, const SEGMENTS: usize> {
    /// Each record, with the cell that links its id into the list of free ids.
    segments: [OnceBox<Vec<(T, AtomicU32)>>; SEGMENTS],
    ids: Ids,
}

impl<T: Default, const SEGMENT_LEN: usize, const SEGMENTS: usize> Table<T, SEGMENT_LEN, SEGMENTS> {
    const_fn! {
        pub(crate) fn new() -> Self {
            let table = Self { segments: [const { OnceBox::new() }; SEGMENTS], ids: Ids::new() };
            // Make the first segment before any thread starts, because loom does not see the
            // synchronisation inside a `OnceBox`.
            #[cfg(loom)]
            table.add_segment(0);
            table
        }
    }

    /// An unused id and its record, which is as its last user left it. `None` if the table is full.
    pub(crate) fn take(&self) -> Option<(u32, &T)> {
        let id =
            self.ids.take((SEGMENT_LEN * SEGMENTS - 1) as u32, |id| Some(&self.place(id)?.1))?;
        self.add_segment(id as usize / SEGMENT_LEN);
        Some((id, self.get(id)?))
    }

    /// Lets `id` be taken again. This allocates nothing.
    pub(crate) fn give_back(&self, id: u32) {
        if let Some((_, link)) = self.place(id) {
            self.ids.give_back(id, link);
        }
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<&T> {
        Some(&self.place(id)?.0)
    }

    pub(crate) fn has_free_ids(&self) -> bool {
        self.ids.first_free.get() as u32 != 0
    }

    pub(crate) fn highest_id(&self) -> u32 {
        self.ids.highest()
    }

    #[inline]
    fn place(&self, id: u32) -> Option<&(T, AtomicU32)> {
        self.segments.get(id as usize / SEGMENT_LEN)?.get()?.get(id as usize % SEGMENT_LEN)
    }

    fn add_segment(&self, at: usize) {
        self.segments[at]
            .get_or_init(|| Box::new((0..SEGMENT_LEN).map(|_| <_>::default()).collect()));
    }
}
