//! The parser for `/proc/self/statm`.

/// Resident less shared pages, from the text of `statm`.
pub(crate) fn private_pages(statm: &str) -> Option<u64> {
    let mut counts = statm.split_ascii_whitespace().skip(1).map(str::parse::<u64>);
    Some(counts.next()?.ok()?.saturating_sub(counts.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::private_pages;

    #[test]
    fn statm_gives_resident_less_shared() {
        assert_eq!(private_pages("900 500 120 1 0 300 0\n"), Some(380));
        assert_eq!(private_pages("900 500"), None);
        assert_eq!(private_pages("900 x 1"), None);
    }
}
