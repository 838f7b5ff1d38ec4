//! Gives each closure without user data an address that no other closure ever gets.
//!
//! The first closures of a signature get *trampolines*, which are compiled in. Later ones get
//! *thunks*: a few instructions, made at run time, that put the closure's token in a spare register.
//!
//! A thunk jumps to the stub at the start of its page. The stub jumps to `note_token`, which stores
//! the token in a thread-local and goes on to the signature's function with the arguments unchanged.
//!
//! ```text
//! thunk ──▶ stub ──▶ note_token ──▶ the signature's function ──▶ the closure with that token
//! ```

#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr::NonNull;

use super::callback::{TOKEN_STEP, new_tokens};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork::Global;
use crate::os::code::make_executable;

pub(super) const TRAMPOLINES: usize = 128;
const THUNK_BYTES: usize = 16;
const STUB_BYTES: usize = 32;
/// With their stub they fill the largest page that is common.
const THUNKS_AT_ONCE: usize = ((16 << 10) - STUB_BYTES) / THUNK_BYTES;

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
    let first = new_tokens(fallback_number, THUNKS_AT_ONCE);
    let thunks = (0..THUNKS_AT_ONCE)
        .map(|number| (first + number * TOKEN_STEP, STUB_BYTES + number * THUNK_BYTES));
    let mut code = machine::stub(function.as_ptr().expose_provenance())?;
    code.resize(STUB_BYTES, 0);
    thunks.clone().for_each(|(token, offset)| code.extend(machine::thunk(token, offset)));
    let start = make_executable(&code)?;
    Ok(thunks.map(|(token, offset)| (token, start + offset)).collect())
}

/// The token travels in `r11`, and the signature's function in `r10`.
#[cfg(target_arch = "x86_64")]
mod machine {
    pub(super) fn thunk(token: usize, offset: usize) -> Vec<u8> {
        let to_stub = -(offset as i32 + 15);
        // mov r11, token; jmp stub; int3
        [&[0x49, 0xbb][..], &token.to_le_bytes(), &[0xe9], &to_stub.to_le_bytes(), &[0xcc]].concat()
    }

    pub(super) fn stub(function: usize) -> std::io::Result<Vec<u8>> {
        let next = (note_token as unsafe extern "C" fn() as usize).to_le_bytes();
        // mov r10, function; mov rax, note_token; jmp rax
        Ok([&[0x49, 0xba][..], &function.to_le_bytes(), &[0x48, 0xb8], &next, &[0xff, 0xe0]]
            .concat())
    }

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
    pub(super) fn thunk(token: usize, offset: usize) -> Vec<u8> {
        let to_stub = (-(offset as i32 + 4) / 4) as u32 & 0x03ff_ffff;
        // ldr x17, token; b stub
        [
            &0x5800_0051u32.to_le_bytes()[..],
            &(0x1400_0000 | to_stub).to_le_bytes(),
            &token.to_le_bytes(),
        ]
        .concat()
    }

    pub(super) fn stub(function: usize) -> std::io::Result<Vec<u8>> {
        // ldr x9, function; ldr x16, note_token; br x16; nop
        let code = [0x5800_0089u32, 0x5800_00b0, 0xd61f_0200, 0xd503_201f].map(u32::to_le_bytes);
        let addresses =
            [function, note_token as unsafe extern "C" fn() as usize].map(usize::to_le_bytes);
        Ok([code.concat(), addresses.concat()].concat())
    }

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
    pub(super) fn thunk(_: usize, _: usize) -> Vec<u8> {
        Vec::new()
    }

    pub(super) fn stub(_: usize) -> std::io::Result<Vec<u8>> {
        Err(std::io::Error::other("natptr makes no code for this processor"))
    }
}
