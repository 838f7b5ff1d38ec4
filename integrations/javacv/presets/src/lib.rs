//! The bindings of the presets, as natptr-bindgen writes them.

include!(concat!(env!("OUT_DIR"), "/jars.rs"));
