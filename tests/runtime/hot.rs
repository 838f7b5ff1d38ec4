//! A block that has seen many single calls behaves as any other.

use std::sync::Barrier;

use natptr::prelude::*;
use natptr::{ErrorKind, Result};

/// Enough calls to turn a block hot, unless many coolings have just been in vain.
const MANY: usize = 70_000;

fn heat<T: natptr::Element>(pointer: &Pointer<T>) {
    (0..MANY).for_each(|_| _ = pointer.get(0).unwrap());
}

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn guards_exclude_and_a_release_frees_at_once() {
    let budget = Budget::root().child("hot");
    let pointer = IntPointer::new_in(100, &budget).unwrap();
    let indexer = IntIndexer::create_with(&pointer, Index::new(&[10, 10]).unwrap()).unwrap();
    let outcomes = || {
        let (gets, puts) = (
            [pointer.get(1), indexer.get([0, 1])],
            [kind(pointer.put(1, 5)), kind(indexer.put([0, 1], 5))],
        );
        let gets = gets.map(kind);
        assert!(gets[0] == gets[1] && puts[0] == puts[1]);
        (gets[0], puts[0])
    };
    let borrowed = Some(ErrorKind::Borrowed);
    heat(&pointer);
    let reading = pointer.read().unwrap();
    assert_eq!(outcomes(), (None, borrowed));
    heat(&pointer);
    assert_eq!(outcomes(), (None, borrowed));
    drop(reading);

    heat(&pointer);
    assert_eq!((outcomes(), pointer.to_vec().unwrap()[1]), ((None, None), 5));
    heat(&pointer);
    assert_eq!(pointer.write().map(|_guard| outcomes()).unwrap(), (borrowed, borrowed));
    heat(&pointer);
    assert_eq!(
        [
            kind(pointer.get(100)),
            kind(indexer.get([0, 10])),
            kind(indexer.get([-1, 0])),
            kind(indexer.get([0, 0, 0]))
        ],
        [Some(ErrorKind::OutOfBounds); 4]
    );
    pointer.clone().deallocate();
    assert_eq!(
        (outcomes(), budget.used_bytes()),
        ((Some(ErrorKind::Released), Some(ErrorKind::Released)), 0)
    );
}

#[test]
fn realloc_ends_the_old_handles() {
    let old = natptr::malloc(8).unwrap().cast::<BytePointer>();
    heat(&old);
    let new = natptr::realloc(&old, 1 << 20).unwrap();
    assert_eq!(kind(old.get(0)), Some(ErrorKind::Released));
    natptr::free(&new).unwrap();
}

#[test]
fn no_value_is_torn_whatever_its_size_or_alignment() {
    fn race<T: natptr::Element + PartialEq>(pointer: &Pointer<T>, values: [T; 2]) {
        std::thread::scope(|threads| {
            for value in values {
                threads.spawn(move || {
                    for _ in 0..2 * MANY {
                        assert!(values.contains(&pointer.put(0, value).unwrap().get(0).unwrap()));
                    }
                });
            }
        });
    }
    let bytes = BytePointer::new_aligned(128, 64).unwrap();
    race(&bytes.get_pointer(0).unwrap().cast::<LongPointer>(), [0, -1]);
    race(&bytes.get_pointer(60).unwrap().cast::<LongPointer>(), [0, -1]);
    race(&bytes.get_pointer(48).unwrap().cast::<Pointer<[i64; 4]>>(), [[0; 4], [-1; 4]]);
}

#[test]
fn neighbours_of_different_sizes_keep_their_values() {
    let longs = LongPointer::new(1).unwrap();
    let (bytes, shorts, ints) =
        (longs.cast::<BytePointer>(), longs.cast::<ShortPointer>(), longs.cast::<IntPointer>());
    std::thread::scope(|threads| {
        threads.spawn(|| {
            (0..MANY).for_each(|_| _ = bytes.put(0, bytes.get(0).unwrap().wrapping_add(1)).unwrap())
        });
        threads.spawn(|| {
            (0..MANY)
                .for_each(|_| _ = shorts.put(1, shorts.get(1).unwrap().wrapping_add(1)).unwrap())
        });
        (0..MANY).for_each(|_| _ = ints.put(1, ints.get(1).unwrap() + 1).unwrap());
    });
    let expected = (MANY as i64) << 32 | (MANY as i64 & 0xffff) << 16 | MANY as i64 & 0xff;
    assert_eq!(longs.get(0).unwrap(), expected);
}

