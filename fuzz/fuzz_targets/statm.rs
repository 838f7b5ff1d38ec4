//! `/proc/self/statm`: the answer is the second count less the third.

#![no_main]

#[path = "../../pointer-core/src/os/linux/statm.rs"]
mod statm;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let counts: Vec<Option<i128>> = text
        .split_ascii_whitespace()
        .map(|word| word.parse::<u64>().ok().map(Into::into))
        .collect();
    let expected = match counts[..] {
        [_, Some(resident), Some(shared), ..] => Some((resident - shared).max(0)),
        _ => None,
    };
    assert_eq!(statm::private_pages(text).map(i128::from), expected);
});
