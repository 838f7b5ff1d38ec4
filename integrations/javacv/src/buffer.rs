//! The values of one plane.

use std::any::Any;

use natptr::{BytePointer, Element, Pointer, Result};

use crate::Frame;
use crate::native::invalid;

macro_rules! buffers {
    ($($name:ident $element:ty: $depths:pat => $depth:ident,)*) => {
        /// Java's `Buffer`: a pointer of any element type. [`cast`](Self::cast) stands for Java's cast.
        #[derive(Clone, Debug)]
        pub enum Buffer {
            $(#[doc = concat!("Java's `", stringify!($name), "Buffer`.")] $name(Pointer<$element>),)*
        }

        $(impl From<Pointer<$element>> for Buffer {
            fn from(pointer: Pointer<$element>) -> Self {
                Self::$name(pointer)
            }
        })*

        impl Buffer {
            /// So many zeros of one of `Frame`'s depths.
            #[track_caller]
            pub(crate) fn new(depth: i32, len: usize) -> Result<Self> {
                match depth {
                    $($depths => Pointer::new(len).map(Self::$name),)*
                    _ => Err(invalid(format!("{depth} is not one of Frame's depths"))),
                }
            }

            /// The bytes up to the capacity, as values of `depth`.
            #[cfg(any(feature = "opencv", feature = "tesseract"))]
            pub(crate) fn over(bytes: &BytePointer, depth: i32) -> Result<Self> {
                match depth {
                    $($depths => bytes.get_pointer_as(0).map(Self::$name),)*
                    _ => Err(invalid(format!("{depth} is not one of Frame's depths"))),
                }
            }

            pub(crate) fn depth(&self) -> i32 {
                match self { $(Self::$name(_) => Frame::$depth,)* }
            }

            /// The pointer, as in `(ShortBuffer) frame.samples[0]`. Another element type is an error.
            pub fn cast<T: Element>(&self) -> Result<Pointer<T>> {
                let (name, pointer): (_, &dyn Any) = match self { $(Self::$name(it) => (stringify!($name), it),)* };
                let wrong = || invalid(format!("this is a {name}Buffer, and has no {}", std::any::type_name::<T>()));
                pointer.downcast_ref().cloned().ok_or_else(wrong)
            }

            /// The same window as bytes, whatever the element type.
            pub fn bytes(&self) -> Result<BytePointer> {
                match self { $(Self::$name(it) => it.get_pointer_as(0),)* }
            }

            /// The pointer's limit, in elements.
            pub fn limit(&self) -> usize {
                match self { $(Self::$name(it) => it.limit(),)* }
            }

            /// The pointer's capacity, in elements.
            pub fn capacity(&self) -> usize {
                match self { $(Self::$name(it) => it.capacity(),)* }
            }

            pub(crate) fn position(&self) -> usize {
                match self { $(Self::$name(it) => it.position(),)* }
            }

            pub(crate) fn truncate(&mut self, len: usize) {
                // A limit of 0 would mean one element.
                match self {
                    $(Self::$name(it) if len == 0 => *it = Pointer::new(0).unwrap_or_else(|_| Pointer::null()),)*
                    $(Self::$name(it) => _ = it.set_capacity(len).set_limit(len),)*
                }
            }

            #[track_caller]
            pub(crate) fn copy(&self) -> Result<Self> {
                match self { $(Self::$name(it) => copy(it).map(Self::$name),)* }
            }

            pub(crate) fn close(&self) {
                match self { $(Self::$name(it) => it.close(),)* }
            }
        }
    };
}

buffers! {
    Byte u8: Frame::DEPTH_BYTE | Frame::DEPTH_UBYTE => DEPTH_UBYTE,
    Short i16: Frame::DEPTH_SHORT | Frame::DEPTH_USHORT => DEPTH_SHORT,
    Int i32: Frame::DEPTH_INT => DEPTH_INT,
    Long i64: Frame::DEPTH_LONG => DEPTH_LONG,
    Float f32: Frame::DEPTH_FLOAT => DEPTH_FLOAT,
    Double f64: Frame::DEPTH_DOUBLE => DEPTH_DOUBLE,
}

impl Buffer {
    /// The bytes from the position to the capacity. A planar image has its other planes after the limit.
    pub(crate) fn whole_bytes(&self) -> Result<BytePointer> {
        let mut bytes = self.bytes()?;
        let capacity = bytes.capacity();
        bytes.set_limit(capacity);
        Ok(bytes)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.position() >= self.limit()
    }
}

#[track_caller]
fn copy<T: Element>(source: &Pointer<T>) -> Result<Pointer<T>> {
    let mut whole = source.clone();
    whole.set_position(0).set_limit(source.capacity());
    let mut copy = Pointer::from_slice(&whole.read()?)?;
    copy.set_position(source.position()).set_limit(source.limit());
    Ok(copy)
}
