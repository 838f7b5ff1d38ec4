//! The counted reference to a budget that is inside every `Budget`.

use std::sync::Arc;

use super::open_ledger::ledger;
use crate::budget::credit::loans::recall;
use crate::budget::ledger::tree::{Flag, Node, ROOT_SERIAL, Serial};

/// `None` is the root, so cloning a reference to the root touches no shared counter.
#[derive(Clone)]
pub(crate) struct BudgetRef(Option<Arc<NodeHandle>>);

struct NodeHandle {
    /// A copy of the node's serial, which saves each allocation the load through `node`.
    serial: Serial,
    node: Arc<Node>,
}

impl BudgetRef {
    pub(crate) const ROOT: Self = Self(None);

    pub(crate) fn new(node: Arc<Node>) -> Self {
        Self((node.serial != ROOT_SERIAL).then(|| {
            node.handles.add(1);
            Arc::new(NodeHandle { serial: node.serial, node })
        }))
    }

    #[inline]
    pub(crate) fn serial(&self) -> Serial {
        self.0.as_ref().map_or(ROOT_SERIAL, |handle| handle.serial)
    }

    #[inline]
    pub(crate) fn node(&self) -> &Arc<Node> {
        self.0.as_ref().map_or_else(|| Node::root(), |handle| &handle.node)
    }

    /// Unlike [`node`](Self::node), this never has to make the root.
    #[inline]
    pub(crate) fn node_unless_root(&self) -> Option<&Arc<Node>> {
        self.0.as_ref().map(|handle| &handle.node)
    }
}

impl Drop for NodeHandle {
    fn drop(&mut self) {
        let node = &self.node;
        if node.handles.subtract(1) > 0 || node.has(Flag::Kept) {
            return;
        }
        // The last handle is gone. A loan would keep the node alive, so recall all loans. A budget
        // without handles gets no new ones.
        let mut ledger = ledger();
        node.levels().for_each(|level| recall(&mut ledger, level));
        if !node.has(Flag::Tenant) {
            node.forget_tenants();
        }
    }
}
