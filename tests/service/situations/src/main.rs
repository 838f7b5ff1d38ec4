//! Programs that a container could kill or starve. `containers.py` runs each in a cgroup.
//!
//! None makes a call to protect itself. Each prints the bytes that it was admitted, the room that
//! it really had, and a remark.

mod cgroup;
mod kernel;

use std::hint::black_box;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use natptr::prelude::*;
use natptr::report::Report;

#[cfg(feature = "jemalloc")]
#[global_allocator]
static HEAP: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
#[cfg(all(feature = "mimalloc", not(feature = "jemalloc")))]
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MIB: usize = 1 << 20;

fn main() {
    match std::env::args().nth(1).expect("the argument names a situation").as_str() {
        "fill" => fill_room(""),
        "threads" => small_blocks_on_many_threads(),
        "idle threads" => beside_idle_threads(),
        "tenants" => reports_of_many_tenants(),
        "shared" => beside_shared_memory(),
        "neighbour" => beside_another_process(),
        "hold" => hold_until_told(),
        "files" => beside_page_cache(),
        "unwritten" => written_late(),
        "shrinks" => after_a_new_limit(128 * MIB),
        "grows" => after_a_new_limit(512 * MIB),
        "spike" => after_a_spike(),
        "holes" => refused_among_holes(),
        "spill" => spilling(),
        "offender" => beside_an_offender(),
        "caches" => between_two_caches(),
        "report" => report_when_nearly_full(),
        "trimmed" => report_after_a_trim(),
        "5000 sockets" => kernel::beside_idle_sockets(5000),
        "20000 sockets" => kernel::beside_idle_sockets(20_000),
        "names" => kernel::beside_cached_names(),
        "dirty" => kernel::beside_dirty_cache(),
        "hidden" => kernel::under_a_hidden_limit(),
        "gvisor" => kernel::written_late_as_on_gvisor(),
        other => panic!("{other:?} is no situation"),
    }
}

fn written(bytes: usize) -> Vec<u8> {
    black_box(vec![1; bytes])
}

fn written_pointer(bytes: usize) -> natptr::Result<BytePointer> {
    BytePointer::new(bytes).inspect(|pointer| _ = pointer.fill(1).unwrap())
}

/// Blocks of `bytes`, until one is refused.
fn fill(bytes: usize) -> Vec<BytePointer> {
    std::iter::from_fn(|| written_pointer(bytes).ok()).collect()
}

fn finish(admitted: usize, room: u64, remark: &str) {
    println!("{admitted} {room} {remark}");
}

fn fill_room(remark: &str) {
    let room = cgroup::room().min(natptr::max_physical_bytes().unwrap());
    let blocks = fill(MIB);
    assert!(cgroup::room() > 4 * MIB as u64, "the refusal left no margin");
    finish(blocks.len() * MIB, room, remark);
}

fn small_blocks_on_many_threads() {
    let room = cgroup::room();
    let threads: Vec<_> = (0..32).map(|_| std::thread::spawn(|| fill(5000))).collect();
    let blocks: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    finish(blocks.iter().map(Vec::len).sum::<usize>() * 5000, room, "");
}

fn beside_idle_threads() {
    (0..500).for_each(|_| drop(std::thread::spawn(|| std::thread::sleep(Duration::MAX))));
    fill_room("");
}

fn reports_of_many_tenants() {
    for number in 0..20_000 {
        Budget::root().get_or_create(format!("tenant-{number}")).set_limit(Some(1 << 30));
    }
    let _entered = Budget::root().get_or_create("largest").enter();
    let (room, blocks) = (cgroup::room(), fill(MIB));
    let report = Report::take();
    for text in [report.to_html(), report.to_json(), natptr::report::prometheus_text()] {
        assert!(text.contains("process/largest"));
    }
    finish(
        blocks.len() * MIB,
        room,
        &format!("{} budgets are left out", report.snapshot().omitted_budgets()),
    );
}

fn beside_shared_memory() {
    let path = format!("/dev/shm/natptr-{}", std::process::id());
    let file = std::fs::File::create_new(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    file.set_len(100 << 20).unwrap();
    // SAFETY: the file has no name any more, so nothing else can change it.
    unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap().fill(1);
    fill_room("");
}

fn beside_another_process() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut other =
        command.arg("hold").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    other.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    fill_room("");
    assert!(other.wait().unwrap().success(), "the other process was killed");
}

fn hold_until_told() {
    let _held = written(100 * MIB);
    println!();
    std::io::read_to_string(std::io::stdin()).unwrap();
}

