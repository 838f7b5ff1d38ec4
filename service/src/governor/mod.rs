//! The governor: a thread that watches the process's memory, whether or not anything allocates
//! through natptr.
//!
//! The thread looks again and again at the room under the physical limit. `watch` decides what a
//! look does about the room, and `archive` saves the reports. The *offender* is the tenant that is
//! blamed for a shortage.

mod archive;
mod watch;

use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;

use pointer_core::{Budget, Error, ErrorKind, Result, check_settings};

use self::archive::Archive;
use self::watch::Watch;

/// Keeps the process inside its [physical limit](pointer_core::set_max_physical_bytes), until it is
/// dropped.
///
/// | Room left, as a share of the limit | What the governor does |
/// |---|---|
/// | under a quarter | has the allocators give their free pages back |
/// | under an eighth | saves a report, and runs the reclaimers, largest holder first |
/// | under a sixteenth | saves a report, and stops the tenant that holds the most |
///
/// A stopped tenant is treated as overdrawn: its [checks](Budget::check), reservations and
/// allocations fail until there is room again. Other tenants go on. Work that reaches no check
/// cannot be stopped, and the saved report then says who held the memory before the kill.
///
/// The governor also keeps the history that a report's page shows. Where the physical limit is
/// lifted, that is all it does. The child of a `fork` has to start a governor of its own.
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
    /// Dropping the sender ends the thread.
    running: Option<(Sender<()>, JoinHandle<()>)>,
    process: u32,
}

impl Governor {
    /// Starts the governor's thread. It saves its reports in `folder`, which is made if need be.
    ///
    /// The folder keeps the newest 8 files named `natptr-TIME-PID.json`, of at most 2 MiB each.
    /// A failure to save one is a [fault](pointer_core::take_faults).
    ///
    /// # Errors
    /// [`ErrorKind::Os`] if the folder cannot be written, the process's memory cannot be read or
    /// the thread cannot start, and those of [`check_settings`].
    pub fn start(folder: impl Into<PathBuf>) -> Result<Self> {
        let _entered = Budget::root().enter();
        check_settings()?;
        pointer_core::physical_bytes()?;
        let mut watch = Watch::new(Archive::open(folder.into())?);
        let (stop, stopped) = channel();
        let run =
            move || while stopped.recv_timeout(watch.look()) == Err(RecvTimeoutError::Timeout) {};
        let thread = std::thread::Builder::new().name("natptr-governor".into()).spawn(run);
        let thread = thread
            .map_err(|cause| Error::caused(ErrorKind::Os, "cannot start the governor", cause))?;
        Ok(Self { running: Some((stop, thread)), process: std::process::id() })
    }
}

impl Drop for Governor {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        // The child of a fork has no such thread, and its copy of the channel may be locked.
        if self.process != std::process::id() {
            return std::mem::forget((stop, thread));
        }
        drop(stop);
        // This drop may be running in a reclaimer on the governor's own thread, which cannot join
        // itself.
        if thread.thread().id() != std::thread::current().id() {
            _ = thread.join();
        }
    }
}
