//! The JSON format. Its records are kept apart from the API's types, so that neither can change
//! the other by accident.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use pointer_core::extend::service::{Role, UsageFigures};
use pointer_core::heap::Heap;
use pointer_core::{Error, ErrorKind, MemoryKind, Result, Usage};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::activity::Activity;
use super::history::{Moment, unix_millis};
use super::reconcile::Measured;
use super::refusals::RecentRefusal;
use super::snapshot::Account;
use super::stacks::Context;
use super::{BudgetSnapshot, CallSite, Frame, Report, Snapshot, Stack};

const FORMAT: &str = "natptr";
/// Rises only when a field goes or changes its meaning. Readers skip fields that they do not know.
const VERSION: u64 = 1;
const ROLES: [(Role, &str); 3] =
    [(Role::Tenant, "tenant"), (Role::Request, "request"), (Role::Shared, "shared")];

#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Document {
    format: String,
    version: u64,
    taken_at_unix_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    reconciliation: Option<Reconciliation>,
    budgets: Vec<BudgetRecord>,
    #[serde(default, skip_serializing_if = "is_zero")]
    omitted_budgets: u64,
    call_sites: Vec<SiteRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    offenders: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recent_refusals: Vec<RecentRefusal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<Moment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    service: Option<Activity>,
}

#[derive(Serialize, Deserialize)]
struct Reconciliation {
    #[serde(flatten)]
    measured: Measured,
    unexplained_bytes: Option<i64>,
    devices: Vec<DeviceRecord>,
}

#[derive(Serialize, Deserialize)]
struct DeviceRecord {
    ordinal: u16,
    measured_bytes: Option<u64>,
    unexplained_bytes: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct BudgetRecord {
    id: u64,
    parent_id: Option<u64>,
    name: String,
    path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    usage: Vec<UsageRecord>,
}

#[derive(Serialize, Deserialize)]
struct UsageRecord {
    kind: KindRecord,
    used_bytes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    rust_heap_bytes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    c_heap_bytes: u64,
    pending_bytes: u64,
    cached_bytes: u64,
    peak_bytes: u64,
    count: u64,
    refusals: u64,
    waiters: u64,
    limit_bytes: Option<u64>,
    limit_source: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SiteRecord {
    budget: String,
    kind: KindRecord,
    location: Option<String>,
    bytes: u64,
    count: u64,
    mean_age_ms: Option<u64>,
    stacks: Vec<StackRecord>,
}

#[derive(Serialize, Deserialize)]
struct StackRecord {
    bytes: u64,
    count: u64,
    frames: Vec<FrameRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    route: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thread: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct FrameRecord {
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

struct KindRecord(MemoryKind);

impl Serialize for KindRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for KindRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let kind = match text.as_str() {
            "host" => Some(MemoryKind::Host),
            "pinned" => Some(MemoryKind::Pinned),
            text => {
                text.strip_prefix("device").and_then(|n| n.parse().ok()).map(MemoryKind::Device)
            }
        };
        kind.map(Self).ok_or_else(|| D::Error::custom(format!("{text:?} is not a kind of memory")))
    }
}

impl Snapshot {
    /// The snapshot as one line of JSON, which carries the format's version.
    pub fn to_json(&self) -> String {
        Document::new(self).to_text()
    }

