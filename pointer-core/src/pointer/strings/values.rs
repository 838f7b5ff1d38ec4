//! Wider values inside a byte pointer.

use crate::base::error::Result;
use crate::base::offset::Offset;
use crate::pointer::fields::get_target;
use crate::pointer::{BytePointer, Pointer, PointerType};

macro_rules! accessors {
    ($($value:ty: $get:ident $java_get:literal, $put:ident $java_put:literal;)*) => {$(
        #[doc = concat!("The `", stringify!($value), "` at `offset` bytes from the position.")]
        #[doc(alias = $java_get)]
        #[inline]
        pub fn $get(&self, offset: impl Offset) -> Result<$value> {
            self.read_at(offset.widen())
        }

        #[doc = concat!("Sets the `", stringify!($value), "` at `offset` bytes from the position.")]
        #[doc(alias = $java_put)]
        #[inline]
        pub fn $put(&self, offset: impl Offset, value: $value) -> Result<&Self> {
            self.write_at(offset.widen(), value).map(|()| self)
        }
    )*};
}

/// Values of other types, in native byte order and at any alignment.
impl BytePointer {
    accessors! {
        i8: get_signed "getByte", put_signed "putByte";
        u8: get_unsigned "getUnsigned", put_unsigned "putUnsigned";
        i16: get_short "getShort", put_short "putShort";
        i32: get_int "getInt", put_int "putInt";
        i64: get_long "getLong", put_long "putLong";
        f32: get_float "getFloat", put_float "putFloat";
        f64: get_double "getDouble", put_double "putDouble";
        u16: get_char "getChar", put_char "putChar";
    }

    /// Whether the byte `offset` from the position is not 0.
    #[doc(alias = "getBool")]
    #[inline]
    pub fn get_bool(&self, offset: impl Offset) -> Result<bool> {
        Ok(self.get(offset)? != 0)
    }

    /// Sets the byte `offset` from the position to 0 or 1.
    #[doc(alias = "putBool")]
    #[inline]
    pub fn put_bool(&self, offset: impl Offset, value: bool) -> Result<&Self> {
        self.put(offset, value.into())
    }

    /// The pointer that is stored `offset` bytes from the position. The rules of
    /// [`PointerPointer::get_as`](crate::PointerPointer::get_as) apply.
    #[doc(alias = "getPointerValue")]
    pub fn get_pointer_value(&self, offset: impl Offset) -> Result<Pointer> {
        get_target(self, offset.widen())
    }

    /// Stores a pointer `offset` bytes from the position. The rules of
    /// [`PointerPointer::put`](crate::PointerPointer::put) apply.
    #[doc(alias = "putPointerValue")]
    pub fn put_pointer_value(
        &self,
        offset: impl Offset,
        target: &impl PointerType,
    ) -> Result<&Self> {
        self.put_target(offset.widen(), target).map(|()| self)
    }
}
