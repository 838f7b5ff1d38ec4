//! Gives each closure without user data an address that no other closure ever gets.
//!
//! The first closures of a signature get *trampolines*, which are compiled in. Later ones get
//! *thunks*: a few instructions, made at run time, that put the closure's token in a spare register.
//!
//! The compiler assembles one *sheet* of thunks, which is copied whenever more are needed. A thunk
//! jumps to the stub at the start of its sheet. The stub jumps to `note_token`, which stores the
//! token in a thread-local and goes on to the signature's function with the arguments unchanged.
//!
//! ```text
//! thunk ──▶ stub ──▶ note_token ──▶ the signature's function ──▶ the closure with that token
//! ```
//!
//! No crate does this job. libffi needs a description of each parameter's type, which a generic
//! signature does not give. closure-ffi keeps its thunks in shared pages, where the child of a fork
//! would overwrite its parent's.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr::NonNull;

use memmap2::MmapMut;

use super::callback::{TOKEN_STEP, new_tokens};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork::Global;

pub(super) const TRAMPOLINES: usize = 128;
const THUNK_BYTES: usize = 16;
/// The largest page that is common.
const SHEET_BYTES: usize = 16 << 10;
/// A sheet starts with three words that differ in each copy, and the stub that reads them.
const FIRST_THUNK: usize = 64;
const THUNKS_IN_SHEET: usize = (SHEET_BYTES - FIRST_THUNK) / THUNK_BYTES;

pub(super) enum Entry {
    Trampoline(usize),
    Thunk(NonNull<u8>),
}

/// The tokens of each signature's trampolines.
static TRAMPOLINE_TOKENS: Global<BTreeMap<TypeId, Vec<usize>>> =
    Global::new(BTreeMap::new(), |_| {});
/// The tokens and addresses of unused thunks, by signature and fallback.
type Unused = BTreeMap<(TypeId, usize), Vec<(usize, usize)>>;
static UNUSED_THUNKS: Global<Unused> = Global::new(BTreeMap::new(), |_| {});

thread_local! {
    static TOKEN: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn token_of_trampoline(signature: TypeId, number: usize) -> usize {
    TRAMPOLINE_TOKENS
        .lock()
        .get(&signature)
        .and_then(|tokens| tokens.get(number).copied())
        .unwrap_or(0)
}

/// The token of the thunk that this thread has just come through.
pub(super) fn token_of_thunk() -> usize {
    TOKEN.get()
}

/// A new token, and the code that leads to it. A thunk goes on to `function`.
pub(super) fn take(
    signature: TypeId,
    function: NonNull<u8>,
    fallback_number: usize,
) -> Result<(usize, Entry)> {
    let mut trampolines = TRAMPOLINE_TOKENS.lock();
    let tokens = trampolines.entry(signature).or_default();
    if tokens.len() < TRAMPOLINES {
        let token = new_tokens(fallback_number, 1);
        tokens.push(token);
        return Ok((token, Entry::Trampoline(tokens.len() - 1)));
    }
    drop(trampolines);
    let mut unused = UNUSED_THUNKS.lock();
    let unused = unused.entry((signature, fallback_number)).or_default();
    if unused.is_empty() {
        *unused = new_thunks(function, fallback_number).map_err(|cause| {
            let advice = "use with_user_data, which needs none";
            Error::new(ErrorKind::Unsupported, format!("after {TRAMPOLINES} callbacks of one signature, each needs executable memory ({cause}); {advice}")).with_source(cause)
        })?;
    }
    let (token, address) = unused.pop().unwrap_or_default();
    let code = NonNull::new(std::ptr::with_exposed_provenance_mut(address));
    Ok((token, Entry::Thunk(code.ok_or_else(|| Error::allocator(THUNK_BYTES))?)))
}

fn new_thunks(
    function: NonNull<u8>,
    fallback_number: usize,
) -> std::io::Result<Vec<(usize, usize)>> {
    let first = new_tokens(fallback_number, THUNKS_IN_SHEET);
    let mut sheet = MmapMut::map_anon(SHEET_BYTES)?;
    sheet.copy_from_slice(machine::sheet()?);
    let words = [first, function.as_ptr().expose_provenance(), machine::NOTE_TOKEN as usize];
    sheet[..size_of_val(&words)].copy_from_slice(bytemuck::bytes_of(&words));
    // C may call a thunk at any later time, so the sheet is never unmapped.
    let sheet = std::mem::ManuallyDrop::new(sheet.make_exec()?);
    #[cfg(target_os = "macos")]
    // SAFETY: the range is the mapping. Other systems do the like when a page is first executed.
    unsafe {
        unsafe extern "C" {
            fn sys_icache_invalidate(start: *const u8, len: usize);
        }
        sys_icache_invalidate(sheet.as_ptr(), SHEET_BYTES);
    }
    let start = sheet.as_ptr().expose_provenance() + FIRST_THUNK;
    Ok((0..THUNKS_IN_SHEET).map(|at| (first + at * TOKEN_STEP, start + at * THUNK_BYTES)).collect())
}

/// Defines a processor's `sheet`, from its stub and from the thunk with the number `natptr_thunk`.
/// The labels 2, 3 and 4 are the sheet's words: its first token, the signature's function, and
/// `note_token`. The label 5 is the stub.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! sheet {
    ([$($stub:literal),*], [$($thunk:literal),*]) => {
        pub(super) const NOTE_TOKEN: unsafe extern "C" fn() = note_token;

        pub(super) fn sheet() -> std::io::Result<&'static [u8]> {
            // SAFETY: this is never called, only read.
            #[unsafe(naked)]
            unsafe extern "C" fn code() {
                std::arch::naked_asm!(
                    "2: .quad 0", "3: .quad 0", "4: .quad 0", "5:", $($stub,)*
                    ".org 2b + {first}", ".set natptr_thunk, 0", ".rept {count}", $($thunk,)*
                    ".set natptr_thunk, natptr_thunk + 1",
                    ".org 2b + {first} + natptr_thunk * {size}", ".endr",
                    shift = const super::TOKEN_STEP.ilog2(),
                    first = const super::FIRST_THUNK,
                    count = const super::THUNKS_IN_SHEET,
                    size = const super::THUNK_BYTES,
                )
            }
            // SAFETY: the code has that many bytes, which can be read and never change.
            Ok(unsafe { std::slice::from_raw_parts(code as *const u8, super::SHEET_BYTES) })
        }
    };
}

