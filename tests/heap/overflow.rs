//! The heaps in their file, under a physical limit that the test sets.

use std::alloc::{Layout, alloc_zeroed, dealloc, realloc};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use natptr::prelude::*;
use natptr::report::Report;
use natptr::{ErrorKind, Governor};

use crate::process::{alone_with, in_forked_child, program, scratch_folder};
use crate::support::*;

const SECRET: &[u8] = b"a tenant's secret ";

fn overflow_bytes() -> u64 {
    Report::take().overflow_bytes().unwrap()
}

/// The descriptor of this process's one nameless file, and the folder that it is in.
fn nameless_file() -> (PathBuf, PathBuf) {
    let descriptors = Path::new("/proc/self/fd").read_dir().unwrap().map(|it| it.unwrap().path());
    let mut files = descriptors.filter_map(|it| Some((it.clone(), it.read_link().ok()?)));
    let (descriptor, target) =
        files.find(|(_, target)| target.to_string_lossy().ends_with("(deleted)")).unwrap();
    (descriptor, target.parent().unwrap().into())
}

fn on_disk() -> u64 {
    nameless_file().0.metadata().unwrap().blocks() * 512
}

#[allow(clippy::vec_box, reason = "each piece is to be an allocation")]
fn numbered(count: u64) -> Vec<Box<[u64; 100]>> {
    black_box((0..count).map(|number| Box::new([number; 100])).collect())
}

fn is_numbered(pieces: &[Box<[u64; 100]>]) -> bool {
    pieces.iter().zip(0..).all(|(piece, number)| **piece == [number; 100])
}

#[test]
fn what_does_not_fit_goes_to_the_disk_is_charged_and_comes_back() {
    alone(|| {
        let (budget, (_governor, folder)) = (tenant(), govern(60 * MIB));
        let fitting = inside(&budget, || written(30 * MIB));
        assert_eq!(overflow_bytes(), 0);

        let (large, small) = inside(&budget, || (written(100 * MIB), numbered(100_000)));
        assert!(natptr::physical_bytes().unwrap() < natptr::max_physical_bytes().unwrap());
        assert!(overflow_bytes() > 150 * MIB && on_disk() > 150 * MIB);
        assert_eq!(budget.used_bytes(), 130 * MIB + 100_000 * (cost(800) + 8));
        assert!(large == written(100 * MIB) && is_numbered(&small));
        assert_eq!(nameless_file().0.metadata().unwrap().mode() & 0o777, 0o600);
        wait_until(|| folder.read_dir().unwrap().count() > 0);

        drop((fitting, large, small));
        assert_eq!(budget.used_bytes(), 0);
        wait_until(|| overflow_bytes() == 0 && on_disk() < MIB);
    });
}

#[test]
fn a_modest_budget_gets_the_last_of_the_memory() {
    alone(|| {
        let (_governor, _) = govern(200 * MIB);
        let _greedy = inside(&tenant(), || numbered(300_000));
        let before = overflow_bytes();
        let _modest = inside(&tenant(), || written(4 * MIB));
        assert!(before > 0 && overflow_bytes() == before);
    });
}

/// An allocation of either heap, whose bytes all have one value.
struct Piece {
    memory: *mut u8,
    layout: Layout,
    is_of_c: bool,
    value: u8,
}

// SAFETY: a piece is the only owner of its memory.
unsafe impl Send for Piece {}

impl Piece {
    fn new(random: &mut fastrand::Rng) -> Self {
        let (size, is_of_c) = (Self::size(random), random.bool());
        let layout =
            Layout::from_size_align(size, 1 << random.u32(3..23).min(random.u32(3..23))).unwrap();
        // SAFETY: the size is not 0.
        let memory = unsafe {
            match (is_of_c, layout.align() > 16) {
                (false, _) => alloc_zeroed(layout),
                (true, false) => libc::calloc(1, size).cast(),
                (true, true) => libc::memset(libc::memalign(layout.align(), size), 0, size).cast(),
            }
        };
        assert!(memory.addr().is_multiple_of(layout.align()));
        Self { memory, layout, is_of_c, value: 0 }.refilled(size, random)
    }

