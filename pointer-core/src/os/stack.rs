//! Walking this thread's stack.

#![allow(unsafe_code)]

pub(crate) const MAX_FRAMES: usize = 96;

/// Writes the innermost return addresses of this thread to `addresses`, and returns those. There
/// are none without the feature `stacks`.
pub(crate) fn return_addresses(addresses: &mut [usize; MAX_FRAMES]) -> &[usize] {
    #[cfg_attr(not(feature = "stacks"), expect(unused_mut))]
    let mut found = 0;
    // The locking form would make allocations wait while a snapshot loads symbols.
    #[cfg(feature = "stacks")]
    // SAFETY: this is `_Unwind_Backtrace`, or `RtlVirtualUnwind` on 64-bit Windows. Any number of
    // threads may call those at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            addresses[found] = frame.ip().addr();
            found += usize::from(addresses[found] != 0);
            found < MAX_FRAMES
        });
    }
    &addresses[..found]
}

/// The name that Linux has for this thread, ended by a 0. It is empty elsewhere.
pub(crate) fn thread_name() -> [u8; 16] {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut name = [0; 16];
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr())
    };
    name
}
