//! Tenants: the budgets that `get_or_create` finds by name.

use std::sync::Arc;

use super::tree::{Flag, MAX_DEPTH, Node};
use crate::base::sync::lock;

impl Node {
    /// The tenant of this name below this node, which is made if there is none.
    pub(crate) fn tenant(self: &Arc<Self>, name: &str) -> Arc<Self> {
        if self.depth >= MAX_DEPTH {
            return self.add_child(name.into());
        }
        let mut tenants = lock!(self.tenants);
        tenants.by_name.get(name).unwrap_or_else(|| {
            let tenant = self.add_child(name.into());
            tenant.set(Flag::Tenant, true);
            tenants.by_name.insert(Arc::clone(&tenant.name), &tenant);
            tenant
        })
    }

    /// Has the parent keep this tenant alive if the tenant has a limit, so that the limit is not
    /// lost. Call it after each change of a limit.
    pub(crate) fn keep_if_limited(self: &Arc<Self>) {
        let Some(parent) = self.parent.as_ref().filter(|_| self.has(Flag::Tenant)) else { return };
        let mut tenants = lock!(parent.tenants);
        self.set(Flag::Kept, self.has(Flag::Tenant) && self.has_a_limit());
        if self.has(Flag::Kept) {
            tenants.kept.insert(self.serial, Arc::clone(self));
        } else {
            tenants.kept.remove(&self.serial);
        }
    }

    /// Stops the parent from finding this node by name, and from keeping it.
    pub(crate) fn end_tenancy(&self) {
        let Some(parent) = self.parent.as_ref().filter(|_| self.has(Flag::Tenant)) else { return };
        let mut tenants = lock!(parent.tenants);
        if self.has(Flag::Tenant) {
            self.set(Flag::Tenant, false);
            self.set(Flag::Kept, false);
            tenants.by_name.remove(&self.name);
            tenants.kept.remove(&self.serial);
        }
    }

    /// Ends the tenancies of this node's children, and so on down through children without handles.
    /// Call it when this node is closed or can no longer be reached, since nobody can then ask it
    /// for a tenant.
    pub(crate) fn forget_tenants(&self) {
        let tenants: Vec<_> = lock!(self.tenants).by_name.values().collect();
        for tenant in tenants {
            tenant.end_tenancy();
            if tenant.handles.get() == 0 {
                tenant.forget_tenants();
            }
        }
    }
}
