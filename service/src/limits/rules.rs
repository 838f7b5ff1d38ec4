//! A default limit for tenants with its exceptions, and their form in the environment.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pointer_core::extend::service::{LONGEST_LABEL, TENANT_LIMITS, label};
use pointer_core::{
    Error, ErrorKind, Result, max_physical_bytes, parse_size, total_physical_bytes,
};

/// No request could run under less, so a smaller number has lost its unit.
const LEAST_LIMIT: u64 = 64 << 10;

/// An inner `None` is a rule that there is no limit.
#[derive(Clone, PartialEq)]
pub(crate) struct Rules {
    pub(crate) default: Option<Option<u64>>,
    /// By [`short_name`].
    pub(crate) exceptions: BTreeMap<String, Option<u64>>,
}

impl Rules {
    pub(crate) const fn new() -> Self {
        Self { default: None, exceptions: BTreeMap::new() }
    }

    /// Reads a list such as `64Mi,acme=1Gi,trial=8Mi`.
    pub(super) fn from_environment() -> Result<Self> {
        let text = std::env::var_os(TENANT_LIMITS).unwrap_or_default();
        let mut rules = Self::new();
        for item in text.to_string_lossy().trim().trim_matches(['"', '\'']).split(',') {
            let wrong = |cause: &dyn std::fmt::Display| {
                let form = "write a list such as 64Mi,acme=1Gi";
                Error::new(
                    ErrorKind::InvalidSetting,
                    format!("{TENANT_LIMITS}: {item:?}: {cause}; {form}"),
                )
            };
            let parse = |size| parse_limit(size).map_err(|cause| wrong(&cause));
            let earlier = match item.rsplit_once('=') {
                Some((name, size)) => {
                    rules.exceptions.insert(short_name(name.trim()).into(), parse(size)?)
                }
                None if item.trim().is_empty() => None,
                None => rules.default.replace(parse(item)?),
            };
            earlier.map_or(Ok(()), |_| Err(wrong(&"that limit is given twice")))?;
        }
        Ok(rules)
    }
}

/// A size, a percentage of the physical limit, or `none`.
pub(crate) fn parse_limit(text: &str) -> Result<Option<u64>> {
    if ["none", "unlimited"].iter().any(|word| text.trim().eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    match parse_size(text, max_physical_bytes().map_or_else(total_physical_bytes, Ok)?)? {
        bytes @ LEAST_LIMIT.. => Ok(Some(bytes)),
        bytes => {
            let advice = "give a unit, as in \"64Mi\", or write \"none\" for no limit";
            Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("{bytes} bytes are too few for a tenant; {advice}"),
            ))
        }
    }
}

/// Clients choose the names, and each stays in memory as long as its tenant. So a long one is shortened.
pub(crate) fn short_name(name: &str) -> Cow<'_, str> {
    if name.len() > LONGEST_LABEL { label(&name.into()).to_string().into() } else { name.into() }
}
