include!(concat!(env!("OUT_DIR"), "/jars.rs"));

/// What the generator left out, with the reasons.
pub const OMITTED: &str = include_str!(concat!(env!("OUT_DIR"), "/omitted.txt"));