    /// Reads what [`to_json`](Self::to_json) or [`Report::to_json`] wrote.
    ///
    /// ```
    /// # use {pointer_core::*, pointer_service::report::*};
    /// let saved = Snapshot::take().to_json();
    /// let page = BytePointer::new(4096)?;
    /// let growth = Snapshot::take().since(&Snapshot::from_json(&saved)?);
    /// assert_eq!(growth.budgets()[0].bytes(), 4096);
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Unsupported`] for another version of the format, and
    /// [`ErrorKind::InvalidArgument`], with the line and column, for any other text.
    pub fn from_json(text: &str) -> Result<Self> {
        Document::from_text(text).map(Document::into_snapshot)
    }
}

impl Report {
    /// The snapshot's JSON, with a `reconciliation` object. An unknown figure is `null`.
    pub fn to_json(&self) -> String {
        let device = |ordinal| DeviceRecord {
            ordinal,
            measured_bytes: self.device_bytes(ordinal),
            unexplained_bytes: self.unexplained_device_bytes(ordinal),
        };
        let reconciliation = Some(Reconciliation {
            measured: self.measured,
            unexplained_bytes: self.unexplained_bytes(),
            devices: self.devices().map(device).collect(),
        });
        Document {
            reconciliation,
            offenders: self.offenders.clone(),
            recent_refusals: self.refusals.clone(),
            history: self.history.clone(),
            service: self.measured.unowned_bytes.map(|_| self.activity.clone()),
            ..Document::new(&self.snapshot)
        }
        .to_text()
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    ///
    /// # Errors
    /// Those of [`Snapshot::from_json`], and [`ErrorKind::InvalidArgument`] for a bare snapshot.
    pub fn from_json(text: &str) -> Result<Self> {
        let mut document = Document::from_text(text)?;
        let Some(Reconciliation { measured, devices, .. }) = document.reconciliation.take() else {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "this is a snapshot, not a report: it has no reconciliation",
            ));
        };
        let devices = devices.iter().map(|device| (device.ordinal, device.measured_bytes));
        Ok(Self {
            offenders: take(&mut document.offenders),
            refusals: take(&mut document.recent_refusals),
            history: take(&mut document.history),
            activity: document.service.take().unwrap_or_default(),
            snapshot: document.into_snapshot(),
            measured,
            device_bytes: devices.collect(),
        })
    }
}

impl Document {
    fn new(snapshot: &Snapshot) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            taken_at_unix_ms: unix_millis(snapshot.taken_at),
            reconciliation: None,
            budgets: snapshot.budgets.iter().map(BudgetRecord::new).collect(),
            call_sites: snapshot.call_sites.iter().map(SiteRecord::new).collect(),
            omitted_budgets: snapshot.omitted_budgets,
            offenders: Vec::new(),
            recent_refusals: Vec::new(),
            history: Vec::new(),
            service: None,
        }
    }

    fn into_snapshot(self) -> Snapshot {
        // Windows's clock ends in the year 30828, and a file can hold a later time.
        let taken_at = UNIX_EPOCH.checked_add(Duration::from_millis(self.taken_at_unix_ms));
        Snapshot {
            taken_at: taken_at.unwrap_or(UNIX_EPOCH),
            budgets: self.budgets.into_iter().map(BudgetRecord::into_budget).collect(),
            call_sites: self.call_sites.into_iter().map(SiteRecord::into_site).collect(),
            omitted_budgets: self.omitted_budgets,
        }
    }

    fn to_text(&self) -> String {
        serde_json::to_string(self).expect("the records hold only text, integers and lists")
    }

    fn from_text(text: &str) -> Result<Self> {
        fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
            // Windows tools save a byte order mark.
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
                Error::new(
                    ErrorKind::InvalidArgument,
                    format!("this is not a natptr snapshot: {cause}"),
                )
                .with_source(cause)
            })
        }

        // The heading is read alone, since another version may differ in everything else.
        match parse(text)? {
            Heading { format, .. } if format != FORMAT => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("the format is {format:?}, not {FORMAT:?}"),
            )),
            Heading { version: VERSION, .. } => parse(text),
            Heading { version, .. } => Err(Error::new(
                ErrorKind::Unsupported,
                format!("the snapshot has version {version}; this natptr reads version {VERSION}"),
            )),
        }
    }
}

impl BudgetRecord {
    fn new(budget: &BudgetSnapshot) -> Self {
        let usage = |Account { kind, usage, limit_source }: &Account| UsageRecord {
            kind: KindRecord(*kind),
            used_bytes: usage.used_bytes(),
            rust_heap_bytes: usage.heap_bytes(Heap::Rust),
            c_heap_bytes: usage.heap_bytes(Heap::C),
            pending_bytes: usage.pending_bytes(),
            cached_bytes: usage.cached_bytes(),
            peak_bytes: usage.peak_bytes(),
            count: usage.count(),
            refusals: usage.refusals(),
            waiters: usage.waiters(),
            limit_bytes: usage.limit(),
            limit_source: limit_source.clone(),
        };
        Self {
            id: budget.id,
            parent_id: budget.parent_id,
            name: budget.name().to_owned(),
            path: budget.path().to_owned(),
            role: ROLES.iter().find(|it| Some(it.0) == budget.role).map(|it| it.1.into()),
            usage: budget.accounts.iter().map(usage).collect(),
        }
    }

    fn into_budget(self) -> BudgetSnapshot {
        let account = |record: UsageRecord| Account {
            kind: record.kind.0,
            usage: Usage::from(UsageFigures {
                used: record.used_bytes,
                heaps: [record.rust_heap_bytes, record.c_heap_bytes],
                pending: record.pending_bytes,
                cached: record.cached_bytes,
                peak: record.peak_bytes,
                count: record.count,
                refusals: record.refusals,
                waiters: record.waiters,
                limit: record.limit_bytes,
                limit_source: None,
            }),
            limit_source: record.limit_source,
        };
        let Self { id, parent_id, name, path, role, usage } = self;
        let role = ROLES.iter().find(|it| Some(it.1) == role.as_deref()).map(|it| it.0);
        let accounts = usage.into_iter().map(account).collect();
        BudgetSnapshot { id, parent_id, name: name.into(), path: path.into(), role, accounts }
    }
}

impl SiteRecord {
    fn new(site: &CallSite) -> Self {
        let frame = |frame: &Frame| FrameRecord {
            function: frame.function().to_owned(),
            file: frame.file().map(str::to_owned),
            line: frame.line,
        };
        let stack = |Stack { bytes, count, frames, context }: &Stack| StackRecord {
            bytes: *bytes,
            count: *count,
            frames: frames.iter().map(frame).collect(),
            route: context.route.as_deref().map(String::from),
            thread: context.thread.as_deref().map(String::from),
        };
        Self {
            budget: site.budget().to_owned(),
            kind: KindRecord(site.kind),
            location: site.location.clone(),
            bytes: site.bytes,
            count: site.count,
            mean_age_ms: site.mean_age.map(|age| age.as_millis() as u64),
            stacks: site.stacks.iter().map(stack).collect(),
        }
    }

    fn into_site(self) -> CallSite {
        let frame = |FrameRecord { function, file, line }| Frame {
            function: function.into(),
            file: file.map(Arc::from),
            line,
        };
        let stack = |StackRecord { bytes, count, frames, route, thread }| Stack {
            bytes,
            count,
            frames: frames.into_iter().map(frame).collect(),
            context: Context { route: route.map(Arc::from), thread: thread.map(Arc::from) },
        };
        CallSite {
            budget: self.budget.into(),
            kind: self.kind.0,
            location: self.location,
            bytes: self.bytes,
            count: self.count,
            mean_age: self.mean_age_ms.map(Duration::from_millis),
            stacks: self.stacks.into_iter().map(stack).collect(),
        }
    }
}
