//! Device memory under a budget, carved from one pool.

use natptr::ErrorKind;
use natptr::cuda::{Device, DevicePointer, Stream};
use natptr::prelude::*;

use crate::proof::{Proof, check, refused};

const MIB: usize = 1 << 20;

pub fn prove(device: &Device) -> Proof {
    let (model, stream) = (Budget::root().child("model"), Stream::new(device)?);
    model.set_limit_for(device.memory_kind(), Some(64 * MIB as u64));
    let _entered = model.enter();
    let allocate = |bytes| DevicePointer::<u8>::new_on(bytes, &stream);

    let whole = allocate(48 * MIB)?;
    refused(allocate(32 * MIB), ErrorKind::LimitExceeded, "32 MiB beside 48")?;
    let freed = whole.address()..whole.address() + 48 * MIB;
    whole.close();
    let halves = [allocate(24 * MIB)?, allocate(24 * MIB)?];
    let are_reused = halves.iter().all(|half| freed.contains(&half.address()));
    check(are_reused, "a freed span is split for two smaller ones")
}
