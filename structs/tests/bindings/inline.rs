use pointer_core::{BytePointer, PointerScope, Result};
use pointer_structs::cuda::*;

#[test]
fn a_constructor_fills_a_new_view_in_the_scope() -> Result<()> {
    let scope = PointerScope::open();
    let (vector, extent) = (make_float4(1.0, 2.0, 3.0, 4.0)?, make_cudaExtent(5, 6, 7)?);
    assert_eq!([vector.x()?, vector.y()?, vector.z()?, vector.w()?], [1.0, 2.0, 3.0, 4.0]);
    assert_eq!([extent.width()?, extent.height()?, extent.depth()?], [5, 6, 7]);
    assert_eq!(make_double4_32a(0.0, 0.0, 0.0, 0.0)?.address() % 32, 0);
    let rows = BytePointer::new(64)?;
    let pitched = make_cudaPitchedPtr(&rows, 16, 10, 4)?;
    assert_eq!(
        (pitched.ptr()?.address(), pitched.pitch()?, pitched.ysize()?),
        (rows.address(), 16, 4)
    );
    drop(scope);
    assert!(vector.is_null());
    Ok(())
}

#[test]
fn complex_arithmetic() -> Result<()> {
    let (a, b) = (make_cuDoubleComplex(3.0, 4.0)?, double2_raw { x: 1.0, y: -1.0 });
    let parts = |it: Result<cuDoubleComplex>| it.and_then(|it| Ok((cuCreal(&it)?, cuCimag(&it)?)));
    assert_eq!(parts(cuCadd(&a, b))?, (4.0, 3.0));
    assert_eq!(parts(cuCsub(&a, b))?, (2.0, 5.0));
    assert_eq!(parts(cuCmul(&a, b))?, (7.0, 1.0));
    assert_eq!(parts(cuCdiv(&a, b))?, (-0.5, 3.5));
    assert_eq!(parts(cuCfma(&a, b, &a))?, (10.0, 5.0));
    assert_eq!(parts(cuConj(&a))?, (3.0, -4.0));
    assert_eq!(cuCabsf(&cuComplexDoubleToFloat(&a)?)?, 5.0);

    // The squares of these parts are too large for a float.
    let huge = make_cuComplex(2f32.powi(100), 2f32.powi(100))?;
    assert_eq!(parts(cuComplexFloatToDouble(&cuCdivf(&huge, &huge)?))?, (1.0, 0.0));
    assert!(cuCabsf(&huge)?.is_finite());
    assert!(cuCrealf(&cuComplex::null()).is_err());
    Ok(())
}

#[test]
fn sixteen_bit_floats_round_to_even() -> Result<()> {
    assert_eq!(__float2half(1.0)?.x()?, 0x3c00);
    assert_eq!(__half2float(&__float2half(2049.0)?)?, 2048.0);
    assert_eq!(__bfloat162float(&__float2bfloat16_rn(259.0)?)?, 260.0);
    Ok(())
}
