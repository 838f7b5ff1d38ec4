//! A porter's day, against JavaCPP in a JVM that takes turns with this process.
//!
//! The arguments are the command that starts Java.

mod calls;
mod latch;
mod loops;

use std::cell::RefCell;
use std::process::Command;
use std::time::{Duration, Instant};

use natptr_benches::Results;
use natptr_benches::program::Program;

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
    let [java, java_arguments @ ..] = &arguments[..] else { panic!("see benches/run") };
    let java = Java(Program::start(Command::new(java).args(java_arguments)).into());
    let mut results = Results::default();
    results.print_header();
    loops::race(&java, &mut results);
    calls::race(&java, &mut results);
    drop(java);
    latch::race(&mut results);
    results.print_summary();
}
