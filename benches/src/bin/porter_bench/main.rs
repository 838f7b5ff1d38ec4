//! A porter's day, against JavaCPP in a JVM that takes turns with this process.
//!
//! The arguments are the command that starts Java.

mod calls;
mod latch;
mod loops;

use std::cell::RefCell;
use std::process::Command;
use std::time::Duration;

use natptr_benches::Results;
use natptr_benches::program::{Program, warmed_up};

pub struct Java(RefCell<Program>);

impl Java {
    /// Warms `work` up, and returns it as a case of a race.
    fn case<'a>(&'a self, work: &'a str) -> impl FnMut(u64) -> Duration + 'a {
        warmed_up(&self.0, work)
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
