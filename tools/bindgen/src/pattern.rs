//! The regular expressions of a preset.

use regex::Regex;
use serde::{Deserialize, Deserializer, de};

/// Regular expressions, of which one has to match a whole name. A preset gives one or a list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Patterns(Vec<(String, Regex)>);

impl Patterns {
    pub(crate) fn add(&mut self, pattern: &str) -> Result<(), regex::Error> {
        // The pattern is compiled alone first, so that an error quotes what the user wrote.
        Regex::new(pattern)?;
        self.0.push((pattern.into(), Regex::new(&format!("^(?:{pattern})$"))?));
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// The place of the first pattern that matches.
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(_, regex)| regex.is_match(name))
    }

    /// The first pattern that matches none of `names`, and so is probably a mistake.
    pub(crate) fn unused(&self, names: &[&str]) -> Option<&str> {
        let is_unused = |regex: &Regex| !names.iter().any(|name| regex.is_match(name));
        self.0.iter().find(|(_, regex)| is_unused(regex)).map(|(text, _)| text.as_str())
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a regular expression, or a list of them")]
        enum Given {
            One(String),
            Many(Vec<String>),
        }
        let texts = match Given::deserialize(deserializer)? {
            Given::One(text) => vec![text],
            Given::Many(texts) => texts,
        };
        let mut patterns = Self::default();
        texts.iter().try_for_each(|text| patterns.add(text)).map_err(de::Error::custom)?;
        Ok(patterns)
    }
}
