//! What keeps Java's memory valid for Rust.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use jni::objects::JObject;
use jni::refs::Global;

use crate::owner::Owner;

/// The fields are dropped in order, so the memory's own deallocator runs before its owner's.
#[derive(Default)]
pub(crate) struct Keepers {
    /// The deallocator of the memory itself.
    pub(crate) own: OnceLock<Arc<Owner>>,
    /// The deallocator of the object that the caller named as the owner.
    pub(crate) named: OnceLock<Arc<Owner>>,
    pub(crate) lender: Lender,
    /// What the collector must leave: a buffer, or a named owner and what its fields refer to.
    pub(crate) objects: Vec<Global<JObject<'static>>>,
}

/// The region of a named owner that Java got from Rust.
#[derive(Default)]
pub(crate) struct Lender(pub(crate) Option<Kept>);

type Kept = Arc<dyn Send + Sync>;

impl Keepers {
    pub(crate) fn is_empty(&self) -> bool {
        self.own.get().is_none() && self.objects.is_empty()
    }

    /// The same bytes may first have come as a view that knew no owner. Only deallocators are taken
    /// from `more`, since its Java objects could lead back to these keepers and keep them for good.
    pub(crate) fn add(&self, more: &Self) {
        for (slot, owner) in [(&self.own, &more.own), (&self.named, &more.named)] {
            if let Some(owner) = owner.get() {
                slot.get_or_init(|| owner.clone());
            }
        }
    }
}

impl Drop for Lender {
    /// Walking a linked list makes each node the lender of the next. The outermost drop lets go of
    /// them in a loop, so that a long list needs no deep stack.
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
