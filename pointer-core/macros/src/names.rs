//! Rust names for C fields.

/// Keywords, and the methods of a view or of `Pointer` that an accessor must not hide. Adding a
/// name would rename users' accessors.
const TAKEN: &str = "abstract as async await become box break const continue crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return self static struct super trait true try type typeof unsafe unsized use virtual where while \
    yield address capacity cast cast_from class clone close deallocate deallocator equals fill get \
    get_pointer is_null limit new new_in null offsetof position put read reference_count sizeof \
    try_default untrack write zero";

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
    fn taken_names_get_an_underscore() {
        assert_eq!(accessor_names("type"), ("type_".into(), "set_type".into()));
        assert_eq!(accessor_names("limit"), ("limit_".into(), "set_limit_".into()));
    }
}