fn beside_page_cache() {
    let path = std::env::current_exe().unwrap().with_extension("cached");
    let mut file = std::fs::File::create(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    for _ in 0..10 {
        (0..40).for_each(|_| file.write_all(&written(MIB)).unwrap());
        file.sync_all().unwrap();
    }
    fill_room("");
}

fn written_late() {
    let _heap = written(120 * MIB);
    let room = cgroup::room();
    let buffers: Vec<_> = (0..8).filter_map(|_| BytePointer::new(30 * MIB).ok()).collect();
    buffers.iter().for_each(|buffer| _ = buffer.fill(1).unwrap());
    finish(buffers.len() * 30 * MIB, room, "");
}

fn after_a_new_limit(limit: usize) {
    drop(written_pointer(MIB));
    cgroup::set_limit(limit as u64);
    std::thread::sleep(Duration::from_secs(1));
    let (room, blocks) = (cgroup::room(), fill(MIB));
    let followed = natptr::max_physical_bytes().unwrap();
    assert!((limit / 10 * 9..=limit).contains(&(followed as usize)), "the limit is {followed}");
    assert_eq!(natptr::max_bytes(), Some(followed));
    finish(blocks.len() * MIB, room, "");
}

fn after_a_spike() {
    let room = cgroup::room();
    let mut spike: Vec<_> = (0..250 * 64).map(|_| written(16 << 10)).collect();
    assert!(BytePointer::new(150 * MIB).is_err());
    let _survivors = black_box(spike.split_off(spike.len() - 1));
    drop(spike);
    let retained = Report::take().allocator_retained_bytes();
    let start = Instant::now();
    let _first = written_pointer(200 * MIB).expect("the freed spike is in the way");
    let retained = retained.map_or("unknown".into(), |bytes| format!("{} MiB", bytes >> 20));
    let remark =
        format!("retained: {retained}; 200 MiB admitted and written in {:.0?}", start.elapsed());
    finish((200 + fill(MIB).len()) * MIB, room, &remark);
}

fn processor_time() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
}

fn refused_among_holes() {
    const REPEATS: u32 = 2000;
    let mut kept: Vec<_> =
        (0..40_000).map(|at| written(if at % 2 == 0 { 9000 } else { 100 })).collect();
    kept.retain(|piece| piece.len() == 100);
    natptr::trim_memory();
    let _idle: Vec<_> = (0..40).map(|_| Budget::root().add_reclaimer(|_| 0)).collect();
    let (room, blocks) = (cgroup::room(), fill(MIB));
    let start = processor_time();
    assert!((0..REPEATS).all(|_| BytePointer::new(2 * MIB).is_err()));
    let each = (processor_time() - start) / REPEATS;
    let slowness = std::env::var("SLOWNESS").map_or(1, |text| text.parse().unwrap());
    assert!(each < Duration::from_millis(slowness), "a refusal takes {each:?}");
    finish(blocks.len() * MIB, room, &format!("a repeated refusal takes {each:.0?}"));
}

fn spilling() {
    let reserved = Mutex::new(Budget::root().reserve(MemoryKind::Host, 4 << 20).ok());
    let (room, table) = (cgroup::room(), fill(MIB));
    let (admitted, table) = (table.len() * MIB, Mutex::new(table));
    let _reclaimer = Budget::root().add_reclaimer(move |_| {
        let buffer = BytePointer::new_reserved(4 * MIB, reserved.lock().unwrap().take().unwrap());
        buffer.unwrap().fill(1).unwrap();
        (table.lock().unwrap().drain(..).count() * MIB) as u64
    });
    written_pointer(2 * MIB).expect("the reclaimer could not spill");
    finish(admitted, room, "");
}

fn beside_an_offender() {
    let [greedy, modest] = ["greedy", "modest"].map(|name| Budget::root().get_or_create(name));
    let grow = || Some((greedy.reserve(MemoryKind::Host, 1 << 20).ok()?, written(MIB)));
    let (room, held) = (cgroup::room(), std::iter::from_fn(grow).collect::<Vec<_>>());
    let _entered = modest.enter();
    for _ in 0..1000 {
        written_pointer(2 * MIB).and(modest.check()).expect("the bystander was refused");
        assert!(greedy.reserve(MemoryKind::Host, 4 << 20).is_err());
    }
    finish(held.len() * MIB, room, "");
}

fn between_two_caches() {
    static CACHES: [Mutex<Vec<BytePointer>>; 2] = [const { Mutex::new(Vec::new()) }; 2];
    let room = cgroup::room();
    let _reclaimers = [(0, 10), (1, 1000)].map(|(cache, pieces)| {
        let budget = Budget::root().child("cache");
        let evict = move |_: &_| CACHES[cache].lock().unwrap().pop().map_or(0, |_| MIB as u64);
        let (reclaimer, _entered) = (budget.add_reclaimer(evict), budget.enter());
        for _ in 0..pieces {
            let piece = written_pointer(MIB).expect("no reclaimer made room");
            CACHES[cache].lock().unwrap().push(piece);
        }
        reclaimer
    });
    let [small, large] = CACHES.each_ref().map(|cache| cache.lock().unwrap().len());
    assert_eq!(small, 10, "the small cache had to give");
    finish((small + large) * MIB, room, "");
}

#[inline(never)]
fn report_when_nearly_full() {
    natptr::set_stack_sampling(Some(512 << 10));
    let (room, mut blocks) = (cgroup::room(), Vec::new());
    while cgroup::room() > cgroup::limit() / 10 {
        blocks.push(written_pointer(MIB).unwrap());
    }
    let report = Report::take();
    let frames = report.snapshot().call_sites()[0].stacks()[0].frames();
    assert!(frames.iter().any(|it| it.function().ends_with("report_when_nearly_full")), "{report}");
    finish(blocks.len() * MIB, room, "");
}

fn report_after_a_trim() {
    let (room, mut blocks) = (cgroup::room(), fill(64 << 10));
    let admitted = blocks.len() * (64 << 10);
    let _survivors: Vec<_> = blocks.iter().rev().step_by(100).cloned().collect();
    blocks.clear();
    natptr::trim_memory();
    let unexplained = Report::take().unexplained_bytes().unwrap();
    assert!(unexplained.abs() < 4 << 20, "{unexplained} bytes are unexplained");
    finish(admitted, room, &format!("{} KiB are unexplained", unexplained >> 10));
}
