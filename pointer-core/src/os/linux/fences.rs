//! A memory fence on every core, through `membarrier` or else through the scheduler.

#![allow(unsafe_code)]

use std::time::Duration;

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Says whether [`on_all_cores`] can be used. The kernel wants a process to register first.
pub(crate) fn prepare() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// Runs a full fence on each core that is running this process, and says whether that worked.
pub(crate) fn on_all_cores() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}

/// Does what [`on_all_cores`] does, slowly, for the threads with these clocks. The kernel runs a full fence
/// whenever it takes a thread off a core or puts it on one. `membarrier` itself rests on that.
pub(crate) fn by_the_scheduler(threads: impl Iterator<Item = libc::clockid_t>) {
    let running: Vec<_> = threads.filter(|&clock| !is_off_core(clock)).collect();
    if !running.is_empty() && !visit_all_cores() {
        for clock in running {
            while !is_off_core(clock) {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
}

pub(crate) fn own_clock() -> libc::clockid_t {
    let mut clock = 0;
    // SAFETY: the thread exists, and `clock` is a place for the result.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    clock
}

/// Whether the thread has ended, or its time stands still while this thread's goes on.
fn is_off_core(clock: libc::clockid_t) -> bool {
    let read = |clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a place for the result.
        match unsafe { libc::clock_gettime(clock, &mut time) } {
            0 => Ok((time.tv_sec, time.tv_nsec)),
            _ => Err(std::io::Error::last_os_error().raw_os_error()),
        }
    };
    let before = read(clock);
    // The scheduler's clock can be coarse. Two of its steps on this core outlast one on any other.
    for _ in 0..2 {
        let own = read(libc::CLOCK_THREAD_CPUTIME_ID);
        while own.is_ok() && read(libc::CLOCK_THREAD_CPUTIME_ID) == own {}
    }
    before == Err(Some(libc::EINVAL)) || (before.is_ok() && before == read(clock))
}

/// Runs this thread on each core that the process may use, and says whether that was allowed.
fn visit_all_cores() -> bool {
    const WORDS: usize = 128;
    // SAFETY: each call gets a mask with its size. The one that reads it returns the bytes that it wrote.
    unsafe {
        let mut usual = [0_u64; WORDS];
        let bytes =
            libc::syscall(libc::SYS_sched_getaffinity, 0, size_of_val(&usual), usual.as_mut_ptr());
        let run_on = |cores: &[u64; WORDS]| {
            libc::sched_setaffinity(0, size_of_val(cores), cores.as_ptr().cast()) == 0
        };
        let visit = |core: usize| {
            let mask = std::array::from_fn(|word| u64::from(word == core / 64) << (core % 64));
            // That error is for a core that does not exist, or is not in the process's cpuset.
            run_on(&mask) || std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
        };
        bytes > 0 && run_on(&usual) && ((0..8 * bytes as usize).all(visit) & run_on(&usual))
    }
}
