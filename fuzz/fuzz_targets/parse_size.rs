//! The lenient parser agrees with floating-point arithmetic on whatever it accepts.

#![no_main]

use pointer_core::{ErrorKind, parse_size};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for whole in [0, 1000, u64::MAX] {
        let bytes = match parse_size(text, whole) {
            Ok(bytes) => bytes,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::NumberFormat);
                continue;
            }
        };
        assert!(bytes <= i64::MAX as u64 && !text.contains(['-', ',']));
        let lower = text.to_ascii_lowercase().replace('_', "").replace("byte", "");
        let number: String = lower.matches(|c| matches!(c, '0'..='9' | '.' | 'e')).collect();
        let unit = match "kmgtp".find(|prefix| lower.contains(prefix)) {
            Some(rank) => 1024_f64.powi(rank as i32 + 1),
            None if text.contains('%') => whole as f64 / 100.0,
            None => 1.0,
        };
        let exact = number.parse::<f64>().unwrap() * unit;
        // It rounds down, and reads 15 decimals.
        assert!(
            (bytes as f64 - exact).abs() <= 1.0 + (exact + unit) * 1e-14,
            "{bytes} for {exact}"
        );
    }
});
