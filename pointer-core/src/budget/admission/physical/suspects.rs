//! Finds the tenant that holds the most, or that has grown the most.

use std::sync::Arc;

use crate::budget::ledger::tree::{Flag, Node};

pub(super) struct Suspect {
    pub(super) tenant: Arc<Node>,
    pub(super) weight: u64,
}

/// The heaviest tenant that weighs more than `least`. `weigh` returns the bytes, or the growth, of
/// a budget's whole subtree.
///
/// If no single tenant is that heavy, the result is the heaviest child of the root whose whole
/// subtree is.
pub(super) fn heaviest(weigh: &impl Fn(&Arc<Node>) -> u64, least: u64) -> Option<Suspect> {
    let (mut tenant, mut branch) = (None, None);
    for child in Node::root().children.members() {
        let whole = Suspect { weight: weigh(&child), tenant: child };
        if whole.weight > least {
            search(&whole, weigh, least, &mut tenant);
            keep_heavier(&mut branch, whole);
        }
    }
    tenant.filter(|tenant| tenant.weight > least).or(branch)
}

/// Weighs each tenant at or below `whole`, not counting the tenants below that tenant, and keeps
/// the heaviest in `found`.
fn search(
    whole: &Suspect,
    weigh: &impl Fn(&Arc<Node>) -> u64,
    least: u64,
    found: &mut Option<Suspect>,
) {
    let (children, mut own) = (whole.tenant.children.members(), whole.weight);
    // A budget with several children that was not made by `get_or_create` may be a group of
    // tenants, or one tenant whose children are its requests. Only its heavy children are taken for
    // tenants of their own.
    let may_be_group = children.len() > 1 && !whole.tenant.has(Flag::Tenant);
    for child in children {
        let child = Suspect { weight: weigh(&child), tenant: child };
        let is_heavy = child.weight > least;
        if child.tenant.has(Flag::Tenant) || (may_be_group && is_heavy) {
            own = own.saturating_sub(child.weight);
            if is_heavy {
                search(&child, weigh, least, found);
            }
        }
    }
    keep_heavier(found, Suspect { tenant: Arc::clone(&whole.tenant), weight: own });
}

fn keep_heavier(kept: &mut Option<Suspect>, other: Suspect) {
    if kept.as_ref().is_none_or(|kept| other.weight > kept.weight) {
        *kept = Some(other);
    }
}
