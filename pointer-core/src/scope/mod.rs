//! Scopes: release everything that was allocated inside a block of code.
//!
//! Each thread has a stack of open scopes. A new allocation joins the innermost scope that takes
//! its *class*, which is its pointer type. That scope adds one to the allocation's reference count,
//! and records the reference as a [*member*](Member). Closing the scope releases its members.
//!
//! [`task`] makes a scope or a budget follow an async task from thread to thread. `parallel` makes
//! a budget follow a rayon iterator.

mod members;
pub(crate) mod task;

use std::any::TypeId;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::members::Members;
pub(crate) use self::members::{Member, NoSpace};
use crate::base::ambient::{Ambient, Enterable, Local, Token};
use crate::base::element::Void;
use crate::base::error::Result;
use crate::base::faults::report;
use crate::base::spin_lock::SpinLock;
use crate::base::sync::per_thread;
use crate::block::Block;

/// A pointer type as a value, for a scope's filter: what `IntPointer.class` is in Java.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PointerClass {
    pub(crate) element: TypeId,
    pub(crate) on_device: bool,
    pub(crate) element_name: &'static str,
    /// For a class of a jar: its name, and then those of its superclasses.
    pub(crate) lineage: &'static [&'static str],
}

impl PointerClass {
    /// A subclass of this pointer type.
    #[doc(hidden)]
    pub fn with_lineage(self, lineage: &'static [&'static str]) -> Self {
        Self { lineage, ..self }
    }

    /// Whether a filter for this class takes a pointer of class `other`. The class of the untyped
    /// `Pointer` takes every pointer, as it is the superclass of all in Java.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let includes_element = (self.element == TypeId::of::<Void>() && !self.on_device)
            || (self.element, self.on_device) == (other.element, other.on_device);
        includes_element && other.lineage.ends_with(self.lineage)
    }
}

impl fmt::Debug for PointerClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.on_device { "Device" } else { "" };
        let java_name = crate::base::element::java_name(self.element).filter(|_| !self.on_device);
        match self.lineage.first().copied().or(java_name) {
            Some(name) => f.write_str(name),
            None => write!(f, "{prefix}Pointer<{}>", self.element_name),
        }
    }
}

/// Takes one reference to each pointer that this thread allocates while it is open, and releases
/// them, newest first, when it closes or is dropped.
///
/// Its methods are those of [`ScopeHandle`]. In async code use
/// `in_scope`, which follows the task.
///
/// ```
/// # use pointer_core::*;
/// let scope = PointerScope::open();
/// let scratch = IntPointer::new(256)?;
/// let result = IntPointer::new(1)?;
/// result.retain_reference();
/// drop(scope);
/// assert!(scratch.is_null() && !result.is_null());
/// # Result::<()>::Ok(())
/// ```
#[must_use = "dropping this closes the scope"]
pub struct PointerScope {
    handle: ScopeHandle,
    token: Token,
    not_send: PhantomData<*const ()>,
}

/// A reference to a scope, usable from any thread. Dropping it closes nothing.
#[derive(Clone)]
pub struct ScopeHandle(Arc<ScopeState>);

struct ScopeState {
    classes: Box<[PointerClass]>,
    is_open: AtomicBool,
    contents: SpinLock<Contents>,
}

#[derive(Default)]
struct Contents {
    members: Members,
    /// Whether `extend` was called since the last close.
    extended: bool,
    /// Whether the last close released nothing because of `extend`. Dropping the `PointerScope`
    /// must then release nothing either.
    spared: bool,
}

per_thread! {
    static OPEN: Ambient<ScopeHandle> = Ambient::new();
    static ANY_IS_OPEN: Cell<bool> = Cell::new(false);
}

pub(crate) static OPEN_SCOPES: Local<ScopeHandle> = &OPEN;

impl Enterable for ScopeHandle {
    fn note_innermost(innermost: Option<&Self>) {
        _ = ANY_IS_OPEN.try_with(|any| any.set(innermost.is_some()));
    }
}

/// Adds a new block to the innermost open scope that takes its class, if there is one. On failure
/// the block is freed.
#[inline(always)]
pub(crate) fn join(block: Block, class: impl FnOnce() -> PointerClass) -> Result<Block, NoSpace> {
    let address = block.base();
    join_at(block, address, class)
}

/// Like [`join`], for a block whose first pointer has `address` and not the block's start.
#[inline(always)]
pub(crate) fn join_at(
    block: Block,
    address: usize,
    class: impl FnOnce() -> PointerClass,
) -> Result<Block, NoSpace> {
    #[inline(never)]
    fn join_innermost(
        mut block: Block,
        address: usize,
        class: &PointerClass,
    ) -> Result<Block, NoSpace> {
        // Dropping a member can run user code, which may open a scope. So the released members that
        // `add_member` removes are dropped here, when the stack of scopes is no longer in use.
        let mut stale = Vec::new();
        let joined = Ambient::find_map(&OPEN, |scope| {
            (scope.is_open() && scope.takes(class)).then(|| {
                scope.add_member(&mut stale, || Member {
                    address,
                    position: 0,
                    block: block.first_reference(),
                })
            })
        });
        joined.unwrap_or(Ok(())).map(|()| block)
    }
    if !ANY_IS_OPEN.with(Cell::get) { Ok(block) } else { join_innermost(block, address, &class()) }
}

