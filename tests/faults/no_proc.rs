//! Nothing under `/proc` or `/sys` can be opened.

use natptr::prelude::*;
use natptr::{ErrorKind, LimitSource};

use crate::support::{isolated, totals};

/// Unlike hiding the mount, this needs no privilege, and the library sees the same: `open` fails.
fn forbid_new_files() {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `none` is a valid `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &none) }, 0);
    assert!(std::fs::File::open("/proc/self/statm").is_err());
}

#[test]
fn allocation_works_under_the_default_limits() {
    isolated(|| {
        forbid_new_files();
        let pointer = BytePointer::new(1 << 20)?;
        assert_eq!((pointer.get(0)?, totals()), (0, (1 << 20, 1)));
        assert_eq!(Budget::root().usage(MemoryKind::Host).limit_source(), Some(LimitSource::Ram));
        let error = natptr::physical_bytes().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Os);
        assert!(error.to_string().contains("/proc/self/statm"), "{error}");
        Ok(())
    });
}

#[test]
fn no_estimate_is_made_up() {
    isolated(|| {
        forbid_new_files();
        let _pointer = BytePointer::new(1 << 20)?;
        assert_eq!(natptr::physical_bytes_inaccurate(u64::MAX).unwrap_err().kind(), ErrorKind::Os);
        Ok(())
    });
}

#[test]
fn a_physical_limit_that_cannot_be_checked_refuses() {
    isolated(|| {
        forbid_new_files();
        natptr::set_max_physical_bytes(Some(1 << 40));
        assert_eq!(BytePointer::new(8).unwrap_err().kind(), ErrorKind::Os);
        assert_eq!(totals(), (0, 0));
        natptr::set_max_physical_bytes(None);
        BytePointer::new(8).map(drop)
    });
}
