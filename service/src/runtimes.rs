//! Keeps a tokio runtime answering while one of its workers waits for the overflow file.
//!
//! A worker that is held up may be the one that would poll for I/O next, while the others sleep. Any new
//! task wakes one of those, which then takes the polling over.

use std::sync::{Arc, Weak};

use pointer_core::extend::service::Global;
use tokio::runtime::Handle;

static RUNTIMES: Global<Vec<Weak<Handle>>> = Global::new(Vec::new(), Vec::clear);

/// Lists the current runtime, for as long as the result lives.
pub(crate) fn enrol() -> Option<Arc<Handle>> {
    let runtime = Arc::new(Handle::try_current().ok()?);
    let mut all = RUNTIMES.lock();
    all.retain(|it| it.strong_count() > 0);
    all.push(Arc::downgrade(&runtime));
    Some(runtime)
}

pub(crate) fn wake_a_worker() {
    let all: Vec<_> = RUNTIMES.lock().iter().filter_map(Weak::upgrade).collect();
    all.iter().for_each(|runtime| drop(runtime.spawn(async {})));
}
