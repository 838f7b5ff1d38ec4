//! The state behind a `JNIEnv`: local objects, and how the call failed.

use std::any::Any;
use std::cell::Cell;
use std::ptr::{self, NonNull};

use pointer_core::extend::report;
use pointer_core::{Error, ErrorKind};

use super::object::Object;

/// A `JNIEnv`. One thread uses it, and it does not move while C++ knows its address. Its maker
/// must [`clear`](Self::clear) it.
#[derive(Debug)]
#[repr(C)]
pub struct Env {
    table: *const (),
    /// The text or the unfinished object that was made last.
    pub(super) latest: Cell<*mut Object>,
    rare: Cell<Option<NonNull<Rare>>>,
    /// Up to eight places for local objects, which save a `malloc` each.
    places: Cell<*mut Object>,
    /// A bit for each place that is in use, or does not exist.
    taken: Cell<u8>,
    /// The bits of those that do not exist.
    absent: u8,
    /// Whether the call's JNI function catches C++ exceptions.
    catches: bool,
}

/// What most calls do without.
#[derive(Default)]
struct Rare {
    locals: Vec<Local>,
    /// What must live until the local reference to an object is deleted.
    companions: Vec<(*mut Object, Box<dyn Any>)>,
    /// What the last upcall returned or threw. JNI code never deletes that reference.
    given: Option<(Local, Box<dyn Any>)>,
    thrown: Option<Error>,
    failed_upcall: Option<Error>,
}

/// An object on the heap. It is no `Box`, because C++ has pointers to it.
struct Local(NonNull<Object>);

impl Local {
    fn new(object: Object) -> Self {
        Self(NonNull::from(Box::leak(Box::new(object))))
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and no reference to the object is left.
        unsafe { Box::from_raw(self.0.as_ptr()) }.discard();
    }
}

thread_local! {
    /// The environment of this thread's innermost call.
    static CALLING: Cell<*const Env> = const { Cell::new(ptr::null()) };
}

impl Env {
    /// The environment has `count` places, once it is told [where](Self::place_locals_at).
    #[inline(always)]
    pub(crate) const fn new(table: *const (), catches: bool, count: u32) -> Self {
        let absent = (0xff_u32 << count) as u8;
        let (latest, places) = (Cell::new(ptr::null_mut()), Cell::new(ptr::null_mut()));
        Self {
            table,
            latest,
            rare: Cell::new(None),
            places,
            taken: Cell::new(absent),
            absent,
            catches,
        }
    }

    /// # Safety
    /// There is space for the environment's places at `places`, for as long as it lives.
    #[inline(always)]
    pub(crate) unsafe fn place_locals_at(&self, places: *mut Object) {
        self.places.set(places);
    }

    /// Runs `call`, which does not unwind, as the call that upcalls report to.
    #[inline(always)]
    pub(crate) fn calling<R>(&self, call: impl FnOnce() -> R) -> R {
        let outer = CALLING.replace(self);
        let result = call();
        CALLING.set(outer);
        result
    }

    /// The call that an upcall on this thread happens in.
    fn with_caller<R>(look: impl FnOnce(Option<&Self>) -> R) -> R {
        // SAFETY: `calling` borrows the environment for as long as the thread-local names it.
        look(unsafe { CALLING.get().as_ref() })
    }

    /// Whether an exception from an upcall on this thread would be caught.
    pub(crate) fn caller_catches() -> bool {
        Self::with_caller(|caller| caller.is_some_and(|caller| caller.catches))
    }

    /// `edit` must return what it removes, since dropping that can run code that comes back here.
    fn with_rare<R>(&self, edit: impl FnOnce(&mut Rare) -> R) -> R {
        let mut rare = self.rare.get().unwrap_or_else(|| NonNull::from(Box::leak(Box::default())));
        self.rare.set(Some(rare));
        // SAFETY: the box is this environment's, and `edit` does not call this function.
        edit(unsafe { rare.as_mut() })
    }

    fn if_rare<R>(&self, edit: impl FnOnce(&mut Rare) -> Option<R>) -> Option<R> {
        self.rare.get().and_then(|_| self.with_rare(edit))
    }

    /// Makes a local reference.
    #[inline(always)]
    pub(super) fn add(&self, object: Object) -> *mut Object {
        #[inline(never)]
        fn on_heap(env: &Env, object: Object) -> *mut Object {
            let local = Local::new(object);
            let added = local.0.as_ptr();
            env.with_rare(|rare| rare.locals.push(local));
            added
        }
        let object = Object { references: 1, ..object };
        let at = self.taken.get().trailing_ones();
        if at == u8::BITS {
            return on_heap(self, object);
        }
        self.taken.set(self.taken.get() | 1 << at);
        let place = self.places.get().wrapping_add(at as usize);
        // SAFETY: the place exists, and was not in use.
        unsafe { place.write(object) };
        place
    }

