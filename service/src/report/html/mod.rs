//! Reports, snapshots and differences as one HTML file, with no script and nothing to fetch.
//!
//! `summary`, `chart`, `flame`, `budgets` and `tables` each draw their sections of the page. All
//! text goes through maud, which escapes it.

mod budgets;
mod chart;
mod flame;
mod summary;
mod tables;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Difference, Report, Snapshot};

impl Report {
    /// The report as a self-contained web page: who holds the bytes, memory over time, the requests
    /// and routes, the budgets against their limits, the reconciliation and the recent refusals.
    ///
    /// Memory over time needs a running governor, and the functions in the flame graph need
    /// sampled stacks.
    pub fn to_html(&self) -> String {
        let (mut listings, histories) =
            (self.listings().into_iter(), &self.activity.tenant_history);
        let listed =
            |listing: super::incident::Listing| section(listing.title, tables::listing(&listing));
        let body = html! {
            (summary::of_report(self))
            @if let Some(first) = listings.next() { (listed(first)) }
            (section("Memory over time", chart::over_time(&self.history, self.snapshot.taken_at)))
            @if !histories.is_empty() { (section("Large tenants over time", chart::of_tenants(histories, self.snapshot.taken_at))) }
            @for listing in listings { (listed(listing)) }
            (holders_and_budgets(&self.snapshot))
            .pair {
                (section("Reconciliation", tables::reconciliation(self)))
                (section("Recent refusals", tables::refusals(self)))
            }
        };
        page("Memory report", &time(self.snapshot.taken_at), body)
    }
}

impl Snapshot {
    /// Like [`Report::to_html`], with the parts that a snapshot has.
    pub fn to_html(&self) -> String {
        let body = html! { (summary::of_snapshot(self)) (holders_and_budgets(self)) };
        page("Memory snapshot", &time(self.taken_at), body)
    }
}

impl Difference {
    /// The difference as a self-contained web page, with a flame graph of what grew.
    pub fn to_html(&self) -> String {
        let body = html! {
            (section("What grew", flame::graphs(&self.shares())))
            (section("Budgets", tables::changes(self.budgets(), false)))
            (section("Call sites", tables::changes(self.call_sites(), true)))
        };
        page("Change in memory", "from one snapshot to another", body)
    }
}

fn holders_and_budgets(snapshot: &Snapshot) -> Markup {
    html! {
        (section("Who holds the bytes", flame::graphs(&snapshot.shares())))
        (section("Budgets", budgets::tree(snapshot)))
    }
}

fn section(title: &str, content: Markup) -> Markup {
    html! { section { h2 { (title) } (content) } }
}

fn page(title: &str, subtitle: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · natptr" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) " " small { (subtitle) } } (body) }
        }
    };
    page.into_string()
}

fn time(time: SystemTime) -> String {
    // A saved snapshot can hold any number, and the format ends with the year 9999.
    let latest = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    let stamp = humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, latest)).to_string();
    stamp.replace('T', " ").replace('Z', " UTC")
}
