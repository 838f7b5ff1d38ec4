//! FFmpeg's log, which would otherwise go to the standard error.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use natptr::{Budget, BytePointer, Result};

use super::{ff, text, unscoped};

type Listener = dyn Fn(i32, &str) + Send + Sync;

static LISTENER: RwLock<Option<Arc<Listener>>> = RwLock::new(None);

thread_local! {
    /// The first error that FFmpeg has logged on this thread since the last one was taken. It says far more
    /// than a status does.
    static COMPLAINT: RefCell<String> = const { RefCell::new(String::new()) };
    static CUT: Cell<bool> = const { Cell::new(false) };
}

/// Each use of FFmpeg begins with this. It takes the log over the first time, and forgets an old complaint.
pub(crate) fn begin() -> Result<()> {
    static CALLBACK: OnceLock<ff::LogCallback> = OnceLock::new();
    _ = (take_complaint(), has_heard_of_a_cut());
    made_once(&CALLBACK, || {
        // SAFETY: FFmpeg passes a terminated string, and the static keeps the callback.
        unsafe {
            let callback = ff::LogCallback::new(|level, line| hear(level, &line))?;
            ff::setLogCallback(&callback).map(|()| callback)
        }
    })
    .map(drop)
}

/// A callback for the whole process. A JNI library can have only about ten of each type.
pub(super) fn made_once<P: natptr::PointerType>(
    cell: &OnceLock<P>,
    make: impl FnOnce() -> Result<P>,
) -> Result<&P> {
    static MAKING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    if let Some(made) = cell.get() {
        return Ok(made);
    }
    let _alone = (MAKING.lock().unwrap_or_else(PoisonError::into_inner), Budget::root().enter());
    cell.get().map_or_else(|| unscoped(make).map(|made| cell.get_or_init(|| made)), Ok)
}

unsafe fn hear(level: i32, line: &BytePointer) -> Result<()> {
    // The higher bits hold a colour.
    let level = level & 0xff;
    // SAFETY: the caller passes a terminated string.
    unsafe {
        if level <= ff::AV_LOG_ERROR {
            let line = text(line);
            CUT.set(CUT.get() || line.contains("ended prematurely"));
            _ = COMPLAINT.try_with(|held| {
                held.replace_with(|old| if old.is_empty() { line } else { std::mem::take(old) })
            });
        }
        let listener = LISTENER.read().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(listener) = listener
            && level <= ff::av_log_get_level()?
        {
            listener(level, text(line).trim_end());
        }
    }
    Ok(())
}

/// Whether this thread has read a truncated file since the last call. Matroska says that only in the log.
pub(super) fn has_heard_of_a_cut() -> bool {
    CUT.take()
}

/// The complaint, without the name and the address that FFmpeg puts in front of it.
pub(crate) fn take_complaint() -> String {
    let line = COMPLAINT.try_with(RefCell::take).unwrap_or_default();
    let after_origin = line.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    after_origin.map_or(&*line, |(_, rest)| rest).trim().to_owned()
}

/// Where FFmpeg's log goes. Until one of these calls, it goes nowhere.
#[derive(Debug)]
pub enum FFmpegLogCallback {}

impl FFmpegLogCallback {
    /// Sends each line to `tracing`, with the target `ffmpeg`.
    #[cfg(feature = "tracing")]
    pub fn set() -> Result<()> {
        Self::set_with(|level, line| match level {
            _ if level <= ff::AV_LOG_ERROR => tracing::error!(target: "ffmpeg", "{line}"),
            _ if level <= ff::AV_LOG_WARNING => tracing::warn!(target: "ffmpeg", "{line}"),
            _ if level <= ff::AV_LOG_INFO => tracing::info!(target: "ffmpeg", "{line}"),
            _ if level <= ff::AV_LOG_DEBUG => tracing::debug!(target: "ffmpeg", "{line}"),
            _ => tracing::trace!(target: "ffmpeg", "{line}"),
        })
    }

    /// Gives `listener` each line and its level, such as `AV_LOG_WARNING`. It runs on FFmpeg's threads too.
    pub fn set_with(listener: impl Fn(i32, &str) + Send + Sync + 'static) -> Result<()> {
        let listener: Arc<Listener> = Arc::new(listener);
        let _old = LISTENER.write().unwrap_or_else(PoisonError::into_inner).replace(listener);
        begin()
    }

    /// The least severe level that is passed on. It starts as `AV_LOG_INFO`.
    pub fn get_level() -> Result<i32> {
        // SAFETY: this reads a number.
        unsafe { ff::av_log_get_level() }
    }

    /// Sets [that level](Self::get_level).
    pub fn set_level(level: i32) -> Result<()> {
        // SAFETY: this stores a number.
        unsafe { ff::av_log_set_level(level) }
    }
}
