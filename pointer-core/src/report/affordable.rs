//! A report must not be what kills the process. Where memory is short, it leaves small budgets out.

use std::sync::Arc;

use crate::budget::admission::physical::room::room_before_kill;
use crate::budget::ledger::tree::Node;

/// A generous figure for one budget in a snapshot and in whichever text is made of it.
const BYTES_PER_BUDGET: u64 = 6 << 10;
/// So few budgets are shown whatever the room.
const ALWAYS_SHOWN: usize = 200;

/// How many of `wanted` budgets can be shown. The caller is not inside the ledger.
pub(super) fn budgets(wanted: usize) -> usize {
    let room = (wanted > ALWAYS_SHOWN).then(room_before_kill).flatten();
    room.map_or(wanted, |room| ((room / BYTES_PER_BUDGET) as usize).clamp(ALWAYS_SHOWN, wanted))
}

/// Says of each of `nodes` in turn whether it is among the `most` largest. A parent that comes
/// before its child is kept if the child is, unless their figures change meanwhile.
pub(super) fn among_largest(nodes: &[Arc<Node>], most: usize) -> Vec<bool> {
    let mut is_kept = vec![true; nodes.len()];
    if nodes.len() > most {
        let bytes =
            |node: &Arc<Node>| node.levels().map(|level| level.held()).fold(0, u64::saturating_add);
        let mut ranked: Vec<_> =
            nodes.iter().map(|node| std::cmp::Reverse(bytes(node))).zip(0..).collect();
        ranked.select_nth_unstable(most);
        ranked[most..].iter().for_each(|&(_, at): &(_, usize)| is_kept[at] = at == 0);
    }
    is_kept
}
