//! From sampled return addresses to named stacks that share out a call site's bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::budget::path::printable;
use crate::budget::stacks::Sample;

/// One way by which a [`CallSite`](super::CallSite) was reached.
#[derive(Clone, Debug)]
pub struct Stack {
    pub(super) bytes: u64,
    pub(super) count: u64,
    pub(super) frames: Vec<Frame>,
}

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

    fn is_in(&self, crates: &[&str]) -> bool {
        let path = self.function.trim_start_matches('<');
        path.split_once("::").is_some_and(|(name, _)| crates.contains(&name))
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

/// The estimated bytes and count of each stack of one call site, on any common scale.
#[derive(Default)]
pub(super) struct Weights(BTreeMap<Arc<[usize]>, [f64; 2]>);

impl Weights {
    pub(super) fn add(&mut self, sample: Sample, bytes: u64, count: u64) {
        let sums = self.0.entry(sample.addresses).or_default();
        sums[0] += bytes as f64 * f64::from(sample.weight);
        sums[1] += count as f64 * f64::from(sample.weight);
    }

    /// Divides a site's exact totals among its stacks.
    pub(super) fn spread(
        self,
        bytes: u64,
        count: u64,
        site: &Location<'_>,
        symbols: &mut Symbols,
    ) -> Vec<Stack> {
        // Different addresses can have the same names, as in an unrolled loop.
        let mut named = BTreeMap::<Vec<Frame>, [f64; 2]>::new();
        for (addresses, [bytes, count]) in self.0 {
            let sums = named.entry(symbols.frames_from(site, &addresses)).or_default();
            *sums = [sums[0] + bytes, sums[1] + count];
        }
        let shares =
            |total, of: usize| shares(total, named.values().map(|sums| sums[of]).collect());
        let shares = shares(bytes, 0).into_iter().zip(shares(count, 1));
        let stacks = named.into_keys().zip(shares);
        let mut stacks: Vec<_> =
            stacks.map(|(frames, (bytes, count))| Stack { bytes, count, frames }).collect();
        stacks.sort_by_key(|stack| Reverse(stack.bytes));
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

/// The frames at each address that one snapshot has met.
#[derive(Default)]
pub(super) struct Symbols(HashMap<usize, Vec<Frame>>);

impl Symbols {
    /// Names a stack, without the library's own calls below `site`.
    fn frames_from(&mut self, site: &Location<'_>, addresses: &[usize]) -> Vec<Frame> {
        const OWN: &[&str] = &["backtrace", "pointer_core", "pointer_structs"];
        const STANDARD: &[&str] = &["alloc", "core", "std"];

        let mut frames = Vec::new();
        for &address in addresses {
            frames.extend_from_slice(self.0.entry(address).or_insert_with(|| frames_at(address)));
        }
        let is_site = |frame: &Frame| {
            frame.line == Some(site.line())
                && frame.file().is_some_and(|file| file.ends_with(site.file()))
        };
        // Without line numbers, the site is the first function that is not a library's.
        let is_callers = |frame: &Frame| !frame.is_in(OWN) && !frame.is_in(STANDARD);
        let first = frames.iter().position(is_site).or_else(|| {
            let own = frames.iter().position(|frame| frame.is_in(OWN))?;
            Some(own + frames[own..].iter().position(is_callers)?)
        });
        frames.drain(..first.unwrap_or(0));
        // Inlining can hide the function's name, so the site's own line must not get lost.
        if let Some(innermost) = frames.first_mut().filter(|frame| frame.file.is_none()) {
            (innermost.file, innermost.line) = (Some(site.file().into()), Some(site.line()));
        }
        frames
    }
}

fn frames_at(address: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    #[cfg(feature = "stacks")]
    crate::os::stack::resolve(address, |function, file, line| {
        frames.push(Frame { function: function.into(), file: file.map(Arc::from), line });
    });
    if frames.is_empty() {
        frames.push(Frame { function: format!("{address:#x}").into(), file: None, line: None });
    }
    frames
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
