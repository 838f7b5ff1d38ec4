//! The `opencv` crate's side of the rows on jars. It answers each line `WORK COUNT` with nanoseconds.

use std::hint::black_box;
use std::time::Instant;

use opencv::core::{CV_8UC1, Mat, MatTraitConst, Scalar};

fn time<T>(count: u64, work: impl Fn() -> T) {
    let start = Instant::now();
    (0..count).for_each(|_| drop(black_box(work())));
    println!("{}", start.elapsed().as_nanos());
}

fn main() {
    let image = Mat::new_rows_cols_with_default(480, 640, CV_8UC1, Scalar::all(7.0)).unwrap();
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let (work, count) = line.rsplit_once(' ').unwrap();
        let count = count.parse().unwrap();
        match work {
            "mat.rows()" => time(count, || image.rows()),
            "mat.row(7)" => time(count, || image.row(7).unwrap()),
            // SAFETY: the pixels are never read.
            "new Mat(8, 8)" => {
                time(count, || unsafe { Mat::new_rows_cols(8, 8, CV_8UC1) }.unwrap())
            }
            other => panic!("no work is called {other}"),
        }
    }
}
