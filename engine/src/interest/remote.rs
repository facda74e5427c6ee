//! A summary of the interest that this node has received, over all the trees that it advertises in.

use std::collections::{BTreeMap, VecDeque};

use rootcast_base::{Time, invariant_eq};
use rootcast_filter::Pattern;
use rootcast_reliability::{MessageNumber, publisher::SettledReceipt};

use super::{
    counts::count,
    entry::{InterestEntry, InterestSpec, SubscriptionAddress},
    opaque::{OpaqueRule, OpaqueRules},
};
use crate::message::{FilterVerdicts, OpaqueRuleId};

/// How many patterns of removed filters are remembered.
const MAX_DEPARTED: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct RemoteInterest {
    counts: EntryCounts,
    /// How many trees may have workers that are not counted.
    trees_in_doubt: usize,
    /// Counts the changes to what is known of any tree's workers.
    workers_version: u64,
    /// Counts the changes to any tree's streams, and the times that a list of them was invalidated.
    streams_version: u64,
    /// The patterns of the most recently removed filters, with the times of removal, oldest first.
    departed: VecDeque<(Time, Pattern)>,
    opaque_rules: OpaqueRules,
    /// The opaque rules' verdicts on those of this node's messages that have no receipt yet.
    verdicts: BTreeMap<MessageNumber, FilterVerdicts>,
}

#[derive(Debug, Default, PartialEq)]
struct EntryCounts {
    /// How many entries are neither for everything nor a stream's, and how many belong to workers.
    filtered: usize,
    workers: usize,
    /// How many entries each named subscription has.
    addresses: BTreeMap<SubscriptionAddress, usize>,
}

impl EntryCounts {
    fn set(&mut self, entry: &InterestEntry, is_in: bool) {
        let step = |total: &mut usize| *total = if is_in { *total + 1 } else { *total - 1 };
        let is_stream = matches!(entry, InterestEntry::Matching(it) if it.role.stream().is_some());
        if *entry != InterestEntry::Everything && !is_stream {
            step(&mut self.filtered);
        }
        let InterestEntry::Matching(spec) = entry else { return };
        if spec.role.works() {
            step(&mut self.workers);
        }
        if let Some(address) = &spec.address {
            count(&mut self.addresses, address, is_in);
        }
    }
}

impl RemoteInterest {
    /// Counts an entry that was added to a tree's aggregated interest (`true`), or removed from it.
    pub(super) fn set(&mut self, entry: &InterestEntry, is_in: bool, now: Time) {
        self.counts.set(entry, is_in);
        if matches!(entry, InterestEntry::Matching(spec) if spec.role.works()) {
            self.note_worker_change();
        }
        if let InterestEntry::Matching(spec) = entry
            && spec.is_filter()
            && !is_in
        {
            self.departed.retain(|(_, pattern)| *pattern != spec.pattern);
            self.departed.drain(..self.departed.len().saturating_sub(MAX_DEPARTED - 1));
            self.departed.push_back((now, spec.pattern.clone()));
        }
    }

    /// Counts a tree that may now hide workers (`true`), or no longer may.
    pub(super) fn set_in_doubt(&mut self, is_in_doubt: bool) {
        match is_in_doubt {
            true => self.trees_in_doubt += 1,
            false => self.trees_in_doubt -= 1,
        }
    }

    pub(super) fn note_worker_change(&mut self) {
        self.workers_version += 1;
    }

    /// A number that changes whenever a message may have other workers, or none.
    pub fn workers_version(&self) -> u64 {
        self.workers_version
    }

    pub fn note_stream_change(&mut self) {
        self.streams_version += 1;
    }

    /// A number that changes whenever a topic whose streams were known may have others.
    #[inline]
    pub fn streams_version(&self) -> u64 {
        self.streams_version
    }

    /// Whether any tree that this node advertises in has a worker, or a lingering group.
    pub fn has_workers(&self) -> bool {
        self.counts.workers > 0
    }

    /// Whether any has one, or may have one that this node does not know.
    pub fn may_have_workers(&self) -> bool {
        self.counts.workers + self.trees_in_doubt > 0
    }

    /// Whether a delayed ack would delay a delivery. That is so if there is a worker, which gets a
    /// message only once the message's acks are in.
    pub fn needs_prompt_acks(&self) -> bool {
        self.has_workers()
    }

    /// Whether any filter may have rejected a message that was published at `time`.
    pub fn had_filters(&self, time: Time) -> bool {
        self.counts.filtered > 0 || self.departed_since(time).next().is_some()
    }

    /// The patterns of the filters that were removed after `time`.
    pub fn departed_since(&self, time: Time) -> impl Iterator<Item = &Pattern> {
        self.departed.iter().rev().take_while(move |(at, _)| time < *at).map(|(_, it)| it)
    }

    pub fn knows(&self, address: SubscriptionAddress) -> bool {
        self.counts.addresses.contains_key(&address)
    }

    pub fn track_opaque_rules(&mut self) {
        self.opaque_rules.are_tracked = true;
    }

    pub(super) fn add_opaque_rule(&mut self, spec: &InterestSpec) -> Option<OpaqueRuleId> {
        self.opaque_rules.add(spec)
    }

    pub(super) fn remove_opaque_rule(&mut self, id: OpaqueRuleId) {
        self.opaque_rules.remove(id);
    }

    pub fn poll_opaque_rule(&mut self) -> Option<(OpaqueRuleId, Option<OpaqueRule>)> {
        self.opaque_rules.poll()
    }

    pub fn verdicts(&self, number: MessageNumber) -> Option<&FilterVerdicts> {
        self.verdicts.get(&number)
    }

    pub fn keep_verdicts(&mut self, number: MessageNumber, verdicts: &FilterVerdicts) {
        self.verdicts.insert(number, verdicts.clone());
    }

    pub fn forget_verdicts(&mut self, receipt: &SettledReceipt) {
        if !self.verdicts.is_empty() {
            receipt.numbers().for_each(|number| drop(self.verdicts.remove(&number)));
        }
    }

    /// Compares the counts with the trees' `entries`, and with how many trees are `in_doubt`.
    pub(super) fn check_invariants<'a>(
        &self,
        entries: impl Iterator<Item = &'a InterestEntry>,
        in_doubt: usize,
    ) -> Result<(), String> {
        let mut counts = EntryCounts::default();
        entries.for_each(|entry| counts.set(entry, true));
        invariant_eq!(self.counts, counts);
        invariant_eq!(self.trees_in_doubt, in_doubt);
        Ok(())
    }
}
