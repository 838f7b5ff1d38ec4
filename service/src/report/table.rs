//! Snapshots, differences and reports as text. Names come last in a row, so that no script or
//! length can disturb the columns.

use std::fmt::{self, Display, Formatter};

use pointer_core::extend::service::{LONGEST_LABEL, beginning, printable};
use pointer_core::heap::Heap;
use pointer_core::{Budget, MemoryKind};

use super::incident::Listing;
use super::text::number;
use super::{Change, Difference, Report, Snapshot};

/// How much of a call site's stacks is printed. JSON and the profile have all.
const STACKS_PER_SITE: usize = 3;
const FRAMES_PER_STACK: usize = 4;

const UNKNOWN: &str = "unknown";
pub(super) const UNTRACKED: &str = "(untracked)";

/// Writes rows with every column but the last aligned to the right. A column without a title in the
/// first row is left out.
fn write_rows<const N: usize>(f: &mut Formatter<'_>, rows: &[[String; N]]) -> fmt::Result {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let columns = (0..N - 1).filter(|&column| !rows[0][column].is_empty());
    let columns: Vec<_> = columns.map(|column| (column, width(column))).collect();
    for row in rows {
        for &(column, width) in &columns {
            write!(f, "{:>width$}  ", row[column])?;
        }
        writeln!(f, "{}", printable(&row[N - 1]))?;
    }
    Ok(())
}

/// Cuts a path to the greatest length that a real budget's path can have. A snapshot that was read
/// from JSON may hold a longer path, which each of its rows would repeat.
pub(super) fn bounded(path: &str) -> &str {
    beginning(path, path.len().min((Budget::MAX_DEPTH + 2) * (LONGEST_LABEL + 1)))
}

fn number_or(value: Option<impl Into<i128>>, otherwise: &str) -> String {
    value.map_or_else(|| otherwise.to_owned(), number)
}

impl Display for Snapshot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let host = self.usage(MemoryKind::Host);
        let title_of = |heap, title| if host.heap_bytes(heap) > 0 { title } else { "" };
        let (rust, c) = (title_of(Heap::Rust, "Rust heap"), title_of(Heap::C, "C heap"));
        let titles = [
            "id", "kind", "used", rust, c, "limit", "peak", "pending", "count", "refused",
            "waiting", "budget",
        ];
        let mut rows = vec![titles.map(String::from)];
        for budget in &self.budgets {
            for (kind, usage) in budget.rows() {
                rows.push([
                    budget.id.to_string(),
                    kind.to_string(),
                    number(usage.used_bytes()),
                    number(usage.heap_bytes(Heap::Rust)),
                    number(usage.heap_bytes(Heap::C)),
                    number_or(usage.limit(), "none"),
                    number(usage.peak_bytes()),
                    number(usage.pending_bytes()),
                    number(usage.count()),
                    number(usage.refusals()),
                    number(usage.waiters()),
                    bounded(&budget.path).to_owned(),
                ]);
            }
        }
        write_rows(f, &rows)?;
        if self.omitted_budgets > 0 {
            writeln!(f, "{} smaller budgets are left out.", number(self.omitted_budgets))?;
        }
        if self.call_sites.iter().all(|site| site.location.is_none()) {
            return Ok(());
        }

        let mut rows = vec![["kind", "bytes", "count", "mean age", "call site"].map(String::from)];
        for site in &self.call_sites {
            rows.push([
                site.kind.to_string(),
                number(site.bytes),
                number(site.count),
                site.mean_age.map_or(UNKNOWN.into(), |age| format!("{:.1} s", age.as_secs_f64())),
                format!("{} in {}", site.location().unwrap_or(UNTRACKED), site.budget),
            ]);
            for stack in site.stacks.iter().take(STACKS_PER_SITE) {
                let frames = stack.frames.iter().take(FRAMES_PER_STACK);
                let functions: Vec<_> = frames.map(|frame| frame.function()).collect();
                let [bytes, count] = [stack.bytes, stack.count].map(|n| format!("~{}", number(n)));
                let calls = format!("  {}", functions.join(" < "));
                rows.push([String::new(), bytes, count, String::new(), calls]);
            }
        }
        writeln!(f)?;
        write_rows(f, &rows)
    }
}

impl Display for Difference {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return writeln!(f, "no change");
        }
        write_changes(f, "budget", self.budgets(), |change| bounded(change.budget()).to_owned())?;
        writeln!(f)?;
        write_changes(f, "call site", self.call_sites(), |change| {
            format!("{} in {}", change.location().unwrap_or(UNTRACKED), change.budget())
        })
    }
}

