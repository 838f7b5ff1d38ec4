//! Copies, strings, pointer fields, C calls and callbacks.

use std::hint::black_box;
use std::time::Duration;

use natptr::prelude::*;
use natptr::{c_library, c_struct};
use natptr_benches::Target::AtMost;
use natptr_benches::{Race, Results, timed};

use crate::Java;

const TEXT: &str = "models/resnet-50/layer4.2.conv3.weight, float32, [2048, 512, 1, 1]";

c_struct! {
    pub type Step = fn(value: i32) -> i32;
    pub struct Link { next: *mut struct Link, value: i64 }
}

c_library! {
    static PEER = ["libpeer.so"];

    unsafe extern PEER {
        safe fn peer_nothing() -> i32;
        unsafe fn peer_add(left: *const f32, right: *const f32, sum: *mut f32);
        unsafe fn peer_repeat(step: fn Step, times: i32) -> i32;
    }
}

/// A case that repeats `$work`, which is inlined into the loop.
macro_rules! repeated {
    ($work:expr) => {
        &mut |count| timed(count, || _ = black_box($work))
    };
}

fn turn(pointer: &mut FloatPointer) -> &FloatPointer {
    pointer.set_position((pointer.position() + 1) % 16)
}

#[rustfmt::skip]
pub fn race(java: &Java, results: &mut Results) {
    let mut row = |title: &str, work: &str, case: &mut dyn FnMut(u64) -> Duration| {
        Race::default().add("row/natptr", case).add("row/JavaCPP", java.case(work)).run(results);
        results.compare(title, "row", &[("JavaCPP", AtMost(1.0))]);
    };
    let [mut a, b, c] = [4096 + 16, 4096, 1].map(|len| FloatPointer::new(len).unwrap());
    let (mut few, mut many) = (vec![0.0; 16], vec![0.0; 4096]);
    row("16 floats from a slice", "put 16", repeated!(a.put_slice(black_box(&few)).unwrap()));
    row("16 floats to a slice", "get 16", repeated!(a.get_slice(black_box(&mut few)).unwrap()));
    // How two buffers are aligned to each other changes a copy's time by a third, so all 16 ways take turns.
    row("4,096 floats from a slice", "put 4096", repeated!(turn(&mut a).put_slice(black_box(&many)).unwrap().position()));
    row("4,096 floats to a slice", "get 4096", repeated!(turn(&mut a).get_slice(black_box(&mut many)).unwrap().position()));
    row("4,096 floats from another pointer", "copy 4096", repeated!(turn(&mut a).copy_from(black_box(&b)).unwrap().position()));

    let mut string = BytePointer::from_string(TEXT).unwrap();
    row("`put_string` of 66 characters", "put string", repeated!(string.put_string(black_box(TEXT)).unwrap().limit()));
    row("`get_string` of the same", "get string", repeated!(string.get_string().unwrap()));

    let [mut first, mut middle, last] = [(); 3].map(|()| Link::try_default().unwrap());
    middle.set_next(&last).unwrap();
    first.set_next(&middle).unwrap();
    row("A chain through two pointer fields", "chain", repeated!(black_box(&first).next().unwrap().next().unwrap().value().unwrap()));
    let table = PointerPointer::new(3).unwrap();
    table.put(0, &a).unwrap().put(1, &b).unwrap().put(2, &c).unwrap();
    row("A `PointerPointer`'s `get`", "table get", repeated!(black_box(&table).get(1).unwrap().address()));
    let mut targets = [&b, &c].into_iter().cycle();
    row("Its `put`", "table put", repeated!(black_box(&table).put(1, targets.next().unwrap()).unwrap()));

    let step = Step::new(0, |value| value + 1).unwrap();
    row("A C call", "call", repeated!(peer_nothing().unwrap()));
    // SAFETY: each pointer has a float.
    row("A C call with three pointers", "call with pointers", repeated!(unsafe { peer_add(black_box(&a), &b, &c) }.unwrap()));
    // SAFETY: the callback outlives the call.
    row("A callback", "callback", &mut |count| timed(1, || assert_eq!(unsafe { peer_repeat(&step, count as i32) }.unwrap(), count as i32)));
}
