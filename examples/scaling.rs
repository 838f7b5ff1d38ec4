//! Measures how the cost of an allocation changes with the number of live pointers and budgets,
//! and how long a bystander waits beside busy threads.
//!
//! ```text
//! cargo run --release --example scaling --no-default-features
//! ```
//!
//! Each figure is the lowest of several runs, each in a process of its own.

use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use natptr::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Names with their times or bytes.
type Figures = Vec<(String, f64)>;

const RUNS: usize = 7;
/// Times are those of the fastest batch, which other programs have disturbed least.
const BATCH: usize = 10_000;
const BATCHES: usize = 10;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [subject, count] = arguments.as_slice() {
        let measure = match subject.as_str() {
            "budgets" => with_budgets,
            "waiters" => with_waiters,
            _ => with_pointers,
        };
        for (name, figure) in measure(count.parse()?)? {
            println!("{name}\t{figure}");
        }
        return Ok(());
    }
    let subjects =
        [("pointers", 100_000, 1_000_000), ("budgets", 1_000, 10_000), ("waiters", 100, 100_000)];
    for (subject, few, many) in subjects {
        println!("{:<58}{few:>9}{many:>9}  ratio", format!("live {subject}"));
        let (mut at_few, mut at_many) = (Figures::new(), Figures::new());
        for _ in 0..RUNS {
            keep_lowest(&mut at_few, run_alone(subject, few)?);
            keep_lowest(&mut at_many, run_alone(subject, many)?);
        }
        for ((name, low), (_, high)) in at_few.iter().zip(at_many) {
            println!("  {name:<56}{low:>9.1}{high:>9.1}{:>7.2}", high / low);
        }
    }
    beside_busy_threads()
}

fn run_alone(subject: &str, count: usize) -> Result<Figures> {
    let output =
        Command::new(std::env::current_exe()?).args([subject, &count.to_string()]).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let parse = |line: &str| {
        let (name, figure) = line.split_once('\t').ok_or("a line has no figure")?;
        Ok((name.to_owned(), figure.parse()?))
    };
    String::from_utf8(output.stdout)?.lines().map(parse).collect()
}

fn keep_lowest(lowest: &mut Figures, run: Figures) {
    if lowest.is_empty() {
        lowest.clone_from(&run);
    }
    for ((_, kept), (_, figure)) in lowest.iter_mut().zip(run) {
        *kept = kept.min(figure);
    }
}

fn nanos_each(mut operation: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let mut fastest = f64::INFINITY;
    for batch in 0..BATCHES {
        let start = Instant::now();
        (batch * BATCH..(batch + 1) * BATCH).try_for_each(&mut operation)?;
        fastest = fastest.min(start.elapsed().as_nanos() as f64 / BATCH as f64);
    }
    Ok(fastest)
}

/// Makes `count` things, and returns them with the physical bytes of each.
fn populate<T>(count: usize, make: impl FnMut(usize) -> Result<T>) -> Result<(Vec<T>, f64)> {
    let before = natptr::physical_bytes()?;
    let things = (0..count).map(make).collect::<Result<Vec<T>>>()?;
    Ok((things, (natptr::physical_bytes()? - before) as f64 / count as f64))
}

fn use_once(pointer: natptr::Result<BytePointer>) -> Result<()> {
    drop(black_box(pointer?));
    Ok(())
}

fn with_pointers(count: usize) -> Result<Figures> {
    use_once(BytePointer::new(1))?;
    let (mut small, small_bytes) = populate(count, |_| Ok(BytePointer::new(64)?))?;
    let pair = nanos_each(|_| use_once(BytePointer::new(64)))?;
    let replace =
        nanos_each(|at| BytePointer::new(64).map(|new| small[at] = new).map_err(Into::into))?;
    let total = nanos_each(|_| Ok(_ = black_box(natptr::total_bytes())))?;

    natptr::set_track_call_sites(true);
    let (_large, large_bytes) = populate(count, |_| Ok(BytePointer::new(320)?))?;
    let tracked = nanos_each(|_| use_once(BytePointer::new(320)))?;
    Ok(named([
        ("ns to allocate and free 64 B", pair),
        ("ns to replace the oldest pointer", replace),
        ("ns to allocate and free 320 B, call sites on", tracked),
        ("ns to read total_bytes", total),
        ("bytes for each 64 B pointer", small_bytes),
        ("bytes for each 320 B pointer, call sites on", large_bytes),
    ]))
}

