//! Java's loop over an image, ported line by line, and then with one line added.

use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant};

use natptr::Result;
use natptr::indexer::{IndexerSharedGuard, kind::Float};
use natptr::prelude::*;
use natptr_benches::Target::AtMost;
use natptr_benches::{Race, Results};

use crate::Java;

const SIDE: usize = 1024;

#[inline(never)]
fn brighten(image: &FloatIndexer, rows: Range<usize>) -> Result<()> {
    for y in rows {
        for x in 0..SIDE {
            image.put([y, x], image.get([y, x])? * 0.5 + 1.0)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn brighten_shared(image: &IndexerSharedGuard<'_, Float>, rows: Range<usize>) -> Result<()> {
    for y in rows {
        for x in 0..SIDE {
            image.put([y, x], image.get([y, x])? * 0.5 + 1.0)?;
        }
    }
    Ok(())
}

fn on_threads(
    count: usize,
    passes: u64,
    pass: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Duration {
    let (start, pass) = (Instant::now(), &pass);
    std::thread::scope(|threads| {
        for at in 0..count {
            let rows = SIDE * at / count..SIDE * (at + 1) / count;
            threads.spawn(move || (0..passes).for_each(|_| pass(black_box(rows.clone())).unwrap()));
        }
    });
    start.elapsed()
}

pub fn race(java: &Java, results: &mut Results) {
    let index = Index::new(&[SIDE, SIDE]).unwrap();
    let image = FloatIndexer::create_with(&FloatPointer::new(SIDE * SIDE).unwrap(), index).unwrap();
    for threads in [1, 2, 8] {
        let work = format!("loop on {threads}");
        let mut race = Race::per_item(SIDE * SIDE).with_slices(4);
        // The guard of the other case cools the block, so each turn pays for heating it again.
        race.add("plain/natptr", |passes| {
            on_threads(threads, passes, |rows| brighten(&image, rows))
        });
        race.add("plain/JavaCPP", java.case(&work));
        race.add("shared/natptr", |passes| {
            let image = image.shared().unwrap();
            on_threads(threads, passes, |rows| brighten_shared(&image, rows))
        });
        race.add("shared/JavaCPP", java.case(&work));
        race.run(results);
        let title = format!(
            "`get` and `put` in a 2-D loop, on {threads} thread{}",
            if threads > 1 { "s" } else { "" }
        );
        results.compare(&title, "plain", &[("JavaCPP", AtMost(2.5))]);
        results.compare("The same through `shared()`", "shared", &[("JavaCPP", AtMost(0.9))]);
    }
}
