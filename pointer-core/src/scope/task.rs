//! A scope that follows an async task from thread to thread.

use std::fmt;
use std::task::Poll;

use super::{OPEN_SCOPES, PointerClass, ScopeHandle};
use crate::base::ambient::TaskFrames;

/// A task's scope, with those that the task has opened inside it. Dropping it closes the scope.
pub struct TaskScope(ScopeHandle, TaskFrames<ScopeHandle>);

impl TaskScope {
    /// A scope for pointers of these types, or of all types if there are none.
    pub fn new(classes: &[PointerClass]) -> Self {
        let scope = ScopeHandle::new(classes);
        Self(scope.clone(), TaskFrames::new(scope))
    }

    /// Runs `poll` inside the scope, and closes the scope if the task has ended.
    pub fn poll<R>(&mut self, poll: impl FnOnce() -> Poll<R>) -> Poll<R> {
        let output = self.1.install(OPEN_SCOPES, poll);
        if output.is_ready() {
            self.0.close_at_end();
        }
        output
    }
}

impl Drop for TaskScope {
    fn drop(&mut self) {
        self.0.close_at_end();
    }
}

impl fmt::Debug for TaskScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
