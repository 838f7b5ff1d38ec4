//! The rows of the charged heaps. The arguments, if any, are the example service with and without
//! its budgets.

mod service;

use std::process::Command;
use std::time::Duration;

use natptr_benches::Target::AtMost;
use natptr_benches::program::Program;
use natptr_benches::{Race, Results};

const ALLOCATORS: [&str; 2] = ["glibc", "mimalloc"];
const BUFFER_SIZES: [u64; 5] = [4 << 10, 8 << 10, 64 << 10, 1 << 20, 16 << 20];

/// The worker with both heaps charged, and the bare one.
fn workers(allocator: &str) -> [Program; 2] {
    let path =
        |ending| std::env::current_exe().unwrap().with_file_name(format!("on_{allocator}{ending}"));
    ["_charged", ""].map(|ending| Program::start(&mut Command::new(path(ending))))
}

fn main() {
    let mut results = Results::default();
    results.print_header();
    for (title, work, target, allocators) in [
        ("Allocate and free 64 B", "64", AtMost(1.25), &ALLOCATORS[..]),
        ("The same, freed on another thread", "handed over", AtMost(1.25), &ALLOCATORS),
        ("A `Box` of 64 B, against C's `malloc` and `free`", "box", AtMost(1.3), &ALLOCATORS[..1]),
        ("`malloc` and `free` of 64 B", "malloc", AtMost(1.5), &ALLOCATORS[..1]),
        ("Parse and drop 400 KB of JSON", "json", AtMost(1.05), &ALLOCATORS),
    ] {
        for &allocator in allocators {
            let mut race = Race::default();
            for (name, mut worker) in ["natptr", allocator].into_iter().zip(workers(allocator)) {
                let asked = if (work, name) == ("box", allocator) { "malloc" } else { work };
                race.add(format!("{work}/{name}"), move |count| {
                    Duration::from_nanos(worker.ask(asked, count))
                });
            }
            race.run(&mut results);
            results.compare(title, work, &[(allocator, target)]);
        }
    }
    service::race(std::env::args().skip(1), &mut results);
    results.compare("A request to the service", "service", &[("no budgets", AtMost(1.075))]);

    for allocator in ALLOCATORS {
        compare_memory(
            "Memory of parsed JSON",
            allocator,
            &[("memory of json", 1)],
            1.1,
            &mut results,
        );
    }
    // The map of tags takes a thousandth, and the kernel's figure is not finer than that either.
    for allocator in ALLOCATORS {
        let buffers = BUFFER_SIZES.map(|size| ("memory of buffers", size));
        compare_memory(
            "Memory of buffers of 4 KiB to 16 MiB, at worst",
            allocator,
            &buffers,
            1.01,
            &mut results,
        );
    }
    results.print_summary();
}

/// Prints the row of whichever of `works` costs natptr the most.
fn compare_memory(
    title: &str,
    allocator: &str,
    works: &[(&str, u64)],
    most: f64,
    results: &mut Results,
) {
    let measure = |&(work, count): &(&str, u64)| {
        workers(allocator).map(|mut worker| worker.ask(work, count) as f64 / f64::from(1 << 20))
    };
    let worst = works.iter().map(measure).max_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    let [own, bare] = worst.unwrap();
    let (ratio, verdict) = (own / bare, results.verdict(Some(own / bare <= most)));
    println!(
        "| {title} | {own:.1} MiB | {allocator} | {bare:.1} MiB | {ratio:.3}x | ≤ {most}x | {verdict} |"
    );
}