#[test]
#[cfg(unix)]
fn a_forked_child_can_release_what_other_threads_were_reading() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    crate::process::alone(|| {
        let (pointer, is_done) = (IntPointer::new(1).unwrap(), AtomicBool::new(false));
        let all_hot = Barrier::new(5);
        (0..2).for_each(|_| heat(&pointer));
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    // The latch must be out of use by the time of the fork.
                    heat(&pointer);
                    all_hot.wait();
                    while !is_done.load(Relaxed) {
                        heat(&pointer);
                    }
                });
            }
            all_hot.wait();
            (0..20).for_each(|_| {
                crate::process::in_forked_child(|| {
                    pointer.write().map(|_| pointer.clone().deallocate())
                })
            });
            is_done.store(true, Relaxed);
        });
    });
}

/// Makes a system call fail from now on, as a sandbox would.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn forbid(call: libc::c_long) {
    let step =
        |code: u32, skip: u8, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: 4, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which only makes one call fail.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program),
            0
        );
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn all_works_where_the_barrier_is_forbidden_early_or_late() {
    for is_early in ["yes", "no"] {
        crate::process::alone_with(&[("EARLY", is_early)], || {
            let pointer = IntPointer::new(1).unwrap();
            for round in 0..3 {
                if (round, is_early) == (0, "yes") {
                    forbid(libc::SYS_membarrier);
                }
                heat(&pointer);
                if (round, is_early) == (0, "no") {
                    forbid(libc::SYS_membarrier);
                }
                assert_eq!(
                    pointer.write().map(|_guard| kind(pointer.get(0))).unwrap(),
                    Some(ErrorKind::Borrowed)
                );
            }
        });
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn without_the_barrier_a_guard_waits_until_each_other_thread_has_left_its_core() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    fn switches() -> i64 {
        // SAFETY: the record is plain numbers, which the kernel fills.
        unsafe {
            let mut usage = std::mem::zeroed::<libc::rusage>();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage.ru_nvcsw + usage.ru_nivcsw
        }
    }
    for may_move in ["yes", "no"] {
        crate::process::alone_with(&[("MAY_MOVE", may_move)], || {
            let pointer = IntPointer::new(1).unwrap();
            let [is_ready, is_done] = [(); 2].map(|()| AtomicBool::new(false));
            let spin = || {
                heat(&pointer);
                let (before, end) =
                    (switches(), std::time::Instant::now() + std::time::Duration::from_secs(1));
                is_ready.store(true, Relaxed);
                while !is_done.load(Relaxed) && std::time::Instant::now() < end {
                    std::hint::spin_loop()
                }
                (switches() > before, is_done.load(Relaxed))
            };
            std::thread::scope(|threads| {
                let spinner = threads.spawn(spin);
                forbid(libc::SYS_membarrier);
                if may_move == "no" {
                    forbid(libc::SYS_sched_setaffinity);
                }
                while !is_ready.load(Relaxed) {
                    std::hint::spin_loop()
                }
                drop(pointer.write().unwrap());
                is_done.store(true, Relaxed);
                let (has_switched, has_seen_the_guard) = spinner.join().unwrap();
                assert!(has_switched || !has_seen_the_guard);
            });
        });
    }
}

#[test]
fn a_thousand_threads_on_one_latch_all_get_their_turn() {
    let (pointer, start) = (LongPointer::new(1 << 14).unwrap(), Barrier::new(1000));
    std::thread::scope(|threads| {
        for value in 0..1000 {
            let (pointer, start) = (&pointer, &start);
            let work = move || {
                start.wait();
                for _ in 0..10 {
                    let mut seen = [0; 4];
                    pointer.fill(value as u8).unwrap().get_slice(&mut seen).unwrap();
                    assert_eq!(seen, [seen[0]; 4]);
                }
            };
            std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(threads, work).unwrap();
        }
    });
}
