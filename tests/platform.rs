//! What the module of each platform must do.

#![allow(missing_docs)]

#[path = "support/process.rs"]
mod process;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use natptr::prelude::*;
use natptr::{available_physical_bytes, c_struct, physical_bytes, total_physical_bytes};

use crate::process::{alone_with, isolated};

#[test]
fn the_physical_bytes_rise_and_fall_with_a_written_block() {
    isolated(|| {
        const LEN: u64 = 64 << 20;
        let before = physical_bytes()?;
        let block = BytePointer::new(LEN as usize)?;
        block.fill(1)?;
        let during = physical_bytes()?;
        assert!((LEN * 15 / 16..LEN * 3 / 2).contains(&(during - before)), "{before} {during}");
        drop(block);
        natptr::trim_memory();
        assert!(physical_bytes()? < during - LEN / 2);
        assert!((1..total_physical_bytes()?).contains(&available_physical_bytes()?));
        Ok(())
    });
}

#[test]
fn threads_that_race_for_the_first_reading_all_see_the_machines_ram() {
    // A process has only one first reading, so each round gets a new process.
    for round in 0..12 {
        alone_with(&[("ROUND", &round.to_string())], || {
            let ready = AtomicUsize::new(0);
            let read = || {
                // A barrier would put one thread to sleep, and wake it too late for the race.
                ready.fetch_add(1, Relaxed);
                while ready.load(Relaxed) < 2 {
                    std::hint::spin_loop();
                }
                assert!(total_physical_bytes().unwrap() > 0);
            };
            std::thread::scope(|scope| {
                scope.spawn(read);
                read();
            });
        });
    }
}

#[test]
fn over_aligned_blocks_are_aligned_zeroed_freed_and_refunded() {
    c_struct! {
        #[repr(align(4096))]
        pub struct Page { bytes: [u8; 4096] }
    }
    isolated(|| {
        let before = physical_bytes()?;
        for count in (1..=64).cycle().take(2000) {
            let pages = Page::new(count)?;
            let bytes = pages.get_pointer_as::<BytePointer>(0)?;
            assert_eq!((pages.address() % 4096, natptr::total_bytes()), (0, 4096 * count as u64));
            assert_eq!(bytes.get(4096 * count - 1)?, 0);
            bytes.fill(1)?;
        }
        // Had the blocks leaked, they would take 250 MiB.
        assert!(physical_bytes()? < before + (32 << 20));
        Budget::root().check_leaks()
    });
}

#[cfg(all(feature = "nvml", not(target_os = "linux")))]
#[test]
#[allow(unsafe_code)]
fn nvidias_libraries_are_refused_even_by_their_path() {
    use natptr::nvml::{LIBNVML, nvmlInit};

    // SAFETY: nothing is loaded, and `nvmlInit` has no preconditions.
    let errors =
        unsafe { [LIBNVML.load_from("nvml.dll").unwrap_err(), nvmlInit().map(drop).unwrap_err()] };
    for error in errors {
        assert_eq!(error.kind(), natptr::ErrorKind::LibraryNotFound);
        assert!(error.to_string().ends_with("for Linux only"), "{error}");
    }
}
