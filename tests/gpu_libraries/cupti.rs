use std::sync::{Arc, Mutex};

use natptr::cupti::*;
use natptr::{BytePointer, PointerType, Result};

use crate::process::alone;
use crate::{on_gpu, upload};

/// What `read` finds in the records of one kind that `work` causes.
pub fn traced<T: Send + 'static>(
    kind: CUpti_ActivityKind,
    read: fn(&CUpti_Activity) -> Result<T>,
    work: impl FnOnce() -> Result<()>,
) -> Result<Vec<T>> {
    const BUFFER_BYTES: usize = 1 << 20;
    let found = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&found);
    let request = CUpti_BuffersCallbackRequestFunc::new((), |buffer, size, most| unsafe {
        (*buffer, *size, *most) = (libc::malloc(BUFFER_BYTES).cast(), BUFFER_BYTES, 0);
    })?;
    let complete =
        CUpti_BuffersCallbackCompleteFunc::new((), move |_, _, buffer, _, valid| unsafe {
            let mut record = CUpti_Activity::null();
            while cuptiActivityGetNextRecord(buffer, valid, &mut record).is_ok() {
                let trusted = CUpti_Activity::from_c(record.as_ptr().unwrap()).unwrap();
                if trusted.kind().unwrap() == kind {
                    kept.lock().unwrap().push(read(&trusted));
                }
            }
            libc::free(buffer.cast());
        })?;
    unsafe {
        cuptiActivityRegisterCallbacks(&request, &complete)?;
        cuptiActivityEnable(kind)?;
        work()?;
        cuptiActivityDisable(kind)?;
        cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0)?;
    }
    std::mem::take(&mut *found.lock().unwrap()).into_iter().collect()
}

#[test]
#[ignore = "needs a GPU and CUPTI"]
fn a_trace_has_the_bytes_of_each_copy() {
    alone(|| {
        on_gpu(|stream, _| {
            let bytes = |record: &CUpti_Activity| {
                record.get_pointer_as::<CUpti_ActivityMemcpy5>(0)?.bytes()
            };
            let copies = traced(CUPTI_ACTIVITY_KIND_MEMCPY, bytes, || {
                upload(&[7u8; 12_345], stream)?.copy_to(&BytePointer::new(12_345)?)?;
                upload(&[7u8; 678], stream).map(drop)
            })?;
            assert_eq!(copies, [12_345, 12_345, 678]);

            let bad = unsafe { cuptiActivityEnable(CUpti_ActivityKind(9999)) }.unwrap_err();
            assert!(bad.to_string().contains("failed with CUPTI_ERROR_"), "{bad}");
            Ok(())
        });
    });
}
