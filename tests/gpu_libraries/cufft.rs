use std::f64::consts::TAU;

use natptr::cuda::*;
use natptr::cufft::*;

use crate::{assert_close, download, on_gpu, small_integers, upload};

const LEN: usize = 360;

#[test]
#[ignore = "needs a GPU and cuFFT"]
fn a_transform_equals_the_definition_and_comes_back() {
    on_gpu(|stream, _| unsafe {
        let parts = small_integers(1, 2 * LEN);
        let signal: Vec<[f32; 2]> = parts.chunks(2).map(|it| [it[0], it[1]]).collect();
        let bin = |k: usize| {
            signal.iter().enumerate().fold([0.0; 2], |[re, im], (at, &[x, y])| {
                let (sin, cos) = (-TAU * (k * at) as f64 / LEN as f64).sin_cos();
                let (x, y) = (f64::from(x), f64::from(y));
                [re + x * cos - y * sin, im + x * sin + y * cos]
            })
        };

        let (mut handle, mut bytes) = (0, 0usize);
        cufftCreate(&mut handle)?;
        let plan = own_plan(handle)?;
        cufftSetAutoAllocation(plan.get(0)?, 0)?;
        cufftMakePlan1d(plan.get(0)?, LEN as i32, CUFFT_C2C, 1, &mut bytes)?;
        let workspace = DevicePointer::<u8>::new_on(bytes.max(1), stream)?;
        cufftSetWorkArea(plan.get(0)?, &workspace)?;
        cufftSetStream(plan.get(0)?, stream)?;

        let data = upload(&signal, stream)?;
        cufftExecC2C(plan.get(0)?, &data, &data, CUFFT_FORWARD)?;
        let spectrum: Vec<f64> = (0..LEN).flat_map(bin).collect();
        assert_close(download(&data, stream)?.as_flattened(), &spectrum, 1e-3);
        cufftExecC2C(plan.get(0)?, &data, &data, CUFFT_INVERSE)?;
        let scaled: Vec<f64> = parts.iter().map(|&it| f64::from(it) * LEN as f64).collect();
        assert_close(download(&data, stream)?.as_flattened(), &scaled, 1e-2);

        plan.close();
        assert_eq!(
            cufftGetSize(handle, &mut bytes).unwrap_err().status_code(),
            Some(CUFFT_INVALID_PLAN.0.into())
        );
        Ok(())
    });
}
