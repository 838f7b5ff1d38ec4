//! The generated allocation functions under budgets.

use natptr::cuda::*;
use natptr::ffi::NULL;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::mock::{self, *};

fn used(kind: MemoryKind) -> u64 {
    used_and_cached(kind).0
}

fn malloc(bytes: usize) -> Result<Pointer> {
    let mut block = Pointer::null();
    unsafe { cudaMalloc(&mut block, bytes) }.map(|()| block)
}

#[test]
fn allocations_are_charged_at_their_call_site_and_frees_refund() {
    with_mock(|device| {
        let (tenant, kind) = (Budget::root().child("ported"), device.memory_kind());
        let (_entered, before) = (tenant.enter(), malloc(100)?);
        natptr::set_track_call_sites(true);
        set_charge_c_allocations(true);
        tenant.set_limit_for(kind, Some(1500));
        let (block, mut host) = (malloc(1000)?, BytePointer::null());
        unsafe { cudaMallocHost(&mut host, 64)? };
        assert_eq!((tenant.usage(kind).used_bytes(), used(MemoryKind::Pinned)), (1000, 64));

        let allocations = mock::get("driver_allocations");
        assert_fails(malloc(501), ErrorKind::LimitExceeded, "process/ported");
        assert_fails(tenant.check_leaks(), ErrorKind::Leaked, "mock_gpu/c_allocations.rs");
        assert_eq!(mock::get("driver_allocations"), allocations);

        set_charge_c_allocations(false);
        mock::set("free_fails", 1);
        assert!(unsafe { cudaFree(&block) }.is_err() && used(kind) == 1000);
        mock::set("free_fails", 0);
        let frees = move || unsafe {
            cudaFree(&before).and(cudaFree(&block)).and(cudaFreeHost(&host)).and(cudaFree(NULL))
        };
        std::thread::spawn(frees).join().unwrap()
    });
}

#[test]
fn each_relative_is_charged_on_the_current_device() {
    with_mock(|_| {
        set_charge_c_allocations(true);
        let (_entered, kind) = (Device::new(1)?.enter()?, MemoryKind::Device(1));
        let (mut plain, mut pooled, mut pitch) = (0u64, 0u64, 0usize);
        let (mut pitched, mut array, mut driver_array) =
            (BytePointer::null(), cudaArray_t::null(), CUarray::null());
        let (volume, mut extent) = (cudaPitchedPtr::try_default()?, cudaExtent::try_default()?);
        let (mut format, mut shape) =
            (cudaChannelFormatDesc::try_default()?, CUDA_ARRAY3D_DESCRIPTOR::try_default()?);
        let mut last = 0;
        let mut grown = || used(kind) - std::mem::replace(&mut last, used(kind));
        unsafe {
            cuMemAlloc(&mut plain, 10)?;
            cuMemAllocAsync(&mut pooled, 20, NULL)?;
            assert_eq!(grown(), 30);
            cudaMallocPitch(&mut pitched, &mut pitch, 600, 3)?;
            assert_eq!(grown(), 3 * pitch as u64);
            cudaMalloc3D(&volume, &*extent.set_width(100)?.set_height(2)?.set_depth(5)?)?;
            assert_eq!(grown(), 5120);
            cudaMallocArray(&mut array, &*format.set_x(16)?.set_y(16)?, 10, 7, 0)?;
            assert_eq!(grown(), 280);
            shape
                .set_width(4)?
                .set_height(3)?
                .set_depth(2)?
                .set_format(CU_AD_FORMAT_FLOAT)?
                .set_num_channels(2)?;
            cuArray3DCreate(&mut driver_array, &shape)?;
            assert_eq!((grown(), used(MemoryKind::Device(0))), (192, 0));

            cuMemFree(plain).and(cuMemFreeAsync(pooled, NULL)).and(cudaFree(&pitched))?;
            cudaFree(&volume.ptr()?).and(cudaFreeArray(&array)).and(cuArrayDestroy(&driver_array))
        }
    });
}

#[test]
fn pages_stay_charged_while_they_are_mapped() {
    with_mock(|device| {
        set_charge_c_allocations(true);
        let (mut properties, mut pages, mut start) =
            (CUmemAllocationProp::try_default()?, 0u64, 0u64);
        properties.location()?.set_type(CU_MEM_LOCATION_TYPE_DEVICE)?;
        unsafe {
            cuMemAddressReserve(&mut start, 2 * MIB, 0, 0, 0)?;
            cuMemCreate(
                &mut pages,
                2 * MIB,
                &*properties.set_type(CU_MEM_ALLOCATION_TYPE_PINNED)?,
                0,
            )?;
            cuMemMap(start, 2 * MIB, 0, pages, 0).and(cuMemRelease(pages))?;
            assert_eq!(used(device.memory_kind()), 2 * MIB as u64);
            cuMemUnmap(start, 2 * MIB)
        }
    });
}

#[test]
fn nothing_is_charged_twice_or_after_a_failure_or_a_reset() {
    with_mock(|device| {
        set_charge_c_allocations(true);
        let kind = device.memory_kind();
        assert_fails(malloc(2 << 30), ErrorKind::OutOfMemory, "cudaMalloc");
        let own = (Bytes::new(1, &device)?, Bytes::new_on(2, device.default_stream())?, malloc(0)?);
        let adopted = unsafe { Bytes::from_raw(&device, malloc(4)?.address() as u64, 4, ())? };
        assert_eq!(used(kind), 7);
        drop((own, adopted));
        empty_cache();

        malloc(8)?;
        unsafe { cudaSetDevice(1)? };
        malloc(16)?;
        unsafe { cudaDeviceReset()? };
        assert_eq!((used(kind), used(MemoryKind::Device(1))), (8, 0));
        unsafe { cuDevicePrimaryCtxReset(0) }
    });
}
