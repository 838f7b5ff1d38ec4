//! A porter's day, against JavaCPP in a JVM that takes turns with this process.
//!
//! The arguments are `release_worker` built on the first release, and the command that starts Java.

mod calls;
mod latch;
mod loops;

use std::cell::RefCell;
use std::process::Command;
use std::time::{Duration, Instant};

use natptr_benches::Target::AtMost;
use natptr_benches::program::Program;
use natptr_benches::{Race, Results};

/// Long enough for Java's optimising compiler to finish.
const WARM_UP: Duration = Duration::from_secs(1);

pub struct Java(RefCell<Program>);

impl Java {
    /// Warms `work` up, and returns it as a case of a race.
    fn case<'a>(&'a self, work: &'a str) -> impl FnMut(u64) -> Duration + 'a {
        let case = move |count| Duration::from_nanos(self.0.borrow_mut().ask(work, count));
        let (start, mut count) = (Instant::now(), 1);
        while start.elapsed() < WARM_UP {
            count *= if case(count) < Duration::from_micros(200) { 2 } else { 1 };
        }
        case
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [released, java, java_arguments @ ..] = &arguments[..] else { panic!("see benches/run") };
    let java = Java(Program::start(Command::new(java).args(java_arguments)).into());
    let mut results = Results::default();
    results.print_header();
    loops::race(&java, &mut results);
    calls::race(&java, &mut results);
    drop(java);
    against_release(released, &mut results);
    latch::race(&mut results);
    results.print_summary();
}

fn against_release(released: &str, results: &mut Results) {
    let own = std::env::current_exe().unwrap().with_file_name("release_worker");
    let mut workers =
        [Command::new(own), Command::new(released)].map(|mut it| Program::start(&mut it));
    let turns = [100, 5000, 10_000, 20_000, 70_000, 300_000].map(|calls| {
        (
            format!("{calls} single calls and a guard, beside a busy thread"),
            format!("turns of {calls}"),
            AtMost(1.0),
        )
    });
    let cold = [
        ("Allocate and free 64 B", "allocate", AtMost(1.05)),
        ("The same, with a first `put`", "first access", AtMost(1.05)),
        ("500 `get`s on a block that is not hot", "cold get", AtMost(1.05)),
        ("A write guard", "guard", AtMost(1.05)),
        ("Allocate and `deallocate`", "release", AtMost(1.05)),
    ];
    let cold = cold.map(|(title, work, target)| (title.to_owned(), work.to_owned(), target));
    for (title, work, target) in cold.into_iter().chain(turns) {
        let mut race = Race::default();
        for (name, worker) in ["natptr", "release 7e0c9e1"].into_iter().zip(&mut workers) {
            race.add(format!("{work}/{name}"), |count| {
                Duration::from_nanos(worker.ask(&work, count))
            });
        }
        race.run(results);
        results.compare(&title, &work, &[("release 7e0c9e1", target)]);
    }
}
