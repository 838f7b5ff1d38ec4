//! The JNI libraries that are loaded, and the functions and sizes that they gave.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock, PoisonError};

use pointer_core::{Budget, Error, ErrorKind, Result};
use pointer_natives as natives;

use crate::jni::vm::{self, Offsets};
use crate::signature::{ClassInfo, Library, Signature};

pub(crate) struct Started {
    pub(crate) loaded: natives::Loaded,
    offsets: Offsets,
}

fn not_found(message: String) -> Error {
    Error::new(ErrorKind::LibraryNotFound, message)
}

impl Library {
    pub(crate) fn folders(&self) -> Result<Vec<PathBuf>> {
        self.jars.iter().map(|jar| natives::find(jar).map_err(not_found)).collect()
    }

    /// Loads the library, once. A failure is tried again by the next call.
    fn start(&self) -> Result<&'static Started> {
        type Key = (&'static str, Option<&'static str>);
        static STARTED: Mutex<BTreeMap<Key, &'static Started>> = Mutex::new(BTreeMap::new());

        let mut all = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (self.name, self.jars.first().copied());
        if let Some(started) = all.get(&key) {
            return Ok(started);
        }
        // What a library keeps for good belongs to no tenant.
        let _root = Budget::root().enter();
        // SAFETY: bindings are generated only for jars that the user chose to run.
        let loaded = unsafe { natives::load(self.name, self.preloads, &self.folders()?) };
        let loaded = loaded.map_err(not_found)?;
        let offsets =
            vm::introduce(&loaded).map_err(|error| error.context(loaded.path.display()))?;
        Ok(all.entry(key).or_insert(Box::leak(Box::new(Started { loaded, offsets }))))
    }
}

impl ClassInfo {
    pub(crate) fn start(&self) -> Result<&'static Started> {
        let missing = || not_found(format!("{} has no native library", self.simple_name()));
        self.library.ok_or_else(missing)?.start()
    }

    /// The offset of a member, or with `sizeof` the size. An opaque class has neither.
    pub(crate) fn offset(&self, member: &str) -> Result<Option<usize>> {
        let Some(library) = self.library else { return Ok(None) };
        let offsets = &library.start()?.offsets;
        // A class that only adds Java methods has the layout of its superclass.
        let mut classes = self.lineage.iter().filter_map(|&class| offsets.get(class));
        Ok(classes.find_map(|members| members.get(member).copied()))
    }

    /// The size of an element in bytes, or 0 if it is unknown.
    #[inline]
    pub(crate) fn size(&'static self) -> Result<usize> {
        match self.element_size {
            0 => cached(ptr::from_ref(self).addr(), "", move || {
                Ok(self.offset("sizeof")?.unwrap_or(0))
            }),
            size => Ok(size),
        }
    }

    /// Like [`size`](Self::size), for arithmetic that cannot do without it.
    pub(crate) fn known_size(&'static self) -> Result<usize> {
        Some(self.size()?).filter(|&size| size > 0).ok_or_else(|| {
            let message = format!("{} is opaque, so it has no size", self.simple_name());
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}

impl Signature {
    /// The address of the native method's function.
    #[inline(always)]
    pub(crate) fn function(&'static self, name: &'static str) -> Result<usize> {
        cached(ptr::from_ref(self).addr(), name, move || self.look_up(name))
    }

    fn look_up(&self, name: &str) -> Result<usize> {
        let (class, loaded) = (self.class.name(), &self.class.start()?.loaded);
        let long = natives::long_symbol(class, name, &self.descriptor());
        let short = || loaded.symbol(&natives::short_symbol(class, name));
        loaded.symbol(&long).or_else(short).ok_or_else(|| {
            let message = format!("{} has no function {long}", loaded.path.display());
            Error::new(ErrorKind::SymbolNotFound, message)
        })
    }
}

/// One answer, and the list of those whose keys have the same hash. Each is written once.
#[derive(Default)]
struct Answer {
    /// 0 until the other fields are written.
    subject: AtomicUsize,
    name: AtomicUsize,
    value: AtomicUsize,
    next: OnceLock<Box<Answer>>,
}

/// A hash table that is read without a lock. A static variable for each method would be simpler,
/// but the compiler emits those even for the thousands of methods that a program never calls.
static ANSWERS: [Answer; 1 << 12] = [const { Answer::new() }; 1 << 12];

impl Answer {
    const fn new() -> Self {
        Self {
            subject: AtomicUsize::new(0),
            name: AtomicUsize::new(0),
            value: AtomicUsize::new(0),
            next: OnceLock::new(),
        }
    }

    #[inline(always)]
    fn get(&self, subject: usize, name: usize) -> Option<usize> {
        (self.subject.load(Acquire) == subject && self.name.load(Relaxed) == name)
            .then(|| self.value.load(Relaxed))
    }

    #[cold]
    #[inline(never)]
    fn find_or_add(
        &self,
        subject: usize,
        name: usize,
        compute: impl FnOnce() -> Result<usize>,
    ) -> Result<usize> {
        static ADDING: Mutex<()> = Mutex::new(());
        let mut list =
            std::iter::successors(Some(self), |answer| answer.next.get().map(|next| &**next));
        if let Some(value) = list.find_map(|answer| answer.get(subject, name)) {
            return Ok(value);
        }
        let value = compute()?;
        let (_root, _adding, mut last) = (Budget::root().enter(), ADDING.lock(), self);
        while last.subject.load(Relaxed) != 0 {
            last = last.next.get_or_init(Box::default);
        }
        last.name.store(name, Relaxed);
        last.value.store(value, Relaxed);
        last.subject.store(subject, Release);
        Ok(value)
    }
}

/// What `compute` gave for the constant at the address `subject`, and for `name`.
#[inline(always)]
fn cached(
    subject: usize,
    name: &'static str,
    compute: impl FnOnce() -> Result<usize>,
) -> Result<usize> {
    // No address has its highest bits set, so they can hold the length.
    let name = name.as_ptr().addr() ^ name.len() << 56;
    let hash = subject.wrapping_add(name).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let first = &ANSWERS[hash >> (usize::BITS - ANSWERS.len().ilog2())];
    first.get(subject, name).map_or_else(|| first.find_or_add(subject, name, compute), Ok)
}
