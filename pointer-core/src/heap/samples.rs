//! The stacks of the live heap allocations that were sampled.
//!
//! The allocator adds and removes samples, so it must not wait or allocate here. The table has a
//! fixed size, and a sample that finds no place in it is left out.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, fence};

use crate::base::refusal::Heap;
use crate::base::sync::process_wide;
use crate::base::table::Ids;
use crate::budget::ledger::heap_accounts::HeapAccountId;
use crate::budget::ledger::routes::Route;
use crate::budget::meter::{self, tag::Tag};
use crate::budget::sampling::weight;
use crate::os::pages::{Mapped, StartsAsZeros};
use crate::os::stack::{MAX_FRAMES, return_addresses, thread_name};

const MOST_SAMPLES: usize = 1 << 16;
const BUCKET_LEN: usize = 8;
const BUCKETS: usize = 2 * MOST_SAMPLES / BUCKET_LEN;

struct SampleRecord {
    /// Odd while the record holds a sample. The version rises with each change. So a reader that
    /// finds the same version before and after it reads the other fields has read one whole sample.
    version: AtomicU32,
    next_free: AtomicU32,
    tag: AtomicU32,
    address: AtomicUsize,
    cost: AtomicUsize,
    interval: AtomicUsize,
    /// The id of the request's route, or `usize::MAX`.
    route: AtomicUsize,
    /// Up to the first 0.
    thread_name: [AtomicU8; 16],
    /// Return addresses, up to the first 0.
    frames: [AtomicUsize; MAX_FRAMES],
}

// SAFETY: a record is made of atomic integers.
unsafe impl StartsAsZeros for SampleRecord {}

/// The samples by id. The id that was freed last is used again first, so only as many records take
/// memory as were ever live at once.
static RECORDS: Mapped<[SampleRecord; MOST_SAMPLES + 1]> = Mapped::new();
/// The ids of the records, by a hash of the allocation's address. 0 is none.
static BY_ADDRESS: Mapped<[[AtomicU32; BUCKET_LEN]; BUCKETS]> = Mapped::new();

process_wide! {
    static IDS: Ids = Ids::new();
}

/// A live allocation that was sampled.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct HeapSample {
    pub heap_account: HeapAccountId,
    pub heap: Heap,
    /// The bytes and the number of the allocations that this one stands for.
    pub estimate: [f64; 2],
    pub route: Option<Arc<str>>,
    /// The name of the thread that allocated, if that was outside any request.
    pub thread: Option<Arc<str>>,
    /// Return addresses, innermost first.
    pub addresses: Vec<usize>,
}

/// Records this thread's stack for a new allocation, and says whether there was space for it.
#[cold]
pub(super) fn record(address: usize, tag: Tag, cost: u64, interval: u64) -> bool {
    let (Some(records), Some(buckets)) = (RECORDS.get_or_map(), BY_ADDRESS.get_or_map()) else {
        return false;
    };
    let link = |id: u32| Some(&records.get(id as usize)?.next_free);
    let Some(id) = IDS.take(MOST_SAMPLES as u32, link) else { return false };
    let record = &records[id as usize];
    let claim = |place: &AtomicU32| place.compare_exchange(0, id, Relaxed, Relaxed).is_ok();
    if !buckets[bucket_of(address)].iter().any(claim) {
        IDS.give_back(id, &record.next_free);
        return false;
    }
    let mut frames = [0; MAX_FRAMES];
    // The unwinder may call `malloc`. Its allocations are not charged, so they cannot be sampled,
    // which would call this function again.
    meter::uncharged(|| _ = return_addresses(&mut frames));
    // On macOS, the first use of the route's lock allocates.
    let request = meter::uncharged(|| {
        meter::request().inspect(|(route, bytes)| route.offer_stack(*bytes, &frames))
    });
    let name = if request.is_none() { thread_name() } else { [0; 16] };
    fence(Release);
    record.route.store(request.map_or(usize::MAX, |(route, _)| route.id), Relaxed);
    record.thread_name.iter().zip(name).for_each(|(place, byte)| place.store(byte, Relaxed));
    record.tag.store(tag.0, Relaxed);
    record.address.store(address, Relaxed);
    record.cost.store(cost as usize, Relaxed);
    record.interval.store(interval as usize, Relaxed);
    record.frames.iter().zip(frames).for_each(|(place, frame)| place.store(frame, Relaxed));
    record.version.fetch_add(1, Release);
    true
}

/// Removes the sample of an allocation that is about to be freed, if it has one.
#[cold]
pub(super) fn forget(address: usize) {
    let (Some(records), Some(buckets)) = (RECORDS.get(), BY_ADDRESS.get()) else { return };
    for place in &buckets[bucket_of(address)] {
        let id = place.load(Relaxed);
        let record = &records[id as usize];
        if record.address.load(Relaxed) == address {
            record.address.store(0, Relaxed);
            record.version.fetch_add(1, Relaxed);
            place.store(0, Relaxed);
            return IDS.give_back(id, &record.next_free);
        }
    }
}

/// The samples of the allocations that are live now.
pub fn live_samples() -> Vec<HeapSample> {
    let records = RECORDS.get().into_iter().flatten().take(IDS.highest() as usize + 1);
    records.filter_map(read).collect()
}

fn read(record: &SampleRecord) -> Option<HeapSample> {
    let version = Some(record.version.load(Acquire)).filter(|version| version % 2 == 1)?;
    let tag = Tag(record.tag.load(Relaxed));
    let (bytes, interval) = (record.cost.load(Relaxed) as u64, record.interval.load(Relaxed));
    let frames = record.frames.iter().map(|frame| frame.load(Relaxed));
    let addresses = frames.take_while(|&address| address != 0).collect();
    let route = Route::with_id(record.route.load(Relaxed)).map(|route| Arc::clone(&route.name));
    let name = record.thread_name.iter().map(|byte| byte.load(Relaxed));
    let name: Vec<_> = name.take_while(|&byte| byte != 0).collect();
    fence(Acquire);
    let heap_account = tag.heap_account().filter(|_| record.version.load(Relaxed) == version)?;
    let count = weight(bytes, interval as u64);
    Some(HeapSample {
        heap_account,
        heap: tag.heap(),
        estimate: [count * bytes as f64, count],
        route,
        thread: (!name.is_empty()).then(|| String::from_utf8_lossy(&name).into()),
        addresses,
    })
}

fn bucket_of(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())
}
