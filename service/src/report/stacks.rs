//! Sampled stacks, and how the bytes of a call site are divided among them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use pointer_core::extend::service::printable;

/// One chain of calls that led to a [`CallSite`](super::CallSite).
#[derive(Clone, Debug)]
pub struct Stack {
    pub(super) bytes: u64,
    pub(super) count: u64,
    pub(super) frames: Vec<Frame>,
    pub(super) context: Context,
}

/// Where a heap allocation was made: in a request of this route, or else on this thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Context {
    pub(super) route: Option<Arc<str>>,
    pub(super) thread: Option<Arc<str>>,
}

pub(super) const NOT_SAMPLED: &str = "(not sampled)";

impl Stack {
    /// Its share of the call site's bytes, estimated from the samples.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its share of the call site's allocations, estimated from the samples.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The calls, from the call site outwards.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }
}

/// One call in a [`Stack`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub(super) function: Arc<str>,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: Option<u32>,
}

impl Frame {
    /// The function's name, or its address if the program has no symbol for it.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The source file. Without debug information, only the innermost frame has one.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line in that file.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    pub(super) fn named(function: &str) -> Self {
        Self { function: function.into(), file: None, line: None }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.function))?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, " at {}:{line}", printable(file)),
            _ => Ok(()),
        }
    }
}

/// The estimated bytes and count of each stack of one call site.
#[derive(Default)]
pub(super) struct Weights(BTreeMap<(Vec<usize>, Context), [f64; 2]>);

impl Weights {
    pub(super) fn add(&mut self, addresses: &[usize], context: Context, [bytes, count]: [f64; 2]) {
        let sums = self.0.entry((addresses.to_vec(), context)).or_default();
        *sums = [sums[0] + bytes, sums[1] + count];
    }

    /// Divides a site's exact totals among its stacks. The estimates may be on any common scale.
    pub(super) fn spread(
        self,
        bytes: u64,
        count: u64,
        mut name: impl FnMut(&[usize]) -> Vec<Frame>,
    ) -> Vec<Stack> {
        // Different addresses can have the same names, as in an unrolled loop.
        let mut named = BTreeMap::<_, [f64; 2]>::new();
        for ((addresses, context), [bytes, count]) in self.0 {
            let sums = named.entry((name(&addresses), context)).or_default();
            *sums = [sums[0] + bytes, sums[1] + count];
        }
        let shares =
            |total, of: usize| shares(total, named.values().map(|sums| sums[of]).collect());
        let shares = shares(bytes, 0).into_iter().zip(shares(count, 1));
        let stacks = named.into_keys().zip(shares);
        let mut stacks: Vec<_> = stacks
            .map(|((frames, context), (bytes, count))| Stack { bytes, count, frames, context })
            .collect();
        stacks.sort_by_key(|stack| Reverse(stack.bytes));
        stacks
    }

    /// Gives each stack its estimated part of a heap's `bytes`, and lists the rest as
    /// `(not sampled)`.
    ///
    /// Unlike [`spread`](Self::spread), this does not scale the estimates up to the total.
    /// Otherwise one late sample would be blamed for all that was allocated before sampling began.
    pub(super) fn explain(
        self,
        bytes: u64,
        name: impl FnMut(&[usize]) -> Vec<Frame>,
    ) -> Vec<Stack> {
        let [estimate, count] = [0, 1].map(|of| self.0.values().map(|sums| sums[of]).sum::<f64>());
        let explained = bytes.min(estimate.round() as u64);
        let count = (count * explained as f64 / estimate).round() as u64;
        let mut stacks = self.spread(explained, count, name);
        if !stacks.is_empty() && explained < bytes {
            let frames = vec![Frame::named(NOT_SAMPLED)];
            stacks.push(Stack {
                bytes: bytes - explained,
                count: 0,
                frames,
                context: Context::default(),
            });
            stacks.sort_by_key(|stack| Reverse(stack.bytes));
        }
        stacks
    }
}

/// Whole numbers in proportion to `weights` that add up to `total`.
fn shares(total: u64, weights: Vec<f64>) -> Vec<u64> {
    let (mut left, mut weight_left) = (total, weights.iter().sum::<f64>());
    let share = |(at, weight): (usize, &f64)| {
        let is_last = at + 1 == weights.len();
        let exact = left as f64 * weight / weight_left;
        let share = if is_last { left } else { (exact.round() as u64).min(left) };
        (left, weight_left) = (left - share, weight_left - weight);
        share
    };
    weights.iter().enumerate().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::shares;

    #[test]
    fn shares_are_proportional_and_add_up() {
        assert_eq!(shares(100, vec![1.0, 3.0]), [25, 75]);
        assert_eq!(shares(10, vec![1.0, 1.0, 1.0]), [3, 4, 3]);
        assert_eq!(shares(7, vec![0.0, 0.0]), [0, 7]);
        assert_eq!(shares(u64::MAX, vec![1.0, 0.0]), [u64::MAX, 0]);
    }
}
