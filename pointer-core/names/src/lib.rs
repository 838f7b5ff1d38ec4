//! The snake case of a name, for `c_struct!`'s accessors and for the methods of a jar's classes.

/// `numGPUs` gives `num_gpus`, `pCUDAHandle` `p_cuda_handle`, `metricInfo_unit` `metric_info_unit`.
pub fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let is = |at: usize, class: fn(&char) -> bool| letters.get(at).is_some_and(class);
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        if at > 0 && letter.is_ascii_uppercase() && !snake.ends_with('_') {
            let is_plural =
                letters.get(at + 1) == Some(&'s') && !is(at + 2, char::is_ascii_lowercase);
            let starts_word = is(at + 1, char::is_ascii_lowercase) && !is_plural;
            if is(at - 1, char::is_ascii_lowercase) || starts_word {
                snake.push('_');
            }
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acronyms_stay_one_word() {
        let cases = [
            ("hitRatio", "hit_ratio"),
            ("numGPUs", "num_gpus"),
            ("pCUDAHandle", "p_cuda_handle"),
            ("metricInfo_shortName", "metric_info_short_name"),
            ("nReserved0", "n_reserved0"),
            ("l2CacheSize", "l2_cache_size"),
            ("maxTexture1D", "max_texture1d"),
            ("WidthInBytes", "width_in_bytes"),
        ];
        for (c_name, snake) in cases {
            assert_eq!(snake_case(c_name), snake);
        }
    }
}