    /// # Safety
    /// `object` is live. If it is a local, it is one of this environment.
    pub(super) unsafe fn delete(&self, object: *mut Object) {
        // SAFETY: the caller promises a live object.
        let references = unsafe { &mut (*object).references };
        if *references != 1 {
            *references = references.saturating_sub(1);
            return;
        }
        let at = object.addr().wrapping_sub(self.places.get().addr()) / size_of::<Object>();
        if at < self.absent.trailing_zeros() as usize {
            self.vacate(at as u32);
        }
        drop(self.if_rare(|rare| {
            let local = rare.locals.iter().rposition(|local| local.0.as_ptr() == object);
            let companion = rare.companions.iter().position(|(of, _)| *of == object);
            Some((
                local.map(|at| rare.locals.swap_remove(at)),
                companion.map(|at| rare.companions.swap_remove(at)),
            ))
        }));
    }

    #[inline(always)]
    fn vacate(&self, at: u32) {
        // SAFETY: the caller names a place that holds an object.
        unsafe { (*self.places.get().add(at as usize)).discard() };
        self.taken.set(self.taken.get() & !(1 << at));
    }

    /// Keeps `companion` until the local reference `object` is deleted.
    pub(crate) fn accompany(&self, object: *mut Object, companion: impl Any) {
        self.with_rare(|rare| rare.companions.push((object, Box::new(companion))));
    }

    /// Makes the result of an upcall. It lives until the next one, or until the call around the
    /// upcall ends.
    pub(crate) fn give(&self, object: Object, companion: Box<dyn Any>) -> *mut Object {
        let local = Local::new(object);
        let given = local.0.as_ptr();
        let keep = |env: &Self| env.with_rare(|rare| rare.given.replace((local, companion)));
        drop(Self::with_caller(|caller| keep(caller.unwrap_or(self))));
        given
    }

    /// Sets the pending exception, unless there is one.
    #[cold]
    pub(crate) fn throw(&self, error: Error) {
        self.with_rare(|rare| _ = rare.thrown.get_or_insert(error));
    }

    #[cold]
    pub(super) fn throw_unsupported(&self, what: std::fmt::Arguments<'_>) {
        let message = format!(
            "the library needs {what}, which natptr does not provide. It runs the libraries of \
             JavaCPP 1.5.10 to 1.5.14"
        );
        self.throw(Error::new(ErrorKind::Unsupported, message));
    }

    pub(crate) fn thrown(&self) -> Option<Error> {
        self.if_rare(|rare| rare.thrown.clone())
    }

    pub(super) fn take_thrown(&self) -> Option<Error> {
        self.if_rare(|rare| rare.thrown.take())
    }

    /// Makes `error` the result of the call around an upcall. Without such a call, it is a fault.
    #[cold]
    pub(crate) fn fail_caller(error: Error) {
        Self::with_caller(|caller| match caller {
            Some(caller) => caller.with_rare(|rare| _ = rare.failed_upcall.get_or_insert(error)),
            None => report(Err(error)),
        });
    }

    /// Why the call failed. An upcall's own error says more than the exception that it became.
    #[inline(always)]
    pub(crate) fn failure(&self) -> Option<Error> {
        #[cold]
        fn look(env: &Env) -> Option<Error> {
            env.with_rare(|rare| rare.failed_upcall.take().or_else(|| rare.thrown.take()))
        }
        self.rare.get().and_then(|_| look(self))
    }

    /// Frees all that the environment holds. It stays usable.
    #[inline(never)]
    pub(crate) fn clear(&self) {
        while let in_use @ 1.. = self.taken.get() & !self.absent {
            self.vacate(in_use.trailing_zeros());
        }
        // SAFETY: the pointer came from a box, and was taken out of the environment.
        drop(self.rare.take().map(|rare| unsafe { Box::from_raw(rare.as_ptr()) }));
    }

    /// Like [`clear`](Self::clear), for a call's environment of `count` places, which is 0 or 1.
    #[inline(always)]
    pub(crate) fn end(&self, count: u32) {
        if count != 0 && self.taken.get() & 1 != 0 {
            self.vacate(0);
        }
        if self.rare.get().is_some() {
            self.clear();
        }
    }
}
