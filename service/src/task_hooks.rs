//! Budgets that follow plain `tokio::spawn`, through hooks that tokio has under `--cfg tokio_unstable`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pointer_core::{Budget, EnteredBudget};
use tokio::runtime::Builder;
use tokio::task::Id;

/// So many tables that two workers seldom want the same.
const SHARDS: usize = 64;

thread_local! {
    /// One entry for each poll that is under way on this thread.
    static POLLING: RefCell<Vec<Option<EnteredBudget>>> = const { RefCell::new(Vec::new()) };
}

struct Budgets {
    hasher: RandomState,
    shards: [Mutex<HashMap<Id, Budget>>; SHARDS],
}

impl Budgets {
    fn near(&self, task: Id) -> MutexGuard<'_, HashMap<Id, Budget>> {
        let shard = &self.shards[self.hasher.hash_one(task) as usize % SHARDS];
        shard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes each task of the runtime keep the budget in which `tokio::spawn` was called.
///
/// It takes the builder's four hooks for tasks. A hook cannot end a task. So when such a task overdraws
/// its budget, the request that started it is stopped, and the task sees that as it would see the
/// client leave. The hooks do not cover `spawn_blocking`.
pub fn follow_tasks(runtime: &mut Builder) -> &mut Builder {
    let budgets = Arc::new(Budgets {
        hasher: RandomState::new(),
        shards: std::array::from_fn(|_| <_>::default()),
    });
    let [spawned, polled, ended] = [(); 3].map(|()| Arc::clone(&budgets));
    runtime
        .on_task_spawn(move |task| {
            let budget = Budget::current();
            if budget != Budget::root() {
                let _table_of_no_tenant = Budget::root().enter();
                spawned.near(task.id()).insert(task.id(), budget);
            }
        })
        .on_before_task_poll(move |task| {
            let budget = polled.near(task.id()).get(&task.id()).cloned();
            POLLING.with_borrow_mut(|polling| {
                polling.reserve(1);
                polling.push(budget.map(|budget| budget.enter()));
            });
        })
        .on_after_task_poll(|_| drop(POLLING.with_borrow_mut(Vec::pop)))
        .on_task_terminate(move |task| {
            let budget = ended.near(task.id()).remove(&task.id());
            drop(budget);
        })
}
