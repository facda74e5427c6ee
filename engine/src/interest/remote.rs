//! A summary of the interest that this node has received, over all the trees that it advertises in.

use std::collections::{BTreeMap, VecDeque, btree_map};

use rootcast_base::Time;
use rootcast_filter::Pattern;
use rootcast_reliability::MessageNumber;

use super::{FilterVerdicts, InterestEntry, SubscriptionAddress, opaque::OpaqueRules};

/// How many patterns of removed filters are remembered.
const MAX_DEPARTED: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct RemoteInterest {
    /// How many entries are not for everything, and how many belong to workers.
    pub filtered: usize,
    pub workers: usize,
    /// How many trees may have workers that are not counted in `workers`, and whether one has
    /// ceased to be such a tree since the services last looked.
    pub unconfirmed_trees: usize,
    pub has_newly_confirmed: bool,
    addresses: BTreeMap<SubscriptionAddress, usize>,
    /// The patterns of the most recently removed filters, with the times of removal, oldest first.
    departed: VecDeque<(Time, Pattern)>,
    /// The verdicts on the messages that have no receipt yet.
    pub verdicts: BTreeMap<MessageNumber, FilterVerdicts>,
    pub opaque_rules: OpaqueRules,
}

impl RemoteInterest {
    /// Counts an entry that was added (`true`) or removed.
    pub fn count(&mut self, entry: &InterestEntry, has_come: bool, now: Time) {
        let step = |count: &mut usize| *count = if has_come { *count + 1 } else { *count - 1 };
        if *entry != InterestEntry::Everything {
            step(&mut self.filtered);
        }
        let InterestEntry::Matching(spec) = entry else { return };
        if spec.is_filter() && !has_come {
            self.departed.retain(|(_, pattern)| *pattern != spec.pattern);
            self.departed.drain(..self.departed.len().saturating_sub(MAX_DEPARTED - 1));
            self.departed.push_back((now, spec.pattern.clone()));
        }
        if spec.role.works() {
            step(&mut self.workers);
        }
        if let Some(address) = spec.address {
            step(self.addresses.entry(address).or_default());
            if let btree_map::Entry::Occupied(count) = self.addresses.entry(address)
                && *count.get() == 0
            {
                count.remove();
            }
        }
    }

    /// The patterns of the filters that were removed after `time`, and so may have rejected a
    /// message published then.
    pub fn departed_since(&self, time: Time) -> impl Iterator<Item = &Pattern> {
        self.departed.iter().rev().take_while(move |(at, _)| time < *at).map(|(_, it)| it)
    }

    pub fn knows(&self, address: SubscriptionAddress) -> bool {
        self.addresses.contains_key(&address)
    }
}