impl PointerScope {
    /// Opens a scope for pointers of every type.
    pub fn open() -> Self {
        Self::open_for(&[])
    }

    /// Opens a scope for pointers of these types. Others go to the next scope outwards that takes
    /// them. An empty list means every type.
    pub fn open_for(classes: &[PointerClass]) -> Self {
        let handle = ScopeHandle::new(classes);
        Self { token: Ambient::enter(&OPEN, handle.clone()), handle, not_send: PhantomData }
    }

    /// The innermost open scope of this thread or task.
    #[doc(alias = "getInnerScope")]
    pub fn inner() -> Option<ScopeHandle> {
        Ambient::find_map(&OPEN, |scope| scope.is_open().then(|| scope.clone()))
    }

    /// The open scopes of this thread or task, innermost first.
    #[doc(alias = "getScopeIterator")]
    pub fn iter() -> impl Iterator<Item = ScopeHandle> {
        let mut scopes = Vec::new();
        Ambient::find_map(&OPEN, |scope| {
            scopes.extend(scope.is_open().then(|| scope.clone()));
            None::<()>
        });
        scopes.into_iter()
    }

    /// A handle to this scope that can be cloned and sent.
    pub fn handle(&self) -> ScopeHandle {
        self.handle.clone()
    }
}

impl Deref for PointerScope {
    type Target = ScopeHandle;

    fn deref(&self) -> &ScopeHandle {
        &self.handle
    }
}

impl Drop for PointerScope {
    fn drop(&mut self) {
        Ambient::leave(&OPEN, self.token);
        self.handle.close_at_end();
    }
}

impl ScopeHandle {
    pub(crate) fn new(classes: &[PointerClass]) -> Self {
        let contents = SpinLock::new(Contents::default());
        Self(Arc::new(ScopeState {
            classes: classes.into(),
            is_open: AtomicBool::new(true),
            contents,
        }))
    }

    /// The types that the scope takes. Empty means all.
    #[doc(alias = "forClasses")]
    pub fn classes(&self) -> &[PointerClass] {
        &self.0.classes
    }

    /// Makes the next close release nothing. The pointers then live until a later close, or until
    /// their last handle is dropped.
    pub fn extend(&self) -> &Self {
        self.0.contents.lock().with(|contents| contents.extended = true);
        self
    }

    /// Stops taking new allocations and releases one reference to each pointer, newest first.
    /// Scopes may be closed in any order, and again.
    pub fn close(&self) {
        self.0.is_open.store(false, Relaxed);
        let is_spared = self.0.contents.lock().with(|contents| {
            contents.spared = std::mem::take(&mut contents.extended);
            contents.spared
        });
        if !is_spared {
            self.empty(|block| _ = block.release_reference());
        }
    }

    /// Frees every pointer now, whatever its reference count. An open scope stays open.
    pub fn deallocate(&self) {
        self.empty(|block| block.release().into_iter().for_each(report));
    }

    /// Closes the scope because its `PointerScope` or future has ended, unless the last close was
    /// extended.
    pub(crate) fn close_at_end(&self) {
        if !self.0.contents.lock().with(|contents| contents.spared) {
            self.close();
        }
    }

    fn is_open(&self) -> bool {
        self.0.is_open.load(Relaxed)
    }

    pub(crate) fn takes(&self, class: &PointerClass) -> bool {
        self.0.classes.is_empty() || self.0.classes.iter().any(|taken| taken.includes(class))
    }

    /// [`Members::add`], under the scope's lock.
    #[inline]
    pub(crate) fn add_member(
        &self,
        stale: &mut Vec<Member>,
        member: impl FnOnce() -> Member,
    ) -> Result<(), NoSpace> {
        self.0.contents.lock().with(|contents| contents.members.add(stale, member))
    }

    /// [`Members::remove`], under the scope's lock.
    pub(crate) fn remove_member(&self, wanted: &Member) -> Option<Member> {
        self.0.contents.lock().with(|contents| contents.members.remove(wanted))
    }

    /// Removes all members, newest first, and calls `release` on each outside the scope's lock.
    fn empty(&self, release: impl Fn(&Block)) {
        // Repeat until no member is left, since a deallocator may attach more pointers.
        loop {
            let members =
                self.0.contents.lock().with(|contents| std::mem::take(&mut contents.members));
            if members.is_empty() {
                return;
            }
            members.newest_first().for_each(|member| release(&member.block));
        }
    }
}

impl PartialEq for ScopeHandle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ScopeHandle {}

impl fmt::Debug for ScopeHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("PointerScope");
        f.field("classes", &self.0.classes)
            .field("is_open", &self.is_open())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for PointerScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}
