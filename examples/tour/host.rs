//! Allocating, viewing, scoping, and meeting both limits.

use natptr::ErrorKind;
use natptr::prelude::*;
use natptr::report::Report;

use crate::proof::{Proof, check, refused};

const MIB: usize = 1 << 20;

pub fn prove() -> Proof {
    natptr::check_settings()?;
    views_and_scopes()?;
    indexers()?;
    budgets()?;
    physical_limit()
}

fn views_and_scopes() -> Proof {
    let scope = PointerScope::open();
    let mut samples = FloatPointer::new(1024)?;
    samples.set_position(4).put(0, 1.5)?;
    let tail = samples.get_pointer(512)?;
    tail.put(0, 2.0)?;
    let sum: f32 = samples.read()?.iter().sum();
    check(sum == 3.5, format!("a view shares its memory: {tail}"))?;
    let totals = (natptr::total_bytes(), natptr::total_count());
    check(
        totals == (4096, 1),
        format!("{} bytes are charged, in {} allocation", totals.0, totals.1),
    )?;
    refused(samples.get(1020), ErrorKind::OutOfBounds, "reading past the end")?;
    drop(scope);
    check(natptr::total_bytes() == 0, "the scope freed them")?;
    refused(tail.get(0), ErrorKind::Released, "reading the view afterwards")
}

fn indexers() -> Proof {
    let pixels = FloatPointer::new(2 * 640)?;
    let image = FloatIndexer::create_with(&pixels, Index::new(&[2, 640])?)?;
    let image = &image.shared()?;
    std::thread::scope(|threads| {
        let fill =
            |y| threads.spawn(move || (0..640).try_for_each(|x| image.put([y, x], 0.5).map(drop)));
        [0, 1].map(fill).into_iter().try_for_each(|row| row.join().expect("a row does not panic"))
    })?;
    check(image.get([1, 639])? == 0.5, "two threads fill one indexer through a shared guard")
}

fn budgets() -> Proof {
    natptr::set_track_call_sites(true);
    let tenant = Budget::root().child("tenant-a");
    tenant.set_limit(Some(32 * MIB as u64));
    let image = BytePointer::new_in(24 * MIB, &tenant.child("request"))?;
    image.write()?.fill(7);
    refused(BytePointer::new_in(9 * MIB, &tenant), ErrorKind::LimitExceeded, "9 MiB more")?;
    println!("\n{}", Report::take());
    natptr::set_track_call_sites(false);
    Ok(())
}

fn physical_limit() -> Proof {
    let before = natptr::max_physical_bytes();
    natptr::set_max_physical_bytes(Some(natptr::physical_bytes()? + 8 * MIB as u64));
    let outcome = BytePointer::new(128 * MIB);
    natptr::set_max_physical_bytes(before);
    refused(outcome, ErrorKind::LimitExceeded, "128 MiB with 8 MiB of room")
}
