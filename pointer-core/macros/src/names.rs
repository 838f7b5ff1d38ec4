//! Rust names for C fields.

/// Keywords, and the methods of a view or of `Pointer` that an accessor must not hide. Adding a
/// name would rename users' accessors.
const TAKEN: &str = "abstract as async await become box break const continue crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return self static struct super trait true try type typeof unsafe unsized use virtual where while \
    yield address capacity cast cast_from class clone close deallocate deallocator equals fill get \
    get_pointer is_null limit new new_in null offsetof position put read reference_count sizeof \
    try_default untrack write zero";

/// `numGPUs` gives `num_gpus`, `pCUDAHandle` `p_cuda_handle`, `metricInfo_unit` `metric_info_unit`.
pub(crate) fn snake_case(name: &str) -> String {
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

/// The names of the getter and the setter.
pub(crate) fn accessor_names(snake: &str) -> (String, String) {
    let is_taken = |name: &str| TAKEN.split_whitespace().any(|taken| taken == name);
    let hides_setter = ["position", "limit", "capacity", "null"].contains(&snake);
    let getter = if is_taken(snake) { format!("{snake}_") } else { snake.to_owned() };
    (getter, format!("set_{snake}{}", if hides_setter { "_" } else { "" }))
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

    #[test]
    fn taken_names_get_an_underscore() {
        assert_eq!(accessor_names("type"), ("type_".into(), "set_type".into()));
        assert_eq!(accessor_names("limit"), ("limit_".into(), "set_limit_".into()));
    }
}
