//! The file of limits that `NATPTR_LIMITS_FILE` names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pointer_core::extend::report;
use pointer_core::extend::service::LIMITS_FILE;
use pointer_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::rules::{Rules, parse_limit, short_name};
use super::{Origin, change};
use crate::report::journal;

const VERSION: i64 = 1;
const BETWEEN_READINGS: Duration = Duration::from_millis(250);
const MOST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct Heading {
    version: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: i64,
    tenant_limit: Option<Spanned<Value>>,
    #[serde(default)]
    tenants: BTreeMap<String, Spanned<Value>>,
}

/// The file's text, or why it has none.
type Reading = Result<String, String>;

pub(crate) struct LimitsFile {
    path: PathBuf,
    /// The reading that was last acted on, and a newer one. A file that is being written must not count,
    /// so a reading has to come twice.
    settled: Reading,
    newer: Option<Reading>,
    read_at: Instant,
}

impl LimitsFile {
    /// Reads and applies the file, if there is one. At the start there are no old limits to keep, so a
    /// bad file is an error.
    pub(crate) fn open() -> Result<Option<Self>> {
        let Some(path) = std::env::var_os(LIMITS_FILE).filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        let path = std::path::absolute(&path).unwrap_or_else(|_| path.into());
        let file = Self { settled: read(&path), path, newer: None, read_at: Instant::now() };
        apply(file.rules()?);
        Ok(Some(file))
    }

    fn rules(&self) -> Result<Rules> {
        self.settled.clone().and_then(|text| parse(&text)).map_err(|cause| {
            Error::new(ErrorKind::InvalidSetting, format!("{LIMITS_FILE} {:?}: {cause}", self.path))
        })
    }

    /// Applies the file if it has changed. The result then emits the event, which runs user code.
    pub(crate) fn follow(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        (self.read_at.elapsed() >= BETWEEN_READINGS).then(|| self.read_at = Instant::now())?;
        let (earlier, reading) = (self.newer.take(), read(&self.path));
        if reading == self.settled || earlier.as_ref() != Some(&reading) {
            self.newer = (reading != self.settled).then_some(reading);
            return None;
        }
        self.settled = reading;
        let outcome = self.rules().map(apply);
        journal::set_limits_error(outcome.as_ref().err().map(ToString::to_string));
        Some(match outcome {
            Ok(()) => Box::new(journal::note_action(format!(
                "The limits were read again from {:?}.",
                self.path
            ))),
            Err(error) => Box::new(|| report(Err(error))),
        })
    }
}

fn read(path: &Path) -> Reading {
    match path.metadata().map_err(|cause| cause.to_string())? {
        // To open a pipe would hold the governor up.
        metadata if !metadata.is_file() => Err("it is not a file".into()),
        metadata if metadata.len() > MOST_BYTES => {
            Err(format!("it has more than {MOST_BYTES} bytes"))
        }
        _ => std::fs::read_to_string(path).map_err(|cause| cause.to_string()),
    }
}

/// Where the file has changed a rule, that replaces an earlier command.
fn apply(new: Rules) {
    change(|all| {
        let old = std::mem::replace(&mut all[Origin::File as usize], new.clone());
        let commands = &mut all[Origin::Command as usize];
        commands.default = commands.default.filter(|_| old.default == new.default);
        commands.exceptions.retain(|name, _| old.exceptions.get(name) == new.exceptions.get(name));
    });
}

fn parse(text: &str) -> Result<Rules, String> {
    let at = |offset: usize, cause: &str| {
        format!(
            "line {}: {cause}",
            text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
        )
    };
    let explain =
        |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message());
    // The heading is read alone, since another version may differ in everything else.
    match toml::from_str::<Heading>(text).map_err(explain)?.version {
        Some(Value::Integer(VERSION)) => {}
        Some(Value::Integer(other)) => {
            return Err(format!("it has version {other}, and this natptr reads version {VERSION}"));
        }
        _ => return Err(format!("it must begin with `version = {VERSION}`")),
    }
    let Document { tenant_limit, tenants, .. } = toml::from_str(text).map_err(explain)?;
    let limit = |key: &str, value: &Spanned<Value>| {
        let limit = match value.get_ref() {
            Value::String(size) => parse_limit(size).map_err(|cause| cause.to_string()),
            Value::Integer(bytes) => {
                parse_limit(&bytes.to_string()).map_err(|cause| cause.to_string())
            }
            Value::Table(_) => Err("a name with a dot in it needs quotes".into()),
            _ => Err("write a size, such as \"64Mi\"".into()),
        };
        limit.map_err(|cause| at(value.span().start, &format!("{key:?}: {cause}")))
    };
    if let Some(misplaced) = tenants.get("tenant_limit") {
        return Err(at(misplaced.span().start, "`tenant_limit` has to come before `[tenants]`"));
    }
    let exceptions =
        tenants.iter().map(|(name, value)| Ok((short_name(name).into(), limit(name, value)?)));
    Ok(Rules {
        default: tenant_limit.map(|value| limit("tenant_limit", &value)).transpose()?,
        exceptions: exceptions.collect::<Result<_, String>>()?,
    })
}
