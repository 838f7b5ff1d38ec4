//! The rows about reading and writing.

use std::hint::black_box;
use std::sync::Arc;

use natptr::c_struct;
use natptr::indexer::{FloatIndexer, Index};
use natptr::prelude::*;
use natptr_benches::{Race, Results, timed};

c_struct! {
    struct timespec { tv_sec: i64, tv_nsec: i64 }
}

const LEN: usize = 4096;
const SIDE: usize = 64;

pub fn single_calls(results: &mut Results) {
    let (floats, mut time) = (FloatPointer::new(LEN).unwrap(), timespec::try_default().unwrap());
    let (read_time, shared) = (time.clone(), Arc::new([0u8; 64]));
    let mut race = Race::default();
    race.add("get/natptr", |count| {
        timed(count, || _ = black_box(black_box(&floats).get(black_box(7)).unwrap()))
    });
    race.add("put/natptr", |count| {
        timed(count, || _ = black_box(&floats).put(black_box(7), 1.5).unwrap())
    });
    race.add("get field/natptr", |count| {
        timed(count, || _ = black_box(black_box(&read_time).tv_nsec().unwrap()))
    });
    race.add("set field/natptr", |count| {
        timed(count, || _ = black_box(&mut time).set_tv_nsec(7).unwrap())
    });
    race.add("view/natptr", |count| {
        timed(count, || _ = black_box(&black_box(&floats).get_pointer(black_box(7)).unwrap()))
    });
    race.add("view/Arc clone", |count| {
        timed(count, || _ = black_box(&Arc::clone(black_box(&shared))))
    });
    race.run(results);
}

/// Times for one element, with the taking of the guard included.
pub fn loops(results: &mut Results) {
    let values: Vec<i32> = (0..LEN as i32).collect();
    let pointer = IntPointer::from_slice(&values).unwrap();
    let sum = |values: &[i32]| {
        _ = black_box(values.iter().fold(0i32, |sum, value| sum.wrapping_add(*value)))
    };

    let mut grid = vec![1f32; SIDE * SIDE];
    let index = Index::new(&[SIDE, SIDE]).unwrap();
    let indexer =
        FloatIndexer::create_with(&FloatPointer::from_slice(&grid).unwrap(), index).unwrap();

    let mut race = Race::per_item(LEN);
    race.add("sum/natptr", |count| timed(count, || sum(&black_box(&pointer).read().unwrap())));
    race.add("sum/Vec", |count| timed(count, || sum(black_box(&values))));
    race.add("grid/natptr", |count| {
        let pass = || {
            let (mut cells, side) = (black_box(&indexer).write().unwrap(), black_box(SIDE));
            for i in 0..side {
                for j in 0..side {
                    cells[[i, j]] = cells[[i, j]] * 0.5 + 1.0;
                }
            }
        };
        timed(count, pass)
    });
    race.add("grid/hand-indexed slice", |count| {
        let pass = || {
            let (cells, side) = (black_box(grid.as_mut_slice()), black_box(SIDE));
            for i in 0..side {
                for j in 0..side {
                    cells[i * side + j] = cells[i * side + j] * 0.5 + 1.0;
                }
            }
        };
        timed(count, pass)
    });
    race.run(results);
}
