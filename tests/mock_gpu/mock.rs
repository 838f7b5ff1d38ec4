//! Builds the files in `driver`, loads it in place of NVIDIA's libraries, and steers it.

use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use natptr::cuda::*;
use natptr::nvml::LIBNVML;
use natptr::prelude::*;
use natptr::{Error, ErrorKind, Result, c_library};

use crate::process::isolated;

c_library! {
    unsafe extern LIBCUDA {
        pub safe fn mock_pause(on: i32);
        pub safe fn mock_open_gates();
    }
}

pub type Bytes = DevicePointer<u8>;

pub const MIB: usize = 1 << 20;

/// Runs `body` in a process of its own, and then checks that nothing was left behind.
pub fn with_mock(body: impl FnOnce(Device) -> Result<()>) {
    isolated(|| {
        let file = format!("{}/mock-driver-{}.so", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock_gpu/driver");
        let sources = ["code.c", "contexts.c", "memory.c", "nvml.c", "nvrtc.c", "streams.c"];
        let mut compiler = Command::new("cc");
        compiler.current_dir(folder).args(["-shared", "-fPIC", "-pthread", "-o", &file]);
        assert!(compiler.args(sources).status().unwrap().success());
        for library in [&LIBCUDA, &LIBCUDART, &LIBNVML, &natptr::nvrtc::LIBNVRTC] {
            unsafe { library.load_from(&file)? };
        }
        std::fs::remove_file(file).unwrap();

        body(Device::new(0)?)?;
        assert_nothing_is_left();
        assert_eq!(natptr::take_faults().iter().map(Error::to_string).collect::<Vec<_>>(), [""; 0]);
        Ok(())
    });
}

#[track_caller]
pub fn assert_nothing_is_left() {
    // The thread that watches copies may be in the middle of letting go of something.
    let start = Instant::now();
    let is_clean = || get("live_objects") == 0 && natptr::total_count() == 0;
    while !is_clean() && start.elapsed() < Duration::from_secs(20) {
        empty_cache();
    }
    empty_cache();
    Budget::root().check_leaks().unwrap();
    for kind in [MemoryKind::Pinned, MemoryKind::Device(0), MemoryKind::Device(1)] {
        let usage = Budget::root().usage(kind);
        assert_eq!(
            (usage.used_bytes(), usage.pending_bytes(), usage.cached_bytes()),
            (0, 0, 0),
            "{kind}"
        );
    }
    assert_eq!(get("live_objects"), 0);
}

fn variable(name: &str) -> &'static AtomicI64 {
    unsafe { LIBCUDA.symbol(&format!("mock_{name}")).unwrap().cast().as_ref() }
}

pub fn get(name: &str) -> i64 {
    variable(name).load(SeqCst)
}

pub fn set(name: &str, value: i64) {
    variable(name).store(value, SeqCst);
}

/// The used and the cached bytes of the whole process.
pub fn used_and_cached(kind: MemoryKind) -> (u64, u64) {
    let usage = Budget::root().usage(kind);
    (usage.used_bytes(), usage.cached_bytes())
}

pub fn in_budget<T>(budget: &Budget, allocate: impl FnOnce() -> T) -> T {
    let _entered = budget.enter();
    allocate()
}

/// Waits for something that another thread brings about. The test's alarm ends a wait in vain.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    while !holds() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The mock's only kernel.
pub struct Store(pub Kernel);

impl Store {
    pub fn load(device: &Device) -> Result<Self> {
        Library::load(device, &Image::from_ptx("")?)?.kernel("store").map(Self)
    }

    /// Sets the first byte of `target`.
    pub fn put(&self, stream: &Stream, target: &impl PointerType, byte: i32) -> Result<()> {
        let arguments = [Arg::write(target), Arg::value(&byte)];
        unsafe { self.0.launch(stream, LaunchConfig::linear(1, 1), &arguments) }
    }

    /// Keeps `stream` busy until `mock_open_gates`.
    pub fn occupy(&self, stream: &Stream) -> Result<()> {
        self.put(stream, &Bytes::null(), -1)
    }
}

/// Checks the kind of an error, and that its message has `words`.
#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it should have failed");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
