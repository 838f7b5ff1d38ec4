//! Measures how the cost of an allocation changes with the number of live pointers and budgets.
//!
//! ```text
//! cargo run --release --example scaling --no-default-features
//! ```
//!
//! Each figure is the lowest of several runs, each in a process of its own.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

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
        let measure = if subject == "budgets" { with_budgets } else { with_pointers };
        for (name, figure) in measure(count.parse()?)? {
            println!("{name}\t{figure}");
        }
        return Ok(());
    }
    for (subject, few, many) in [("pointers", 100_000, 1_000_000), ("budgets", 1_000, 10_000)] {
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
    Ok(())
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
    let refusal = nanos_each(|at| match BytePointer::new_in(1 << 20, tenant(at)) {
        Ok(_) => Err("a tenant went over its limit".into()),
        Err(_) => Ok(()),
    })?;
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
        ("ns for a tenant's refusal", refusal),
        ("µs for the root's refusal, which ranks all budgets", root_refusal),
        ("bytes for each budget with one 64 B pointer", bytes),
    ]))
}

fn named<const N: usize>(figures: [(&str, f64); N]) -> Figures {
    figures.map(|(name, figure)| (name.to_owned(), figure)).into()
}
