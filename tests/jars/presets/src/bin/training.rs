//! Teaches a small network to tell the inside of a circle from the outside.

use natptr::Result;
use natptr::prelude::*;
use presets::org::bytedeco::pytorch::{global::torch::*, *};

struct Net {
    module: Module,
    hidden: LinearImpl,
    output: LinearImpl,
}

impl Net {
    unsafe fn new() -> Result<Self> {
        unsafe {
            let module = Module::new(())?;
            let hidden = module.register_module(("hidden", &LinearImpl::new((2, 16))?))?;
            let output = module.register_module(("output", &LinearImpl::new((16, 2))?))?;
            module.override_train(|this, on| {
                println!("training: {on}");
                this.train(on)
            })?;
            Ok(Self { module, hidden, output })
        }
    }

    unsafe fn forward(&self, x: &Tensor) -> Result<Tensor> {
        unsafe {
            log_softmax((
                &self.output.forward(&dropout((
                    &tanh(&self.hidden.forward(x)?)?,
                    0.1,
                    self.module.is_training()?,
                ))?)?,
                1,
            ))
        }
    }
}

fn main() -> Result<()> {
    unsafe {
        set_num_threads(1)?;
        manual_seed(3)?;
        let mut points = [0_f32; 400];
        let mut inside = [0_i64; 200];
        for at in 0..200 {
            let (x, y) = ((at * 37 % 101) as f32 / 50. - 1., (at * 53 % 89) as f32 / 44. - 1.);
            (points[2 * at], points[2 * at + 1]) = (x, y);
            inside[at] = i64::from(x * x + y * y < 0.5);
        }
        let (input, wanted) = (Tensor::create((&points, &[200, 2]))?, Tensor::create(&inside)?);

        let net = Net::new()?;
        net.module.train(true)?;
        let optimizer = Adam::new((&net.module.parameters(())?, &AdamOptions::new(0.05)?))?;
        for step in 0..=200 {
            let _scope = PointerScope::open();
            optimizer.zero_grad(())?;
            let loss = nll_loss((&net.forward(&input)?, &wanted))?;
            loss.backward(())?;
            optimizer.step(())?;
            if step % 40 == 0 {
                println!("step {step}: {}", loss.item_float()?.to_bits() as i32);
            }
        }

        net.module.eval()?;
        let scores = net.forward(&input)?;
        println!(
            "{} of 200 are right",
            scores.argmax((&LongOptional::new(1)?, false))?.eq(&wanted)?.sum(())?.item_long()?
        );
        let each: FloatIndexer = scores.t()?.create_indexer()?;
        println!(
            "{:?} {} {}",
            scores.shape()?,
            scores.scalar_type()?,
            each.get([1, 7])?.to_bits() as i32
        );
        let names = net.module.named_parameters(())?.keys()?;
        for name in names.iter()? {
            println!("{}", name?.get_string()?);
        }
    }
    Ok(())
}
