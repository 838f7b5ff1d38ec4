//! Values of every other kind inside a byte indexer.

use super::{ByteIndexer, Kind, kind};
use crate::base::error::Result;
use crate::base::offset::Offset;

macro_rules! accessors {
    ($($kind:ident $value:ty: $get:ident $java_get:literal, $put:ident $java_put:literal;)*) => {$(
        #[doc = concat!("Reads as a `", stringify!($kind), "Indexer` does, at byte `offset`.")]
        #[doc(alias = $java_get)]
        #[inline]
        pub fn $get(&self, offset: impl Offset) -> Result<$value> {
            self.get_kind::<kind::$kind>(offset.widen())
        }

        #[doc = concat!("Writes as a `", stringify!($kind), "Indexer` does, at byte `offset`.")]
        #[doc(alias = $java_put)]
        #[inline]
        pub fn $put(&self, offset: impl Offset, value: $value) -> Result<&Self> {
            self.put_kind::<kind::$kind>(offset.widen(), value)
        }
    )*};
}

/// Values of other kinds, at any alignment. An offset counts bytes from the start of the window,
/// and does not go through the index.
impl ByteIndexer {
    accessors! {
        Byte i8: get_byte "getByte", put_byte "putByte";
        UByte u8: get_ubyte "getUByte", put_ubyte "putUByte";
        Short i16: get_short "getShort", put_short "putShort";
        UShort u16: get_ushort "getUShort", put_ushort "putUShort";
        Int i32: get_int "getInt", put_int "putInt";
        UInt u32: get_uint "getUInt", put_uint "putUInt";
        Long i64: get_long "getLong", put_long "putLong";
        ULong u64: get_ulong "getULong", put_ulong "putULong";
        Float f32: get_float "getFloat", put_float "putFloat";
        Double f64: get_double_at "getDouble", put_double_at "putDouble";
        Char u16: get_char "getChar", put_char "putChar";
        Half f32: get_half "getHalf", put_half "putHalf";
        Bfloat16 f32: get_bfloat16 "getBfloat16", put_bfloat16 "putBfloat16";
    }

    /// Whether the byte at `coordinate` is not 0. As in Java, this one does go through the index.
    #[doc(alias = "getBoolean")]
    #[inline]
    pub fn get_boolean(&self, coordinate: impl Offset) -> Result<bool> {
        Ok(self.get(coordinate)? != 0)
    }

    /// Sets the byte at `coordinate` to 0 or 1, through the index.
    #[doc(alias = "putBoolean")]
    #[inline]
    pub fn put_boolean(&self, coordinate: impl Offset, value: bool) -> Result<&Self> {
        self.put(coordinate, value.into())
    }

    #[inline]
    fn get_kind<K: Kind>(&self, offset: i128) -> Result<K::Value> {
        self.elements.read_at(self.byte_offset(offset, size_of::<K::Stored>())?).map(K::load)
    }

    #[inline]
    fn put_kind<K: Kind>(&self, offset: i128, value: K::Value) -> Result<&Self> {
        self.elements
            .write_at(self.byte_offset(offset, size_of::<K::Stored>())?, K::store(value))?;
        Ok(self.changed())
    }
}
