use natptr::cuda::*;
use natptr::ffi::NULL;
use natptr::nvjpeg::*;
use natptr::{ErrorKind, MemoryKind, PointerScope, Result};

use crate::{download, on_gpu, owned, upload};

const WIDTH: usize = 640;
const HEIGHT: usize = 480;

fn gradient() -> Vec<u8> {
    let pixel =
        |at: usize| [at % WIDTH * 255 / WIDTH, at / WIDTH * 255 / HEIGHT, 90].map(|it| it as u8);
    (0..WIDTH * HEIGHT).flat_map(pixel).collect()
}

fn image_of(pixels: &DevicePointer<u8>) -> Result<nvjpegImage_t> {
    let mut image = nvjpegImage_t::try_default()?;
    image.set_channel_at(0, pixels)?.set_pitch_at(0, 3 * WIDTH)?;
    Ok(image)
}

#[rustfmt::skip]
fn encode(handle: &nvjpegHandle_t, pixels: &DevicePointer<u8>, stream: &Stream) -> Result<Vec<u8>> {
    let (_scope, mut len) = (PointerScope::open(), 0usize);
    unsafe {
        let state = owned!(nvjpegEncoderState_t, |it| nvjpegEncoderStateCreate(handle, it, stream));
        let params = owned!(nvjpegEncoderParams_t, |it| nvjpegEncoderParamsCreate(handle, it, stream));
        nvjpegEncoderParamsSetQuality(&params, 95, stream)?;
        nvjpegEncoderParamsSetSamplingFactors(&params, NVJPEG_CSS_444, stream)?;
        nvjpegEncodeImage(handle, &state, &params, &image_of(pixels)?, NVJPEG_INPUT_RGBI, WIDTH as i32, HEIGHT as i32, stream)?;
        nvjpegEncodeRetrieveBitstream(handle, &state, NULL, &mut len, stream)?;
        stream.synchronize()?;
        let mut jpeg = vec![0u8; len];
        nvjpegEncodeRetrieveBitstream(handle, &state, &mut jpeg[..], &mut len, stream)?;
        stream.synchronize().map(|()| jpeg)
    }
}

#[track_caller]
fn assert_alike(decoded: &[u8], original: &[u8]) {
    assert_eq!(decoded.len(), original.len());
    let worst = decoded.iter().zip(original).map(|(a, b)| a.abs_diff(*b)).max();
    assert!(worst <= Some(5), "a sample is off by {worst:?}");
}

#[test]
#[ignore = "needs a GPU and nvJPEG"]
#[rustfmt::skip]
fn an_image_comes_back_and_the_buffers_are_in_the_budget() {
    on_gpu(|stream, budget| unsafe {
        let (device, pinned) = (device_allocator_v2()?, pinned_allocator_v2()?);
        let handle = owned!(nvjpegHandle_t, |it| nvjpegCreateExV2(NVJPEG_BACKEND_HYBRID, &device, &pinned, 0, it));
        let (original, kind) = (gradient(), stream.device().memory_kind());
        let jpeg = encode(&handle, &upload(&original, stream)?, stream)?;
        assert_alike(image::load_from_memory(&jpeg).unwrap().as_bytes(), &original);
        assert!(budget.usage(kind).peak_bytes() > 2 * original.len() as u64);

        let state = owned!(nvjpegJpegState_t, |it| nvjpegJpegStateCreate(&handle, it));
        let decoded = DevicePointer::<u8>::new_on(original.len(), stream)?;
        for _ in 0..2 {
            // The second decode reuses the buffers of the first, which its scope must not free.
            let _scope = PointerScope::open();
            stream.fill(&decoded, 0)?;
            nvjpegDecode(&handle, &state, &jpeg, jpeg.len(), NVJPEG_OUTPUT_RGBI, &image_of(&decoded)?, stream)?;
            assert_alike(&download(&decoded, stream)?, &original);
        }
        assert!(budget.usage(MemoryKind::Pinned).peak_bytes() > 0);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU and nvJPEG"]
fn a_limit_fails_the_call_and_the_next_one_works() {
    on_gpu(|stream, budget| unsafe {
        let (device, pinned) = (device_allocator()?, pinned_allocator()?);
        let handle = owned!(nvjpegHandle_t, |it| nvjpegCreateEx(
            NVJPEG_BACKEND_DEFAULT,
            &device,
            &pinned,
            0,
            it
        ));
        let (pixels, kind) = (upload(&gradient(), stream)?, stream.device().memory_kind());
        budget.set_limit_for(kind, Some(budget.usage(kind).used_bytes() + 100_000));
        let refusal = encode(&handle, &pixels, stream).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::LimitExceeded, "{refusal}");
        assert!(refusal.to_string().starts_with("nvjpeg"), "{refusal}");
        budget.set_limit_for(kind, None);
        encode(&handle, &pixels, stream).map(drop)
    });
}
