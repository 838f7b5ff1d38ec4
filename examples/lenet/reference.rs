//! The network's weights, and the same inference on the CPU.

pub const SIDE: usize = 28;
pub const KERNEL: usize = 5;
pub const CLASSES: usize = 10;

/// A convolution's or a dense layer's parameters. `weights` has a row for each output.
pub struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    pub weights: Vec<f32>,
    pub biases: Vec<f32>,
}

pub struct Network {
    pub convolutions: [Layer; 2],
    pub dense: [Layer; 2],
}

/// Numbers between `-bound` and `bound`, the same in every run.
pub fn noise(seed: u64, len: usize, bound: f32) -> Vec<f32> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 40) as f32 / (1 << 23) as f32 - 1.0) * bound
    };
    (0..len).map(|_| next()).collect()
}

impl Layer {
    fn new(seed: u64, inputs: usize, outputs: usize, taps: usize) -> Self {
        // With this bound, the activations keep their size from layer to layer.
        let bound = (3.0 / (inputs * taps) as f32).sqrt();
        let weights = noise(seed, outputs * inputs * taps, bound);
        Self { inputs, outputs, weights, biases: noise(seed + 100, outputs, 0.1) }
    }

    /// The outputs for `input`, which is one patch of a convolution or a dense layer's whole input.
    fn apply(&self, input: &[f64]) -> impl Iterator<Item = f64> {
        self.weights.chunks(input.len()).zip(&self.biases).map(move |(row, &bias)| {
            row.iter().zip(input).map(|(&weight, x)| f64::from(weight) * x).sum::<f64>()
                + f64::from(bias)
        })
    }

    /// The convolution of square planes, and then the largest of each 2 x 2 values.
    fn convolve_and_pool(&self, planes: &[f64]) -> Vec<f64> {
        let side = (planes.len() / self.inputs).isqrt();
        let pooled = (side - KERNEL).div_ceil(2);
        let mut output = vec![f64::MIN; self.outputs * pooled * pooled];
        for (y, x) in (0..2 * pooled).flat_map(|y| (0..2 * pooled).map(move |x| (y, x))) {
            let rows =
                planes.chunks(side * side).flat_map(|it| it.chunks(side).skip(y).take(KERNEL));
            let patch: Vec<f64> = rows.flat_map(|row| &row[x..x + KERNEL]).copied().collect();
            for (plane, value) in self.apply(&patch).enumerate() {
                let largest = &mut output[(plane * pooled + y / 2) * pooled + x / 2];
                *largest = largest.max(value);
            }
        }
        output
    }
}

impl Network {
    /// LeNet's shape, with weights that are made up. Trained ones would take the same path.
    pub fn new() -> Self {
        let taps = KERNEL * KERNEL;
        Self {
            convolutions: [Layer::new(1, 1, 20, taps), Layer::new(2, 20, 50, taps)],
            dense: [Layer::new(3, 800, 500, 1), Layer::new(4, 500, CLASSES, 1)],
        }
    }

    /// The probability of each class.
    pub fn classify(&self, image: &[f32]) -> Vec<f64> {
        let image = image.iter().map(|&pixel| pixel.into()).collect();
        let features: Vec<f64> =
            self.convolutions.iter().fold(image, |planes, layer| layer.convolve_and_pool(&planes));
        let hidden: Vec<f64> = self.dense[0].apply(&features).map(|it| it.max(0.0)).collect();
        let scores: Vec<f64> = self.dense[1].apply(&hidden).map(f64::exp).collect();
        let total: f64 = scores.iter().sum();
        scores.iter().map(|score| score / total).collect()
    }
}
