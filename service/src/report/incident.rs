//! What an operator reads first, in a form that both the page and the text show.

use pointer_core::extend::service::blame::CRITICAL_SHARE;

use super::Report;
use super::history::unix_millis;
use super::holders::Owner;
use super::reconcile::HIDDEN_LIMIT;
use super::text::{ago, name, number, percent, size};

const MOST_HOLDERS: usize = 10;
const HOLDERS_IN_HEADLINE: usize = 3;
/// The memory of no tenant is a headline from this percentage of all, if it also has this many bytes or
/// a notable share of the limit.
const LARGE_PERCENTAGE: f64 = 25.0;
const LARGE_BYTES: u64 = 256 << 20;

/// A table whose first `figures` columns hold figures, and whose others hold names.
pub(super) struct Listing {
    pub(super) title: &'static str,
    pub(super) columns: &'static [&'static str],
    pub(super) figures: usize,
    pub(super) rows: Vec<Vec<String>>,
}

fn name_or(text: Option<&str>, otherwise: &str) -> String {
    text.map_or_else(|| otherwise.into(), name)
}

impl Report {
    /// Sentences on what is wrong, the most urgent first.
    pub(super) fn headlines(&self) -> Vec<String> {
        let offenders =
            self.offenders().map(|it| format!("Memory is short, and {} is at fault.", name(it)));
        let overflow = self.overflow_bytes().filter(|&bytes| bytes > 0);
        let limits_error = self.activity.limits_error.as_deref();
        let others = [
            overflow.map(|bytes| {
                format!("The heaps have overflowed: {} are on the disk.", size(bytes))
            }),
            self.unowned_headline(),
            limits_error.map(|cause| format!("The old limits stay in force. {}", name(cause))),
            self.measured.may_have_hidden_limit.then(|| HIDDEN_LIMIT.into()),
        ];
        offenders.chain(others.into_iter().flatten()).collect()
    }

    fn unowned_headline(&self) -> Option<String> {
        // A program with no governor and no route has no tenants to speak of.
        let is_service = !(self.history.is_empty() && self.activity.routes.is_empty());
        let unowned = self.measured.unowned_bytes.filter(|_| is_service)?;
        let share =
            percent(unowned, self.snapshot.usage(pointer_core::MemoryKind::Host).used_bytes());
        let notable =
            self.measured.max_physical_bytes.map_or(u64::MAX, |limit| limit / CRITICAL_SHARE);
        (share >= LARGE_PERCENTAGE && unowned >= notable.min(LARGE_BYTES)).then_some(())?;

        let holders = self.snapshot.holders().into_iter();
        let holders = holders.filter(|it| it.owner.tenant.is_none() && it.bytes >= unowned / 10);
        let described = holders.filter_map(|holder| {
            let thread = holder
                .owner
                .thread
                .map_or_else(String::new, |it| format!(" on the thread {}", name(it)));
            Some(format!(" {} came from {}{thread}.", size(holder.bytes), name(&holder.place?)))
        });
        let places: String = described.take(HOLDERS_IN_HEADLINE).collect();
        Some(format!(
            "{share:.0}% of the charged memory, {}, belongs to no tenant.{places}",
            size(unowned)
        ))
    }

    /// The tables that have rows, the most telling first.
    pub(super) fn listings(&self) -> Vec<Listing> {
        let (activity, now) = (&self.activity, unix_millis(self.snapshot.taken_at));
        // Older releases saved no routes or threads, and their reports read as they did.
        let holders =
            self.measured.unowned_bytes.map(|_| self.snapshot.holders()).unwrap_or_default();
        let largest = holders.first().map_or(0, |holder| holder.bytes);
        let has_places = self.snapshot.call_sites.iter().any(|site| !site.stacks.is_empty());
        let holders =
            holders.into_iter().take(if has_places { MOST_HOLDERS } else { 0 }).map(|holder| {
                let Owner { tenant, route, thread } = holder.owner;
                let work =
                    thread.map_or_else(|| name_or(route, ""), |it| format!("thread {}", name(it)));
                vec![
                    size(holder.bytes),
                    name_or(tenant, "(no tenant)"),
                    work,
                    name_or(holder.place.as_deref(), "(not sampled)"),
                ]
            });
        let requests = activity.requests.iter().map(|it| {
            let age = format!("{:.1} s", it.age_ms as f64 / 1000.0);
            vec![
                size(it.bytes),
                age,
                it.id.to_string(),
                name_or(it.tenant.as_deref(), "(no tenant)"),
                name(&it.route),
            ]
        });
        let routes = activity.routes.iter().map(|it| {
            let figures = [
                size(it.largest_bytes),
                size(it.usual_bytes),
                number(it.requests),
                number(it.refused),
                number(it.shed),
            ];
            let names = [
                name(&it.route),
                name_or(it.tenant.as_deref(), ""),
                name_or(it.function.as_deref(), ""),
            ];
            figures.into_iter().chain(names).collect()
        });
        let events = activity
            .events
            .iter()
            .map(|it| vec![ago(now.saturating_sub(it.at_unix_ms)), name(&it.text)]);
        let listing = |title, columns, figures, rows| Listing { title, columns, figures, rows };
        let route_columns = &[
            "largest",
            "usual",
            "ended",
            "refused",
            "shed",
            "route",
            "the largest's tenant",
            "its function",
        ];
        let mut all = [
            listing(
                "Largest holders",
                &["bytes", "tenant", "route or thread", "function"],
                1,
                holders.collect(),
            ),
            listing(
                "Largest requests in flight",
                &["bytes", "age", "id", "tenant", "route"],
                3,
                requests.collect(),
            ),
            listing("What each route's requests grow to", route_columns, 5, routes.collect()),
            listing("Events", &["when", "what"], 1, events.collect()),
        ];
        // A greedy request may have come and gone, and left only its route's record.
        if activity.routes.first().is_some_and(|route| route.largest_bytes / 2 > largest) {
            all[..3].rotate_right(1);
        }
        all.into_iter().filter(|listing| !listing.rows.is_empty()).collect()
    }
}
