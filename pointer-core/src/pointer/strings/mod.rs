//! Text in native memory, and the rest of what a byte pointer can do: C's string functions, wider
//! values at any offset, and streams.
//!
//! A *unit* is one element of a string: a [`CodeUnit`]. The *terminator* is the unit 0 at its end.

mod arrays;
mod c_functions;
mod c_runtime;
mod charset;
mod stream;
mod values;

use std::ffi::{CStr, CString};

pub use self::arrays::StringEntry;
pub use self::charset::{Charset, CodeUnit};
pub use self::stream::ByteCursor;
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::Extent;
use crate::pointer::access::{append, vec_for};
use crate::pointer::{BytePointer, CharPointer, IntPointer, Pointer};

/// Strings: UTF-8 in a [`BytePointer`], UTF-16 in a [`CharPointer`], UTF-32 in an [`IntPointer`].
impl<T: CodeUnit> Pointer<T> {
    /// Allocates `text` and a terminating 0. The limit is the length without the terminator.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let text = BytePointer::from_string("héllo")?;
    /// assert_eq!((text.limit(), text.capacity()), (6, 7));
    /// assert_eq!(CharPointer::from_string("héllo")?.get_string()?, "héllo");
    /// # Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_string(text: &str) -> Result<Self> {
        Self::from_units(&T::encode(text))
    }

    /// The text from the position to the limit. If the limit is not past the position, the text
    /// ends at the first 0.
    ///
    /// As in Java, malformed UTF-8 becomes U+FFFD. A lone UTF-16 surrogate becomes `?`.
    ///
    /// # Errors
    /// If the allocation ends before the text does, or a UTF-32 value is not a code point.
    #[doc(alias = "getString")]
    #[track_caller]
    pub fn get_string(&self) -> Result<String> {
        T::decode(self.string_units()?)
    }

    /// Writes `text` and a terminating 0 at the position, and sets the limit to the terminator.
    /// Nothing is written unless all of it fits the allocation.
    #[doc(alias = "putString")]
    pub fn put_string(&mut self, text: &str) -> Result<&mut Self> {
        self.put_units(&T::encode(text))
    }

    #[track_caller]
    fn from_units(units: &[T]) -> Result<Self> {
        let mut pointer = Self::new(units.len() + 1)?;
        pointer.put_units(units)?;
        Ok(pointer)
    }

    fn put_units(&mut self, units: &[T]) -> Result<&mut Self> {
        self.write_padded(0, units, units.len() + 1)?;
        Ok(self.set_limit(self.position() + units.len()))
    }

    #[track_caller]
    fn string_units(&self) -> Result<Vec<T>> {
        if self.limit() > self.position() { self.to_vec() } else { self.terminated(usize::MAX) }
    }

    /// A copy of the elements before the first 0, or of the first `most`.
    #[track_caller]
    fn terminated(&self, most: usize) -> Result<Vec<T>> {
        let (block, start) = self.byte_range(0, 0)?;
        block.read(Extent::Text { start: start.start, unit: Self::SIZE, most }, |bytes| {
            let text = before_zero::<T>(bytes, most)?;
            let mut units = vec_for(text.len())?;
            append(&mut units, text);
            Ok(units)
        })?
    }
}

/// The bytes of the units before the first 0, or of the first `most` units.
fn before_zero<T>(bytes: &[u8], most: usize) -> Result<&[u8]> {
    let size = size_of::<T>();
    let bytes = &bytes[..(bytes.len() / size).min(most) * size];
    let zero = match size {
        1 => memchr::memchr(0, bytes),
        _ => bytes.chunks_exact(size).position(|unit| unit.iter().all(|&byte| byte == 0)),
    };
    match zero {
        Some(len) => Ok(&bytes[..len * size]),
        None if bytes.len() / size == most => Ok(bytes),
        None => Err(Error::new(
            ErrorKind::OutOfBounds,
            format!("the string has no terminator in the {} bytes that are left", bytes.len()),
        )),
    }
}

impl BytePointer {
    /// [`from_string`](Self::from_string) in another encoding. The terminator is one byte.
    #[track_caller]
    pub fn from_string_with(text: &str, charset: Charset) -> Result<Self> {
        Self::from_units(&charset.encode(text))
    }

    /// [`get_string`](Self::get_string) in another encoding.
    #[doc(alias = "getString")]
    pub fn get_string_with(&self, charset: Charset) -> Result<String> {
        self.string_units().map(|bytes| charset.decode(bytes))
    }

    /// [`put_string`](Self::put_string) in another encoding. The terminator is one byte.
    #[doc(alias = "putString")]
    pub fn put_string_with(&mut self, text: &str, charset: Charset) -> Result<&mut Self> {
        self.put_units(&charset.encode(text))
    }

    /// The bytes that [`get_string`](Self::get_string) decodes.
    #[doc(alias = "getStringBytes")]
    pub fn get_string_bytes(&self) -> Result<Vec<u8>> {
        self.string_units()
    }

    /// [`from_string`](Self::from_string) for a C string in any encoding.
    #[track_caller]
    pub fn from_c_str(text: &CStr) -> Result<Self> {
        Self::from_units(text.to_bytes())
    }

    /// [`put_string`](Self::put_string) for a C string in any encoding.
    pub fn put_c_str(&mut self, text: &CStr) -> Result<&mut Self> {
        self.put_units(text.to_bytes())
    }

    /// A copy of the string that C would see at the position. The limit does not apply.
    pub fn to_c_string(&self) -> Result<CString> {
        CString::new(self.terminated(usize::MAX)?)
            .map_err(|nul| Error::invalid(nul.to_string()).with_source(nul))
    }
}

impl CharPointer {
    /// The UTF-16 units that [`get_string`](Self::get_string) decodes.
    #[doc(alias = "getStringChars")]
    pub fn get_string_chars(&self) -> Result<Vec<u16>> {
        self.string_units()
    }
}

impl IntPointer {
    /// The code points that [`get_string`](Self::get_string) decodes.
    #[doc(alias = "getStringCodePoints")]
    pub fn get_string_code_points(&self) -> Result<Vec<i32>> {
        self.string_units()
    }
}
