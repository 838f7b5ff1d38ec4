//! Sampled stacks, and the heap profile.

use std::hint::black_box;

use natptr::prelude::*;
use natptr::report::{CallSite, Snapshot};
use natptr::set_stack_sampling;

use crate::support::*;

#[inline(never)]
fn shared_helper(size: usize) -> BytePointer {
    black_box(BytePointer::new(size).unwrap())
}

#[inline(never)]
fn small_caller() -> BytePointer {
    black_box(shared_helper(64))
}

#[inline(never)]
fn large_caller() -> BytePointer {
    black_box(shared_helper(64 << 10))
}

fn bytes_under(site: &CallSite, caller: &str) -> u64 {
    let stacks = site.stacks().iter();
    stacks.filter(|stack| stack.frames()[1].function().ends_with(caller)).map(|s| s.bytes()).sum()
}

#[test]
fn sampling_can_be_switched_and_stacks_start_at_the_call_site() {
    alone(|| {
        set_stack_sampling(Some(0));
        let (small, large) = (small_caller(), large_caller());
        set_stack_sampling(None);
        assert!(!natptr::tracks_call_sites() && natptr::stack_sampling().is_none());
        let _untracked = small_caller();

        let snapshot = Snapshot::take();
        let [site, untracked] = snapshot.call_sites() else { panic!("{snapshot}") };
        assert!(site.stacks().iter().all(|s| s.frames()[0].function().ends_with("shared_helper")));
        assert_eq!(["small_caller", "large_caller"].map(|f| bytes_under(site, f)), [64, 64 << 10]);
        assert!(untracked.stacks().is_empty());
        drop((small, large));
        assert_eq!(Snapshot::take().call_sites().len(), 1);
    });
}

#[test]
fn samples_share_out_the_exact_total_whatever_the_sizes() {
    alone(|| {
        set_stack_sampling(Some(4096));
        // 4 MiB in each size. The small ones give 1000 samples, so 20% is six deviations.
        let _small: Vec<_> = (0..65_536).map(|_| small_caller()).collect();
        let _large: Vec<_> = (0..64).map(|_| large_caller()).collect();

        let snapshot = Snapshot::take();
        let site = &snapshot.call_sites()[0];
        let (small, large) = (bytes_under(site, "small_caller"), bytes_under(site, "large_caller"));
        assert_eq!((site.bytes(), small + large), (8 * MIB, 8 * MIB));
        assert_eq!(site.stacks().iter().map(|stack| stack.count()).sum::<u64>(), 65_600);
        assert!((0.8..1.2).contains(&(small as f64 / large as f64)), "{snapshot}");
    });
}

#[test]
fn what_was_freed_takes_no_share_from_a_leak() {
    alone(|| {
        set_stack_sampling(Some(4096));
        let leak = |_| (drop(large_caller()), small_caller());
        let _leaked: Vec<_> = (0..2000).map(leak).collect();
        assert_eq!(bytes_under(&Snapshot::take().call_sites()[0], "small_caller"), 128_000);
    });
}

#[test]
fn a_sampled_charge_can_wait_grow_and_move() {
    alone(|| {
        let (request, cache) = (limited("request", 100), Budget::root().child("cache"));
        let held = hold(&request, 100);
        set_stack_sampling(Some(0));
        let wait = request.reserve_async(MemoryKind::Host, 10, LONG);
        let mut reservation = runtime().block_on(async {
            tokio::spawn(async { drop(held) });
            wait.await.unwrap()
        });
        reservation.grow(20).unwrap();
        reservation.move_to(&cache).unwrap();
        reservation.grow(40).unwrap();
        reservation.shrink(5).unwrap();

        let snapshot = Snapshot::take();
        let [site] = snapshot.call_sites() else { panic!("{snapshot}") };
        assert_eq!((site.budget(), site.bytes(), site.stacks().len()), ("process/cache", 65, 1));
        drop((reservation, request, cache));
        assert_eq!(paths(&Budget::root()), ["process"]);
    });
}

#[cfg(feature = "pprof")]
mod profile {
    use std::io::Read;

    use super::*;

