//! A budget that counts ordinary Rust allocations, and stops work that takes too much.

use std::io;

use natptr::heap::BudgetAllocator;
use natptr::io::Checked;
use natptr::prelude::*;

use crate::proof::{Proof, check};

const MIB: u64 = 1 << 20;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);

pub fn prove() -> Proof {
    let (greedy, modest) = (Budget::root().child("greedy"), Budget::root().child("modest"));
    greedy.set_limit(Some(8 * MIB));
    let mut body = Vec::new();
    let copied = {
        let _entered = greedy.enter();
        io::copy(&mut Checked::new(io::repeat(0)), &mut body)
    };
    let used = greedy.used_bytes();
    check(
        used >= body.len() as u64,
        format!("a plain Vec counts in its budget, with {used} bytes"),
    )?;
    let stop = copied.map_or_else(|error| error.to_string(), |_| String::new());
    check(stop.contains("process/greedy"), format!("an endless upload is stopped: {stop}"))?;
    check(BytePointer::new_in(16 << 20, &modest).is_ok(), "another tenant is served meanwhile")?;

    std::thread::scope(|threads| _ = threads.spawn(|| drop(body)).join());
    check(greedy.check().is_ok(), "a free on another thread refunds the budget that paid")
}
