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
