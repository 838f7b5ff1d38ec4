//! The recent refusals in a report.

use std::time::SystemTime;

use pointer_core::extend::service::{Refused, recent_refusals};

use super::history::unix_millis;
use super::text::ago;

/// The refusals of one path for one reason. The field names are those of the JSON format.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct RecentRefusal {
    pub(super) requester: String,
    pub(super) reason: String,
    pub(super) count: u64,
    last_at_unix_ms: u64,
    #[cfg_attr(not(any(feature = "html", feature = "json")), expect(dead_code))]
    pub(super) last_message: String,
}

impl RecentRefusal {
    pub(super) fn newest_first() -> Vec<Self> {
        let describe = |Refused { requester, reason, count, last_at, last }| Self {
            requester,
            reason: reason.label().into(),
            count,
            last_at_unix_ms: unix_millis(last_at),
            last_message: last.to_string(),
        };
        recent_refusals().into_iter().map(describe).collect()
    }

    /// How long before `now` the last of them was.
    pub(super) fn age_at(&self, now: SystemTime) -> String {
        ago(unix_millis(now).saturating_sub(self.last_at_unix_ms))
    }
}
