//! Breaking a list of words into lines.

/// Words in lines of about `width` characters.
pub(crate) fn filled<'a>(
    words: impl IntoIterator<Item = &'a str>,
    separator: &str,
    width: usize,
) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in words {
        match lines.last_mut().filter(|line| line.len() + separator.len() + word.len() <= width) {
            Some(line) => *line += &format!("{separator}{word}"),
            None => lines.push(word.into()),
        }
    }
    lines
}