fn with_budgets(count: usize) -> Result<Figures> {
    use_once(BytePointer::new(1))?;
    let (tenants, bytes) = populate(count, |number| {
        let tenant = Budget::root().get_or_create(format!("tenant-{number}"));
        tenant.set_limit(Some(1 << 20));
        Ok((BytePointer::new_in(64, &tenant)?, tenant))
    })?;
    let tenant = |at: usize| &tenants[at % count].1;
    let in_one = nanos_each(|_| use_once(BytePointer::new_in(64, tenant(0))))?;
    let in_turn = nanos_each(|at| use_once(BytePointer::new_in(64, tenant(at))))?;
    // The same amount of memory is touched at either count, so the CPU's caches play no part.
    let in_few = nanos_each(|at| use_once(BytePointer::new_in(64, tenant(at % 1000))))?;
    let request = nanos_each(|at| use_once(BytePointer::new_in(64, &tenant(at).child("request"))))?;
    let reclaimers: Vec<_> = (0..count).map(|at| tenant(at).add_reclaimer(|_| 0)).collect();
    let refusal = nanos_each(|at| match BytePointer::new_in(1 << 20, tenant(at)) {
        Ok(_) => Err("a tenant went over its limit".into()),
        Err(_) => Ok(()),
    })?;
    drop(reclaimers);
    natptr::set_max_bytes(Some(natptr::total_bytes()));
    let mut root_refusal = f64::INFINITY;
    for _ in 0..BATCHES {
        let start = Instant::now();
        BytePointer::new(1).err().ok_or("the process went over its limit")?;
        root_refusal = root_refusal.min(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(named([
        ("ns to allocate and free in one budget", in_one),
        ("ns to allocate and free in each budget in turn", in_turn),
        ("ns to allocate and free in 1000 of them in turn", in_few),
        ("ns to make a request budget, allocate, and drop both", request),
        ("ns for a tenant's refusal, each with a reclaimer", refusal),
        ("µs for the root's refusal, when repeated", root_refusal),
        ("bytes for each budget with one 64 B pointer", bytes),
    ]))
}

fn with_waiters(count: usize) -> Result<Figures> {
    let full = Budget::root().child("full");
    full.set_limit(Some(1));
    let _held = full.reserve(MemoryKind::Host, 1)?;
    let (_waits, _) = populate(count, |_| {
        let mut wait = Box::pin(full.reserve_async(MemoryKind::Host, 1, Duration::MAX));
        _ = wait.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        Ok(wait)
    })?;
    let close = nanos_each(|_| Ok(Budget::root().child("unrelated").close()?))?;
    Ok(named([("ns to make and close an unrelated budget", close)]))
}

/// Prints the longest that a large reservation took, while more threads than cores allocated in
/// another budget, and one more thread kept doing something that needs exact figures.
fn beside_busy_threads() -> Result<()> {
    let (busy, bystander) = (Budget::root().child("busy"), Budget::root().child("bystander"));
    busy.set_limit(Some(1 << 30));
    let disturbances: [(&str, &(dyn Fn() + Sync)); 3] = [
        ("total_bytes", &|| _ = natptr::total_bytes()),
        ("a refusal", &|| _ = busy.reserve(MemoryKind::Host, 1 << 30)),
        ("a snapshot", &|| _ = natptr::report::Snapshot::take()),
    ];
    println!("a bystander beside 64 busy threads");
    for (name, disturb) in disturbances {
        let (is_done, pause) = (AtomicBool::new(false), Duration::from_millis(10));
        let repeat = |work: &dyn Fn()| {
            while !is_done.load(Relaxed) {
                work();
            }
        };
        let times = std::thread::scope(|threads| {
            for _ in 0..64 {
                threads.spawn(|| repeat(&|| _ = black_box(BytePointer::new_in(64, &busy))));
            }
            threads.spawn(|| repeat(&|| (disturb(), std::thread::sleep(pause)).0));
            let reserve = |_| {
                std::thread::sleep(pause);
                let start = Instant::now();
                bystander.reserve(MemoryKind::Host, 1 << 20).map(|_| start.elapsed())
            };
            let times: natptr::Result<Vec<_>> = (0..200).map(reserve).collect();
            is_done.store(true, Relaxed);
            times
        });
        let longest = times?.into_iter().max().unwrap_or_default().as_secs_f64() * 1e3;
        println!("  {:<56}{longest:>9.3}", format!("ms at most, with {name} every 10 ms"));
    }
    Ok(())
}

fn named<const N: usize>(figures: [(&str, f64); N]) -> Figures {
    figures.map(|(name, figure)| (name.to_owned(), figure)).into()
}
