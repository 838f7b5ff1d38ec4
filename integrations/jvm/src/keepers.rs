//! What keeps Java's memory valid for Rust.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use jni::objects::JObject;
use jni::refs::Global;

use crate::owner::Owner;

/// The deallocators and the Java objects that Rust holds on to while it uses Java's memory.
///
/// The fields are dropped in order, so the memory's own deallocator runs before its owner's.
#[derive(Default)]
pub(crate) struct Keepers {
    /// The deallocator of the memory itself.
    pub(crate) own: OnceLock<Arc<Owner>>,
    /// The deallocator of the object that the caller named as the owner.
    pub(crate) named: OnceLock<Arc<Owner>>,
    pub(crate) parent: Parent,
    /// Global references to the objects that must not be collected: a buffer, or a named owner and
    /// with it whatever its fields refer to.
    pub(crate) objects: Vec<Global<JObject<'static>>>,
}

/// If the named owner is memory that Java got from Rust, the region of that memory.
#[derive(Default)]
pub(crate) struct Parent(pub(crate) Option<Kept>);

type Kept = Arc<dyn Send + Sync>;

impl Keepers {
    pub(crate) fn is_empty(&self) -> bool {
        self.own.get().is_none() && self.objects.is_empty()
    }

    /// Adds the deallocators of `more` that these keepers lack. They may lack some because the same
    /// bytes first came from Java as a view with no known owner.
    ///
    /// The Java objects of `more` are not added. They could refer back to these keepers, and that
    /// cycle would never be freed.
    pub(crate) fn add(&self, more: &Self) {
        for (kept, owner) in [(&self.own, &more.own), (&self.named, &more.named)] {
            if let Some(owner) = owner.get() {
                kept.get_or_init(|| owner.clone());
            }
        }
    }
}

impl Drop for Parent {
    /// Drops the region without recursion. When a program walks a linked list, each node becomes
    /// the parent of the next, so the regions form a long chain. The outermost drop releases that
    /// chain in a loop, which needs no deep stack.
    fn drop(&mut self) {
        thread_local! {
            static WAITING: RefCell<Option<Vec<Kept>>> = const { RefCell::new(None) };
        }
        let Some(region) = self.0.take() else { return };
        _ = WAITING.try_with(|waiting| {
            let is_outermost = waiting.borrow().is_none();
            waiting.borrow_mut().get_or_insert_default().push(region);
            if is_outermost {
                std::iter::from_fn(|| waiting.borrow_mut().as_mut()?.pop()).for_each(drop);
                waiting.take();
            }
        });
    }
}
