//! Each operation acts on the runtime and on the model, and compares the two outcomes.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pointer_core::ErrorKind::*;
use pointer_core::*;

use crate::model::{Allocation, BUDGETS, Expected, Handle, Role};
use crate::{Guard, World};

/// `None` if it was refused, as the model expected, or if there was nothing to act on.
type Operation = fn(&mut World) -> Option<()>;

macro_rules! operations {
    ($($operation:expr),*) => { &[$((stringify!($operation), $operation)),*] };
}

pub const OPERATIONS: &[(&str, Operation)] = operations![
    allocate,
    allocate,
    allocate,
    allocate,
    malloc,
    realloc,
    free,
    view,
    drop_handle,
    drop_handle,
    move_window,
    get::<1>,
    get::<12>,
    put::<1>,
    put::<5>,
    fill,
    copy,
    copy,
    link,
    link,
    follow,
    follow,
    open_guard,
    close_guard,
    close_guard,
    retain,
    close,
    deallocate,
    untrack,
    move_to,
    set_limit,
    open_scope,
    attach,
    close_scope
];

const MAX_HANDLES: usize = 10;

/// Checks that both succeeded, or that both failed in the same way.
#[track_caller]
fn agree<R, E: Debug>(real: Result<R>, expected: Expected<E>) -> Option<(R, E)> {
    match (real, expected) {
        (Ok(real), Ok(expected)) => Some((real, expected)),
        (Err(real), Err(expected)) if real.kind() == expected => None,
        (real, expected) => panic!("expected {expected:?}, got {:?}", real.map(drop)),
    }
}

impl World {
    /// Usually small, else one that overflows somewhere or is just past a boundary.
    fn number(&mut self) -> i128 {
        let edges = [0, 256, 1 << 32, 1 << 61, 1 << 63, 1 << 64, -1 << 63, -1 << 64, i128::MAX - 1];
        match self.rng.u8(..10) {
            0 => self.rng.choice(edges).unwrap() + self.rng.i128(-1..=1),
            1 | 2 => self.rng.i128(-20..300),
            _ => self.rng.i128(0..3),
        }
    }

    fn size(&mut self) -> usize {
        let sizes = [0..20, 8..64, 8..64, 250..262, 0..5000];
        let chosen = self.rng.choice(sizes).unwrap();
        self.rng.usize(chosen)
    }

    /// Favours the newest handles, which are the likeliest to be live.
    fn index(&mut self) -> Option<usize> {
        let count = self.handles.len();
        Some(self.rng.choice(0..count)?.max(self.rng.usize(..count)))
    }

    fn pick(&mut self) -> Option<(BytePointer, Handle)> {
        self.index().map(|at| self.handles[at].clone())
    }

    fn add_handle(&mut self, real: BytePointer, handle: Handle) -> Option<()> {
        if self.handles.len() == MAX_HANDLES {
            self.handles.remove(0);
        }
        self.handles.push((real, handle));
        Some(())
    }

    fn add_manual(&mut self, real: Pointer, allocation: Allocation) -> Option<()> {
        let (id, base) = (self.model.allocations.len(), real.address());
        self.model.allocations.push(Allocation {
            base,
            is_manual: true,
            is_kept: true,
            ..allocation
        });
        self.kept.push(real.cast());
        self.add_handle(real.cast(), Handle::non_owning(Some(id), base))
    }

    /// What C would be given for a handle.
    fn current_address(&self, handle: Handle) -> Expected<usize> {
        match handle.allocation {
            _ if handle.address == 0 => Ok(0),
            None => handle.address.checked_add(handle.position).ok_or(OutOfBounds),
            Some(_) => self.model.locate(handle, 1, 0, 0).map(|_| handle.address + handle.position),
        }
    }

    /// The allocation that `free` and `realloc` would take a handle to mean.
    fn manual(&self, handle: Handle) -> Expected<Option<usize>> {
        let address = self.current_address(handle)?;
        let starts = |&id: &usize| {
            self.model.allocations[id].is_manual && self.model.allocations[id].base == address
        };
        (address != 0).then(|| handle.allocation.filter(starts).ok_or(InvalidArgument)).transpose()
    }
}

