//! What the runtime should do, with vectors and plain counters.

use std::collections::BTreeMap;
use std::ops::Range;

use pointer_core::ErrorKind::{self, *};

pub type Expected<T> = Result<T, ErrorKind>;

/// Budget 0 is the parent of the others.
pub const BUDGETS: usize = 3;

#[derive(Default)]
pub struct Allocation {
    pub base: usize,
    pub bytes: Vec<u8>,
    pub budget: Option<usize>,
    pub references: i32,
    pub readers: usize,
    pub has_writer: bool,
    pub is_manual: bool,
    /// It outlives its last handle.
    pub is_kept: bool,
    pub is_released: bool,
    pub is_freed: bool,
    /// The target of each pointer field.
    pub links: BTreeMap<usize, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Owner,
    View,
    NonOwning,
}

#[derive(Clone, Copy, Debug)]
pub struct Handle {
    pub allocation: Option<usize>,
    pub address: usize,
    pub position: usize,
    pub limit: usize,
    pub role: Role,
}

impl Handle {
    pub fn non_owning(allocation: Option<usize>, address: usize) -> Self {
        Self { allocation, address, position: 0, limit: 0, role: Role::NonOwning }
    }
}

#[derive(Default)]
pub struct Model {
    pub allocations: Vec<Allocation>,
    pub limits: [Option<u64>; BUDGETS],
}

impl Model {
    /// The sum of `measure` over what is charged to a budget or below it.
    pub fn total(&self, budget: usize, measure: impl Fn(&Allocation) -> u64) -> u64 {
        let is_charged =
            |one: &&Allocation| one.budget.is_some_and(|own| budget == 0 || own == budget);
        self.allocations.iter().filter(is_charged).map(measure).sum()
    }

    pub fn used(&self, budget: usize) -> u64 {
        self.total(budget, |one| one.bytes.len() as u64)
    }

    pub fn has_room(&self, budget: usize, bytes: usize) -> bool {
        let room = self.limits[budget].map(|limit| limit.saturating_sub(self.used(budget)));
        room.is_none_or(|room| bytes as u64 <= room)
    }

    pub fn is_released(&self, handle: Handle) -> bool {
        handle.allocation.is_some_and(|id| self.allocations[id].is_released)
    }

    /// The allocation, if the handle shares its count and it is not released.
    pub fn counted(&self, handle: Handle) -> Option<usize> {
        handle.allocation.filter(|_| handle.role != Role::NonOwning && !self.is_released(handle))
    }

    pub fn release_reference(&mut self, id: usize) -> bool {
        let allocation = &mut self.allocations[id];
        allocation.references -= 1;
        let releases = !allocation.is_released && allocation.references <= 0;
        allocation.is_released |= releases;
        releases
    }

    /// Where `len` bytes lie that start `index` elements of `size` bytes after the position.
    pub fn locate(
        &self,
        handle: Handle,
        size: usize,
        index: i128,
        len: u128,
    ) -> Expected<(usize, Range<usize>)> {
        let id = match handle.allocation {
            _ if self.is_released(handle) => return Err(Released),
            _ if handle.address == 0 => return Err(NullPointer),
            allocation => allocation.ok_or(Inaccessible)?,
        };
        let Allocation { base, bytes, .. } = &self.allocations[id];
        let offset = index.saturating_add(handle.position as i128).saturating_mul(size as i128);
        let start = u128::try_from(offset.saturating_add((handle.address - base) as i128));
        match start.ok().filter(|start| start + len <= bytes.len() as u128) {
            Some(start) => Ok((id, start as usize..(start + len) as usize)),
            None => Err(OutOfBounds),
        }
    }

    /// Like `locate`, but the bytes must also be free of conflicting guards.
    pub fn access(
        &self,
        handle: Handle,
        (size, index, len): (usize, i128, u128),
        writes: bool,
    ) -> Expected<(usize, Range<usize>)> {
        let (id, range) = self.locate(handle, size, index, len)?;
        let Allocation { has_writer, readers, .. } = self.allocations[id];
        if has_writer || (writes && readers > 0) { Err(Borrowed) } else { Ok((id, range)) }
    }

    /// `access` from the position to the limit.
    pub fn window(
        &self,
        handle: Handle,
        size: usize,
        writes: bool,
    ) -> Expected<(usize, Range<usize>)> {
        let len = handle.limit.checked_sub(handle.position).ok_or(InvalidArgument)?;
        self.access(handle, (size, 0, len as u128 * size as u128), writes)
    }

    /// Writes bytes, and forgets the pointer fields that they touch.
    pub fn overwrite(&mut self, id: usize, at: usize, bytes: &[u8]) {
        let (allocation, end) = (&mut self.allocations[id], at + bytes.len());
        allocation.bytes[at..end].copy_from_slice(bytes);
        allocation.links.retain(|&field, _| bytes.is_empty() || field + 8 <= at || field >= end);
    }

    /// Frees what is released and unguarded, and what neither `held` nor a pointer field reaches.
    /// Fields never point to a newer allocation, so one pass from the newest is enough.
    pub fn settle(&mut self, held: impl Iterator<Item = usize>) {
        let mut is_reached = vec![false; self.allocations.len()];
        held.for_each(|id| is_reached[id] = true);
        for (id, one) in self.allocations.iter_mut().enumerate().rev() {
            let is_guarded = one.has_writer || one.readers > 0;
            if (one.is_released && !is_guarded) || !(is_reached[id] || one.is_kept) {
                (one.is_freed, one.budget) = (true, None);
                one.links.clear();
            }
            one.links.values().for_each(|&target| is_reached[target] = true);
        }
    }
}