    fn size(random: &mut fastrand::Rng) -> usize {
        let bits = random.u32(1..23);
        random.usize(1..1 << bits)
    }

    fn check(&self, len: usize) {
        // SAFETY: so many bytes of the piece have been written.
        assert!(unsafe { std::slice::from_raw_parts(self.memory, len) } == vec![self.value; len]);
    }

    fn refilled(mut self, kept: usize, random: &mut fastrand::Rng) -> Self {
        self.check(kept);
        self.value = random.u8(..);
        // SAFETY: C may write all that `malloc_usable_size` names.
        unsafe {
            let usable = self.is_of_c.then(|| libc::malloc_usable_size(self.memory.cast()));
            assert!(usable.is_none_or(|usable| usable >= self.layout.size()));
            self.memory.write_bytes(self.value, usable.unwrap_or(self.layout.size()));
        }
        self
    }

    fn resized(mut self, random: &mut fastrand::Rng) -> Self {
        let (old, size) = (self.layout, Self::size(random));
        // SAFETY: the memory is from that heap, and the size is not 0.
        self.memory = unsafe {
            if self.is_of_c {
                libc::realloc(self.memory.cast(), size).cast()
            } else {
                realloc(self.memory, old, size)
            }
        };
        self.layout = Layout::from_size_align(size, old.align()).unwrap();
        assert!(self.is_of_c || self.memory.addr().is_multiple_of(old.align()));
        self.refilled(size.min(old.size()), random)
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.check(self.layout.size());
        // SAFETY: the memory is from that heap.
        unsafe {
            if self.is_of_c {
                libc::free(self.memory.cast())
            } else {
                dealloc(self.memory, self.layout)
            }
        }
    }
}

#[test]
fn no_byte_changes_as_allocations_of_both_heaps_move_in_and_out_on_several_threads() {
    alone(|| {
        let (budget, (_governor, _)) = (tenant(), govern(60 * MIB));
        let pieces = std::sync::Mutex::new(Vec::with_capacity(1000));
        let churn = |seed| {
            let (mut random, _entered) = (fastrand::Rng::with_seed(seed), budget.enter());
            for _ in 0..600 {
                let old = {
                    let mut pieces = pieces.lock().unwrap();
                    let at = random.usize(..500);
                    (at < pieces.len()).then(|| pieces.swap_remove(at))
                };
                let new = match old.filter(|_| random.bool()) {
                    Some(old) => Piece::resized(old, &mut random),
                    None => Piece::new(&mut random),
                };
                pieces.lock().unwrap().push(new);
            }
        };
        std::thread::scope(|threads| {
            let all = [1, 2, 3].map(|seed| threads.spawn(move || churn(seed)));
            all.into_iter().for_each(|thread| thread.join().unwrap());
        });
        assert!(overflow_bytes() > 20 * MIB);
        drop(pieces);
        assert_eq!(heaps(&budget)[0], 0);
        assert!(heaps(&budget)[1] < 1000);
        wait_until(|| overflow_bytes() <= 4 * MIB);
    });
}

#[test]
fn parent_and_child_do_not_see_each_others_writes() {
    alone(|| {
        let (_governor, _) = govern(40 * MIB);
        let (mut large, small) = (written(60 * MIB), numbered(60_000));
        let (mut from_parent, to_child) = std::io::pipe().unwrap();
        // SAFETY: the child relies on the library's fork handlers, and leaves through `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            drop(to_child);
            _ = std::io::copy(&mut from_parent, &mut std::io::sink());
            let is_whole = large == written(60 * MIB) && is_numbered(&small);
            large.fill(3);
            large.push(3);
            drop(small);
            in_forked_child(|| {
                assert!(large.iter().step_by(999).all(|&byte| byte == 3));
                Ok(())
            });
            // SAFETY: as above.
            unsafe { libc::_exit(i32::from(!is_whole)) };
        }
        large.fill(2);
        drop((small, to_child));
        let (again, mut status) = (numbered(60_000), 0);
        // SAFETY: `status` is a place for the result.
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        assert!(large == vec![2; large.len()] && is_numbered(&again));
    });
}

