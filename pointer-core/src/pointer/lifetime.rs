//! Reference counts, release, and a pointer's place in scopes and budgets.

use super::handle::{Handle, Role};
use super::{Pointer, PointerType};
use crate::base::element::Element;
use crate::base::error::{Error, Result};
use crate::base::faults::report;
use crate::block::Block;
use crate::block::deallocator::DeallocatorKind;
use crate::budget::Budget;
use crate::scope::{Member, ScopeHandle};

impl<T: Element> Pointer<T> {
    /// The reference count that all views of the allocation share: 0 when new, 1 in a scope. It is
    /// -1 for null and released pointers, and for non-owning ones, which take no part in the count:
    /// buffers, and pointers from a field, from `malloc` or from C.
    #[doc(alias = "referenceCount")]
    pub fn reference_count(&self) -> i32 {
        let state = self.handle.counted().map(Block::state).filter(|state| !state.is_released());
        state.map_or(-1, |state| state.references() as i32)
    }

    /// Adds a reference. At 2^24 - 1 the count sticks, and only `deallocate` or the last handle's
    /// drop then releases.
    #[doc(alias = "retainReference")]
    #[inline]
    pub fn retain_reference(&self) -> &Self {
        self.handle.counted().into_iter().for_each(Block::retain);
        self
    }

    /// Drops a reference. At a count of 1 or less it releases the memory, and returns true.
    #[doc(alias = "releaseReference")]
    #[inline]
    pub fn release_reference(&self) -> bool {
        self.handle.counted().is_some_and(Block::release_reference)
    }

    /// [`release_reference`](Self::release_reference), without the answer.
    #[inline]
    pub fn close(&self) {
        self.release_reference();
    }

    /// Releases the memory now, whatever the reference count, through any view of it.
    ///
    /// The bytes are freed and refunded inside this call, or when the last open guard ends. A
    /// [buffer](Self::as_buffer) only becomes null itself. A pointer from a field, from `malloc`
    /// or from C stays as it is.
    #[inline]
    pub fn deallocate(&mut self) {
        report(self.try_deallocate());
    }

    /// Like [`deallocate`](Self::deallocate), but returns the failure of a deallocator that runs
    /// inside the call. The memory counts as released either way.
    #[inline]
    pub fn try_deallocate(&mut self) -> Result<()> {
        if self.handle.role == Role::Buffer {
            (self.handle.block, self.handle.address) = (None, 0);
        }
        self.handle.counted().and_then(Block::release).unwrap_or(Ok(()))
    }

    /// Java's `deallocate(false)`, for memory that C has taken over: refunds the bytes, and frees
    /// nothing when the last handle is dropped. An explicit release still frees.
    ///
    /// It does nothing on a view. Payloads of up to 256 bytes cannot be passed to C's `free`; use
    /// [`malloc`](crate::malloc) for memory that C will free.
    #[doc(alias = "deallocate")]
    pub fn untrack(&self) {
        if let (Role::Owner, Some(block)) = (self.handle.role, &self.handle.block) {
            block.untrack();
        }
    }

    /// What will free the memory. `None` if this handle takes no part in that.
    pub fn deallocator(&self) -> Option<DeallocatorKind> {
        let block = self.handle.block.as_ref().filter(|_| !self.handle.is_released())?;
        match self.handle.role {
            Role::Owner => Some(block.deallocator_kind()),
            Role::View | Role::Buffer => Some(DeallocatorKind::Proxy),
            Role::Bare => None,
        }
    }

    /// Moves the whole allocation's charge to `budget`, in one step. Budgets that are above both
    /// the old and the new budget count the bytes already, and need no room. On a refusal the
    /// charge stays where it was.
    pub fn move_to(&self, budget: &Budget) -> Result<()> {
        self.handle.byte_range(0, 0, 0)?.0.move_to(budget.node())
    }
}

/// JavaCPP's reference counting, for code that is generic over pointer types. Sealed.
pub trait ReferenceCounter: sealed::Sealed {
    /// See [`Pointer::retain_reference`].
    fn retain(&self);
    /// See [`Pointer::release_reference`].
    fn release(&self) -> bool;
    /// See [`Pointer::reference_count`].
    fn count(&self) -> i32;
}

mod sealed {
    pub trait Sealed {}

    impl<P: super::PointerType> Sealed for P {}
}

impl<P: PointerType> ReferenceCounter for P {
    fn retain(&self) {
        self.as_pointer().retain_reference();
    }

    fn release(&self) -> bool {
        self.as_pointer().release_reference()
    }

    fn count(&self) -> i32 {
        self.as_pointer().reference_count()
    }
}

impl Handle {
    fn as_member(&self) -> Option<Member> {
        Some(Member {
            block: self.counted()?.clone(),
            address: self.address,
            position: self.position,
        })
    }
}

impl ScopeHandle {
    /// Takes a reference to `pointer`, to be released at the next close. That works on a closed
    /// scope too, and does nothing for a pointer without a reference count.
    ///
    /// # Errors
    /// If the scope's filter does not take the pointer's type.
    pub fn attach<P: PointerType>(&self, pointer: &P) -> Result<&Self> {
        if !self.takes(&P::class()) {
            let (class, classes) = (P::class(), self.classes());
            return Err(Error::invalid(format!(
                "a scope for {classes:?} does not take a {class:?}"
            )));
        }
        // On failure, `member` is dropped under the scope's lock. That frees nothing, since
        // `pointer` is another handle to the same block.
        if let Some(member) = pointer.as_pointer().handle.as_member() {
            self.add_member(&mut Vec::new(), || {
                member.block.retain();
                member
            })?;
        }
        Ok(self)
    }

    /// Releases the scope's reference to `pointer` now. That frees the memory unless it was
    /// retained. If the scope holds none, nothing happens.
    pub fn detach(&self, pointer: &impl PointerType) -> &Self {
        let member = pointer.as_pointer().handle.as_member();
        if let Some(member) = member.and_then(|member| self.remove_member(&member)) {
            member.block.release_reference();
        }
        self
    }
}
