use natptr::cupti::*;
use natptr::nvtx::*;

use crate::cupti::traced;
use crate::on_gpu;
use crate::process::alone;

#[test]
#[ignore = "needs a GPU, NVTX and CUPTI"]
fn a_profiler_sees_the_marks_and_ranges() {
    alone(|| {
        // NVTX reads the variable at its first call. No other thread is running yet.
        unsafe { std::env::set_var("NVTX_INJECTION64_PATH", LIBCUPTI.load().unwrap()) };
        on_gpu(|_, _| unsafe {
            let name = |record: &CUpti_Activity| {
                let name = record.get_pointer_as::<CUpti_ActivityMarker2>(0)?.name()?;
                if name.is_null() { Ok("the end".into()) } else { name.get_string() }
            };
            let names = traced(CUPTI_ACTIVITY_KIND_MARKER, name, || {
                let mut event = nvtxEventAttributes_t::try_default()?;
                event.set_version(NVTX_VERSION as u16)?.set_size(NVTX_EVENT_ATTRIB_STRUCT_SIZE)?;
                event.set_message_type(NVTX_MESSAGE_TYPE_ASCII.0 as i32)?;
                event.message()?.set_ascii(&natptr::BytePointer::from_string("halfway")?)?;
                nvtxRangePushA("batch")?;
                nvtxMarkEx(&event)?;
                nvtxRangePop().map(drop)
            })?;
            assert_eq!(names, ["batch", "halfway", "the end"]);
            Ok(())
        });
    });
}
