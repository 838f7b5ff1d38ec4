use natptr::cuda::*;
use natptr::nccl::*;

use crate::{download, on_gpu, owned, small_integers, upload};

#[test]
#[ignore = "needs a GPU and NCCL"]
fn an_all_reduce_on_one_rank_applies_its_operation() {
    const LEN: usize = 10_000;
    on_gpu(|stream, _| unsafe {
        let (id, config) = (ncclUniqueId::try_default()?, ncclConfig_t::try_default()?);
        ncclGetUniqueId(&id)?;
        let group = owned!(ncclComm_t, |it| ncclCommInitRankConfig(it, 1, &id, 0, &config));
        let values = small_integers(1, LEN);
        let (input, output) =
            (upload(&values, stream)?, DevicePointer::<f32>::new_on(LEN, stream)?);
        ncclAllReduce(&input, &output, LEN, ncclFloat, ncclSum, &group, stream)?;
        assert_eq!(download(&output, stream)?, values);

        // A plain sum of one rank is only a copy.
        let mut tripled = ncclSum;
        ncclRedOpCreatePreMulSum(
            &mut tripled,
            &mut 3f32,
            ncclFloat,
            ncclScalarHostImmediate,
            &group,
        )?;
        ncclAllReduce(&input, &output, LEN, ncclFloat, tripled, &group, stream)?;
        assert_eq!(
            download(&output, stream)?,
            values.iter().map(|it| 3.0 * it).collect::<Vec<_>>()
        );

        let bad = ncclBroadcast(&input, &output, LEN, ncclFloat, 5, &group, stream).unwrap_err();
        assert!(bad.to_string().contains("ncclInvalidArgument (4): invalid argument"), "{bad}");
        Ok(())
    });
}
