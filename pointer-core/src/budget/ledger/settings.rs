//! The limits that the environment asks for, else those of the container or the machine.

use std::ffi::OsString;
use std::path::Path;

use once_cell::race::OnceBox;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::{Limit, LimitSource};
use crate::base::size::{parse_size, unquoted};
use crate::os::group::MemoryGroup;
use crate::os::process::total_physical_bytes;

pub(super) const MAX_BYTES: &str = "NATPTR_MAX_BYTES";
const MAX_PHYSICAL_BYTES: &str = "NATPTR_MAX_PHYSICAL_BYTES";
const MAX_OVERFLOW_BYTES: &str = "NATPTR_MAX_OVERFLOW_BYTES";
const MAX_RETRIES: &str = "NATPTR_MAX_RETRIES";
/// A service's default limit for tenants, and its exceptions.
pub const TENANT_LIMITS: &str = "NATPTR_TENANT_LIMITS";
/// The path of a file with the same.
pub const LIMITS_FILE: &str = "NATPTR_LIMITS_FILE";
/// The bytes between two sampled stacks of a service.
pub const SAMPLING: &str = "NATPTR_SAMPLING";
/// The secret that lets an operator act on a service.
pub const TOKEN: &str = "NATPTR_TOKEN";
const NAMES: [&str; 8] = [
    MAX_BYTES,
    MAX_PHYSICAL_BYTES,
    MAX_OVERFLOW_BYTES,
    MAX_RETRIES,
    TENANT_LIMITS,
    LIMITS_FILE,
    SAMPLING,
    TOKEN,
];
const DEFAULT_MAX_RETRIES: u32 = 10;

/// No processor has addresses of more than 57 bits, so a larger limit must be a mistake.
const LARGEST_LIMIT: u64 = 1 << 57;

