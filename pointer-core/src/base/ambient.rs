//! A thread's stack of entered budgets, or of open scopes. The innermost entry is the current one.
//!
//! An async task can move between threads, so it keeps its own entries in [`TaskFrames`]. For the
//! length of each poll, those entries lie on top of the polling thread's:
//!
//! ```text
//! outermost                                          innermost
//! [ the thread's entries ][ TaskBoundary ][ the task's entries ]
//! ```

use std::cell::{Cell, RefCell};

use super::sync::LocalKey;

/// Something that a thread can enter.
pub(crate) trait Enterable: 'static {
    /// Called after each change of the stack, with the innermost entry. The implementation copies
    /// what allocation needs into a thread-local without a destructor, which is faster to read than
    /// the stack. It must not enter or leave anything.
    fn note_innermost(innermost: Option<&Self>);
}

/// Names one entry, so that entries can be left in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token(u64);

enum AmbientFrame<T> {
    Entered(Token, T),
    /// The frames above this one belong to the task that is being polled.
    TaskBoundary,
}

/// The stack, which lives in a thread-local. After the thread-local is destroyed at the thread's
/// exit, the functions here act as if the stack were empty.
pub(crate) struct Ambient<T: Enterable> {
    last_token: Cell<u64>,
    frames: RefCell<Vec<AmbientFrame<T>>>,
}

impl<T: Enterable> Drop for Ambient<T> {
    fn drop(&mut self) {
        T::note_innermost(None);
    }
}

pub(crate) type Local<T> = &'static LocalKey<Ambient<T>>;

impl<T: Enterable> Ambient<T> {
    pub(crate) const fn new() -> Self {
        Self { last_token: Cell::new(0), frames: RefCell::new(Vec::new()) }
    }

    pub(crate) fn enter(local: Local<T>, value: T) -> Token {
        let entered = local.try_with(|stack| {
            stack.last_token.set(stack.last_token.get() + 1);
            let token = Token(stack.last_token.get());
            stack.change(|frames| frames.push(AmbientFrame::Entered(token, value)));
            token
        });
        entered.unwrap_or(Token(0))
    }

    /// Removes the entry of `token`. Returns its value, so that the caller drops the value when the
    /// stack is no longer in use.
    pub(crate) fn leave(local: Local<T>, token: Token) -> Option<T> {
        let is_it = |frame: &AmbientFrame<T>| matches!(frame, AmbientFrame::Entered(own, _) if *own == token);
        let remove =
            |frames: &mut Vec<_>| frames.iter().rposition(is_it).map(|at| frames.remove(at));
        match local.try_with(|stack| stack.change(remove)).ok()?? {
            AmbientFrame::Entered(_, value) => Some(value),
            AmbientFrame::TaskBoundary => None,
        }
    }

    /// The first `Some` that `visit` returns, from the innermost entry outwards. `visit` must not
    /// enter or leave anything.
    #[inline]
    pub(crate) fn find_map<R>(local: Local<T>, visit: impl FnMut(&T) -> Option<R>) -> Option<R> {
        local.try_with(|stack| entered(&stack.frames.borrow()).find_map(visit)).ok()?
    }

    fn change<R>(&self, edit: impl FnOnce(&mut Vec<AmbientFrame<T>>) -> R) -> R {
        let mut frames = self.frames.borrow_mut();
        let result = edit(&mut frames);
        T::note_innermost(entered(&frames).next());
        result
    }
}

fn entered<T>(frames: &[AmbientFrame<T>]) -> impl Iterator<Item = &T> {
    frames.iter().rev().filter_map(|frame| match frame {
        AmbientFrame::Entered(_, value) => Some(value),
        AmbientFrame::TaskBoundary => None,
    })
}

/// What a task has entered, kept while it is suspended.
pub(crate) struct TaskFrames<T>(Vec<AmbientFrame<T>>);

impl<T: Enterable> TaskFrames<T> {
    pub(crate) fn new(first: T) -> Self {
        Self(vec![AmbientFrame::Entered(Token(0), first)])
    }

    /// Runs `poll` with these frames on top of the thread's, and takes them back even on a panic.
    pub(crate) fn install<R>(&mut self, local: Local<T>, poll: impl FnOnce() -> R) -> R {
        struct Installed<'a, T: Enterable>(Local<T>, &'a mut Vec<AmbientFrame<T>>);

        impl<T: Enterable> Drop for Installed<'_, T> {
            fn drop(&mut self) {
                let is_boundary =
                    |frame: &AmbientFrame<T>| matches!(frame, AmbientFrame::TaskBoundary);
                let take_back = |frames: &mut Vec<_>| {
                    if let Some(boundary) = frames.iter().rposition(is_boundary) {
                        self.1.extend(frames.drain(boundary..).skip(1));
                    }
                };
                let _ = self.0.try_with(|stack| stack.change(take_back));
            }
        }

        let push_frames = |frames: &mut Vec<_>| {
            frames.push(AmbientFrame::TaskBoundary);
            frames.append(&mut self.0);
        };
        let _ = local.try_with(|stack| stack.change(push_frames));
        let _installed = Installed(local, &mut self.0);
        poll()
    }
}
