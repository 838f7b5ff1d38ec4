//! macOS puts no memory limit on a group of processes, so no group is ever found.

use std::io;
use std::path::Path;

pub(crate) enum MemoryGroup {}

pub(crate) struct Bound {
    pub(crate) limit: u64,
}

impl MemoryGroup {
    pub(crate) fn find(_root: &Path) -> Option<Self> {
        None
    }

    pub(crate) fn is_current(&self, _root: &Path) -> Option<bool> {
        match *self {}
    }

    pub(crate) fn bounds(&self) -> io::Result<Vec<Bound>> {
        match *self {}
    }

    pub(crate) fn has_hidden_ancestors(&self) -> bool {
        match *self {}
    }

    pub(crate) fn limit(&self) -> Option<u64> {
        match *self {}
    }

    pub(crate) fn used(&self) -> Option<u64> {
        match *self {}
    }

    pub(crate) fn page_cache(&self) -> Option<u64> {
        match *self {}
    }
}

impl Bound {
    pub(crate) fn unreclaimable(&self, _in_kernel: u64) -> Option<u64> {
        None
    }
}
