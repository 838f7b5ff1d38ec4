//! C's string functions, bounded by the allocation.

use std::cmp::Ordering;

use super::before_zero;
use crate::base::error::Result;
use crate::block::Extent;
use crate::pointer::BytePointer;
use crate::pointer::handle::Handle;

/// The extent of the byte string at `start`, up to `most` bytes.
fn text(start: usize, most: usize) -> Extent {
    Extent::Text { start, unit: 1, most }
}

/// C's string functions. Java's `BytePointer.strlen(p)` is `p.strlen()`, or
/// `BytePointer::strlen(&p)`.
///
/// Each starts at the position and ignores the limit. A string that runs off its allocation, or a
/// result that does not fit, is an error and changes nothing. Source and target may overlap. What a
/// search returns is a non-owning pointer with limit 0.
impl BytePointer {
    /// The number of bytes before the terminator.
    pub fn strlen(&self) -> Result<usize> {
        self.look(<[u8]>::len)
    }

    /// Compares two strings, as unsigned bytes.
    pub fn strcmp(&self, other: &Self) -> Result<Ordering> {
        self.strncmp(other, usize::MAX)
    }

    /// Compares at most `most` bytes of two strings.
    pub fn strncmp(&self, other: &Self, most: usize) -> Result<Ordering> {
        self.look_with(other, most, Ord::cmp)
    }

    /// The first `byte`, which may be the terminator.
    pub fn strchr(&self, byte: u8) -> Result<Option<Self>> {
        let found = |text: &[u8]| memchr::memchr(byte, text).or((byte == 0).then_some(text.len()));
        self.found(self.look(found)?)
    }

    /// The last `byte`, which may be the terminator.
    pub fn strrchr(&self, byte: u8) -> Result<Option<Self>> {
        let found = |text: &[u8]| memchr::memrchr(byte, text).or((byte == 0).then_some(text.len()));
        self.found(self.look(found)?)
    }

    /// The first occurrence of `needle`.
    pub fn strstr(&self, needle: &Self) -> Result<Option<Self>> {
        self.found(self.look_with(needle, usize::MAX, memchr::memmem::find)?)
    }

    /// The first byte that is in `set`.
    pub fn strpbrk(&self, set: &Self) -> Result<Option<Self>> {
        let found = |text: &[u8], set: &[u8]| {
            Some(ByteSet::new(set).run_length(text, false)).filter(|&at| at < text.len())
        };
        self.found(self.look_with(set, usize::MAX, found)?)
    }

    /// How many bytes at the start are in `set`.
    pub fn strspn(&self, set: &Self) -> Result<usize> {
        self.look_with(set, usize::MAX, |text, set| ByteSet::new(set).run_length(text, true))
    }

    /// How many bytes at the start are not in `set`.
    pub fn strcspn(&self, set: &Self) -> Result<usize> {
        self.look_with(set, usize::MAX, |text, set| ByteSet::new(set).run_length(text, false))
    }

    /// Copies `source` and its terminator here.
    pub fn strcpy(&self, source: &Self) -> Result<&Self> {
        let text = source.terminated(usize::MAX)?;
        self.write_padded(0, &text, text.len() + 1).map(|()| self)
    }

    /// Writes exactly `len` bytes: `source`, cut short or padded with zeros.
    pub fn strncpy(&self, source: &Self, len: usize) -> Result<&Self> {
        self.write_padded(0, &source.terminated(len)?, len).map(|()| self)
    }

    /// Appends `source`.
    pub fn strcat(&self, source: &Self) -> Result<&Self> {
        self.strncat(source, usize::MAX)
    }

    /// Appends at most `most` bytes of `source`, and a terminator.
    pub fn strncat(&self, source: &Self, most: usize) -> Result<&Self> {
        let text = source.terminated(most)?;
        self.write_padded(self.strlen()? as i128, &text, text.len() + 1).map(|()| self)
    }

    /// The next token, whose delimiter is overwritten with a terminator. The position moves past
    /// it, in place of C's hidden state: for the next token, call this again on the same handle.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let (mut line, comma) = (BytePointer::from_string("a,,b")?, BytePointer::from_string(",")?);
    /// let mut fields = Vec::new();
    /// while let Some(token) = line.strtok(&comma)? {
    ///     fields.push(token.get_string()?);
    /// }
    /// assert_eq!(fields, ["a", "b"]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn strtok(&mut self, delimiters: &Self) -> Result<Option<Self>> {
        // The scan stops at the token's end, so that a whole loop reads the string once.
        let set = delimiters.look(ByteSet::new)?;
        let (block, from) = self.handle.byte_range(1, 0, 0)?;
        let cut_token = |rest: &mut [u8]| {
            let start = set.run_length(rest, true);
            let is_end = |byte: &u8| *byte == 0 || set.0[usize::from(*byte)];
            let end = match rest[start..].iter().position(is_end) {
                Some(len) => start + len,
                None if block.is_unbounded() => return Ok(None),
                None => before_zero::<u8>(rest, usize::MAX)?.len(),
            };
            Result::<_>::Ok(Some((start, end, std::mem::take(&mut rest[end]) == 0)))
        };
        // A trusted string has no known length, so it is shown in ever longer beginnings.
        let mut most = 64;
        let (start, end, is_last) = loop {
            match block.write(text(from.start, most), cut_token)?? {
                Some(token) => break token,
                None => most *= 2,
            }
        };
        let token = self.found((start < end).then_some(start))?;
        self.set_position(self.position() + end + usize::from(!is_last));
        Ok(token)
    }

    /// Calls `look` with the string at the position, without its terminator.
    fn look<R>(&self, look: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let (block, from) = self.handle.byte_range(1, 0, 0)?;
        block.read(text(from.start, usize::MAX), |bytes| {
            before_zero::<u8>(bytes, usize::MAX).map(look)
        })?
    }

    /// Calls `look` with at most `most` bytes of this string and of `other`, without terminators.
    fn look_with<R>(
        &self,
        other: &Self,
        most: usize,
        look: impl FnOnce(&[u8], &[u8]) -> R,
    ) -> Result<R> {
        let (block, from) = self.handle.byte_range(1, 0, 0)?;
        let (other_block, other_from) = other.handle.byte_range(1, 0, 0)?;
        block.read_with(
            text(from.start, most),
            (other_block, text(other_from.start, most)),
            |own, other| {
                let own = before_zero::<u8>(own, most)?;
                Ok(look(own, before_zero::<u8>(other, most)?))
            },
        )?
    }

    /// A search's result: a non-owning pointer to the byte `offset` bytes after the position.
    fn found(&self, offset: Option<usize>) -> Result<Option<Self>> {
        let Some(offset) = offset else { return Ok(None) };
        let (block, range) = self.handle.byte_range(1, offset as i128, 0)?;
        Ok(Some(Self::from_handle(Handle::bare(Some(block.clone()), block.base() + range.start))))
    }
}

/// Says for each byte whether it is a member.
struct ByteSet([bool; 256]);

impl ByteSet {
    fn new(members: &[u8]) -> Self {
        let mut set = [false; 256];
        members.iter().for_each(|&byte| set[usize::from(byte)] = true);
        Self(set)
    }

    /// How many bytes at the start of `text` are in the set if `is_in`, or else are not in it.
    fn run_length(&self, text: &[u8], is_in: bool) -> usize {
        text.iter().take_while(|&&byte| self.0[usize::from(byte)] == is_in).count()
    }
}