/// The token travels in `r11`, and the signature's function in `r10`.
#[cfg(target_arch = "x86_64")]
mod machine {
    sheet!(
        ["shl r11, {shift}", "add r11, [rip + 2b]", "mov r10, [rip + 3b]", "jmp [rip + 4b]"],
        ["mov r11d, offset natptr_thunk", "jmp 5b"]
    );

    /// Has one calling convention on all platforms, so that one piece of assembly can call it.
    extern "sysv64" fn set_token(token: usize) {
        super::TOKEN.set(token);
    }

    // SAFETY: the code restores each register that carries an argument or that a callee must keep,
    // under System V's convention and under Windows', and leaves the stack as it was.
    #[unsafe(naked)]
    unsafe extern "C" fn note_token() {
        std::arch::naked_asm!(
            "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push r10; sub rsp, 256",
            ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movups [rsp + 16 * \\n], xmm\\n", ".endr",
            "mov rdi, r11; call {set_token}",
            ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movups xmm\\n, [rsp + 16 * \\n]", ".endr",
            "add rsp, 256; pop r10; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; jmp r10",
            set_token = sym set_token,
        )
    }
}

/// The token travels in `x17`, and the signature's function in `x9`.
#[cfg(target_arch = "aarch64")]
mod machine {
    sheet!(
        ["ldr x9, 2b", "add x17, x9, x17, lsl {shift}", "ldr x9, 3b", "ldr x16, 4b", "br x16"],
        ["mov x17, natptr_thunk", "b 5b"]
    );

    extern "C" fn set_token(token: usize) {
        super::TOKEN.set(token);
    }

    // SAFETY: the code restores every register that can carry an argument, and leaves the stack as it was.
    #[unsafe(naked)]
    unsafe extern "C" fn note_token() {
        std::arch::naked_asm!(
            "stp x29, x30, [sp, -224]!",
            "stp x0, x1, [sp, 16]", "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]", "stp x6, x7, [sp, 64]",
            "stp x8, x9, [sp, 80]",
            "stp q0, q1, [sp, 96]", "stp q2, q3, [sp, 128]", "stp q4, q5, [sp, 160]", "stp q6, q7, [sp, 192]",
            "mov x0, x17", "bl {set_token}",
            "ldp x0, x1, [sp, 16]", "ldp x2, x3, [sp, 32]", "ldp x4, x5, [sp, 48]", "ldp x6, x7, [sp, 64]",
            "ldp x8, x16, [sp, 80]",
            "ldp q0, q1, [sp, 96]", "ldp q2, q3, [sp, 128]", "ldp q4, q5, [sp, 160]", "ldp q6, q7, [sp, 192]",
            "ldp x29, x30, [sp], 224", "br x16",
            set_token = sym set_token,
        )
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod machine {
    pub(super) const NOTE_TOKEN: usize = 0;

    pub(super) fn sheet() -> std::io::Result<&'static [u8]> {
        Err(std::io::Error::other("natptr makes no code for this processor"))
    }
}
