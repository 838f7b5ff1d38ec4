//! What has lately happened to the process: an operator's actions, and overflows.

use std::collections::VecDeque;

use pointer_core::extend::service::Global;

/// The field names are those of the JSON format.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Event {
    pub(super) at_unix_ms: u64,
    pub(super) text: String,
}

static NEWEST_FIRST: Global<VecDeque<Event>> = Global::new(VecDeque::new(), |_| {});
static LIMITS_ERROR: Global<Option<String>> = Global::new(None, |_| {});

#[cfg(feature = "governor")]
pub(crate) fn note(text: String) {
    const KEPT: usize = 32;
    let at_unix_ms = super::history::unix_millis(std::time::SystemTime::now());
    let mut events = NEWEST_FIRST.lock();
    events.truncate(KEPT - 1);
    events.push_front(Event { at_unix_ms, text });
}

/// Notes what an operator did. The result emits the `tracing` event, which runs user code.
#[cfg(feature = "governor")]
pub(crate) fn note_action(text: String) -> impl FnOnce() + Send {
    note(text.clone());
    move || pointer_core::extend::service::operator_acted(&text)
}

#[cfg(feature = "governor")]
pub(crate) fn set_limits_error(error: Option<String>) {
    *LIMITS_ERROR.lock() = error;
}

/// The events, and why the file of limits is not in force.
pub(super) fn read() -> (Vec<Event>, Option<String>) {
    let events = NEWEST_FIRST.lock().iter().cloned().collect();
    (events, LIMITS_ERROR.lock().clone())
}
