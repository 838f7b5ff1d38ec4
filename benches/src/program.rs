//! A peer in a process of its own, which answers each line `WORK COUNT` with one number.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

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

impl Drop for Program {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}
