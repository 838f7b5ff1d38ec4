//! Times cases side by side, and prints their ratios against the targets.

pub mod heap_worker;
pub mod program;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const ROUNDS: usize = 101;
const SLICE: Duration = Duration::from_millis(2);

/// Does its work this many times, and returns the time that took.
type Case<'a> = Box<dyn FnMut(u64) -> Duration + 'a>;

/// The time of `count` calls of `work`.
#[inline(always)]
pub fn timed(count: u64, mut work: impl FnMut()) -> Duration {
    let start = Instant::now();
    for _ in 0..count {
        work();
    }
    start.elapsed()
}

/// Cases that take turns, so that a change in the machine's speed reaches all of them.
#[derive(Default)]
pub struct Race<'a> {
    cases: Vec<(String, Case<'a>)>,
    items: Option<usize>,
    /// How many slices a turn takes, if more than one.
    slices: u64,
}

impl<'a> Race<'a> {
    /// For work on `items` items at a time, whose times are recorded for one item.
    pub fn per_item(items: usize) -> Self {
        Self { items: Some(items), ..Self::default() }
    }

    /// For work whose start takes long, such as that of several threads.
    pub fn with_slices(self, slices: u64) -> Self {
        Self { slices, ..self }
    }

    pub fn add(
        &mut self,
        name: impl Into<String>,
        case: impl FnMut(u64) -> Duration + 'a,
    ) -> &mut Self {
        self.cases.push((name.into(), Box::new(case)));
        self
    }

    /// Records each case's time for one piece of work, round by round.
    pub fn run(&mut self, results: &mut Results) {
        let mut cases = std::mem::take(&mut self.cases);
        let counts: Vec<u64> = cases
            .iter_mut()
            .map(|(_, case)| count_for_a_slice(case) * self.slices.max(1))
            .collect();
        let mut samples = vec![Vec::new(); cases.len()];
        for _ in 0..ROUNDS {
            for (((_, case), &count), samples) in cases.iter_mut().zip(&counts).zip(&mut samples) {
                samples.push(case(count).as_secs_f64() * 1e9 / count as f64);
            }
        }
        let items = self.items.unwrap_or(1) as f64;
        for ((name, _), samples) in cases.into_iter().zip(samples) {
            results.nanos.insert(name, samples.iter().map(|nanos| nanos / items).collect());
        }
    }
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median of the rounds' ratios. If the machine has two speeds, two medians of times can fall
/// on different ones. A peer from another process has one time for all rounds.
fn ratio(own: &[f64], other: &[f64]) -> f64 {
    median(own.iter().zip(other.iter().cycle()).map(|(own, other)| own / other))
}

fn count_for_a_slice(case: &mut Case<'_>) -> u64 {
    case(1);
    let mut count = 1;
    // Twice, so that one preemption does not end the search early.
    while case(count) < SLICE || case(count) < SLICE {
        count *= 2;
    }
    count
}

/// What natptr's time may be, as a multiple of another's.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    TimesFaster(f64),
    None,
}

/// Nanoseconds by case and round.
#[derive(Default)]
pub struct Results {
    nanos: BTreeMap<String, Vec<f64>>,
    met: usize,
    missed: usize,
    not_run: usize,
}

impl Results {
    /// Adds more rounds of a case.
    pub fn record(&mut self, case: &str, nanos: Vec<f64>) {
        self.nanos.entry(case.into()).or_default().extend(nanos);
    }

    /// Adds the `case,nanoseconds` lines of a peer that runs in a process of its own.
    pub fn record_file(&mut self, path: &str) -> Result<(), String> {
        let text = std::fs::read_to_string(path).map_err(|cause| format!("{path}: {cause}"))?;
        for line in text.lines() {
            let parsed =
                line.rsplit_once(',').and_then(|(case, nanos)| Some((case, nanos.parse().ok()?)));
            let (case, nanos) =
                parsed.ok_or_else(|| format!("{path}: {line:?} is not `case,nanoseconds`"))?;
            self.nanos.insert(case.into(), vec![nanos]);
        }
        Ok(())
    }

    pub fn print_header(&self) {
        println!("| Work | natptr (ns) | Against | Its time (ns) | Ratio | Target | |");
        println!("|---|--:|---|--:|--:|--:|---|");
    }

    /// Prints a row for each peer. The cases are named `{work}/natptr` and `{work}/{peer}`.
    pub fn compare(&mut self, title: &str, work: &str, peers: &[(&str, Target)]) {
        let own = self.nanos.get(&format!("{work}/natptr")).cloned();
        for (row, &(peer, target)) in peers.iter().enumerate() {
            let other = self.nanos.get(&format!("{work}/{peer}")).cloned();
            let ratio = own.as_deref().zip(other.as_deref()).map(|(own, other)| ratio(own, other));
            let (shown, wanted, most) = match target {
                Target::AtMost(most) => {
                    (ratio.map(|ratio| format!("{ratio:.2}x")), format!("≤ {most}x"), Some(most))
                }
                Target::TimesFaster(times) => (
                    ratio.map(|ratio| format!("{:.1}x faster", 1.0 / ratio)),
                    format!("≥ {times}x faster"),
                    Some(1.0 / times),
                ),
                Target::None => (ratio.map(|ratio| format!("{ratio:.2}x")), String::new(), None),
            };
            let verdict = most.map_or("", |most| self.verdict(ratio.map(|ratio| ratio <= most)));
            let (title, own) = if row == 0 {
                (title, figure(own.clone().map(median)))
            } else {
                ("", String::new())
            };
            println!(
                "| {title} | {own} | {peer} | {} | {} | {wanted} | {verdict} |",
                figure(other.map(median)),
                shown.unwrap_or_default()
            );
        }
    }

    /// Counts a target as met, missed, or not run.
    pub fn verdict(&mut self, is_met: Option<bool>) -> &'static str {
        let (count, word) = match is_met {
            Some(true) => (&mut self.met, "met"),
            Some(false) => (&mut self.missed, "**missed**"),
            None => (&mut self.not_run, "not run"),
        };
        *count += 1;
        word
    }

    pub fn print_summary(&self) {
        println!("\nTargets: {} met, {} missed, {} not run", self.met, self.missed, self.not_run);
    }
}

fn figure(nanos: Option<f64>) -> String {
    nanos.map_or_else(String::new, |nanos| {
        let decimals = if nanos < 1.0 { 3 } else { usize::from(nanos < 100.0) };
        format!("{nanos:.decimals$}")
    })
}
