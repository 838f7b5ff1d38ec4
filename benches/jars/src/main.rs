//! Calls through the presets' jars, against JavaCPP and the `opencv` crate in processes that take
//! turns with this one.
//!
//! The arguments are the crate's program, and then the command that starts Java.

mod jars {
    include!(concat!(env!("OUT_DIR"), "/jars.rs"));
}

use std::cell::RefCell;
use std::hint::black_box;
use std::process::Command;

use jars::org::bytedeco::opencv::{
    global::opencv_core::*, global::opencv_imgproc::*, opencv_core::*,
};
use jars::org::bytedeco::pytorch::{self, global::torch};
use natptr::Result;
use natptr::prelude::*;
use natptr_benches::program::{Program, warmed_up};
use natptr_benches::{Race, Results, Target, timed};

const TEXT: &str = "models/resnet-50/layer4.2.conv3.weight";
const JAVACPP: &str = "JavaCPP";
const UNACCOUNTED: &str = "JavaCPP, accounting off";
const CRATE: &str = "the opencv crate";

struct Bench {
    peers: [(&'static str, RefCell<Program>); 3],
    results: Results,
}

impl Bench {
    /// `against` are the targets against JavaCPP with its defaults, and against the crate if that
    /// can do the work.
    fn row<T>(
        &mut self,
        work: &str,
        against: (Target, Option<Target>),
        call: impl Fn() -> Result<T>,
    ) {
        let targets = [Some(against.0), Some(Target::AtMost(1.0)), against.1];
        let peers =
            || self.peers.iter().zip(targets).filter_map(|(peer, target)| Some((peer, target?)));
        let mut race = Race::default();
        race.add(format!("{work}/natptr"), |count| {
            timed(count, || drop(black_box(call().unwrap())))
        });
        for ((name, program), _) in peers() {
            race.add(format!("{work}/{name}"), warmed_up(program, work));
        }
        race.run(&mut self.results);
        self.results.compare(
            work,
            work,
            &peers().map(|(peer, target)| (peer.0, target)).collect::<Vec<_>>(),
        );
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [of_crate, java, java_arguments @ ..] = &arguments[..] else { panic!("see benches/run") };
    let start = |command: &mut Command| RefCell::new(Program::start(command));
    let off = ["noPointerGC=true", "maxBytes=0", "maxPhysicalBytes=0"]
        .map(|it| format!("-Dorg.bytedeco.javacpp.{it}"));
    let peers = [
        (JAVACPP, start(Command::new(java).args(java_arguments))),
        (UNACCOUNTED, start(Command::new(java).args(off).args(java_arguments))),
        (CRATE, start(&mut Command::new(of_crate))),
    ];
    let mut bench = Bench { peers, results: Results::default() };
    bench.results.print_header();
    let small = (Target::TimesFaster(15.0), Some(Target::AtMost(1.5)));
    let other = (Target::None, None);
    unsafe {
        setNumThreads(1)?;
        torch::set_num_threads(1)?;
        let (image, smooth) = (Mat::new((480, 640, CV_8UC1, &Scalar::new(7.0)?))?, Mat::new(())?);
        bench.row("mat.rows()", (Target::TimesFaster(1.5), Some(Target::None)), || image.rows());
        bench.row("new Size(3, 3)", (small.0, None), || Size::new((3, 3)));
        bench.row("mat.row(7)", small, || image.row(7));
        bench.row("new Mat(8, 8)", small, || Mat::new((8, 8, CV_8UC1)));
        bench.row("mat.ptr(7).get(3)", other, || image.ptr(7)?.get(3));

        let (strings, tensor) = (StringVector::new(1_i64)?, torch::ones(&[4])?);
        bench.row("a string in", other, || strings.put((0, TEXT)).map(drop));
        bench.row("a string out", other, || strings.get(0)?.get_string());
        let (cube, many) = (Mat::new(())?, vec![1; 4096]);
        bench.row("an array of 3", other, || cube.create((&[2, 3, 4], CV_8UC1)));
        bench.row("an array of 4096", other, || Mat::new(&many));
        let (points, numbers) = (PointVector::new(100_i64)?, pytorch::LongVector::new(100_i64)?);
        bench.row("a vector of 100 objects", other, || {
            points.iter()?.map(|it| it?.x()).sum::<Result<i32>>()
        });
        bench.row("a vector of 100 numbers", other, || numbers.iter()?.sum::<Result<i64>>());
        bench.row("an enum", other, || tensor.scalar_type());
        let (compare, key) =
            (CvCmpFunc::new(0, |a, b, _| Ok(i32::from(a == b)))?, BytePointer::new(1)?);
        bench.row("a callback", other, || compare.call(&key, &key, &key));
        let frame = CvMat::new(())?;
        bench.row("a pointer's setter", other, || frame.set_data_ptr(&key).map(drop));
        bench.row("createIndexer()", other, || {
            image.create_indexer::<natptr::indexer::kind::UByte>()
        });
        bench.row("tensor.add, 4 floats", other, || tensor.add(&tensor));
        let size = Size::new((5, 5))?;
        bench.row("GaussianBlur, 640x480", other, || GaussianBlur((&image, &smooth, &size, 1.5)));
    }
    bench.results.print_summary();
    Ok(())
}
