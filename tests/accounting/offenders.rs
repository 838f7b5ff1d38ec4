//! The tenant that takes the process past its physical limit pays, and the others go on.

use std::hint::black_box;

use natptr::MemoryKind::Host;
use natptr::prelude::*;
use natptr::report::Report;
use natptr::{Refusal, Reservation};

use crate::support::*;

/// Reserves and fills vectors, as a query engine would, until a reservation is refused.
fn hoard(budget: &Budget) -> (Vec<(Reservation, Vec<u8>)>, Refusal) {
    let mut held = Vec::new();
    loop {
        match budget.reserve(Host, MIB) {
            Ok(paid) => held.push((paid, black_box(vec![1; MIB as usize]))),
            Err(error) => return (held, error.refusal().unwrap().clone()),
        }
        assert!(held.len() < 300, "nothing stopped the tenant");
    }
}

#[test]
fn the_offender_stops_until_it_frees_and_a_bystander_never_does() {
    alone(|| {
        let [greedy, modest] = ["greedy", "modest"].map(|it| Budget::root().get_or_create(it));
        allow_more(100 * MIB);
        let (held, refused) = hoard(&greedy.child("query"));
        assert!((95..=101).contains(&held.len()), "{}", held.len());
        assert_eq!((refused.is_physical(), refused.offender()), (true, Some("process/greedy")));
        assert_eq!(Report::take().offenders().collect::<Vec<_>>(), ["process/greedy"]);

        let beyond = black_box(vec![1_u8; 10 << 20]);
        assert!(greedy.check().is_err() && BytePointer::new_in(1 << 20, &greedy).is_err());
        assert!(greedy.reserve_timeout(Host, MIB, LONG).is_err());
        for _ in 0..50 {
            modest.check().unwrap();
            let _working = (hold(&modest, MIB), BytePointer::new_in(4 << 20, &modest).unwrap());
        }

        drop((held, beyond));
        assert!(greedy.check().is_ok() && BytePointer::new_in(50 << 20, &greedy).is_ok());
        assert_eq!(Report::take().offenders().count(), 0);
    });
}

#[test]
fn the_grace_of_bystanders_is_bounded() {
    alone(|| {
        let limit = allow_more(100 * MIB);
        let _greedy = hoard(&Budget::root().child("greedy"));
        let take = |_| BytePointer::new_in(1 << 20, &Budget::root().child("modest")).ok();
        let admitted: Vec<_> = (0..100).filter_map(take).inspect(|it| _ = it.fill(1)).collect();
        assert!((8..=17).contains(&admitted.len()), "{}", admitted.len());
        assert!(natptr::physical_bytes().unwrap() < limit + 18 * MIB);
    });
}

#[test]
fn a_second_tenant_that_keeps_growing_is_stopped_too() {
    alone(|| {
        allow_more(100 * MIB);
        let group = Budget::root().child("tenants");
        let [first, second, modest] = ["first", "second", "modest"].map(|name| group.child(name));
        let (_first, (second_held, refused)) = (hoard(&first), hoard(&second));
        assert!(second_held.len() <= 16 && refused.offender() == Some("process/tenants/second"));
        assert!(modest.reserve(Host, MIB).is_ok());
    });
}

#[test]
fn nobody_is_blamed_for_a_request_that_is_too_large_or_for_memory_of_the_root() {
    alone(|| {
        let (tenant, other) = (Budget::root().child("tenant"), Budget::root().child("other"));
        allow_more(100 * MIB);
        let held = BytePointer::new_in(60 << 20, &tenant).unwrap();
        assert!(BytePointer::new_in(50 << 20, &other).is_err());
        assert_eq!(Report::take().offenders().count(), 0);

        drop(held);
        let (_small, _of_the_root) = (hold(&tenant, MIB), black_box(vec![1_u8; 120 << 20]));
        assert!(tenant.reserve(Host, 60 * MIB).is_ok());
        assert_eq!(Report::take().offenders().count(), 0);
    });
}

#[test]
fn a_crowd_of_small_tenants_does_not_hide_a_large_one() {
    alone(|| {
        let group = Budget::root().get_or_create("group");
        allow_more(200 * MIB);
        let small = |number: u32| touched_in(2 * MIB, &group.get_or_create(number.to_string()));
        let _crowd: Vec<_> = (0..60).map(small).collect();
        assert_eq!(hoard(&Budget::root().child("greedy")).1.offender(), Some("process/greedy"));
    });
}

#[test]
fn a_tenant_of_many_small_requests_is_blamed_as_a_whole() {
    alone(|| {
        let (busy, modest) = (Budget::root().child("busy"), Budget::root().child("modest"));
        allow_more(100 * MIB);
        let _modest = touched_in(20 * MIB, &modest);
        let _requests: Vec<_> = (0..77).map(|_| touched_in(MIB, &busy.child("request"))).collect();
        assert_eq!(hoard(&busy.child("request")).1.offender(), Some("process/busy"));
    });
}

#[test]
fn after_the_largest_the_one_that_grows_is_blamed_and_not_the_idle() {
    alone(|| {
        allow_more(200 * MIB);
        let _idle = [65, 64, 63]
            .map(|size| touched_in(size * MIB, &Budget::root().child(format!("idle-{size}"))));
        let _growing = hoard(&Budget::root().child("growing"));
        assert_eq!(
            Report::take().offenders().collect::<Vec<_>>(),
            ["process/idle-65", "process/growing"]
        );
    });
}

fn touched_in(bytes: u64, budget: &Budget) -> BytePointer {
    let _entered = budget.enter();
    touched(bytes)
}
