//! All the ways to allocate, at random, on threads that resize and free each other's memory.

use std::ffi::c_void;
use std::sync::Mutex;

use fastrand::Rng;
use natptr::prelude::*;

use crate::loading::{Loaded, Operators, compile};
use crate::support::*;

const THREADS: u64 = 4;
const PLACES: usize = 5000;
const EARLY: usize = 64;

enum Memory {
    Rust(Vec<u8>),
    /// From any source whose memory `realloc` and `free` take.
    C(*mut c_void),
    Cpp(Operators, usize, *mut c_void),
    Pointer(BytePointer),
}

// SAFETY: any thread may use and free these allocations.
unsafe impl Send for Memory {}

/// An allocation whose bytes follow from a seed.
struct Filled {
    memory: Memory,
    len: usize,
    seed: u64,
}

static BEFORE_MAIN: Mutex<Vec<Filled>> = Mutex::new(Vec::new());

#[used]
#[unsafe(link_section = ".init_array")]
static ALLOCATE_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn allocate() {
        // SAFETY: `malloc` accepts any size.
        let early = |len| Filled::new(Memory::C(unsafe { libc::malloc(len) }), len, len as u64);
        BEFORE_MAIN.lock().unwrap().extend((0..EARLY).map(|at| early(8 + 16 * at)));
    }
    allocate
};

impl Filled {
    fn new(memory: Memory, len: usize, seed: u64) -> Self {
        let mut filled = Self { memory, len, seed };
        Rng::with_seed(seed).fill(filled.bytes());
        filled
    }

    fn bytes(&mut self) -> &mut [u8] {
        let start = match &mut self.memory {
            Memory::Rust(vector) => vector.as_mut_ptr(),
            Memory::C(start) | Memory::Cpp(_, _, start) => start.cast(),
            Memory::Pointer(pointer) => pointer.as_ptr().unwrap().cast(),
        };
        // SAFETY: the allocation has that many bytes, and only this value has it.
        unsafe { std::slice::from_raw_parts_mut(start, self.len) }
    }

    fn assert_whole_up_to(&mut self, len: usize, old_len: usize) {
        let mut expected = vec![0; old_len];
        Rng::with_seed(self.seed).fill(&mut expected);
        assert!(self.bytes()[..len] == expected[..len], "{len} bytes have changed");
    }

    fn resize(&mut self, len: usize) {
        match &mut self.memory {
            Memory::Rust(vector) => {
                vector.resize(len, 0);
                vector.shrink_to_fit();
            }
            // SAFETY: the old address is not used again.
            Memory::C(start) => *start = unsafe { libc::realloc(*start, len) },
            _ => return,
        }
        let old_len = std::mem::replace(&mut self.len, len);
        self.assert_whole_up_to(len.min(old_len), old_len);
        Rng::with_seed(self.seed).fill(self.bytes());
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        self.assert_whole_up_to(self.len, self.len);
        // SAFETY: each is freed once, in the way that suits it.
        unsafe {
            match self.memory {
                Memory::C(start) => libc::free(start),
                Memory::Cpp(operators, form, start) => (operators.unmake)(form, start, self.len),
                _ => {}
            }
        }
    }
}

/// Many sizes fill their allocation to its last byte, under one allocator or another.
fn any_len(rng: &mut Rng) -> usize {
    match rng.u8(..16) {
        0..8 => 8 * rng.usize(1..70),
        8..15 => rng.usize(1..600),
        _ => rng.usize(600..9000),
    }
}

fn allocate(rng: &mut Rng, operators: Option<Operators>) -> Filled {
    let mut len = any_len(rng);
    // SAFETY: each function is called as C says.
    let memory = unsafe {
        match (rng.u8(..9), operators) {
            (0, _) => Memory::C(libc::malloc(len)),
            (1, _) => Memory::C(libc::calloc(len, 1)),
            (2, _) => Memory::C(libc::memalign(64, len)),
            (3, _) => Memory::Pointer(BytePointer::new(len).unwrap()),
            (4, _) => Memory::Pointer(BytePointer::from_vec(vec![0; len]).unwrap()),
            (5, _) => {
                len += 256;
                let pointer = BytePointer::new(len).unwrap();
                pointer.untrack();
                Memory::C(pointer.as_ptr().unwrap().cast())
            }
            (6 | 7, Some(operators)) => {
                let form = rng.usize(..Operators::FORMS);
                Memory::Cpp(operators, form, (operators.make)(form, len))
            }
            _ => Memory::Rust(vec![0; len]),
        }
    };
    Filled::new(memory, len, rng.u64(..))
}

fn mix(budgets: usize, steps: usize, operators: Option<Operators>) {
    natptr::set_max_physical_bytes(None);
    let (top, seed) = (tenant(), std::env::var("SEED").map_or(1, |text| text.parse().unwrap()));
    let budgets: Vec<_> = (0..budgets).map(|_| top.child("one")).collect();
    let mut early = std::mem::take(&mut *BEFORE_MAIN.lock().unwrap());
    assert_eq!(early.len(), EARLY);
    let places: Vec<_> = (0..PLACES).map(|_| Mutex::new(early.pop())).collect();
    let work = |thread: u64| {
        let mut rng = Rng::with_seed(seed * THREADS + thread);
        // What a thread sets up for good must not count below `top`.
        drop(inside(&tenant(), || [(); 500].map(|()| allocate(&mut rng, operators))));
        for _ in 0..steps {
            let _entered = budgets[rng.usize(..budgets.len())].enter();
            for _ in 0..rng.u8(1..4) {
                match (&mut *places[rng.usize(..PLACES)].lock().unwrap(), rng.u8(..64)) {
                    (_, 0) => _ = top.used_bytes(),
                    (Some(filled), ..32) => filled.resize(any_len(&mut rng)),
                    (place, _) => *place = Some(allocate(&mut rng, operators)),
                }
            }
        }
    };
    std::thread::scope(|threads| {
        let all: Vec<_> = (0..THREADS).map(|thread| threads.spawn(move || work(thread))).collect();
        all.into_iter().for_each(|thread| thread.join().unwrap());
    });
    assert!(top.used_bytes() > MIB);
    // A thread keeps the record of the last adopted block that it freed, until it ends.
    std::thread::spawn(|| drop(places)).join().unwrap();
    assert_eq!(top.used_bytes(), 0);
    assert!(budgets.iter().all(|budget| budget.used_bytes() == 0));
}

#[test]
fn no_byte_changes_and_the_totals_end_at_zero() {
    alone(|| mix(30_000, 10_000, None));
}

#[test]
#[ignore = "needs a C++ compiler, and 2 GiB of memory"]
fn the_same_holds_with_cpp_among_a_million_budgets() {
    alone(|| {
        let library = Loaded::new(&compile("library.cpp", &["-std=c++17"]), libc::RTLD_NOW);
        mix(1_000_000, 100_000, Some(Operators::of(&library)));
    });
}