fn allocate(world: &mut World) -> Option<()> {
    let (len, budget) = (world.size(), world.rng.usize(..BUDGETS));
    let (id, runs) = (world.model.allocations.len(), Arc::new(AtomicUsize::new(0)));
    let (_entered, way) = (world.budgets[budget].enter(), world.rng.u8(..5));
    let real = match way {
        0 => BytePointer::new_aligned(len, 1 << world.rng.u32(..13)),
        1 => BytePointer::from_vec(vec![0; len].into_boxed_slice()),
        2 => {
            let (mut bytes, runs) = (vec![0_u8; len], Arc::clone(&runs));
            let mut bare = BytePointer::from_ptr(bytes.as_mut_ptr());
            bare.set_capacity(len);
            let free = move || drop((bytes, runs.fetch_add(1, Relaxed)));
            // SAFETY: the bytes live in the deallocator, which does not touch them.
            unsafe { bare.with_deallocator(CustomDeallocator::new(free)) }
        }
        _ => BytePointer::new(len),
    };
    let fits = world.model.has_room(budget, len) && world.model.has_room(0, len);
    assert_eq!(runs.load(Relaxed), usize::from(way == 2 && !fits));
    let (real, ()) = agree(real, fits.then_some(()).ok_or(LimitExceeded))?;
    world.deallocations.extend((way == 2).then_some((id, runs)));
    let references = world.scopes.last_mut().map(|(_, members)| members.push(id)).is_some().into();
    let (base, bytes, budget) = (real.address(), vec![0; len], Some(budget));
    world.model.allocations.push(Allocation {
        base,
        bytes,
        budget,
        references,
        ..Default::default()
    });
    let handle = Handle { limit: len, role: Role::Owner, ..Handle::non_owning(Some(id), base) };
    world.add_handle(real, handle)
}

fn malloc(world: &mut World) -> Option<()> {
    let bytes = vec![0; world.size()];
    world.add_manual(
        pointer_core::malloc(bytes.len()).unwrap(),
        Allocation { bytes, ..Default::default() },
    )
}

fn realloc(world: &mut World) -> Option<()> {
    let ((real, handle), len) = (world.pick()?, world.size());
    let expected = world.manual(handle).and_then(|id| {
        id.map(|_| world.model.access(handle, (1, 0, 0), true).map(|(id, _)| id)).transpose()
    });
    let (real, old) = agree(pointer_core::realloc(&real, len), expected)?;
    let (mut new, new_id) = (Allocation::default(), world.model.allocations.len());
    if let Some(id) = old {
        let old = &mut world.model.allocations[id];
        old.is_released = true;
        new.bytes = old.bytes.clone();
        let whole = old.links.iter().filter(|&(at, _)| at + 8 <= len);
        new.links = whole.map(|(&at, &to)| (at, if to == id { new_id } else { to })).collect();
    }
    new.bytes.resize(len, 0);
    world.add_manual(real, new)
}

fn free(world: &mut World) -> Option<()> {
    let (real, handle) = world.pick()?;
    let ((), id) = agree(pointer_core::free(&real), world.manual(handle))?;
    world.model.allocations[id?].is_released = true;
    Some(())
}

fn view(world: &mut World) -> Option<()> {
    let ((real, handle), count) = (world.pick()?, world.number());
    let moved = count.saturating_add(handle.address as i128);
    let expected = match handle.allocation {
        _ if count == 0 => Ok(()),
        None if handle.address != 0 => usize::try_from(moved).map(drop).map_err(|_| OutOfBounds),
        _ => world.model.locate(Handle { position: 0, ..handle }, 1, count, 0).map(drop),
    };
    let (real, ()) = agree(real.get_pointer(count), expected)?;
    let limit = (handle.limit as i128 - count).clamp(0, usize::MAX as i128) as usize;
    let role = if handle.role == Role::Owner { Role::View } else { handle.role };
    world.add_handle(real, Handle { address: moved as usize, limit, role, ..handle })
}

fn drop_handle(world: &mut World) -> Option<()> {
    let at = world.rng.choice(0..world.handles.len())?;
    world.handles.remove(at);
    Some(())
}

fn move_window(world: &mut World) -> Option<()> {
    let (at, number) = (world.index()?, world.number());
    let ((real, handle), clamped) =
        (&mut world.handles[at], number.try_into().unwrap_or(usize::MAX));
    match world.rng.u8(..10) {
        0 => (handle.address, ()) = (0, real.set_null()),
        1 | 2 => (handle.limit, _) = (clamped, real.set_limit(clamped)),
        3 | 4 => (handle.limit, _) = (clamped, real.set_capacity(clamped)),
        _ => (handle.position, _) = (clamped, real.set_position(number)),
    }
    Some(())
}

