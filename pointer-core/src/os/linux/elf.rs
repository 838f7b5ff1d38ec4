//! The dynamic symbols and relocations of the objects that the process has loaded.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{slice_from_raw_parts_mut, with_exposed_provenance_mut as at};

use libc::{Elf64_Phdr, Elf64_Sym, PF_R, PF_W, PF_X, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD};

use crate::os::posix::mapping::page_size;

// The tags of the dynamic section's entries.
const PLT_RELOCATIONS: [usize; 2] = [23, 2];
const OTHER_RELOCATIONS: [usize; 2] = [7, 8];
const HASH: usize = 4;
const NAMES: usize = 5;
const SYMBOLS: usize = 6;
const GNU_HASH: usize = 0x6fff_fef5;

#[repr(C)]
struct Relocation {
    offset: usize,
    /// The symbol's index is the high half.
    info: u64,
    addend: isize,
}

/// The program, or a shared library. It is valid until the library is unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Object {
    pub(crate) base: usize,
    segments: &'static [Elf64_Phdr],
}

impl Object {
    /// Calls `visit` with each object. None is unloaded meanwhile.
    pub(crate) fn each(mut visit: impl FnMut(Self)) {
        unsafe extern "C" fn one(
            info: *mut libc::dl_phdr_info,
            _: usize,
            visit: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes an object, and `visit` is the closure that `each` passed.
            unsafe {
                let segments =
                    std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                let object = Object { base: (*info).dlpi_addr as usize, segments };
                (*visit.cast::<&mut dyn FnMut(Object)>())(object);
            }
            0
        }
        let mut visit: &mut dyn FnMut(Self) = &mut visit;
        // SAFETY: `one` takes its last argument for what it is.
        unsafe { libc::dl_iterate_phdr(Some(one), (&raw mut visit).cast()) };
    }

    /// # Safety
    /// That object stays loaded while the result is used.
    pub(crate) unsafe fn containing(address: usize) -> Option<Self> {
        let mut found = None;
        Self::each(|object| found = found.or(object.contains(address).then_some(object)));
        found
    }

    pub(crate) fn contains(self, address: usize) -> bool {
        self.segment_at(PT_LOAD, address).is_some()
    }

    fn segment_at(self, kind: u32, address: usize) -> Option<&'static Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base) as u64;
        self.segments
            .iter()
            .find(|it| it.p_type == kind && offset.wrapping_sub(it.p_vaddr) < it.p_memsz)
    }

    fn value(self, tag: usize) -> Option<usize> {
        let section = self.segments.iter().find(|it| it.p_type == PT_DYNAMIC)?;
        let entries = at::<[usize; 2]>(self.base + section.p_vaddr as usize);
        // SAFETY: the section is mapped, and ends with the tag 0.
        let entries = (0..).map(|index| unsafe { entries.add(index).read() });
        entries.take_while(|&[tag, _]| tag != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    fn table<T>(self, tag: usize) -> Option<*mut T> {
        // The loader adds the base to these entries only where the section is writable.
        self.value(tag).map(|it| at(if it < self.base { self.base + it } else { it }))
    }

    /// Only a hash table tells how many symbols there are.
    fn symbol_count(self) -> Option<usize> {
        // SAFETY: the loader has searched these tables, which have the layout that ELF gives them.
        unsafe {
            let Some(table) = self.table::<u32>(GNU_HASH) else {
                return Some(self.table::<u32>(HASH)?.add(1).read() as usize);
            };
            let [buckets, first, filter_words] = [0, 1, 2].map(|at| table.add(at).read() as usize);
            let starts = table.add(4 + 2 * filter_words);
            let last_start = (0..buckets).map(|at| starts.add(at).read() as usize).max()?;
            let ends_chain = |&index: &usize| starts.add(buckets + index - first).read() & 1 == 1;
            (last_start >= first).then(|| (last_start..).find(ends_chain))?.map(|last| last + 1)
        }
    }

    /// The names that the object defines, each with its entry in the table of symbols.
    pub(crate) fn definitions(self) -> impl Iterator<Item = (&'static CStr, *mut Elf64_Sym)> {
        let (name, symbols) = (self.namer(), self.table::<Elf64_Sym>(SYMBOLS));
        (0..self.symbol_count().unwrap_or(0)).filter_map(move |index| {
            // SAFETY: the table has that many entries.
            let (entry, symbol) = unsafe { (symbols?.add(index), symbols?.add(index).read()) };
            (symbol.st_shndx != 0).then_some((name(&symbol)?, entry))
        })
    }

    /// The words that the loader sets to the address of a symbol, with its name. Only those are listed whose
    /// present value `is_wanted`.
    pub(crate) fn references(
        self,
        is_wanted: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (&'static CStr, *mut usize)> {
        let (name, symbols) = (self.namer(), self.table::<Elf64_Sym>(SYMBOLS));
        let tables =
            [PLT_RELOCATIONS, OTHER_RELOCATIONS].into_iter().filter_map(move |[start, bytes]| {
                let len = self.value(bytes)? / size_of::<Relocation>();
                // SAFETY: the loader has applied these relocations.
                unsafe { slice_from_raw_parts_mut(self.table::<Relocation>(start)?, len).as_ref() }
            });
        tables.flatten().filter(|it| it.info >> 32 != 0 && it.addend == 0).filter_map(move |it| {
            let word = Some(at::<usize>(self.base + it.offset)).filter(|word| word.is_aligned())?;
            // SAFETY: a relocation names a word of this object, and one of its symbols.
            let (value, symbol) = unsafe { (word.read(), symbols?.add((it.info >> 32) as usize)) };
            // SAFETY: that symbol lies in the table.
            is_wanted(value).then(|| Some((name(unsafe { &*symbol })?, word)))?
        })
    }

    fn namer(self) -> impl Fn(&Elf64_Sym) -> Option<&'static CStr> {
        let names = self.table::<std::ffi::c_char>(NAMES);
        // SAFETY: each of the object's symbols has the offset of a C string in that table.
        move |symbol| Some(unsafe { CStr::from_ptr(names?.add(symbol.st_name as usize)) })
    }

    /// Writes `value` even where the object is read-only, and says whether the kernel allowed that.
    ///
    /// # Safety
    /// `place` is in this object, no other thread uses it, and `value` is right for it.
    pub(crate) unsafe fn overwrite<T>(self, place: *mut T, value: T) -> bool {
        let (address, page) = (place.addr(), page_size());
        let Some(segment) = self.segment_at(PT_LOAD, address) else { return false };
        let bits = [(PF_R, libc::PROT_READ), (PF_W, libc::PROT_WRITE), (PF_X, libc::PROT_EXEC)];
        let mut access: c_int =
            bits.iter().filter(|it| segment.p_flags & it.0 != 0).map(|it| it.1).sum();
        // The loader has protected the pages that end within that segment.
        if self.segment_at(PT_GNU_RELRO, address | (page - 1)).is_some() {
            access &= !libc::PROT_WRITE;
        }
        let (start, len) = (at(address / page * page), address % page + size_of::<T>());
        // SAFETY: the pages keep all the access that they had, and the caller vouches for the write.
        unsafe {
            let is_writable = libc::mprotect(start, len, access | libc::PROT_WRITE) == 0;
            if is_writable {
                place.write_volatile(value);
                libc::mprotect(start, len, access);
            }
            is_writable
        }
    }
}
