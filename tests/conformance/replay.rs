//! A scenario's names, and how results are written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use natptr::indexer::Index;
use natptr::{BytePointer, Error, ErrorKind, PointerScope};

use crate::indexers::AnyIndexer;
use crate::pointers::AnyPointer;

pub enum Failure {
    /// What the library returned, which may be the expected result.
    Library(Error),
    /// The line cannot be run.
    Trace(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

pub type Outcome<T = String> = Result<T, Failure>;

pub fn bad(why: impl Into<String>) -> Failure {
    Failure::Trace(why.into())
}

pub fn ok<T>(_: T) -> String {
    "ok".to_owned()
}

pub fn none() -> String {
    "none".to_owned()
}

/// Every value stays reachable until the scenario ends, as it did in the recording.
pub struct Names<T>(pub HashMap<String, T>);

impl<T> Names<T> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn get(&self, name: &str) -> Outcome<&T> {
        self.0.get(name).ok_or_else(|| bad(format!("unknown name {name}")))
    }

    pub fn get_mut(&mut self, name: &str) -> Outcome<&mut T> {
        self.0.get_mut(name).ok_or_else(|| bad(format!("unknown name {name}")))
    }

    pub fn bind(&mut self, name: &str, value: T) -> Outcome<&T> {
        match self.0.insert(name.to_owned(), value) {
            Some(_) => Err(bad(format!("{name} is bound already"))),
            None => self.get(name),
        }
    }
}

pub struct Scenario {
    pub pointers: Names<AnyPointer>,
    /// A view of all of each allocation.
    pub blocks: Names<BytePointer>,
    pub scopes: Names<PointerScope>,
    pub indexes: Names<Index>,
    pub indexers: Names<AnyIndexer>,
    pub freed: Arc<Mutex<Vec<String>>>,
    pub totals_before: (u64, u64),
    max_bytes_before: Option<u64>,
}

impl Scenario {
    pub fn new() -> Self {
        Self {
            pointers: Names::new(),
            blocks: Names::new(),
            scopes: Names::new(),
            indexes: Names::new(),
            indexers: Names::new(),
            freed: Arc::default(),
            totals_before: (natptr::total_bytes(), natptr::total_count()),
            max_bytes_before: natptr::max_bytes(),
        }
    }

    /// The result of one op, and the message if that is an error.
    pub fn run(&mut self, call: &str) -> Result<(String, String), String> {
        let tokens: Vec<&str> = call.split(' ').collect();
        let groups =
            [Self::create, Self::handle, Self::scope, Self::memory, Self::text, Self::indexer];
        match groups.into_iter().find_map(|group| group(self, &tokens).transpose()) {
            Some(Ok(result)) => Ok((result, String::new())),
            Some(Err(Failure::Library(error))) => Ok((exception(&error), format!(" ({error})"))),
            Some(Err(Failure::Trace(why))) => Err(why),
            None => Err(format!("unknown op {} with {} arguments", tokens[0], tokens.len() - 1)),
        }
    }

    /// ADDR.
    pub fn address(&self, address: usize) -> String {
        let within = |(name, block): (&String, &BytePointer)| {
            let offset = address.checked_sub(block.address())?;
            (!block.is_null() && offset <= block.capacity()).then(|| (offset, name.clone()))
        };
        match self.blocks.0.iter().filter_map(within).min() {
            Some((offset, name)) => format!("{name}+{offset}"),
            None if address == 0 => "null".to_owned(),
            None => format!("{address:#x}"),
        }
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        self.indexers.0.clear();
        self.scopes.0.clear();
        for block in self.blocks.0.values_mut() {
            // The one of the two that does not suit the block does nothing.
            block.deallocate();
            natptr::free(block).ok();
        }
        natptr::set_max_bytes(self.max_bytes_before);
    }
}

fn exception(error: &Error) -> String {
    match error.kind() {
        ErrorKind::NullPointer | ErrorKind::Released => "!NullPointer".to_owned(),
        ErrorKind::InvalidArgument => "!IllegalArgument".to_owned(),
        ErrorKind::OutOfBounds => "!IndexOutOfBounds".to_owned(),
        ErrorKind::LimitExceeded => "!OutOfMemory".to_owned(),
        kind => format!("!{kind:?}"),
    }
}
