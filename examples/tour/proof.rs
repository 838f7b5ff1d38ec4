//! How a part of the tour ends.

use std::fmt::Display;

use natptr::{Error, ErrorKind};

pub type Proof<T = ()> = Result<T, Stop>;

#[derive(Clone, Debug)]
pub enum Stop {
    /// This machine lacks something.
    Skipped(String),
    Failed(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::LibraryNotFound => Self::Skipped(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// Prints a claim if it holds, and fails the proof if not.
pub fn check(holds: bool, claim: impl Display) -> Proof {
    if !holds {
        return Err(Stop::Failed(format!("not true: {claim}")));
    }
    println!("ok  {claim}");
    Ok(())
}

/// Checks that bad input got an error of this kind, and shows it.
pub fn refused<T>(outcome: natptr::Result<T>, kind: ErrorKind, input: &str) -> Proof {
    match outcome {
        Ok(_) => Err(Stop::Failed(format!("{input} was accepted"))),
        Err(error) => check(error.kind() == kind, format!("{input}: {error}")),
    }
}
