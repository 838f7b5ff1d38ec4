//! A peer in a process of its own, which answers each line `WORK COUNT` with one number.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

/// Long enough for Java's optimising compiler to finish.
const WARM_UP: Duration = Duration::from_secs(1);

/// The process is ended when this is dropped.
pub struct Program(Child, BufReader<ChildStdout>);

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    pub fn ask(&mut self, work: &str, count: u64) -> u64 {
        self.0.stdin.as_mut().unwrap().write_all(format!("{work} {count}\n").as_bytes()).unwrap();
        self.read_line().parse().unwrap()
    }
}

/// Warms `work` up in a peer that answers with nanoseconds, and returns it as a case of a race.
pub fn warmed_up<'a>(
    peer: &'a RefCell<Program>,
    work: &'a str,
) -> impl FnMut(u64) -> Duration + 'a {
    let case = move |count| Duration::from_nanos(peer.borrow_mut().ask(work, count));
    let (start, mut count) = (Instant::now(), 1);
    while start.elapsed() < WARM_UP {
        count *= if case(count) < Duration::from_micros(200) { 2 } else { 1 };
    }
    case
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}
