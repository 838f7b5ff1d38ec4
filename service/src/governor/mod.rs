//! The governor: a thread that watches the process's memory, whether or not anything allocates
//! through natptr.
//!
//! The thread looks again and again at the room under the physical limit. `watch` decides what a
//! look does about the room, `records` keeps the history, and `archive` saves the reports. User code, which may take any time, runs
//! on a second thread, the *steward*. The *offender* is the tenant that is
//! blamed for a shortage.

mod archive;
mod records;
mod steward;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

use pointer_core::extend::report;
use pointer_core::extend::service::{gauge_now, may_have_hidden_limit, overflow};
use pointer_core::{Budget, Error, ErrorKind, Result, check_settings};

use self::archive::Archive;
use self::steward::Steward;
use self::watch::Watch;
use crate::limits::{self, file::LimitsFile};
use crate::report::reconcile::HIDDEN_LIMIT;
use crate::setup::{self, HAS_GOVERNOR, HAS_LAYER};

/// Where the heaps overflow to if the governor's folder will not do. It is meant for large temporary
/// files, and is on a disk even where `/tmp` is not.
const SECOND_CHOICE: &str = "/var/tmp";

/// Keeps the process inside its [physical limit](pointer_core::set_max_physical_bytes), until it is
/// dropped.
///
/// | Room left, as a share of the limit | What the governor does |
/// |---|---|
/// | under a quarter | has the allocators give their free pages back |
/// | under an eighth | saves a report, and runs the reclaimers, largest holder first |
/// | under a sixteenth | saves a report, and stops the tenant that is at fault |
///
/// A stopped tenant is treated as overdrawn: its [checks](Budget::check), reservations and
/// allocations fail until there is room again. Other tenants go on.
///
/// Work that reaches no check cannot be stopped. On Linux, the [charged heaps](pointer_core::heap) then
/// *overflow*: they grow in a nameless file in the governor's folder, so the work gets slow and the
/// process lives. `NATPTR_MAX_OVERFLOW_BYTES` bounds that file, and 0 turns it off.
///
/// The governor also keeps the history that a report's page shows, saves a report of each new peak, and
/// follows the file of limits. With the feature `stacks` and a charged heap, it starts to sample stacks.
/// Where the physical limit is lifted, that is all it does. The child of a `fork` has to start a governor of its own.
///
/// ```
/// # use {pointer_core::Result, pointer_service::Governor};
/// # let folder = std::env::temp_dir().join("natptr-reports");
/// let _governor = Governor::start(folder)?;
/// # Result::<()>::Ok(())
/// ```
#[derive(Debug)]
#[must_use = "dropping this stops the governor"]
pub struct Governor {
    /// The flag that ends the governor's thread, that thread, and the steward's.
    running: Option<(Arc<AtomicBool>, [JoinHandle<()>; 2])>,
    process: u32,
}

impl Governor {
    /// Starts the governor's thread. It saves its reports in `folder`, which is made if need be.
    ///
    /// The folder keeps the newest 8 files named `natptr-TIME-PID.json`, of at most 2 MiB each, and the
    /// last `natptr-TIME-PID.peak.json` of up to 4 runs.
    /// A failure to save one is a [fault](pointer_core::take_faults), and so are a folder that the
    /// heaps cannot overflow to, and a container in which no limit is visible.
    ///
    /// # Errors
    /// [`ErrorKind::Os`] if the folder cannot be written, the process's memory cannot be read or
    /// the thread cannot start, and those of [`check_settings`]. [`ErrorKind::InvalidSetting`] if the
    /// program has a tower layer, and its Rust heap is not charged, or if the tenants' limits are wrong.
    pub fn start(folder: impl Into<PathBuf>) -> Result<Self> {
        let (_entered, folder) = (Budget::root().enter(), folder.into());
        check_settings()?;
        pointer_core::physical_bytes()?;
        HAS_LAYER.load(Relaxed).then(setup::check_rust_heap).transpose()?;
        limits::check_environment()?;
        let (limits_file, archive) = (LimitsFile::open()?, Archive::open(folder.clone())?);
        #[cfg(feature = "stacks")]
        crate::sampling::start()?;
        if may_have_hidden_limit() {
            report(Err(Error::new(ErrorKind::InvalidSetting, HIDDEN_LIMIT)));
        }
        if let Some(limit) =
            gauge_now().map(|gauge| gauge.limit_bytes()).filter(|_| cfg!(target_os = "linux"))
        {
            let elsewhere =
                |error| overflow::open(Path::new(SECOND_CHOICE), limit).map_err(|_| error);
            report(overflow::open(&folder, limit).or_else(elsewhere));
        }

        let (steward, chores) = Steward::new();
        let stewarding = start_thread("natptr-steward", chores)?;
        let (has_ended, (has_looked, first_look)) =
            (Arc::new(AtomicBool::new(false)), std::sync::mpsc::channel::<()>());
        let (ended, mut watch) =
            (Arc::clone(&has_ended), Watch::new(archive, steward, limits_file));
        let watching = start_thread("natptr-governor", move || {
            let mut pause = watch.look();
            drop(has_looked);
            while !ended.load(Relaxed) {
                std::thread::park_timeout(pause);
                pause = watch.look();
            }
        })?;
        // The caller's very next allocation may need the overflow.
        _ = first_look.recv();
        HAS_GOVERNOR.store(true, Relaxed);
        Ok(Self { running: Some((has_ended, [watching, stewarding])), process: std::process::id() })
    }
}

fn start_thread(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = pointer_core::extend::thread_named(name).spawn(run);
    thread.map_err(|cause| Error::caused(ErrorKind::Os, "cannot start the governor", cause))
}

impl Drop for Governor {
    fn drop(&mut self) {
        let Some((has_ended, threads)) = self.running.take() else { return };
        // The child of a fork has no such threads.
        if self.process != std::process::id() {
            return std::mem::forget(threads);
        }
        has_ended.store(true, Relaxed);
        threads[0].thread().unpark();
        // This drop may be running in a reclaimer or a waker on one of the threads. That thread cannot
        // join itself, and the steward ends only after the governor's thread has.
        let own = std::thread::current().id();
        threads.into_iter().take_while(|it| it.thread().id() != own).for_each(|it| _ = it.join());
    }
}
