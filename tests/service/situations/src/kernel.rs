//! Situations in which the kernel's figures mislead.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use natptr::prelude::*;
use natptr::report::Report;

use crate::{MIB, cgroup, fill, fill_room, finish, written};

const KERNEL: (&str, &[&str]) = ("memory.kmem.usage_in_bytes", &["kernel"]);

pub fn beside_idle_sockets(mut count: u64) {
    let mut most = libc::rlimit { rlim_cur: count + 100, rlim_max: count + 100 };
    // SAFETY: none of these calls has a precondition. The sockets stay open until the process ends.
    unsafe {
        if libc::setrlimit(libc::RLIMIT_NOFILE, &most) != 0 {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut most);
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: most.rlim_max, ..most });
            count = most.rlim_max - 100;
        }
        assert!((0..count).all(|_| libc::socket(libc::AF_INET, libc::SOCK_STREAM, 0) >= 0));
    }
    let (room, blocks) = (cgroup::room_beside(KERNEL.0, KERNEL.1), fill(MIB));
    finish(blocks.len() * MIB, room, &format!("{count} were opened"));
}

pub fn beside_cached_names() {
    let folder = std::env::current_exe().unwrap().with_extension("names");
    std::fs::create_dir_all(&folder).unwrap();
    assert!((0..200_000).all(|number| !folder.join(format!("{number:0200}")).exists()));
    let cached = cgroup::room() - cgroup::room_beside(KERNEL.0, KERNEL.1);
    fill_room(&format!("{} MiB were cached", cached >> 20));
    std::fs::remove_dir(folder).unwrap();
}

pub fn beside_dirty_cache() {
    let path = std::env::current_exe().unwrap().with_extension("dirty");
    let mut file = std::fs::File::create(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    (0..40).for_each(|_| file.write_all(&written(MIB)).unwrap());
    let room = || cgroup::room_beside("dirty", &["file_dirty", "file_writeback"]);
    let (before, blocks) = (room(), fill(MIB));
    // Version 2 may kill before the disk has taken the dirty pages, so they are no room there.
    assert!(cgroup::is_version_1() || room() > 4 * MIB as u64, "the refusal left no margin");
    finish(blocks.len() * MIB, before, "");
}

pub fn under_a_hidden_limit() {
    const ADVICE: &str = "No limit is visible";
    cgroup::hide();
    let report = Report::take();
    for text in [
        report.to_string(),
        report.to_html(),
        Report::from_json(&report.to_json()).unwrap().to_string(),
    ] {
        assert!(text.contains(ADVICE) && text.contains("NATPTR_MAX_PHYSICAL_BYTES"), "{text}");
    }
    drop(
        natptr::Governor::start(std::env::current_exe().unwrap().with_extension("reports"))
            .unwrap(),
    );
    assert!(natptr::take_faults().iter().any(|fault| fault.to_string().contains(ADVICE)));

    natptr::set_max_physical_bytes(Some(cgroup::limit() / 10 * 9));
    assert!(!Report::take().to_string().contains(ADVICE));
    fill_room("the report and the governor gave the advice");
}

static IS_LIKE_GVISOR: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
unsafe extern "C" fn mincore(start: *mut c_void, len: usize, flags: *mut u8) -> c_int {
    // SAFETY: the caller has a byte for each page.
    unsafe {
        let status = libc::syscall(libc::SYS_mincore, start, len, flags);
        if IS_LIKE_GVISOR.load(Relaxed) {
            flags.write_bytes(1, len.div_ceil(libc::sysconf(libc::_SC_PAGESIZE) as usize));
        }
        status as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the caller passes a C string.
    unsafe {
        let is_missing =
            IS_LIKE_GVISOR.load(Relaxed) && CStr::from_ptr(path) == c"/proc/self/pagemap";
        libc::openat(libc::AT_FDCWD, if is_missing { c"".as_ptr() } else { path }, flags, mode)
    }
}

pub fn written_late_as_on_gvisor() {
    IS_LIKE_GVISOR.store(true, Relaxed);
    assert!(std::fs::File::open("/proc/self/pagemap").is_err());
    // Beside memory that is not accounted, the limit on accounted bytes is no help.
    let (_other, room) = (written(90 * MIB), cgroup::room());
    let buffers: Vec<_> = (0..32).filter_map(|_| BytePointer::new(15 * MIB).ok()).collect();
    buffers.iter().for_each(|buffer| _ = buffer.fill(1).unwrap());
    finish(buffers.len() * 15 * MIB, room, "");
}
