//! A byte pointer's window as a stream, and as `Bytes`.

use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::base::error::{Error, Result};
use crate::pointer::BytePointer;

/// [`Read`], [`Write`] and [`Seek`] over the window that a byte pointer had when the cursor was
/// made. Offset 0 is the start of that window. It never grows: a write at its end writes nothing.
///
/// The cursor holds no guard between calls. For `BufRead`, put a guard in an [`io::Cursor`].
///
/// ```
/// # use pointer_core::*;
/// use std::io::{BufRead, Cursor, Write};
///
/// let page = BytePointer::new(4096)?;
/// let mut cursor = page.cursor()?;
/// writeln!(cursor, "{} + {}", 1, 2)?;
/// assert_eq!(cursor.before().to_vec()?, b"1 + 2\n");
///
/// let first_line = Cursor::new(page.read()?).lines().next().transpose()?;
/// assert_eq!(first_line.as_deref(), Some("1 + 2"));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct ByteCursor {
    window: BytePointer,
    offset: u64,
}

impl BytePointer {
    /// A stream over the bytes from the position to the limit. This handle's position stays.
    pub fn cursor(&self) -> Result<ByteCursor> {
        self.handle.window(1)?;
        Ok(ByteCursor { window: self.cast(), offset: 0 })
    }

    /// The bytes from the position to the limit, without a copy.
    ///
    /// The result holds a [read guard](Self::read): until its last clone is dropped, writes are
    /// errors and the memory stays allocated and charged.
    #[cfg(feature = "bytes")]
    pub fn to_bytes(&self) -> Result<bytes::Bytes> {
        self.read_owned().map(bytes::Bytes::from_owner)
    }
}

impl ByteCursor {
    /// A view of the part of the window that lies before the cursor. Read it with `to_vec` or a
    /// guard: if it is empty, `get_string` goes on to the first 0, as in Java.
    pub fn before(&self) -> BytePointer {
        let mut view = self.window.clone();
        view.set_limit(self.window.limit() - self.remaining());
        view
    }

    fn len(&self) -> usize {
        self.window.limit() - self.window.position()
    }

    fn remaining(&self) -> usize {
        self.len().saturating_sub(self.offset as usize)
    }

    /// Reads or writes up to `wanted` bytes, and moves the cursor past them. `transfer` is given
    /// the window, the cursor's offset in it, and the number of bytes that fit.
    fn advance(
        &mut self,
        wanted: usize,
        transfer: impl FnOnce(&BytePointer, i128, usize) -> Result<()>,
    ) -> io::Result<usize> {
        let len = wanted.min(self.remaining());
        transfer(&self.window, (self.len() - self.remaining()) as i128, len)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl Read for ByteCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.advance(buffer.len(), |window, at, len| window.read_slice_at(at, &mut buffer[..len]))
    }
}

impl Write for ByteCursor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.advance(bytes.len(), |window, at, len| window.write_slice_at(at, &bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for ByteCursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let offset = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => (self.len() as u64).checked_add_signed(step),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or_else(|| {
            Error::invalid(format!("{target:?} is before the start, or overflows"))
        })?;
        Ok(self.offset)
    }
}
