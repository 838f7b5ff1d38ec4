//! The work of the heap rows. A program has one global allocator, so each allocator runs in a
//! process of its own, which `heap_bench` tells what to do next.

use std::hint::black_box;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use natptr::Budget;
use serde_json::{Value, json};

use crate::timed;

const HANDED_AT_ONCE: usize = 256;

/// Answers each line `WORK COUNT` of the standard input with nanoseconds, or with bytes.
pub fn serve() {
    // glibc takes a shorter path in a process that never had a second thread.
    std::thread::spawn(|| ()).join().unwrap();
    let tenant = Budget::root().child("tenant");
    tenant.set_limit(Some(1 << 40));
    let request = tenant.child("request");
    let _entered = request.enter();
    let text = orders_as_json(2000);
    let parse = || black_box(serde_json::from_slice::<Value>(&text).unwrap());

    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let (work, count) = line.rsplit_once(' ').unwrap();
        let count: u64 = count.parse().unwrap();
        let answer = match work {
            "64" => timed(count, || drop(allocation(64))).as_nanos(),
            "box" => timed(count, || drop(black_box(Box::<[u8; 64]>::new_uninit()))).as_nanos(),
            "handed over" => handed_over(count).as_nanos(),
            "malloc" => timed(count, malloc_and_free).as_nanos(),
            "json" => timed(count, || drop(parse())).as_nanos(),
            "memory of json" => growth(50, parse),
            "memory of buffers" => growth((256 << 20) / count, || vec![1_u8; count as usize]),
            _ => panic!("unknown work {work:?}"),
        };
        println!("{answer}");
    }
}

#[inline(always)]
fn allocation(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(black_box(bytes)))
}

fn malloc_and_free() {
    // SAFETY: the allocation is freed once.
    unsafe { libc::free(black_box(libc::malloc(black_box(64)))) }
}

/// The time for `count` allocations that another thread frees.
fn handed_over(count: u64) -> Duration {
    let (sender, receiver) = sync_channel::<Vec<Vec<u8>>>(16);
    let start = Instant::now();
    std::thread::scope(|threads| {
        threads.spawn(|| receiver.into_iter().for_each(drop));
        for first in (0..count).step_by(HANDED_AT_ONCE) {
            let allocations = (first..count).take(HANDED_AT_ONCE).map(|_| allocation(64));
            sender.send(allocations.collect()).unwrap();
        }
        drop(sender);
    });
    start.elapsed()
}

/// The physical bytes that `count` things add.
fn growth<T>(count: u64, mut make: impl FnMut() -> T) -> u128 {
    let before = natptr::physical_bytes().unwrap();
    let _kept: Vec<T> = black_box((0..count).map(|_| make()).collect());
    (natptr::physical_bytes().unwrap() - before).into()
}

/// Records with short and long strings, numbers and nested lists, as an API would send them.
pub fn orders_as_json(count: usize) -> Vec<u8> {
    let order = |number: usize| {
        let line = |at: usize| json!({"sku": format!("SKU-{}", number * 31 + at), "count": at + 1});
        json!({
            "id": number,
            "customer": format!("customer-{}@example.com", number * 7919),
            "note": "words ".repeat(number % 23),
            "total": number as f64 * 1.25,
            "lines": (0..number % 5).map(line).collect::<Vec<_>>(),
        })
    };
    serde_json::to_vec(&(0..count).map(order).collect::<Vec<_>>()).unwrap()
}
