//! The short answer to "who holds the bytes?": a tenant and its route, or else a thread, with a function.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use pointer_core::MemoryKind;
use pointer_core::extend::service::Role;

use super::stacks::NOT_SAMPLED;
use super::symbols::{crate_of, is_library};
use super::{Frame, Snapshot, Stack};

/// Samples stand for all of a row's bytes if they explain at least this share of them.
const EXPLAINED_SHARE: u64 = 4;
const MOST_CALLERS: usize = 2;

/// Whose some bytes are. Only the memory of no tenant goes by its thread.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner<'a> {
    pub(super) tenant: Option<&'a str>,
    pub(super) route: Option<&'a str>,
    pub(super) thread: Option<&'a str>,
}

pub(super) struct Holder<'a> {
    pub(super) owner: Owner<'a>,
    pub(super) bytes: u64,
    /// The function, or else the source line, that allocated the most of them.
    pub(super) place: Option<String>,
}

/// The innermost function that may be the program's own, and its nearest callers in other such crates. If
/// there is none, the innermost function of all.
pub(super) fn function_of(frames: &[Frame]) -> Option<String> {
    let mut own: Vec<_> = frames.iter().filter(|frame| !is_library(frame)).collect();
    own.dedup_by_key(|frame| crate_of(frame));
    let names: Vec<_> = own.into_iter().take(MOST_CALLERS + 1).map(Frame::function).collect();
    Some(if names.is_empty() { frames.first()?.function().into() } else { names.join(" < ") })
}

impl Snapshot {
    /// The holders of host memory, largest first.
    pub(super) fn holders(&self) -> Vec<Holder<'_>> {
        let (mut by_id, mut by_path) = (HashMap::<u64, Owner<'_>>::new(), HashMap::new());
        for budget in &self.budgets {
            let above = budget.parent_id.and_then(|id| by_id.get(&id).copied()).unwrap_or_default();
            let owner = match budget.role {
                Some(Role::Tenant) => Owner { tenant: Some(budget.name()), ..above },
                Some(Role::Request) => Owner { route: Some(budget.name()), ..above },
                Some(Role::Shared) => Owner::default(),
                None if budget.parent_id == Some(0) => {
                    Owner { tenant: Some(budget.name()), ..above }
                }
                None => above,
            };
            by_id.insert(budget.id, owner);
            by_path.insert(budget.path(), owner);
        }

        let mut places = BTreeMap::<Owner<'_>, BTreeMap<Option<String>, u64>>::new();
        let mut add = |owner, place, bytes: u64| {
            let sum = places.entry(owner).or_default().entry(place).or_default();
            *sum = sum.saturating_add(bytes);
        };
        for site in self.call_sites.iter().filter(|site| site.kind == MemoryKind::Host) {
            let owner = by_path.get(site.budget()).copied().unwrap_or_default();
            // A stack without a real function stands for many small ones, or for none.
            let is_real = |stack: &&Stack| {
                stack.frames.first().is_some_and(|it| !it.function().starts_with('('))
            };
            let is_sampled = |stack: &&Stack| {
                stack.frames.first().is_some_and(|it| it.function() != NOT_SAMPLED)
            };
            let sum = |is_counted: &dyn Fn(&&Stack) -> bool| {
                site.stacks.iter().filter(is_counted).map(Stack::bytes).fold(0, u64::saturating_add)
            };
            let (sampled, explained) = (site.stacks.iter().filter(is_real), sum(&is_real));
            let is_enough = explained > 0 && sum(&is_sampled) > site.bytes / EXPLAINED_SHARE;
            let whole = if is_enough { site.bytes } else { explained };
            for stack in sampled {
                let route = owner.route.or(stack.context.route.as_deref());
                let thread =
                    stack.context.thread.as_deref().filter(|_| owner.tenant.or(route).is_none());
                let bytes =
                    u128::from(stack.bytes) * u128::from(whole) / u128::from(explained.max(1));
                add(Owner { route, thread, ..owner }, function_of(&stack.frames), bytes as u64);
            }
            add(
                owner,
                site.location().filter(|_| site.heap().is_none()).map(String::from),
                site.bytes.saturating_sub(whole),
            );
        }
        let holders = places.into_iter().map(|(owner, places)| Holder {
            owner,
            bytes: places.values().copied().fold(0, u64::saturating_add),
            place: places
                .into_iter()
                .filter_map(|(place, bytes)| Some((bytes, place?)))
                .max()
                .map(|it| it.1),
        });
        let mut holders: Vec<_> = holders.filter(|holder| holder.bytes > 0).collect();
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        holders
    }
}