/// The value of one environment variable that sets a limit.
#[derive(Debug)]
pub(crate) enum LimitSetting {
    Unset,
    Lifted,
    /// The variable's name, and its size. A percentage changes with the usable memory.
    Size(&'static str, String),
}

impl LimitSetting {
    /// The limit in a process that has `usable` memory.
    pub(crate) fn limit(&self, usable: Option<Limit>) -> Option<Limit> {
        match self {
            Self::Unset => usable,
            Self::Lifted => None,
            Self::Size(name, text) => Some(Limit {
                bytes: parse_size(text, usable.map_or(0, |limit| limit.bytes)).unwrap_or(0),
                source: LimitSource::Environment(name),
            }),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Settings {
    /// The usable memory at the start.
    pub(crate) usable: Option<Limit>,
    pub(crate) max_bytes: LimitSetting,
    pub(crate) max_physical_bytes: LimitSetting,
    pub(crate) max_overflow_bytes: Option<u64>,
    pub(crate) max_retries: u32,
    /// The first bad setting. Its limit reads as 0, and every allocation fails with this.
    pub(crate) error: Option<Error>,
}

/// The settings, read on first use.
pub(crate) fn settings() -> &'static Settings {
    // With `OnceBox`, threads that race here each read the settings, and none waits for another. In
    // the child of a fork, a wait for a thread of the parent would never end.
    static SETTINGS: OnceBox<Settings> = OnceBox::new();
    SETTINGS.get_or_init(|| Settings::read(usable_below(Path::new("/")), std::env::var_os).into())
}

/// Checks the environment variables that start with `NATPTR_MAX`, and looks for misspelt ones. Call it
/// at start-up to fail there, and not at the first allocation.
///
/// # Errors
/// [`ErrorKind::InvalidSetting`], naming the variable and what is wrong with it.
pub fn check_settings() -> Result<()> {
    check_values()?;
    std::env::vars_os().try_for_each(|(name, _)| check_name(&name.to_string_lossy()))
}

pub(crate) fn check_values() -> Result<()> {
    settings().error.clone().map_or(Ok(()), Err)
}

/// Not every unknown `NATPTR_` variable is a mistake: Kubernetes sets some for a service of that name.
fn check_name(name: &str) -> Result<()> {
    let capitals = name.to_ascii_uppercase();
    let nearest =
        NAMES.map(|known| (strsim::osa_distance(&capitals, known), known)).into_iter().min();
    let is_near = |&(distance, _): &(usize, _)| distance <= 2 || capitals.starts_with("NATPTR_MAX");
    match nearest.filter(|it| is_near(it) && it.1 != name && !(cfg!(windows) && it.0 == 0)) {
        Some((_, known)) => {
            let message =
                format!("{name:?} is no setting, so it has no effect. Did you mean {known}?");
            Err(Error::new(ErrorKind::InvalidSetting, message))
        }
        None => Ok(()),
    }
}

fn usable_below(root: &Path) -> Option<Limit> {
    usable_memory(MemoryGroup::find(root).and_then(|cgroup| cgroup.limit()))
}

/// The memory that a process with this cgroup limit may really use.
pub(crate) fn usable_memory(cgroup: Option<u64>) -> Option<Limit> {
    [(total_physical_bytes().ok(), LimitSource::Ram), (cgroup, LimitSource::Cgroup)]
        .into_iter()
        .filter_map(|(bytes, source)| Some(Limit { bytes: bytes?, source }))
        .min_by_key(|limit| limit.bytes)
}

impl Settings {
    fn read(usable: Option<Limit>, variable: impl Fn(&'static str) -> Option<OsString>) -> Self {
        // An empty value, as from a deployment template that expands to nothing, counts as unset.
        let text_of = |name| {
            let text = variable(name)?.to_string_lossy().into_owned();
            (!unquoted(&text).is_empty()).then_some(text)
        };
        let mut error = None;
        let mut reject = |name: &str, cause: Error| {
            error.get_or_insert(cause.with_kind(ErrorKind::InvalidSetting).context(name));
        };
        let mut limit = |name| {
            let Some(text) = text_of(name) else { return LimitSetting::Unset };
            parse_limit(name, text, usable.map_or(0, |limit| limit.bytes)).unwrap_or_else(|cause| {
                reject(name, cause);
                LimitSetting::Size(name, "0".into())
            })
        };
        let max_bytes = limit(MAX_BYTES);
        let max_physical_bytes = limit(MAX_PHYSICAL_BYTES);
        let max_overflow_bytes = text_of(MAX_OVERFLOW_BYTES).map(|text| {
            parse_size(&text, usable.map_or(0, |limit| limit.bytes)).unwrap_or_else(|cause| {
                reject(
                    MAX_OVERFLOW_BYTES,
                    Error::invalid(format!("{cause}; for no overflow write 0")),
                );
                0
            })
        });
        let name = MAX_RETRIES;
        let max_retries = text_of(name).map_or(DEFAULT_MAX_RETRIES, |text| {
            unquoted(&text).parse().unwrap_or_else(|_| {
                reject(name, Error::invalid(format!("{text:?} is not a count of 0 or more")));
                0
            })
        });
        Self { usable, max_bytes, max_physical_bytes, max_overflow_bytes, max_retries, error }
    }
}

/// Only an explicit word, or JavaCPP's plain `0`, lifts a limit.
fn parse_limit(name: &'static str, text: String, whole: u64) -> Result<LimitSetting> {
    const LIFTING: [&str; 6] = ["0", "none", "unlimited", "max", "infinity", "inf"];
    if LIFTING.iter().any(|word| unquoted(&text).eq_ignore_ascii_case(word)) {
        return Ok(LimitSetting::Lifted);
    }
    let cause = match parse_size(&text, whole) {
        Ok(1..=LARGEST_LIMIT) => return Ok(LimitSetting::Size(name, text)),
        Ok(0) => format!("{text:?} comes to 0 bytes"),
        Ok(_) => format!("{text:?} is more than any address space"),
        Err(cause) => cause.to_string(),
    };
    Err(Error::invalid(format!("{cause}; for no limit write \"none\"")))
}

#[cfg(all(test, target_os = "linux", not(loom), not(miri)))]
mod tests {
    use std::path::PathBuf;

    use super::*;

    fn fixture(name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cgroup").join(name)
    }

    /// The default of both limits.
    fn default_limit(name: &str) -> (u64, LimitSource) {
        let Settings { usable, max_bytes, max_physical_bytes, .. } =
            Settings::read(usable_below(&fixture(name)), |_| None);
        assert_eq!(max_bytes.limit(usable), max_physical_bytes.limit(usable));
        max_bytes.limit(usable).map(|limit| (limit.bytes, limit.source)).unwrap()
    }

    fn used_and_page_cache(name: &str) -> [Option<u64>; 2] {
        let cgroup = MemoryGroup::find(&fixture(name)).unwrap();
        [cgroup.used(), cgroup.page_cache()]
    }

    #[test]
    fn a_v2_parent_limits_a_child_that_says_max() {
        assert_eq!(default_limit("v2-parent-limit"), (512 << 20, LimitSource::Cgroup));
        assert_eq!(used_and_page_cache("v2-parent-limit"), [None, None]);
    }

    #[test]
    fn without_a_cgroup_limit_the_default_is_the_ram() {
        assert_eq!(MemoryGroup::find(&fixture("v1-unlimited")).unwrap().limit(), None);
        for name in ["v1-unlimited", "no-such-folder"] {
            assert_eq!(default_limit(name), (total_physical_bytes().unwrap(), LimitSource::Ram));
        }
    }

    #[test]
    fn a_v1_container_inherits_from_ancestors_that_it_cannot_see() {
        assert_eq!(default_limit("v1-hybrid-container"), (256 << 20, LimitSource::Cgroup));
        assert_eq!(used_and_page_cache("v1-hybrid-container"), [Some(12288), Some(8192)]);
    }

    #[test]
    fn a_cgroup_full_of_page_cache_leaves_the_whole_limit() {
        assert_eq!(used_and_page_cache("v2-page-cache"), [Some(536_817_664), Some(241_569_792)]);
        assert_eq!(default_limit("v2-page-cache"), (512 << 20, LimitSource::Cgroup));
    }

    #[test]
    fn a_percentage_is_of_the_cgroups_limit() {
        let usable = usable_below(&fixture("v2-parent-limit"));
        let settings =
            Settings::read(usable, |name| (name == "NATPTR_MAX_BYTES").then(|| "75%".into()));
        assert_eq!(settings.max_bytes.limit(usable).unwrap().bytes, 384 << 20);
        assert_eq!(
            settings.max_bytes.limit(usable_memory(Some(128 << 20))).unwrap().bytes,
            96 << 20
        );
    }
}
