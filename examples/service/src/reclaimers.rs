//! Reclaimers on demand, to try the governor on.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use natptr::prelude::*;

use crate::leaks::planted;
use crate::rejection::Answer;

const ENTRY_BYTES: usize = 1 << 10;
const ENTRIES_PER_TENANT: usize = 4;
const EVICTIONS: u32 = 20_000;

pub fn routes() -> Router {
    Router::new()
        .route("/reclaimers/slow", post(async || plant_a_slow_one()))
        .route("/reclaimers/{tenants}", post(async |Path(tenants)| time_evictions(tenants)))
}

fn plant_a_slow_one() {
    let reclaim = |_: &_| {
        std::thread::sleep(Duration::from_secs(1));
        0
    };
    planted().push(Box::new(Budget::root().add_reclaimer(reclaim)));
}

/// Gives each tenant a cache with a reclaimer, under one limit that is full. The answer is the
/// nanoseconds that an insert then takes.
fn time_evictions(tenants: usize) -> Answer {
    let all = Budget::root().child("caches");
    all.set_limit(Some((tenants * ENTRIES_PER_TENANT * ENTRY_BYTES) as u64));
    let cache = |_| {
        let (budget, entries) =
            (all.child("cache"), Arc::new(Mutex::new(Vec::<BytePointer>::new())));
        let evicted = Arc::clone(&entries);
        let evict = move |_: &_| {
            evicted.lock().map_or(0, |mut it| it.pop().map_or(0, |it| it.capacity() as u64))
        };
        (budget.add_reclaimer(evict), budget, entries)
    };
    let caches: Vec<_> = (0..tenants).map(cache).collect();
    let mut inserts = caches.iter().cycle().map(|(_, budget, entries)| {
        BytePointer::new_in(ENTRY_BYTES, budget)
            .map(|entry| _ = entries.lock().map(|mut it| it.push(entry)))
    });
    inserts.by_ref().take(tenants * ENTRIES_PER_TENANT).collect::<natptr::Result<()>>()?;
    let start = Instant::now();
    inserts.take(EVICTIONS as usize).collect::<natptr::Result<()>>()?;
    Ok(format!("{}\n", (start.elapsed() / EVICTIONS).as_nanos()))
}
