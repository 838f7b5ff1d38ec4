use natptr::PointerPointer;
use natptr::cuda::*;
use natptr::nvjitlink::*;

use crate::{download, on_gpu, owned};

const HEAD: &str = ".version 7.0\n.target sm_70\n.address_size 64\n";
const KERNEL: &str = ".extern .func (.param .b32 result) answer();
    .visible .entry store(.param .u64 place) {
        .reg .b64 %address; .reg .b32 %value; .param .b32 result;
        call (result), answer, ();
        ld.param.b32 %value, [result];
        ld.param.u64 %address, [place];
        st.u32 [%address], %value;
        ret;
    }";
const FUNCTION: &str =
    ".visible .func (.param .b32 result) answer() { st.param.b32 [result], 42; ret; }";

#[test]
#[ignore = "needs a GPU and nvJitLink"]
fn a_kernel_calls_a_function_of_another_module() {
    on_gpu(|stream, _| unsafe {
        let (major, minor) = stream.device().compute_capability()?;
        let options = PointerPointer::from_strings([format!("-arch=sm_{major}{minor}").as_str()])?;
        let linker = owned!(nvJitLinkHandle, |it| nvJitLinkCreate(it, 1, &options));
        for (name, code) in [("kernel", KERNEL), ("function", FUNCTION)] {
            let ptx = format!("{HEAD}{code}");
            nvJitLinkAddData(&linker, NVJITLINK_INPUT_PTX, &ptx, ptx.len() + 1, name)?;
        }
        nvJitLinkComplete(&linker)?;
        let mut bytes = 0usize;
        nvJitLinkGetLinkedCubinSize(&linker, &mut bytes)?;
        let mut cubin = vec![0u8; bytes];
        nvJitLinkGetLinkedCubin(&linker, &mut cubin[..])?;

        let kernel =
            Library::load(&stream.device(), &Image::from_binary(&cubin))?.kernel("store")?;
        let place = DevicePointer::<u32>::new_on(1, stream)?;
        kernel.launch(stream, LaunchConfig::linear(1, 1), &[Arg::write(&place)])?;
        assert_eq!(download(&place, stream)?, [42]);
        Ok(())
    });
}
