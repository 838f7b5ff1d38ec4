//! One consumer of a query, and the room that it must leave so that it can still spill.

use std::collections::BTreeMap;

use datafusion_execution::memory_pool::MemoryConsumer;
use natptr::Budget;

use crate::charges::Charges;

/// The memory of an open spill file that DataFusion does not declare: a chunk of 128 KiB, and
/// tokio's copy of that chunk.
const FILE_BUFFERS: i128 = 256 << 10;

/// A query's consumers by their ids. A later consumer has a higher id.
pub(crate) type Consumers = BTreeMap<usize, Consumer>;

#[derive(Debug)]
pub(crate) struct Consumer {
    pub(crate) budget: Budget,
    pub(crate) charges: Charges,
    declared: i128,
    /// How often the consumer has grown since it last shrank.
    growths: i128,
    role: Role,
}

/// What a consumer does when it is refused.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Fails,
    Spills,
    /// The merge of a sort. DataFusion does not mark it as able to spill, and while it merges the
    /// sorter's batches, a refusal fails the query. Once the sorter is gone, the merge reads spill
    /// files, and opens more of them until it is refused. Unless it is refused early, it takes the
    /// whole budget.
    Merges {
        sorter: usize,
    },
}

impl Role {
    fn of(consumer: &MemoryConsumer, others: &Consumers) -> Self {
        if consumer.can_spill() {
            return Self::Spills;
        }
        // A sort registers its sorter and then its merge, and both names end in the partition.
        let sorter = consumer.name().strip_prefix("ExternalSorterMerge").and_then(|partition| {
            others.range(..consumer.id()).rfind(|(_, other)| {
                other.budget.name().strip_prefix("ExternalSorter") == Some(partition)
            })
        });
        sorter.map_or(Self::Fails, |(&sorter, _)| Self::Merges { sorter })
    }
}

impl Consumer {
    pub(crate) fn new(consumer: &MemoryConsumer, query: &Budget, others: &Consumers) -> Self {
        Self {
            budget: query.child(consumer.name()),
            charges: Charges::default(),
            declared: 0,
            growths: 0,
            role: Role::of(consumer, others),
        }
    }

    pub(crate) fn declared(&self) -> i128 {
        self.declared
    }

    pub(crate) fn declare(&mut self, change: i128) {
        self.declared += change;
        self.growths = if change < 0 { 0 } else { self.growths + change.signum() };
    }

    pub(crate) fn unreserved(&self) -> i128 {
        self.declared - self.charges.bytes()
    }

    /// The room that must remain in the budget after one of this consumer's reservations, now of
    /// `size` bytes, has grown by `bytes`. `None` if a refusal would fail the query. `all` includes
    /// this consumer.
    pub(crate) fn headroom(&self, size: i128, bytes: i128, all: &Consumers) -> Option<i128> {
        let grown = self.declared + bytes;
        match self.role {
            // Only the reservation with most of the consumer's bytes has something to spill.
            // Spilling copies those bytes, and all consumers may spill at once, so there must be
            // room for a copy of each. No other consumer counts for more than this one's new size,
            // so that the largest is refused first.
            Role::Spills if 2 * size > self.declared => {
                let spillers = all.values().filter(|other| other.role == Role::Spills);
                Some(bytes + spillers.map(|other| other.declared.min(grown)).sum::<i128>())
            }
            // A merge grows once for each file, and needs at least two files. It keeps its memory
            // until the query has read its output, so it leaves as much room as it takes for each
            // of the query's merges.
            Role::Merges { sorter } if self.growths >= 2 && !all.contains_key(&sorter) => {
                let merges = all.values().filter(|other| matches!(other.role, Role::Merges { .. }));
                Some((grown + (self.growths + 1) * FILE_BUFFERS) * merges.count() as i128)
            }
            _ => None,
        }
    }
}