fn get<const SIZE: usize>(world: &mut World) -> Option<()> {
    let ((real, handle), index) = (world.pick()?, world.number());
    let expected = world.model.access(handle, (SIZE, index, SIZE as u128), false);
    let (value, (id, range)) = agree(real.cast::<Pointer<[u8; SIZE]>>().get(index), expected)?;
    assert_eq!(value, world.model.allocations[id].bytes[range]);
    Some(())
}

fn put<const SIZE: usize>(world: &mut World) -> Option<()> {
    let ((real, handle), index) = (world.pick()?, world.number());
    let value: [u8; SIZE] = std::array::from_fn(|_| world.rng.u8(..));
    let expected = world.model.access(handle, (SIZE, index, SIZE as u128), true);
    let (_, (id, range)) = agree(real.cast::<Pointer<[u8; SIZE]>>().put(index, value), expected)?;
    world.model.allocations[id].bytes[range].copy_from_slice(&value);
    Some(())
}

fn fill(world: &mut World) -> Option<()> {
    let ((real, handle), byte) = (world.pick()?, world.rng.u8(..));
    let expected = if handle.limit == 0 {
        let len = world.model.locate(handle, 1, 0, 1).is_ok().into();
        world.model.access(handle, (1, 0, len), true)
    } else {
        world.model.window(handle, 1, true)
    };
    let (_, (id, range)) = agree(real.fill(byte), expected)?;
    world.model.overwrite(id, range.start, &vec![byte; range.len()]);
    Some(())
}

fn copy(world: &mut World) -> Option<()> {
    let ((target, to), (source, from)) = (world.pick()?, world.pick()?);
    let len = (world.number() as usize).wrapping_mul(8);
    let reach = |handle, writes| world.model.access(handle, (1, 0, len as u128), writes);
    let (Ok((to, at)), Ok((from, range))) = (reach(to, true), reach(from, false)) else {
        assert!(memmove(&target, &source, len).is_err());
        return None;
    };
    let Allocation { bytes, links, .. } = &world.model.allocations[from];
    let whole = links.range(range.clone()).filter(|&(field, _)| field + 8 <= range.end);
    let links: Vec<_> = whole.map(|(field, &id)| (field - range.start + at.start, id)).collect();
    // That could close a cycle, which nothing would free.
    links.iter().all(|&(_, id)| id <= to).then_some(())?;
    memmove(&target, &source, len).unwrap();
    let bytes = bytes[range].to_vec();
    world.model.overwrite(to, at.start, &bytes);
    world.model.allocations[to].links.extend(links);
    Some(())
}

fn link(world: &mut World) -> Option<()> {
    let mut pair = [world.pick()?, world.pick()?];
    pair.sort_by_key(|(_, handle)| handle.allocation);
    let ([(target, to), (holder, from)], index) = (pair, world.number());
    let address = if world.model.is_released(to) { Ok(0) } else { world.current_address(to) };
    let real = holder.cast::<PointerPointer>().put(index, &target).map(drop);
    let (Ok((id, field)), Ok(address)) = (world.model.access(from, (8, index, 8), true), address)
    else {
        assert!(real.is_err());
        return None;
    };
    real.unwrap();
    world.model.overwrite(id, field.start, &address.to_ne_bytes());
    let kept = to.allocation.filter(|_| address != 0);
    world.model.allocations[id].links.extend(kept.map(|kept| (field.start, kept)));
    Some(())
}

fn follow(world: &mut World) -> Option<()> {
    let ((holder, handle), index) = (world.pick()?, world.number());
    let expected = world.model.access(handle, (8, index, 8), false);
    let (real, (id, field)) = agree(holder.cast::<PointerPointer>().get_as(index), expected)?;
    let holder = &world.model.allocations[id];
    let address = usize::from_ne_bytes(holder.bytes[field.clone()].try_into().unwrap());
    let target = holder.links.get(&field.start).copied().filter(|&target| {
        let Allocation { base, bytes, .. } = &world.model.allocations[target];
        (*base..=base + bytes.len()).contains(&address)
    });
    world.add_handle(real, Handle::non_owning(target, address));
    target.map(drop)
}

