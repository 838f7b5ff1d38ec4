//! A report that is cut down to a size.

use std::cmp::Reverse;
use std::sync::Arc;

use pointer_core::extend::service::{LONGEST_LABEL, beginning};

use super::{BudgetSnapshot, Frame, Report, Stack};

/// How many budgets and call sites the first try keeps.
const MOST_ROWS: usize = 2000;
const MOST_STACKS: usize = 32;
const MOST_FRAMES: usize = 32;

impl Report {
    /// A new report as JSON, with as many of the largest budgets and call sites as fit in
    /// `most_bytes`. It names `next_offender` among the offenders.
    pub(crate) fn take_as_json_within(most_bytes: usize, next_offender: Option<String>) -> String {
        let (mut report, mut rows) = (Self::of_largest(MOST_ROWS), MOST_ROWS);
        report.offenders.extend(next_offender);
        loop {
            report.keep_largest(rows);
            let json = report.to_json();
            if json.len() <= most_bytes || rows == 1 {
                return json;
            }
            rows /= 2;
        }
    }

    fn keep_largest(&mut self, rows: usize) {
        // A parent has at least its child's bytes and comes before the child, and the sort is
        // stable. So no kept budget loses its parent.
        let bytes = |budget: &BudgetSnapshot| {
            budget.accounts.iter().map(|it| u128::from(it.usage.used_bytes())).sum::<u128>()
        };
        let mut budgets: Vec<_> = self.snapshot.budgets.drain(..).enumerate().collect();
        budgets.sort_by_key(|(_, budget)| Reverse(bytes(budget)));
        self.snapshot.omitted_budgets += budgets.len().saturating_sub(rows) as u64;
        budgets.truncate(rows);
        budgets.sort_unstable_by_key(|&(place, _)| place);
        self.snapshot.budgets.extend(budgets.into_iter().map(|(_, budget)| budget));
        for budget in self.snapshot.budgets.iter_mut().filter(|it| it.name.len() > LONGEST_LABEL) {
            budget.name = Arc::from(beginning(&budget.name, LONGEST_LABEL));
        }

        self.activity.routes.truncate(rows);
        self.snapshot.call_sites.truncate(rows);
        for stacks in self.snapshot.call_sites.iter_mut().map(|site| &mut site.stacks) {
            stacks.iter_mut().for_each(|stack| stack.frames.truncate(MOST_FRAMES));
            if stacks.len() > MOST_STACKS {
                let rest = stacks.split_off(MOST_STACKS - 1);
                let [bytes, count] =
                    [Stack::bytes, Stack::count].map(|of| rest.iter().map(of).sum());
                let frames = vec![Frame::named("(other stacks)")];
                stacks.push(Stack { bytes, count, frames, context: <_>::default() });
            }
        }
    }
}
