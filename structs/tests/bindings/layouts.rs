//! Values that cross the boundary whole. `presets/regenerate --check` compares every layout with gcc's.

use pointer_core::ffi::NULL;
use pointer_structs::{cuda::*, nvml::*};

use crate::mock::{cudart, isolated};

#[test]
fn structs_pass_and_return_by_value() {
    const FUNCTIONS: &str = "
        struct dim3 { unsigned x, y, z; };
        struct channels { int x, y, z, w, kind; };
        struct channels cudaCreateChannelDesc(int x, int y, int z, int w, int kind) {
            return (struct channels){x, y, z, w, kind};
        }
        int cudaLaunchKernel(void *f, struct dim3 grid, struct dim3 block, void **args, long shared, long stream) {
            return !(grid.x == 1 && grid.z == 2 && block.y == 3 && shared == 4 && stream == 2);
        }";
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.13", &cudart(13000, FUNCTIONS)),
        |_| {
            let channels =
                cudaCreateChannelDesc(8, 16, 24, 32, cudaChannelFormatKindFloat).unwrap();
            assert_eq!(
                (channels.w().unwrap(), channels.f().unwrap()),
                (32, cudaChannelFormatKindFloat)
            );

            let (mut grid, mut block) =
                (dim3::try_default().unwrap(), dim3::try_default().unwrap());
            grid.set_x(1).unwrap().set_z(2).unwrap();
            block.set_y(3).unwrap();
            unsafe { cudaLaunchKernel(NULL, &grid, &block, NULL, 4, cudaStreamPerThread) }.unwrap();
        },
    );
}

#[test]
fn a_record_that_grew_has_its_longest_layout() {
    assert_eq!(cudaExternalSemaphoreHandleDesc::sizeof(), 96);
    assert_eq!(nvmlGpmMetricsGet_t::sizeof(), 24 + 40 * NVML_GPM_METRIC_MAX.0 as usize);
}

#[test]
fn a_computed_version_holds_the_size_of_its_struct() {
    assert_eq!(nvmlMemory_v2 as usize, 2 << 24 | nvmlMemory_v2_t::sizeof());
}

#[test]
fn an_over_aligned_record_is_allocated_aligned() {
    let maps: Vec<_> = (0..8).map(|_| CUtensorMap::try_default().unwrap()).collect();
    assert!(maps.iter().all(|map| map.address() % 128 == 0));
}

#[test]
fn a_new_dim3_is_all_ones_and_binary_fields_have_all_their_bytes() -> pointer_core::Result<()> {
    use pointer_structs::cuda::{CUuuid, cudaIpcMemHandle_t, cudaLaunchConfig_t, dim3};
    let (alone, nested) = (dim3::try_default()?, cudaLaunchConfig_t::try_default()?.block_dim()?);
    assert_eq!([alone.x()?, alone.y()?, alone.z()?, nested.z()?], [1; 4]);
    assert_eq!(CUuuid::try_default()?.bytes()?.to_vec()?, [0; 16]);

    let (mut handle, copy) =
        (cudaIpcMemHandle_t::try_default()?, pointer_core::BytePointer::new(64)?);
    copy.copy_from(&handle.set_reserved(&[7; 64])?.reserved()?)?;
    assert_eq!(copy.to_vec()?, [7; 64]);
    Ok(())
}
