//! The host rows. Each argument is a file of a peer's results; `benches/run` passes JavaCPP's.

mod access;
mod allocation;
mod allocators;

use natptr_benches::Results;
use natptr_benches::Target::{AtMost, None as Shown, TimesFaster};

const MOST_BOOKKEEPING: f64 = 64.0;

fn main() -> Result<(), String> {
    let mut results = Results::default();
    std::env::args().skip(1).try_for_each(|path| results.record_file(&path))?;
    if natptr::max_bytes().and(natptr::max_physical_bytes()).is_none() {
        return Err(
            "both limits must be on; unset NATPTR_MAX_BYTES and NATPTR_MAX_PHYSICAL_BYTES".into()
        );
    }
    allocation::without_threads(&mut results);
    allocation::on_many_threads(&mut results);
    allocation::one_at_a_time(&mut results);
    allocation::with_options(&mut results);
    allocation::in_bursts(&mut results);
    allocation::near_the_limit(&mut results);
    access::single_calls(&mut results);
    access::loops(&mut results);
    print(&mut results);
    Ok(())
}

#[rustfmt::skip]
fn print(results: &mut Results) {
    let unaccounted = [("mimalloc", Shown), ("jemalloc", Shown), ("Vec", Shown), ("Arc<[u8]>", Shown), ("bytes", Shown)];
    results.print_header();
    results.compare("Allocate and free 64 B", "64", &[&[
        ("calloc", AtMost(1.0)), ("malloc and memset", AtMost(3.0)), ("DataFusion", TimesFaster(2.0)),
        ("JavaCPP", TimesFaster(50.0)), ("JavaCPP, accounting off", TimesFaster(5.0)), ("arrow with its pool", Shown),
    ][..], &unaccounted].concat());
    results.compare("The same, in a process with no other thread", "threadless", &[("calloc", AtMost(1.0))]);
    results.compare("The same, 4 KiB", "4096", &[&[
        ("calloc", AtMost(1.3)), ("DataFusion", AtMost(1.0)), ("arrow with its pool", AtMost(1.0)),
        ("JavaCPP", Shown), ("malloc and memset", Shown),
    ][..], &unaccounted].concat());
    results.compare("64 B on 2 threads", "2 threads", &[("one thread", AtMost(1.15)), ("calloc", AtMost(1.2)), ("calloc on one thread", Shown)]);
    results.compare("64 B on 16 threads", "16 threads", &[("one thread", AtMost(1.3)), ("calloc", Shown), ("calloc on one thread", Shown)]);
    results.compare("In a budget three levels deep", "deep", &[("the root budget", AtMost(1.25))]);
    results.compare("With call sites on", "sites", &[("call sites off", AtMost(1.5))]);
    results.compare("In bursts of 256", "bursts", &[("DataFusion", AtMost(1.0))]);
    results.compare("Freed on another thread", "handed over", &[("DataFusion", AtMost(1.0))]);
    results.compare("At 99% of the limit", "nearly full", &[("DataFusion", AtMost(1.0))]);
    results.compare("A scope of 100 allocations", "scope", &[("JavaCPP", TimesFaster(25.0))]);
    for (title, work) in [("`get`", "get"), ("`put`", "put"), ("A field's getter", "get field"), ("A field's setter", "set field")] {
        results.compare(title, work, &[("JavaCPP", TimesFaster(1.5))]);
    }
    results.compare("`get_pointer`", "view", &[("JavaCPP", TimesFaster(2.0)), ("Arc clone", AtMost(1.2))]);
    results.compare("Sum through a guard, per element", "sum", &[("Vec", AtMost(1.05))]);
    results.compare("2-D indexer loop, per element", "grid", &[("hand-indexed slice", AtMost(1.1)), ("JavaCPP", AtMost(1.0))]);
    for payload in [64, 4096] {
        let bytes = allocation::bookkeeping_bytes(payload);
        let verdict = results.verdict(Some(bytes.round() <= MOST_BOOKKEEPING));
        println!("| Bookkeeping for a live {payload} B block | {bytes:.0} B | | | | ≤ {MOST_BOOKKEEPING} B | {verdict} |");
    }
    results.print_summary();
}
