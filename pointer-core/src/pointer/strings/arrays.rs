//! Arrays of strings, of arrays and of pointers.

use self::sealed::Sealed as _;
use crate::base::element::{Address, Element};
use crate::base::error::Result;
use crate::base::offset::Offset;
use crate::pointer::{BytePointer, Pointer, PointerPointer, PointerType};

mod sealed {
    pub trait Sealed {
        fn text(&self) -> Option<&str>;
    }
}

/// An entry of an array of strings: a `&str` or a `String`, or an `Option` of one. Sealed.
pub trait StringEntry: sealed::Sealed {}

impl<S: sealed::Sealed + ?Sized> StringEntry for S {}

impl sealed::Sealed for str {
    fn text(&self) -> Option<&str> {
        Some(self)
    }
}

impl sealed::Sealed for String {
    fn text(&self) -> Option<&str> {
        Some(self)
    }
}

impl<S: sealed::Sealed + ?Sized> sealed::Sealed for &S {
    fn text(&self) -> Option<&str> {
        S::text(self)
    }
}

impl<S: sealed::Sealed> sealed::Sealed for Option<S> {
    fn text(&self) -> Option<&str> {
        self.as_ref()?.text()
    }
}

/// Methods on whole arrays. Each string or row is an allocation of its own in the current budget
/// and scope, and its entry keeps it alive. If a limit refuses one, the earlier ones are freed and
/// no entry changes.
impl PointerPointer {
    /// Allocates an array of UTF-8 strings. `None` gives a null entry.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let argv = PointerPointer::from_strings([Some("ls"), Some("-l"), None])?;
    /// assert_eq!(argv.get_string(1)?.as_deref(), Some("-l"));
    /// assert_eq!(argv.get_string(2)?, None);
    /// # Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_strings(strings: impl IntoIterator<Item: StringEntry>) -> Result<Self> {
        let strings: Vec<_> = strings.into_iter().collect();
        let table = Self::new(strings.len())?;
        table.put_string(strings).inspect_err(|_| table.close())?;
        Ok(table)
    }

    /// Allocates an array of copies of `rows`.
    #[track_caller]
    pub fn from_slices<T: Element>(rows: &[impl AsRef<[T]>]) -> Result<Self> {
        let table = Self::new(rows.len())?;
        table.put_slices(rows).inspect_err(|_| table.close())?;
        Ok(table)
    }

    /// Allocates an array that points to `targets`.
    #[track_caller]
    pub fn from_pointers<'a, P: PointerType>(
        targets: impl IntoIterator<Item = &'a P>,
    ) -> Result<Self> {
        let targets: Vec<_> = targets.into_iter().collect();
        let table = Self::new(targets.len())?;
        table.put_pointers(targets).inspect_err(|_| table.close())?;
        Ok(table)
    }

    /// The UTF-8 string that entry `index` points to, or `None` for a null entry. For one that C
    /// stored, use [`get_as`](Self::get_as) and [`assume_string`](Pointer::assume_string).
    #[doc(alias = "getString")]
    pub fn get_string(&self, index: impl Offset) -> Result<Option<String>> {
        let text: BytePointer = self.get_as(index)?;
        // Do not use `is_null`, which is also true after a release. A string that was released is
        // an error, and not a null entry.
        (text.handle.address != 0).then(|| text.get_string()).transpose()
    }

    /// Sets the entries from the position on to new UTF-8 strings.
    #[doc(alias = "putString")]
    #[track_caller]
    pub fn put_string(&self, strings: impl IntoIterator<Item: StringEntry>) -> Result<&Self> {
        let mut entries = NewEntries(Vec::new());
        for text in strings {
            entries.0.push(match text.text() {
                Some(text) => BytePointer::from_string(text)?,
                None => BytePointer::null(),
            });
        }
        self.keep(entries)
    }

    /// Sets the entries from the position on to new copies of `rows`.
    #[doc(alias = "put")]
    #[track_caller]
    pub fn put_slices<T: Element>(&self, rows: &[impl AsRef<[T]>]) -> Result<&Self> {
        let mut entries = NewEntries(Vec::new());
        for row in rows {
            entries.0.push(Pointer::from_slice(row.as_ref())?);
        }
        self.keep(entries)
    }

    /// Sets the entries from the position on to `targets`.
    #[doc(alias = "put")]
    pub fn put_pointers<'a, P: PointerType>(
        &self,
        targets: impl IntoIterator<Item = &'a P>,
    ) -> Result<&Self> {
        let targets: Vec<_> = targets.into_iter().map(P::as_pointer).collect();
        // Check the array and every target first, so that a bad one changes no entry.
        self.handle.byte_range(self.sizeof(), 0, targets.len() * size_of::<Address>())?;
        for target in targets.iter().filter(|target| !target.is_null()) {
            target.current_address()?;
        }
        for (index, target) in targets.into_iter().enumerate() {
            self.put(index, target)?;
        }
        Ok(self)
    }

    fn keep<T: Element>(&self, mut entries: NewEntries<T>) -> Result<&Self> {
        self.put_pointers(&entries.0)?;
        entries.0.clear();
        Ok(self)
    }
}

/// The allocations made so far for an array's entries. Dropping the list releases them. Otherwise,
/// after an error, the current scope would keep them until it closes.
struct NewEntries<T: Element>(Vec<Pointer<T>>);

impl<T: Element> Drop for NewEntries<T> {
    fn drop(&mut self) {
        self.0.iter().for_each(Pointer::close);
    }
}
