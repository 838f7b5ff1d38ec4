//! Runs Java's collector before a budget refuses.
//!
//! JavaCPP programs leave many pointers for the collector to free, but a shortage of native memory
//! does not make the collector run. JavaCPP therefore collects before it fails an allocation, and
//! the same must happen for the pointers that Java got from Rust.

use std::sync::OnceLock;
use std::time::Duration;

use jni::{jni_sig, jni_str};
use natptr::{Budget, Pressure, Reclaimer};

use crate::attach::call_java;
use crate::shares::shares;

/// JavaCPP's deallocator thread frees collected pointers a little later. `collect` waits for that
/// in up to `PAUSES` pauses of this length.
const PAUSE: Duration = Duration::from_millis(2);
const PAUSES: usize = 50;

/// Set once Java has been given a pointer, unless the program has turned off pointer collection.
static FOR_ROOT: OnceLock<Reclaimer> = OnceLock::new();

pub(crate) fn enable() {
    FOR_ROOT.get_or_init(|| {
        Budget::root().add_reclaimer(|pressure| collect(&Budget::root(), pressure))
    });
}

/// Makes `budget` run the collector before it refuses a request of the calling thread. Each thread
/// that opens the budget adds such a reclaimer for itself.
pub(crate) fn enable_for(budget: &Budget) -> Reclaimer {
    let (full, opener) = (budget.clone(), std::thread::current().id());
    budget.add_reclaimer(move |pressure| match std::thread::current().id() == opener {
        true if FOR_ROOT.get().is_some() => collect(&full, pressure),
        _ => 0,
    })
}

/// Runs the collector, and returns the bytes by which `budget` shrank.
fn collect(budget: &Budget, pressure: &Pressure) -> u64 {
    if !shares().has_regions() {
        return 0;
    }
    let kind = pressure.kind();
    let before = budget.usage(kind).used_bytes();
    let freed = || before.saturating_sub(budget.usage(kind).used_bytes());
    let collected = call_java(|env| {
        env.call_static_method(jni_str!("java/lang/System"), jni_str!("gc"), jni_sig!("()V"), &[])?;
        Ok(())
    });
    for _ in 0..PAUSES {
        if collected.is_err() || freed() >= pressure.needed_bytes() {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    freed()
}
