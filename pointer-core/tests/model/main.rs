//! Random operations, with stale handles and hostile values, compared with a simple model.
//!
//! `SEEDS=from..to` chooses other runs than the usual ones.

#![allow(unsafe_code)]

mod model;
mod operations;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use pointer_core::*;

use self::model::{BUDGETS, Handle, Model};
use self::operations::OPERATIONS;

const STEPS: usize = 400;

enum Guard {
    Read(OwnedReadGuard<u8>),
    Write(OwnedWriteGuard<u8>),
}

/// The real objects, each beside what the model says of it.
struct World {
    rng: Rng,
    model: Model,
    budgets: [Budget; BUDGETS],
    handles: Vec<(BytePointer, Handle)>,
    /// With its allocation and its offset there.
    guards: Vec<(Guard, usize, usize)>,
    /// With the allocations that it holds.
    scopes: Vec<(PointerScope, Vec<usize>)>,
    /// How often each allocation's deallocator has run.
    deallocations: Vec<(usize, Arc<AtomicUsize>)>,
    /// Handles to what only an explicit free ends.
    kept: Vec<BytePointer>,
}

impl World {
    fn new(seed: u64) -> Self {
        let parent = Budget::root().child("parent");
        Self {
            rng: Rng::with_seed(seed),
            model: Model::default(),
            budgets: [parent.clone(), parent.child("one"), parent.child("two")],
            handles: Vec::new(),
            guards: Vec::new(),
            scopes: Vec::new(),
            deallocations: Vec::new(),
            kept: Vec::new(),
        }
    }

    fn check(&mut self) {
        let handles = self.handles.iter().filter_map(|(_, handle)| handle.allocation);
        let guards = self.guards.iter().map(|(_, id, _)| *id);
        let members = self.scopes.iter().flat_map(|(_, members)| members).copied();
        self.model.settle(handles.chain(guards).chain(members));

        let model = &self.model;
        for (real, handle) in &self.handles {
            let address = if model.is_released(*handle) { 0 } else { handle.address };
            let count = model.counted(*handle).map_or(-1, |id| model.allocations[id].references);
            assert_eq!(
                (real.address(), real.position(), real.limit(), real.reference_count()),
                (address, handle.position, handle.limit, count)
            );
        }
        for (id, runs) in &self.deallocations {
            assert_eq!(runs.load(Relaxed), usize::from(model.allocations[*id].is_freed));
        }
        // Reading a budget takes back the threads' credit, so doing it always would hide that path.
        if let Some(budget) = self.budgets.get(self.rng.usize(..8 * BUDGETS)) {
            let at = self.budgets.iter().position(|other| other == budget).unwrap();
            let usage = budget.usage(MemoryKind::Host);
            let pending =
                model.total(at, |one| u64::from(one.is_released) * one.bytes.len() as u64);
            assert_eq!(
                (usage.used_bytes(), usage.pending_bytes(), usage.count()),
                (model.used(at), pending, model.total(at, |_| 1))
            );
        }
    }
}

/// Says where a run was when it failed.
struct Progress(u64, usize, &'static str);

impl Drop for Progress {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Self(seed, step, operation) = self;
            eprintln!("SEEDS={seed}..{} fails at step {step}: {operation}", *seed + 1);
        }
    }
}

#[test]
fn random_operations_match_the_model() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range");
    let mut successes = vec![0; OPERATIONS.len()];
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    for seed in seeds.clone() {
        set_track_call_sites(seed % 3 == 0);
        let mut world = World::new(seed);
        for step in 0..STEPS {
            let chosen = world.rng.usize(..OPERATIONS.len());
            let (name, operation) = OPERATIONS[chosen];
            let _progress = Progress(seed, step, name);
            successes[chosen] += usize::from(operation(&mut world).is_some());
            world.check();
        }
        let _progress = Progress(seed, STEPS, "the end");
        for mut pointer in std::mem::take(&mut world.kept) {
            pointer.deallocate();
            _ = free(&pointer);
        }
        let deallocations = std::mem::take(&mut world.deallocations);
        drop(world);
        assert!(deallocations.iter().all(|(_, runs)| runs.load(Relaxed) == 1));
        assert_eq!((total_bytes(), total_count()), (0, 0));
    }
    assert_eq!(fault_count(), 0);
    // A run in which an operation nearly always fails would prove little about it.
    for ((name, _), successes) in OPERATIONS.iter().zip(successes) {
        assert!(successes >= seeds.clone().count() / 10, "{name} worked {successes} times");
    }
}
