//! Which closure answers an upcall.
//!
//! C++ keeps a reference to the Java object for as long as it likes, even after the object's
//! release. So that reference is a token, which is looked up and never followed. Tokens are odd,
//! which tells them from objects. A callback's token ends in the bits 11 and is never reused. That
//! of an object with virtual methods is its address plus 1, so it works without an entry here.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use pointer_core::extend::objects::Fallible;
use pointer_core::{Error, ErrorKind};

use super::env::Env;
use super::members::Upcall;
use crate::signature::{ClassInfo, Dispatch, Forwarder, Signature};

/// Takes the environment, the receiver's address and the arguments, and gives a `jvalue`.
pub(crate) type Handler = Arc<dyn Fn(&Env, usize, *const u64) -> u64 + Send + Sync>;

/// A native method's name and the descriptor of its parameters. Both are empty for a callback.
type Overridden = (&'static str, String);

static HANDLERS: RwLock<BTreeMap<usize, Vec<(Overridden, Handler)>>> = RwLock::new(BTreeMap::new());
static VIRTUAL_CLASSES: RwLock<BTreeMap<&str, &[Dispatch]>> = RwLock::new(BTreeMap::new());

/// The token of a callback that was never made.
pub(super) const NOBODY: usize = 3;

pub(super) fn new_callback_token() -> usize {
    static LAST: AtomicUsize = AtomicUsize::new(NOBODY);
    LAST.fetch_add(4, Relaxed) + 4
}

pub(crate) fn object_token(address: usize) -> usize {
    address | 1
}

pub(crate) fn is_callback(token: usize) -> bool {
    token & 3 == 3
}

/// Lets upcalls find the native methods of `class`.
pub(crate) fn introduce(class: &ClassInfo) {
    let knows =
        VIRTUAL_CLASSES.read().unwrap_or_else(PoisonError::into_inner).contains_key(class.name());
    if !knows {
        let mut classes = VIRTUAL_CLASSES.write().unwrap_or_else(PoisonError::into_inner);
        classes.insert(class.name(), class.dispatch);
    }
}

pub(crate) fn set_handler(token: usize, method: Overridden, handler: Handler) {
    let mut all = HANDLERS.write().unwrap_or_else(PoisonError::into_inner);
    let handlers = all.entry(token).or_default();
    let replaced = handlers.iter().position(|(it, _)| *it == method).map(|at| handlers.remove(at));
    handlers.push((method, handler));
    // A closure may own objects, whose release comes back here.
    drop((all, replaced));
}

pub(crate) fn remove_handlers(token: usize) {
    let removed = HANDLERS.write().unwrap_or_else(PoisonError::into_inner).remove(&token);
    drop(removed);
}

fn handler(token: usize, is_wanted: impl Fn(&Overridden) -> bool) -> Option<Handler> {
    let all = HANDLERS.read().unwrap_or_else(PoisonError::into_inner);
    all.get(&token)?.iter().find(|(method, _)| is_wanted(method)).map(|(_, it)| Arc::clone(it))
}

thread_local! {
    /// The overrides that are running on this thread: the object's address and the method.
    static OVERRIDING: RefCell<Vec<(usize, &'static str, &'static Signature)>> = const { RefCell::new(Vec::new()) };
}

/// Runs an override. While it does, calling the method on the same object is Java's `super`.
pub(crate) fn as_override<T>(
    address: usize,
    name: &'static str,
    signature: &'static Signature,
    run: impl FnOnce() -> T,
) -> T {
    _ = OVERRIDING.try_with(|running| running.borrow_mut().push((address, name, signature)));
    let result = run();
    _ = OVERRIDING.try_with(|running| running.borrow_mut().pop());
    result
}

fn is_overriding(address: usize, name: &str, signature: &Signature) -> bool {
    let is_it = |it: &(usize, &str, &Signature)| {
        (it.0, it.1) == (address, name) && it.2.descriptor() == signature.descriptor()
    };
    OVERRIDING.try_with(|running| running.borrow().iter().any(is_it)) == Ok(true)
}

/// The closure that takes the place of a native method for the object at `address`. JNI code calls
/// C++'s own implementation, and leaves that choice to Java.
pub(crate) fn override_to_call(
    address: usize,
    name: &'static str,
    signature: &Signature,
) -> Option<Handler> {
    let is_wanted = |method: &Overridden| method.0 == name && method.1 == signature.descriptor();
    handler(object_token(address), is_wanted).filter(|_| !is_overriding(address, name, signature))
}

impl Upcall {
    fn native(&self) -> Option<(&'static str, Forwarder)> {
        self.native.get().copied().or_else(|| {
            let dispatch =
                *VIRTUAL_CLASSES.read().unwrap_or_else(PoisonError::into_inner).get(self.class)?;
            let found = dispatch.iter().find_map(|entry| match *entry {
                Dispatch::Virtual(name, native, forwarder) if name == self.name => {
                    Some((native, forwarder()))
                        .filter(|it| it.1.signature.descriptor() == self.parameters)
                }
                _ => None,
            })?;
            Some(*self.native.get_or_init(|| found))
        })
    }

    /// # Safety
    /// `arguments` are this method's.
    pub(super) unsafe fn answer(&self, env: &Env, token: usize, arguments: *const u64) -> u64 {
        // Rust code aborts if `malloc` refuses it.
        let _never_refused = Fallible::above(u64::MAX);
        let address = token - 1;
        let missing = if is_callback(token) {
            match handler(token, |_| true) {
                Some(handler) => return handler(env, 0, arguments),
                None => Error::new(
                    ErrorKind::Released,
                    format!("a {} was called after its release", self.class),
                ),
            }
        } else if let Some((name, forwarder)) = self.native() {
            // A superclass's native method calls the virtual one, which leads back here. In Java
            // that overflows the stack.
            let is_inherited = forwarder.signature.class.name() != self.class;
            match handler(token, |method| method.0 == name && method.1 == self.parameters) {
                Some(handler)
                    if !(is_inherited && is_overriding(address, name, forwarder.signature)) =>
                {
                    return handler(env, address, arguments);
                }
                None if !is_inherited => {
                    // SAFETY: the forwarder is that of this method, whose arguments these are.
                    return unsafe {
                        (forwarder.call)(name, std::ptr::from_ref(env).cast(), address, arguments)
                    };
                }
                _ => Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "the Java class {} does not declare {name} again, so C++'s own cannot be called; override it without calling that",
                        self.class
                    ),
                ),
            }
        } else {
            let message = format!("the virtual method {}.{} is not bound", self.class, self.name);
            Error::new(ErrorKind::Unsupported, message)
        };
        if !is_callback(token) {
            env.throw(missing.clone());
        }
        Env::fail_caller(missing);
        0
    }
}
