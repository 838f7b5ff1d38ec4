//! Limits the number of budgets in a report. Making a report takes memory, which must not get the
//! process killed. So when memory is short, the small budgets are left out.

use pointer_core::extend::service::{Observed, room_before_kill};

/// A generous estimate of the memory that one budget takes in a snapshot and in the output that is
/// made from the snapshot.
const BYTES_PER_BUDGET: u64 = 6 << 10;
/// This many budgets are shown however little room there is.
const ALWAYS_SHOWN: usize = 200;

/// How many of `wanted` budgets there is room to show. The caller must not be inside the ledger.
pub(super) fn budgets(wanted: usize) -> usize {
    let room = (wanted > ALWAYS_SHOWN).then(room_before_kill).flatten();
    room.map_or(wanted, |room| ((room / BYTES_PER_BUDGET) as usize).clamp(ALWAYS_SHOWN, wanted))
}

/// For each of `budgets`, whether it is among the `most` largest. The first budget is always kept.
///
/// A parent holds at least as much as its child, and a tie goes to the earlier budget. So a parent
/// that comes before its child is kept if the child is, unless their figures change meanwhile.
pub(super) fn among_largest(budgets: &[Observed], most: usize) -> Vec<bool> {
    let mut is_kept = vec![true; budgets.len()];
    if budgets.len() > most {
        let bytes = |budget: &Observed| {
            budget.kinds().map(|kind| budget.held_bytes(kind)).fold(0, u64::saturating_add)
        };
        let mut ranked: Vec<_> =
            budgets.iter().map(|budget| std::cmp::Reverse(bytes(budget))).zip(0..).collect();
        ranked.select_nth_unstable(most);
        ranked[most..].iter().for_each(|&(_, at): &(_, usize)| is_kept[at] = at == 0);
    }
    is_kept
}
