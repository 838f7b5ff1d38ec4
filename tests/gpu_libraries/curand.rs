use natptr::cuda::*;
use natptr::curand::*;

use crate::{download, on_gpu, owned};

#[test]
#[ignore = "needs a GPU and cuRAND"]
fn a_seed_gives_the_same_numbers_as_on_the_cpu() {
    const LEN: usize = 100_000;
    on_gpu(|stream, _| unsafe {
        let on_device = owned!(curandGenerator_t, |it| curandCreateGenerator(
            it,
            CURAND_RNG_PSEUDO_PHILOX4_32_10
        ));
        let on_host = owned!(curandGenerator_t, |it| curandCreateGeneratorHost(
            it,
            CURAND_RNG_PSEUDO_PHILOX4_32_10
        ));
        curandSetStream(&on_device, stream)?;
        let (numbers, mut expected) = (DevicePointer::<u32>::new_on(LEN, stream)?, vec![0u32; LEN]);
        for generator in [&on_device, &on_host] {
            curandSetPseudoRandomGeneratorSeed(generator, 0)?;
        }
        curandGenerate(&on_device, &numbers, LEN)?;
        curandGenerate(&on_host, &mut expected[..], LEN)?;
        let numbers = download(&numbers, stream)?;
        assert!(numbers == expected);
        // The first word of Philox4x32-10 for a key and a counter of zero.
        assert_eq!(numbers[0], 0x6627_e8d5);
        Ok(())
    });
}