#[test]
fn a_child_that_is_forked_before_any_overflow_can_have_its_own() {
    alone(|| {
        let (_governor, folder) = govern(40 * MIB);
        in_forked_child(|| {
            assert_eq!(Report::take().overflow_bytes(), None);
            let (_own, _large) = (Governor::start(&folder)?, written(60 * MIB));
            assert!(overflow_bytes() >= 60 * MIB);
            Ok(())
        });
        assert_eq!((overflow_bytes(), on_disk()), (0, 0));
    });
}

/// From now on the kernel tells this thread that the disk has no space to set aside.
fn fill_the_disk() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let (load, equals) =
        (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, libc::BPF_JMP | libc::BPF_JEQ);
    let mut steps = [
        step(load, 0, 0),
        step(equals, 3, libc::SYS_fallocate as u32),
        // The second argument, which is 0 unless the call gives space back.
        step(load, 0, 24),
        step(equals, 1, 0),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSPC as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the filter outlives the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &filter),
            0
        );
    }
}

#[test]
fn on_a_full_disk_the_heaps_stay_in_memory_and_checks_still_stop_their_tenant() {
    alone(|| {
        let (budget, (_governor, _)) = (tenant(), govern(40 * MIB));
        let mut earlier = inside(&budget, || written(50 * MIB));
        let before = overflow_bytes();
        fill_the_disk();
        let (large, small) = inside(&budget, || (written(50 * MIB), numbered(20_000)));
        // The governor's threads can still claim a little, for their reports.
        assert!(overflow_bytes() <= before + 10 * MIB, "{} after {before}", overflow_bytes());
        assert!(budget.check().is_err());
        earlier.extend_from_slice(&large);
        assert!(earlier == written(100 * MIB) && is_numbered(&small));
    });
}

#[test]
fn the_setting_bounds_the_file() {
    alone_with(&[("NATPTR_MAX_OVERFLOW_BYTES", "50M")], || {
        let (_governor, _) = govern(40 * MIB);
        let pieces = numbered(150_000);
        assert!((40 * MIB..=50 * MIB).contains(&overflow_bytes()) && is_numbered(&pieces));
    });
    alone_with(&[("NATPTR_MAX_OVERFLOW_BYTES", "0")], || {
        let (_governor, _) = govern(40 * MIB);
        assert_eq!((Report::take().overflow_bytes(), natptr::fault_count()), (None, 0));
    });
}

#[test]
fn a_folder_in_memory_is_passed_over_and_one_that_cannot_be_written_is_an_error() {
    alone(|| {
        assert_eq!(Governor::start("/proc/sys").unwrap_err().kind(), ErrorKind::Os);
        assert_eq!(Report::take().overflow_bytes(), None);

        let folder = format!("/dev/shm/natptr-{}", std::process::id());
        drop(Governor::start(&folder).unwrap());
        std::fs::remove_dir_all(folder).unwrap();
        match natptr::take_faults().first() {
            None => assert_eq!(nameless_file().1, Path::new("/var/tmp")),
            Some(fault) => assert!(fault.to_string().ends_with("its files are kept in memory")),
        }
    });
}

#[test]
fn a_kill_leaves_only_reports() {
    const FOLDER: &str = "NATPTR_TEST_FOLDER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        natptr::set_max_physical_bytes(Some(natptr::physical_bytes().unwrap() + 40 * MIB));
        let _governor = Governor::start(&folder).unwrap();
        let _secrets = inside(&Budget::root().child("tenant"), || SECRET.repeat(4 << 20));
        assert!(
            on_disk() > 60 * MIB && nameless_file().1 == Path::new(&folder).canonicalize().unwrap()
        );
        wait_until(|| Path::new(&folder).read_dir().unwrap().count() > 0);
        println!("overflowed");
        return wait_until(|| false);
    }
    let (folder, mut command) =
        (scratch_folder("killed"), program(std::env::current_exe().unwrap()));
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let mut victim = command.env(FOLDER, &folder).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    let has_overflowed = lines.any(|line| line.unwrap().ends_with("overflowed"));
    victim.kill().and_then(|()| victim.wait()).unwrap();
    assert!(has_overflowed);
    for file in folder.read_dir().unwrap().map(|it| it.unwrap().path()) {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(text.len() < 1 << 20 && !text.contains("secret"), "{file:?}");
    }
}
