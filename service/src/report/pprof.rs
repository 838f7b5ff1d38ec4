//! A snapshot as a heap profile. The structs here are the messages of pprof's `profile.proto`, with
//! only the fields that a heap profile needs.

use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use pointer_core::heap::Heap;
use prost::Message;

use super::call_sites::heap_at;
use super::shares::Share;
use super::{Difference, Frame, Snapshot};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Clone, Copy, Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// The id of the profile's only mapping. The mapping tells pprof that the functions are named
/// already, so pprof needs no binary.
const MAPPING: u64 = 1;

impl Snapshot {
    /// The call sites as a gzipped heap profile, for `go tool pprof` and its like.
    ///
    /// The profile has `inuse_objects` and `inuse_space`, tagged with `budget` and `kind`, and for
    /// heap allocations with `heap`. The bytes are those of the snapshot. Sampling only decides how
    /// a call site's bytes are divided among its callers. A site that was never sampled is named by
    /// its location.
    pub fn to_pprof(&self) -> Vec<u8> {
        encode(&self.shares(), self.taken_at.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl Difference {
    /// Like [`Snapshot::to_pprof`], with the growth as the values. What shrank is negative.
    pub fn to_pprof(&self) -> Vec<u8> {
        encode(&self.shares(), Duration::ZERO)
    }
}

fn encode(shares: &[Share<'_>], since_epoch: Duration) -> Vec<u8> {
    let mut builder = Builder::new(since_epoch);
    // A call site has a function's name only from a sampled stack. If the site was sampled in any
    // budget, use that name in the other budgets too.
    let lines = shares.iter().filter(|share| heap_at(share.location).is_none());
    let known: HashMap<_, _> =
        lines.filter_map(|it| Some((it.location, it.frames.first()?))).collect();
    for share in shares {
        let site = || {
            known.get(share.location).map_or_else(|| Frame::named(share.location), |&it| it.clone())
        };
        match share.frames {
            [] => builder.add_sample(share, &[site()]),
            frames => builder.add_sample(share, frames),
        }
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let written = encoder.write_all(&builder.profile.encode_to_vec());
    written.and_then(|()| encoder.finish()).expect("writing to a vector cannot fail")
}

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<String, u64>,
    locations: HashMap<Frame, u64>,
}

impl Builder {
    fn new(since_epoch: Duration) -> Self {
        let mut builder = Self::default();
        // The format reserves index 0 for the empty string.
        builder.string("");
        for (name, unit) in [("inuse_objects", "count"), ("inuse_space", "bytes")] {
            let value_type = ValueType { name: builder.string(name), unit: builder.string(unit) };
            builder.profile.sample_types.push(value_type);
        }
        builder.profile.mappings.push(Mapping { id: MAPPING, has_functions: true });
        builder.profile.time_nanos = since_epoch.as_nanos() as u64;
        builder
    }

    fn labels(&mut self, share: &Share<'_>) -> Vec<Label> {
        let (kind, heap) = (share.kind.to_string(), heap_at(share.location).map(Heap::label));
        let labels = [("budget", Some(share.budget)), ("kind", Some(&kind)), ("heap", heap)];
        let label = |(key, text): (_, Option<_>)| {
            text.map(|text| Label { key: self.string(key), text: self.string(text) })
        };
        labels.into_iter().filter_map(label).collect()
    }

    fn add_sample(&mut self, share: &Share<'_>, frames: &[Frame]) {
        let locations = frames.iter().map(|frame| self.location(frame)).collect();
        let sample = Sample {
            locations,
            values: vec![share.count, share.bytes],
            labels: self.labels(share),
        };
        self.profile.samples.push(sample);
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        if let Some(&id) = self.locations.get(frame) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        let (name, file) = (self.string(frame.function()), self.string(frame.file().unwrap_or("")));
        self.profile.functions.push(Function { id, name, file });
        let lines = vec![Line { function: id, line: frame.line.unwrap_or(0) }];
        self.profile.locations.push(Location { id, mapping: MAPPING, lines });
        self.locations.insert(frame.clone(), id);
        id
    }

    fn string(&mut self, text: &str) -> u64 {
        let strings = &mut self.profile.strings;
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            strings.push(text.to_owned());
            strings.len() as u64 - 1
        })
    }
}
