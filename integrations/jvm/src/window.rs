//! A *window* is a pointer's address, position, limit and capacity. This module converts windows
//! between Java and Rust, and between element types.

use std::ops::Range;

use natptr::{BytePointer, Element, ErrorKind, Pointer, PointerType};

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) address: usize,
    /// The bytes in an element, or 0 for a class that does not know its size.
    pub(crate) size: usize,
    pub(crate) position: usize,
    pub(crate) limit: usize,
    pub(crate) capacity: usize,
}

impl Window {
    pub(crate) fn of<T: Element>(pointer: &Pointer<T>) -> Self {
        Self {
            address: pointer.address(),
            size: pointer.sizeof(),
            position: pointer.position(),
            limit: pointer.limit(),
            capacity: pointer.capacity(),
        }
    }

    /// A window from Java's position, limit and capacity. JavaCPP's setters check nothing, so these
    /// may be negative.
    pub(crate) fn from_java(address: usize, size: usize, numbers: [i64; 3]) -> Result<Self> {
        match numbers.map(usize::try_from) {
            [Ok(position), Ok(limit), Ok(capacity)] => {
                Ok(Self { address, size, position, limit, capacity })
            }
            _ => Err(Error::invalid(format!(
                "the position, limit and capacity are {numbers:?}, but none may be negative"
            ))),
        }
    }

    /// The position, limit and capacity as Java's `N`.
    pub(crate) fn to_java<N: TryFrom<usize>>(self) -> Result<[N; 3]> {
        let numbers = [self.position, self.limit, self.capacity];
        match numbers.map(N::try_from) {
            [Ok(position), Ok(limit), Ok(capacity)] => Ok([position, limit, capacity]),
            _ => Err(Error::invalid(format!(
                "the position, limit and capacity are {numbers:?}, but Java has only {} bits",
                8 * size_of::<N>()
            ))),
        }
    }

    /// The bytes that the window claims.
    pub(crate) fn extent(self) -> Result<Range<usize>> {
        bytes_at(self.address, self.capacity.max(self.limit).saturating_mul(self.size))
    }

    /// Fails if the window reaches outside `allocation`. Java checks no bounds, so it must never
    /// get such a window.
    pub(crate) fn check_within(self, allocation: &Range<usize>) -> Result<()> {
        let elements = self.position.max(self.limit).max(self.capacity);
        let space = allocation.end.saturating_sub(self.address);
        if elements.saturating_mul(self.size) <= space {
            return Ok(());
        }
        let message = format!(
            "the pointer claims {elements} x {} bytes, but its allocation has {space} bytes",
            self.size
        );
        Err(Error::new(ErrorKind::OutOfBounds, message))
    }

    /// The same bytes in elements of `size`. Limit and capacity round down.
    pub(crate) fn in_elements_of(self, size: usize) -> Result<Self> {
        if size == self.size || size == 0 || self.size == 0 {
            return Ok(self);
        }
        let bytes = |elements: usize| {
            let overflow =
                || Error::invalid(format!("{elements} elements of {} bytes overflow", self.size));
            elements.checked_mul(self.size).ok_or_else(overflow)
        };
        let offset = bytes(self.position)?;
        if offset % size != 0 {
            let message =
                format!("the position, byte {offset}, lies inside an element of {size} bytes");
            return Err(Error::new(ErrorKind::Misaligned, message));
        }
        let (limit, capacity) = (bytes(self.limit)? / size, bytes(self.capacity)? / size);
        Ok(Self { size, position: offset / size, limit, capacity, ..self })
    }

    /// This window as a view of `allocation`.
    pub(crate) fn on<P: PointerType>(self, mut allocation: BytePointer) -> Result<P> {
        let offset = self.address as i128 - allocation.address() as i128;
        let explain = |error: natptr::Error| match error.kind() {
            ErrorKind::OutOfBounds => {
                error.context("the Java pointer does not lie in the memory that its owner has now")
            }
            _ => error,
        };
        allocation.offset_address(i64::try_from(offset).unwrap_or(i64::MAX)).map_err(explain)?;
        let mut view: Pointer<P::Element> = allocation.cast();
        view.set_capacity(self.capacity).set_limit(self.limit).set_position(self.position);
        Ok(P::from_pointer(view))
    }
}

pub(crate) fn bytes_at(address: usize, len: usize) -> Result<Range<usize>> {
    match address.checked_add(len) {
        Some(end) if isize::try_from(len).is_ok() => Ok(address..end),
        _ => {
            Err(Error::invalid(format!("the capacity at {address:#x} overflows the address space")))
        }
    }
}
