//! What stays resident is in proportion to what is alive.

use natptr::Result;
use natptr::prelude::*;

use crate::support::isolated;

const MIB: u64 = 1 << 20;

fn trimmed_bytes() -> Result<u64> {
    natptr::trim_memory();
    natptr::physical_bytes()
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), ignore = "needs malloc_trim")]
fn stale_handles_do_not_keep_freed_pages_resident() {
    isolated(|| {
        let before = trimmed_bytes()?;
        let touched = |_| BytePointer::new(4000).and_then(|pointer| pointer.fill(1).cloned());
        let stale = (0..32_000).map(touched).collect::<Result<Vec<_>>>()?;
        assert!(trimmed_bytes()? > before + 100 * MIB);
        stale.iter().for_each(Pointer::close);
        let after = trimmed_bytes()?;
        assert!(after < before + 16 * MIB, "{before} physical bytes became {after}");
        Ok(())
    });
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), ignore = "needs malloc_trim")]
fn headers_go_back_with_their_last_handles() {
    isolated(|| {
        let before = trimmed_bytes()?;
        let released = |_| BytePointer::new(300).inspect(Pointer::close);
        drop((0..300_000).map(released).collect::<Result<Vec<_>>>()?);
        let after = trimmed_bytes()?;
        assert!(after < before + 4 * MIB, "{before} physical bytes became {after}");
        Ok(())
    });
}

#[test]
fn a_thread_that_ends_frees_the_blocks_that_it_kept() {
    isolated(|| {
        let before = natptr::physical_bytes()?;
        for _ in 0..1000 {
            let temporary = || BytePointer::new(16 << 10)?.fill(1).map(drop);
            std::thread::spawn(temporary).join().unwrap()?;
        }
        let after = natptr::physical_bytes()?;
        assert!(after < before + 4 * MIB, "{before} physical bytes became {after}");
        Ok(())
    });
}

#[test]
fn a_long_lived_scope_stays_small() {
    isolated(|| {
        let scope = PointerScope::open();
        let survivor = BytePointer::new(1)?;
        let before = natptr::physical_bytes()?;
        for _ in 0..500_000 {
            BytePointer::new(200)?.close();
        }
        let after = natptr::physical_bytes()?;
        assert!(after < before + 4 * MIB, "{before} physical bytes became {after}");
        assert!(!survivor.is_null());
        drop(scope);
        assert!(survivor.is_null());
        Ok(())
    });
}
