//! Closes the ways around the program's `malloc`.
//!
//! The program's definitions win in an ordinary lookup. But a library under `RTLD_DEEPBIND` finds
//! glibc's first, and so does `dlsym` on glibc. A preloaded allocator also has C++'s operators, which
//! never call `malloc`, and functions that free by a size, which the tag has changed. A program cannot
//! export names that no library mentioned when it was linked. So this edits those libraries' symbols.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};

use libc::Elf64_Sym;

use super::elf::Object;

const ALLOCATING: [&CStr; 11] = [
    c"aligned_alloc",
    c"calloc",
    c"free",
    c"malloc",
    c"malloc_usable_size",
    c"memalign",
    c"posix_memalign",
    c"pvalloc",
    c"realloc",
    c"reallocarray",
    c"valloc",
];
/// These become `free`, which ignores their further arguments.
const FREEING: [&CStr; 4] = [c"dallocx", c"free_aligned_sized", c"free_sized", c"sdallocx"];
/// These become `malloc_usable_size`. For `xallocx` that means that the allocation could not grow.
const MEASURING: [&CStr; 2] = [c"sallocx", c"xallocx"];
/// How the names of all forms of `new`, `new[]`, `delete` and `delete[]` begin.
const OPERATORS: [&[u8]; 4] = [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"];
const FUNCTION: u8 = 2;

/// What a name of an allocator's is to lead to, if it has to change. 0 hides it.
fn replacement(name: &CStr) -> Option<usize> {
    Some(match name {
        _ if ALLOCATING.contains(&name) => process_wide(name),
        _ if FREEING.contains(&name) => process_wide(c"free"),
        _ if MEASURING.contains(&name) => process_wide(c"malloc_usable_size"),
        _ if name == c"rallocx" => (rallocx as *const ()).expose_provenance(),
        _ if OPERATORS.iter().any(|start| name.to_bytes().starts_with(start)) => 0,
        _ => return None,
    })
}

/// jemalloc's `realloc` with flags, of which this keeps the alignment and the zeroing.
unsafe extern "C" fn rallocx(old: *mut u8, size: usize, flags: c_int) -> *mut u8 {
    let (align, is_zeroed) = ((1_usize << (flags & 0x3f)).max(16), flags & 0x40 != 0);
    // SAFETY: the caller gives up `old`. Both allocations have at least the bytes that are copied.
    unsafe {
        let new = libc::memalign(align, size).cast::<u8>();
        if !new.is_null() {
            let [had, has] = [old, new].map(|memory| libc::malloc_usable_size(memory.cast()));
            new.copy_from_nonoverlapping(old, had.min(has));
            new.add(had.min(has))
                .write_bytes(0, if is_zeroed { has.saturating_sub(had) } else { 0 });
            libc::free(old.cast());
        }
        new
    }
}

/// What an ordinary lookup finds, or 0.
fn process_wide(name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.expose_provenance()
}

fn glibc() -> Option<Object> {
    // A function's address could be that of a stub in the program. This string lies in glibc itself.
    // SAFETY: the call has no preconditions, and glibc is never unloaded.
    unsafe { Object::containing(libc::gnu_get_libc_version().addr()) }
}

/// What a linked program would use in place of the symbol `name` at `address`. That is another one if
/// the symbol is glibc's, and the program or a preloaded library replaces it.
pub(crate) fn as_linked(name: &str, address: *mut c_void) -> *mut c_void {
    let name =
        CString::new(name).ok().filter(|_| glibc().is_some_and(|it| it.contains(address.addr())));
    name.map(|name| process_wide(&name))
        .filter(|&found| found != 0)
        .map_or(address, std::ptr::with_exposed_provenance_mut)
}

/// Says whether `malloc` may be charged. `next_malloc` is the function that it passes its calls to.
/// `prepare` is called just before the first edit.
///
/// # Safety
/// If this code is part of the object that has the process's `malloc`, no other thread runs.
pub(super) unsafe fn take_over(next_malloc: usize, prepare: fn()) -> bool {
    // SAFETY: none of these objects is unloaded while its allocator is in use. A new value either is a
    // function of the same contract, or hides an operator that C++'s own library then provides.
    unsafe {
        let own = Object::containing((take_over as *const ()).addr());
        let (Some(own), Some(next), Some(glibc)) = (own, Object::containing(next_malloc), glibc())
        else {
            return false;
        };
        // A sanitizer has to see each allocation as it was asked for.
        let is_sanitizers = |(name, _): (&CStr, _)| name.to_bytes().starts_with(b"__sanitizer_");
        if !own.contains(process_wide(c"malloc"))
            || (next.base != glibc.base && next.definitions().any(is_sanitizers))
        {
            return false;
        }
        prepare();
        // glibc's own `free` copes with a tagged allocation, so a refusal here only loses refunds.
        redirect(glibc);
        let mut is_done = true;
        if next.base != glibc.base {
            // The next one may only be a wrapper around another.
            Object::each(|it| {
                let is_other = it.base != own.base && it.base != glibc.base;
                if is_other && it.definitions().any(|(name, _)| name == c"malloc") {
                    is_done &= redirect(it) && rebind(it);
                }
            });
        }
        // This comes last, since `rebind` would undo it.
        spare_unwinder(own, next_malloc);
        is_done
    }
}

/// Makes later lookups in `allocator` find the program's functions, and no operator.
///
/// # Safety
/// No other thread runs.
unsafe fn redirect(allocator: Object) -> bool {
    allocator.definitions().all(|(name, entry)| {
        let Some(address) = replacement(name) else { return true };
        // The loader passes over a symbol without a value.
        let st_value = if address == 0 { 0 } else { address.wrapping_sub(allocator.base) as u64 };
        // SAFETY: `entry` is one of the allocator's symbols, and the caller guarantees the rest.
        unsafe {
            let old = entry.read();
            allocator.overwrite(
                entry,
                Elf64_Sym { st_value, st_info: old.st_info & 0xf0 | FUNCTION, ..old },
            )
        }
    })
}

/// Repeats the lookups that have found a name in `allocator` before it was redirected.
///
/// # Safety
/// No other thread runs.
unsafe fn rebind(allocator: Object) -> bool {
    let mut is_done = true;
    Object::each(|object| {
        for (name, word) in object.references(|address| allocator.contains(address)) {
            if let Some(found) = replacement(name).map(|_| process_wide(name)).filter(|&it| it != 0)
            {
                // SAFETY: the word is for the address of that name, and the caller guarantees the rest.
                is_done &= unsafe { object.overwrite(word, found) };
            }
        }
    });
    is_done
}

/// Has the unwinder's own allocations pass the charged `malloc` by. Before GCC 13 it allocates under a lock
/// where a JIT has registered frames, and to sample that stack would take the lock again.
///
/// # Safety
/// No other thread runs, and `next_malloc` is the next allocator's function.
unsafe fn spare_unwinder(own: Object, next_malloc: usize) {
    // SAFETY: the unwinder is never unloaded, and the caller guarantees the rest.
    unsafe {
        if let Some(unwinder) =
            Object::containing(process_wide(c"_Unwind_Find_FDE")).filter(|it| it.base != own.base)
        {
            let references = unwinder.references(|_| true).filter(|(name, _)| *name == c"malloc");
            references.for_each(|(_, word)| _ = unwinder.overwrite(word, next_malloc));
        }
    }
}
