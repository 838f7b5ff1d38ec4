//! Presets of five releases of JavaCPP in one process. `run` builds this in a new crate.

mod jars;

use jars::org::bytedeco::{
    fftw::global::fftw3, hdf5, javacpp::chrono, leptonica, onnxruntime, opencl,
};
use natptr::jars::Loader;
use natptr::prelude::*;

fn main() -> natptr::Result<()> {
    // SAFETY: these are the calls of a correct Java program.
    unsafe {
        let signal = DoublePointer::from_slice(&[1.0, 0.0, 3.0, 0.0])?;
        let plan = fftw3::fftw_plan_dft_1d((
            2,
            &signal,
            &signal,
            fftw3::FFTW_FORWARD,
            fftw3::FFTW_ESTIMATE,
        ))?;
        fftw3::fftw_execute(&plan)?;
        assert_eq!(*signal.read()?, [4.0, 0.0, -2.0, 0.0]);

        let space = hdf5::DataSpace::new((2, &[3_i64, 4]))?;
        assert_eq!(space.get_simple_extent_npoints()?, 12);
        assert_eq!(leptonica::PIX::create((5, 3, 8))?.w()?, 5);
        let providers = onnxruntime::global::onnxruntime::GetAvailableProviders()?;
        assert_eq!(providers.back()?.get_string()?, "CPUExecutionProvider");
        assert_eq!(Loader::sizeof(opencl::cl_image_format::CLASS)?, 8);
        assert_eq!(chrono::Milliseconds::new(&chrono::Seconds::new(2)?)?.count()?, 2000);
    }
    println!("presets of five releases run together");
    Ok(())
}