fn open_guard(world: &mut World) -> Option<()> {
    let ((real, handle), writes) = (world.pick()?, world.rng.bool());
    let guard = if writes {
        real.write_owned().map(Guard::Write)
    } else {
        real.read_owned().map(Guard::Read)
    };
    let (guard, (id, range)) = agree(guard, world.model.window(handle, 1, writes))?;
    let allocation = &mut world.model.allocations[id];
    allocation.has_writer = writes;
    allocation.readers += usize::from(!writes);
    world.guards.push((guard, id, range.start));
    Some(())
}

fn close_guard(world: &mut World) -> Option<()> {
    let at = world.rng.choice(0..world.guards.len() + 2).filter(|&at| at < world.guards.len())?;
    let (guard, id, start) = world.guards.remove(at);
    let allocation = &mut world.model.allocations[id];
    match guard {
        Guard::Read(guard) => {
            assert_eq!(*guard, allocation.bytes[start..][..guard.len()]);
            allocation.readers -= 1;
        }
        Guard::Write(mut guard) => {
            let bytes = &mut allocation.bytes[start..][..guard.len()];
            assert_eq!(*guard, *bytes);
            world.rng.fill(bytes);
            guard.copy_from_slice(bytes);
            allocation.has_writer = false;
        }
    }
    Some(())
}

fn retain(world: &mut World) -> Option<()> {
    let (real, handle) = world.pick()?;
    real.retain_reference();
    world.model.counted(handle).map(|id| world.model.allocations[id].references += 1)
}

fn close(world: &mut World) -> Option<()> {
    let (real, handle) = world.pick()?;
    let releases = world.model.counted(handle).map(|id| world.model.release_reference(id));
    assert_eq!(real.release_reference(), releases == Some(true));
    releases.map(drop)
}

fn deallocate(world: &mut World) -> Option<()> {
    let (mut real, handle) = world.pick()?;
    real.try_deallocate().unwrap();
    world.model.counted(handle).map(|id| world.model.allocations[id].is_released = true)
}

fn untrack(world: &mut World) -> Option<()> {
    let (real, handle) = world.pick().filter(|_| world.rng.u8(..4) == 0)?;
    real.untrack();
    let id = world.model.counted(handle).filter(|_| handle.role == Role::Owner)?;
    let allocation = &mut world.model.allocations[id];
    (allocation.is_kept, allocation.budget) = (true, None);
    world.kept.push(real);
    Some(())
}

fn move_to(world: &mut World) -> Option<()> {
    let ((real, handle), to) = (world.pick()?, world.rng.usize(..BUDGETS));
    let model = &world.model;
    let expected = model.locate(Handle { position: 0, ..handle }, 1, 0, 0).and_then(|(id, _)| {
        let Allocation { budget, bytes, .. } = &model.allocations[id];
        let from = budget.ok_or(InvalidArgument)?;
        (to == 0 || to == from || model.has_room(to, bytes.len()))
            .then_some(id)
            .ok_or(LimitExceeded)
    });
    let ((), id) = agree(real.move_to(&world.budgets[to]), expected)?;
    world.model.allocations[id].budget = Some(to);
    Some(())
}

/// Sets a limit near the bytes in use, where being off by one shows.
fn set_limit(world: &mut World) -> Option<()> {
    let budget = world.rng.usize(..BUDGETS);
    let near = (world.model.used(budget) + world.size() as u64).saturating_sub(10);
    let limit = world.rng.choice([None, Some(u64::MAX), Some(near), Some(near + 600)])?;
    world.budgets[budget].set_limit(limit);
    world.model.limits[budget] = limit;
    Some(())
}

fn open_scope(world: &mut World) -> Option<()> {
    (world.scopes.len() < 3).then(|| world.scopes.push((PointerScope::open(), Vec::new())))
}

fn attach(world: &mut World) -> Option<()> {
    let ((real, handle), at) = (world.pick()?, world.rng.choice(0..world.scopes.len())?);
    let (scope, members) = &mut world.scopes[at];
    scope.attach(&real).unwrap();
    let id = world.model.counted(handle)?;
    world.model.allocations[id].references += 1;
    members.push(id);
    Some(())
}

fn close_scope(world: &mut World) -> Option<()> {
    let at = world.rng.choice(0..world.scopes.len())?;
    let (scope, members) = world.scopes.remove(at);
    match world.rng.u8(..4) {
        0 => _ = scope.extend(),
        1 => {
            scope.deallocate();
            members.into_iter().for_each(|id| world.model.allocations[id].is_released = true);
        }
        _ => members.into_iter().for_each(|id| _ = world.model.release_reference(id)),
    }
    Some(())
}