    fn varint(bytes: &mut &[u8]) -> u64 {
        let length = 1 + bytes.iter().position(|&byte| byte < 0x80).unwrap();
        let digits = bytes.split_off(..length).unwrap().iter().rev();
        digits.fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f))
    }

    /// The contents of each field with this tag, in a protobuf message.
    fn fields(mut message: &[u8], tag: u64) -> Vec<&[u8]> {
        let mut found = Vec::new();
        while !message.is_empty() {
            let key = varint(&mut message);
            let length = match key & 7 {
                0 => 1 + message.iter().position(|&byte| byte < 0x80).unwrap(),
                _ => varint(&mut message) as usize,
            };
            found.extend(message.split_off(..length).filter(|_| key >> 3 == tag));
        }
        found
    }

    fn numbers(message: &[u8], tag: u64) -> Vec<u64> {
        let packed = fields(message, tag).concat();
        let mut rest = packed.as_slice();
        std::iter::from_fn(|| (!rest.is_empty()).then(|| varint(&mut rest))).collect()
    }

    /// The innermost function, the budget and the values of each sample.
    fn samples(snapshot: &Snapshot) -> Vec<(String, String, Vec<u64>)> {
        let mut profile = Vec::new();
        flate2::read::GzDecoder::new(&snapshot.to_pprof()[..]).read_to_end(&mut profile).unwrap();
        let strings = fields(&profile, 6);
        assert!(strings[0].is_empty());
        let text =
            |message, tag| str::from_utf8(strings[numbers(message, tag)[0] as usize]).unwrap();
        let by_id =
            |tag, id| *fields(&profile, tag).iter().find(|m| numbers(m, 1) == [id]).unwrap();
        let describe = |sample| {
            let line = fields(by_id(4, numbers(sample, 1)[0]), 4)[0];
            let function = text(by_id(5, numbers(line, 1)[0]), 2);
            let budget = fields(sample, 3).into_iter().find(|label| text(label, 1) == "budget");
            (function.to_owned(), text(budget.unwrap(), 2).to_owned(), numbers(sample, 2))
        };
        fields(&profile, 2).into_iter().map(describe).collect()
    }

    #[test]
    fn it_holds_every_live_byte_sampled_or_not() {
        alone(|| {
            let _untracked = BytePointer::new(1).unwrap();
            natptr::set_track_call_sites(true);
            let _never_sampled = BytePointer::new(2).unwrap();
            let _in_other_budget = (Budget::root().child("other").enter(), small_caller()).1;
            set_stack_sampling(Some(0));
            let _sampled = large_caller();

            let samples = samples(&Snapshot::take());
            let values: Vec<_> = samples.iter().map(|(_, _, values)| values.clone()).collect();
            assert_eq!(values, [[1, 64 << 10], [1, 64], [1, 2], [1, 1]]);
            let names = ["shared_helper", "shared_helper", file!(), "(untracked)"];
            assert!(samples.iter().zip(names).all(|(sample, name)| sample.0.contains(name)));
        });
    }

    #[test]
    fn hostile_names_are_distinct_tags() {
        let top = Budget::root().child("profile");
        let tenants = hostile_tenants(&top);
        let tagged =
            samples(&Snapshot::of(&top)).into_iter().map(|(_, tag, values)| (tag, values[1]));
        let expected = tenants.iter().rev().map(|(tenant, held)| (tenant.path(), held.bytes()));
        assert_eq!(tagged.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the symbols of an ELF file")]
fn with_little_room_a_snapshot_names_only_the_functions_and_takes_little_memory() {
    alone(|| {
        set_stack_sampling(Some(0));
        let _held = small_caller();
        let limit = allow_more(8 * MIB);
        let caller = || Snapshot::take().call_sites()[0].stacks()[0].frames()[1].clone();
        let plain = caller();
        assert!(plain.function().ends_with("small_caller") && plain.line().is_none(), "{plain}");
        assert!(natptr::physical_bytes().unwrap() < limit);

        natptr::set_max_physical_bytes(None);
        assert!(caller().function() == plain.function() && caller().line().is_some());
    });
}
