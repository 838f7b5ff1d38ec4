//! Call sites, snapshots, their differences, the leak check and the table.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use natptr::MemoryKind::{Device, Host};
use natptr::prelude::*;
use natptr::report::{LeakCheck, Snapshot};
use natptr::{ErrorKind, set_track_call_sites};

use crate::support::*;

fn line_in_this_file(location: Option<&str>) -> Option<u32> {
    let rest = location?.strip_prefix(concat!(file!(), ":")).expect("the site is in this file");
    Some(rest.split_once(':').unwrap().0.parse().unwrap())
}

/// The line, bytes and count of each call site.
fn sites() -> Vec<(Option<u32>, u64, u64)> {
    let snapshot = Snapshot::take();
    let sites = snapshot.call_sites().iter();
    sites.map(|site| (line_in_this_file(site.location()), site.bytes(), site.count())).collect()
}

#[test]
fn call_sites_can_be_switched_while_memory_is_live() {
    alone(|| {
        let allocate = |size| (line!(), BytePointer::new(size).unwrap());
        let before = allocate(1);
        set_track_call_sites(true);
        let (line, first) = allocate(100);
        let second = allocate(200);
        set_track_call_sites(false);
        let after = allocate(2);
        assert_eq!(sites(), [(Some(line), 300, 2), (None, 3, 2)]);

        drop((before, first));
        assert_eq!(sites(), [(Some(line), 200, 1), (None, 2, 1)]);
        drop((second, after));
        assert_eq!(sites(), []);
    });
}

#[test]
fn every_way_to_charge_names_the_callers_line() {
    alone(|| {
        set_track_call_sites(true);
        let (root, first_line) = (Budget::root(), line!() + 2);
        let _held = (
            BytePointer::new_in(70, &root),
            BytePointer::new_aligned(60, 64),
            BytePointer::from_slice(&[0; 50]),
            BytePointer::from_vec(vec![0; 40]),
            BytePointer::new_in_timeout(30, &root, LONG),
            runtime().block_on(BytePointer::new_in_async(20, &root, LONG)),
            root.reserve(Device(0), 10),
        );
        let expected = (0..7).map(|at| (Some(first_line + at), u64::from(70 - 10 * at), 1));
        assert_eq!(sites(), expected.collect::<Vec<_>>());
    });
}

#[test]
fn a_site_keeps_its_memory_through_growth_and_moves() {
    alone(|| {
        set_track_call_sites(true);
        let (line, mut reservation) = (line!(), hold(&Budget::root().child("request"), 10));
        reservation.grow(5).unwrap();
        reservation.move_to(&Budget::root().child("cache")).unwrap();
        assert_eq!(sites(), [(Some(line), 15, 1)]);
        assert_eq!(Snapshot::take().call_sites()[0].budget(), "process/cache");
    });
}

#[test]
fn the_age_is_the_mean_of_what_is_live() {
    const TICK: Duration = Duration::from_millis(11);
    const PAUSE: Duration = Duration::from_millis(200);
    alone(|| {
        set_track_call_sites(true);
        let age = || Snapshot::take().call_sites()[0].mean_age().unwrap();
        let allocate = || (Instant::now(), BytePointer::new(1).unwrap());
        let old = allocate();
        std::thread::sleep(PAUSE);
        let young = allocate();
        let mean = age();
        assert!(mean + TICK >= PAUSE / 2, "{mean:?}");
        assert!(mean <= (old.0.elapsed() + young.0.elapsed()) / 2 + TICK, "{mean:?}");
        drop(old);
        assert!(age() <= young.0.elapsed() + TICK);
    });
}

#[test]
fn a_snapshot_holds_the_tree_and_each_kind() {
    let top = limited("tree", 1000);
    let (first, second, _idle) = (top.child("request"), top.child("request"), top.child("idle"));
    let _held = (hold(&first, 10), hold(&second, 20), second.reserve(Device(3), 40).unwrap());

    let snapshot = Snapshot::of(&top);
    let [top, below @ ..] = snapshot.budgets() else { panic!("no budgets") };
    assert_eq!(top.kinds().collect::<Vec<_>>(), [Host, Device(3)]);
    assert_eq!((top.usage(Host).limit(), top.usage(Device(3)).used_bytes()), (Some(1000), 40));
    assert!(below.iter().all(|budget| budget.parent_id() == Some(top.id())));
    assert_eq!(below.iter().map(|budget| budget.id()).collect::<BTreeSet<_>>().len(), 3);
    let used: BTreeSet<_> = below.iter().map(|b| (b.name(), b.usage(Host).used_bytes())).collect();
    assert_eq!(used, [("idle", 0), ("request", 10), ("request", 20)].into());
}

#[test]
fn a_difference_shows_growth_first_and_leaves_out_what_is_steady() {
    alone(|| {
        set_track_call_sites(true);
        let tenant = Budget::root().child("tenant");
        let serve = || hold(&tenant.child("request"), 1000);
        let (first_request, (freed_line, freed)) = (serve(), (line!(), hold(&tenant, 30)));
        let before = Snapshot::take();
        assert!(before.since(&before).is_empty());

        drop((first_request, freed));
        let (_second_request, (leak_line, _leak)) = (serve(), (line!(), hold(&tenant, 500)));
        let difference = Snapshot::take().since(&before);
        let sites = difference.call_sites().iter();
        let sites =
            sites.map(|site| (line_in_this_file(site.location()), site.bytes(), site.count()));
        assert_eq!(
            sites.collect::<Vec<_>>(),
            [(Some(leak_line), 500, 1), (Some(freed_line), -30, -1)]
        );
        let budgets = difference.budgets().iter().map(|change| (change.budget(), change.bytes()));
        assert_eq!(budgets.collect::<Vec<_>>(), [("process", 470), ("process/tenant", 470)]);
        assert!(difference.to_string().contains("host   +470      0  process/tenant\n"));
    });
}

#[test]
fn a_leak_check_names_the_line_and_ignores_other_threads() {
    alone(|| {
        let check = LeakCheck::start();
        drop(BytePointer::new(100));
        let _elsewhere = std::thread::spawn(|| BytePointer::new(100)).join();
        check.finish().unwrap();
        assert!(!natptr::tracks_call_sites());

        let check = LeakCheck::start();
        let (line, ()) = (line!(), std::mem::forget(BytePointer::new(123)));
        let error = check.finish().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Leaked);
        assert!(error.to_string().contains(&format!("123 at \"{}:{line}:", file!())), "{error}");
    });
}

#[test]
fn hostile_names_get_one_printable_row_each() {
    let top = Budget::root().child("table");
    let tenants = hostile_tenants(&top);
    let snapshot = Snapshot::of(&top);
    let table = snapshot.to_string();
    assert!(!table.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'));

    let rows: Vec<_> = table.lines().skip(1).take_while(|row| !row.is_empty()).collect();
    assert_eq!(rows.len(), snapshot.budgets().len());
    for (tenant, held) in &tenants {
        let own: Vec<_> =
            rows.iter().filter(|row| row.ends_with(&format!("  {}", tenant.path()))).collect();
        assert_eq!(own.len(), 1, "{table}");
        assert_eq!(own[0].split_whitespace().nth(2).unwrap(), held.bytes().to_string());
    }
    assert_eq!(top.child("a/b 租户\n").path(), "process/table/a%2Fb 租户%0A");
}
