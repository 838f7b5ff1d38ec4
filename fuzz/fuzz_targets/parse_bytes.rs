//! The strict parser accepts only what the lenient one reads the same way.

#![no_main]

use pointer_core::{ErrorKind, format_bytes, parse_bytes, parse_size};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for whole in [0, 1000, u64::MAX] {
        match parse_bytes(text, whole) {
            Ok(bytes) => {
                assert!(bytes <= i64::MAX as u64);
                // Java trims control characters, which the lenient parser rejects.
                let blanked = text.replace(|c| c <= ' ', " ");
                assert_eq!(parse_size(&blanked, whole).unwrap(), bytes);
                // Formatting rounds down, by less than one part in 100.
                let again = parse_bytes(&format_bytes(bytes), 0).unwrap();
                assert!(again <= bytes && bytes - again <= bytes / 100);
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::NumberFormat),
        }
    }
});