fn write_changes(
    f: &mut Formatter<'_>,
    title: &str,
    changes: &[Change],
    name: impl Fn(&Change) -> String,
) -> fmt::Result {
    let signed = |value: i64| format!("{}{}", if value > 0 { "+" } else { "" }, number(value));
    let mut rows = vec![["kind", "bytes", "count", title].map(String::from)];
    rows.extend(changes.iter().map(|change| {
        [change.kind().to_string(), signed(change.bytes()), signed(change.count()), name(change)]
    }));
    write_rows(f, &rows)
}

impl Report {
    /// Each figure of the reconciliation with its label. The label of a figure that is part of
    /// another is indented below that figure's label.
    pub(super) fn reconciliation(&self) -> Vec<[String; 2]> {
        let known = |bytes: Option<u64>| number_or(bytes, UNKNOWN);
        let mut rows = Vec::new();
        let mut row = |figure: String, label: &str| rows.push([figure, label.to_owned()]);

        let host = self.snapshot.usage(MemoryKind::Host);
        row(known(self.physical_bytes()), "physical");
        row(number(host.pointer_bytes()), "  accounted");
        if let Some(unwritten) = self.unwritten_bytes().filter(|&bytes| bytes > 0) {
            row(number(-i128::from(unwritten)), "  accounted, but not written yet");
        }
        row(known(self.rust_heap_bytes()), "  Rust heap");
        if self.measured.c_heap_charged.is_some() {
            row(number_or(self.c_heap_bytes(), "not charged"), "  C heap");
        }
        if let Some(overflow) = self.overflow_bytes().filter(|&bytes| bytes > 0) {
            row(number(-i128::from(overflow)), "  overflowed to the disk");
        }
        match self.allocator_retained_bytes() {
            Some(retained) => row(number(retained), "  retained by the allocator"),
            None => row(known(self.allocator_free_bytes()), "  free in the C allocator"),
        }
        row(number_or(self.unexplained_bytes(), UNKNOWN), "  unexplained");
        row(number_or(self.measured.max_physical_bytes, "none"), "physical limit");
        if let Some(room) = self.room_bytes() {
            row(number(room), "  room");
        }
        row(known(self.allocator_used_bytes()), "in use in the C allocator");
        if self.allocator_retained_bytes().is_some() {
            row(known(self.allocator_free_bytes()), "free in the C allocator");
        }

        row(known(self.cgroup_used_bytes()), "cgroup");
        row(known(self.cgroup_page_cache_bytes()), "  page cache");
        let no_limit = if self.cgroup_used_bytes().is_some() { "none" } else { UNKNOWN };
        row(number_or(self.cgroup_limit(), no_limit), "cgroup limit");

        let pinned = self.snapshot.usage(MemoryKind::Pinned);
        if pinned.peak_bytes() > 0 {
            row(number(pinned.used_bytes()), "pinned, accounted");
            row(number(pinned.cached_bytes()), "pinned, cached");
        }
        for ordinal in self.devices() {
            let kind = MemoryKind::Device(ordinal);
            let usage = self.snapshot.usage(kind);
            row(known(self.device_bytes(ordinal)), &format!("{kind}, measured for this process"));
            row(number(usage.used_bytes()), "  accounted");
            row(number(usage.cached_bytes()), "  cached");
            row(number_or(self.unexplained_device_bytes(ordinal), UNKNOWN), "  unexplained");
        }
        rows
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let titles: Vec<_> = self.columns.iter().map(|&title| title.to_owned()).collect();
        let rows = std::iter::once(&titles).chain(&self.rows);
        let width = |at: usize| rows.clone().map(|row| row[at].len()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.figures).map(width).collect();
        writeln!(f, "{}:", self.title)?;
        for row in rows {
            row.iter()
                .zip(&widths)
                .try_for_each(|(figure, width)| write!(f, "{figure:>width$}  "))?;
            writeln!(f, "{}", row[self.figures..].join(" | "))?;
        }
        Ok(())
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.headlines().iter().try_for_each(|headline| writeln!(f, "{headline}\n"))?;
        self.listings().iter().try_for_each(|listing| writeln!(f, "{listing}"))?;
        let titles = vec![["bytes", "memory"].map(String::from)];
        write_rows(f, &[titles, self.reconciliation()].concat())?;

        writeln!(f)?;
        for account in self.snapshot.budgets.iter().take(1).flat_map(|root| &root.accounts) {
            if let Some(source) = &account.limit_source {
                writeln!(f, "The {} limit comes from {}.", account.kind, printable(source))?;
            }
        }
        self.snapshot.fmt(f)?;
        if self.refusals.is_empty() {
            return Ok(());
        }

        let mut rows = vec![["refused", "reason", "last", "requester"].map(String::from)];
        rows.extend(self.refusals.iter().map(|refusal| {
            let (count, age) = (number(refusal.count), refusal.age_at(self.snapshot.taken_at));
            [count, printable(&refusal.reason).into(), age, refusal.requester.clone()]
        }));
        writeln!(f)?;
        write_rows(f, &rows)
    }
}
