use std::fs::{self, File};
use std::os::fd::AsRawFd;

use natptr::cuda::*;
use natptr::cufile::*;
use natptr::{Pointer, PointerType};

use crate::{download, on_gpu, upload};

#[test]
#[ignore = "needs a GPU and cuFile"]
fn device_memory_goes_to_a_file_and_back() {
    on_gpu(|stream, _| unsafe {
        let bytes: Vec<u8> = (0..1 << 20).map(|at: u32| (at % 251) as u8).collect();
        let path = std::env::temp_dir().join(format!("natptr-cufile-{}", std::process::id()));
        let file = File::options().read(true).write(true).create_new(true).open(&path).unwrap();
        cuFileDriverOpen()?;
        let (mut description, mut handle) = (CUfileDescr_t::try_default()?, Pointer::null());
        description.set_type(CU_FILE_HANDLE_TYPE_OPAQUE_FD)?.set_handle_fd(-1)?;
        let bad = cuFileHandleRegister(&mut handle, &description).unwrap_err();
        assert!(bad.to_string().contains("failed with CU_FILE_"), "{bad}");
        description.set_handle_fd(file.as_raw_fd())?;
        cuFileHandleRegister(&mut handle, &description)?;
        let handle: CUfileHandle_t = handle.freed_by(|it| cuFileHandleDeregister(&it))?;

        let (source, len) = (upload(&bytes, stream)?, bytes.len());
        assert_eq!(cuFileWrite(&handle, &source, len, 0, 0)?, len as i64);
        assert!(fs::read(&path).unwrap() == bytes);
        fs::remove_file(&path).unwrap();
        let target = DevicePointer::<u8>::new(len - 4096, &stream.device())?;
        assert_eq!(cuFileRead(&handle, &target, len - 4096, 4096, 0)?, len as i64 - 4096);
        assert!(download(&target, stream)? == bytes[4096..]);
        handle.close();
        cuFileDriverClose()
    });
}
