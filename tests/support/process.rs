//! Runs a test in a process where no other test runs, for tests of process-wide state.

#![allow(unsafe_code, dead_code, reason = "each suite uses some of it")]

use std::process::Command;

const CASE: &str = "NATPTR_TEST_CASE";

pub fn alone(body: impl FnOnce()) {
    alone_with(&[], body);
}

/// Like [`alone`], with one heap arena, so that resident memory is easy to predict.
pub fn isolated(body: impl FnOnce() -> natptr::Result<()>) {
    alone_with(&[("RUST_BACKTRACE", "0"), ("MALLOC_ARENA_MAX", "1")], || body().unwrap());
}

/// Like [`alone`], with these variables and no other settings. A test may call it more than once.
pub fn alone_with(variables: &[(&str, &str)], body: impl FnOnce()) {
    let case = format!("{variables:?}");
    if let Ok(chosen) = std::env::var(CASE) {
        if chosen == case {
            restart_watchdog();
            body();
            println!("{CASE} passed");
        }
        return;
    }
    let mut command = program(std::env::current_exe().unwrap());
    command.args([
        std::thread::current().name().unwrap(),
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    for name in ["NATPTR_MAX_BYTES", "NATPTR_MAX_PHYSICAL_BYTES", "NATPTR_MAX_RETRIES"] {
        command.env_remove(name);
    }
    let output = command.env(CASE, &case).envs(variables.iter().copied()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let has_passed = output.status.success() && text.contains(&format!("{CASE} passed"));
    assert!(has_passed, "{case}: {}\n{text}", output.status);
}

/// Ends this process in five minutes, in case of a deadlock. A longer test calls it again as it goes.
pub fn restart_watchdog() {
    // SAFETY: `alarm` has no preconditions.
    #[cfg(unix)]
    unsafe {
        libc::alarm(300)
    };
}

/// A command for a program that was built with the tests. Under qemu-user, the kernel cannot start
/// such a program itself, and `NATPTR_TEST_EMULATOR` names the emulator.
pub fn program(path: impl AsRef<std::ffi::OsStr>) -> Command {
    let Some(emulator) = std::env::var_os("NATPTR_TEST_EMULATOR") else {
        return Command::new(path);
    };
    let mut command = Command::new(emulator);
    command.arg(path);
    command
}

/// Runs `body` in a forked child, which fails by a signal if it deadlocks.
#[cfg(unix)]
pub fn in_forked_child(body: impl FnOnce() -> natptr::Result<()>) {
    // SAFETY: the child runs only `body`, which relies on the library's and libc's fork handlers,
    // and leaves through `_exit`.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body().unwrap()))
                    .is_err()
                    .into(),
            );
        }
        let mut status = 0;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

/// A new, empty folder.
pub fn scratch_folder(name: &str) -> std::path::PathBuf {
    let folder = format!("{}/{name}-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir(&folder).unwrap();
    folder.into()
}

/// Ends the process of [`alone`] at once, as a return from `main` does.
pub fn pass_and_exit() -> ! {
    println!("{CASE} passed");
    std::process::exit(0)
}
