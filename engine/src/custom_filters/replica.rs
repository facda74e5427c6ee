//! A publisher's replica of the filter of one subscription that has a trigger.
//!
//! The replica is the filter that the subscriber last sent, with this publisher's unacknowledged
//! trigger edits applied again on top. So an edit is never lost and never applied twice. That
//! filter decides whether the trigger runs.
//!
//! The subscriber may get a gap in place of an edit. So until an edit is acknowledged, what it
//! excludes is still sent, and the subscriber decides.
//!
//! While a tree is repaired, the subscription's rules may vanish for a time, or an older version
//! may be listed beside the newest. The edits outlast the first. During the second, which may last
//! the kill time, the replica follows the newest header. It rejects nothing meanwhile, since a
//! clause does not say which version it belongs to.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use rootcast_filter::{Truth, decode_value};

use super::{
    code::{CodeRegistry, SharedFilter, TriggerCode, TriggerRun},
    evaluator::{Clause, Clauses, FilterBase, FilterInput},
    wire::{CustomFilterSpec, TriggerEdit, TriggerHeader},
};
use crate::{Constraint, Incarnation, NodeId, OpaqueRuleId, Pattern};

/// Past this many unacknowledged edits the oldest is evicted, and the replica rejects nothing.
const MAX_UNACKED: usize = 1024;

/// Roughly the bytes that an edit takes in memory, besides its text.
const EDIT_OVERHEAD: usize = 512;

/// Unacknowledged edits, oldest first, each with the number of its trigger result.
#[derive(Default)]
pub(super) struct UnackedEdits(VecDeque<(u64, ReplicaChange)>);

enum ReplicaChange {
    Value(Clause, bool),
    Update(Vec<u8>),
}

#[derive(Default)]
pub(super) struct FilterReplica<C> {
    /// All of the subscription's opaque rules at this node.
    pub(super) rules: BTreeSet<OpaqueRuleId>,
    /// Each distinct trigger header among those rules, with its rules: one for each pattern.
    versions: Vec<(Arc<TriggerHeader>, BTreeSet<OpaqueRuleId>)>,
    /// The header that `base` was built from.
    header: Option<Arc<TriggerHeader>>,
    /// `None` if this node cannot run the trigger.
    trigger: Option<TriggerCode<C>>,
    /// `None` if the filter is a custom one that this node cannot run.
    base: Option<FilterBase<C>>,
    /// `base` without the unacknowledged edits.
    subscriber_base: Option<FilterBase<C>>,
    /// The clauses that the subscriber has sent, each with the number of its opaque rules.
    subscriber_clauses: HashMap<Clause, usize>,
    /// For each clause with unacknowledged edits: whether the latest leaves it present, and how
    /// many edits there are.
    edited: HashMap<Clause, (bool, usize)>,
    clauses: Clauses,
    /// The clauses that unacknowledged edits leave absent.
    removed: Clauses,
    unacked: UnackedEdits,
    /// The replica rejects nothing until the subscriber acknowledges this trigger result, because
    /// edits up to it were evicted, or may never arrive.
    doubted_until: Option<u64>,
}

impl<C: Clone + Default + 'static> FilterReplica<C> {
    /// A replica with no rules yet, which has these edits from an earlier one.
    pub(super) fn new(edits: UnackedEdits, doubted_until: Option<u64>) -> Self {
        let mut replica = Self { doubted_until, ..Self::default() };
        edits.0.into_iter().for_each(|(number, change)| replica.push(number, change));
        replica
    }

    pub(super) fn into_unacked_edits(self) -> UnackedEdits {
        self.unacked
    }

    pub(super) fn add_header(&mut self, id: OpaqueRuleId, header: TriggerHeader) {
        match self.versions.iter_mut().find(|(version, _)| **version == header) {
            Some((_, ids)) => _ = ids.insert(id),
            None => self.versions.push((header.into(), [id].into())),
        }
    }

    pub(super) fn remove_header(&mut self, id: OpaqueRuleId) {
        self.versions.retain_mut(|(_, ids)| {
            ids.remove(&id);
            !ids.is_empty()
        });
    }

    pub(super) fn has_header(&self) -> bool {
        !self.versions.is_empty()
    }

    /// Takes up the newest listed version of the header.
    pub(super) fn adopt_header(
        &mut self,
        me: (NodeId, Incarnation),
        registry: &dyn CodeRegistry<C>,
    ) {
        let listed = self.versions.iter().map(|(header, _)| header);
        let Some(header) = listed.max_by_key(|header| header.version).cloned() else { return };
        match self.header.replace(header.clone()) {
            Some(previous) if previous == header => return,
            Some(_) => {}
            None => self.trigger = registry.trigger(&header.trigger),
        }
        let acked = header.applied.iter().find(|id| id.publisher == me).map(|id| id.number);
        while self.unacked.0.front().is_some_and(|(number, _)| Some(*number) <= acked) {
            self.drop_oldest();
        }
        self.doubted_until.take_if(|number| Some(*number) <= acked);

        let topics = header.topics.iter().filter_map(|text| Pattern::new(text).ok()).collect();
        let custom =
            header.custom.as_ref().map(|spec| build_filter(registry, spec).ok_or(())).transpose();
        self.base =
            custom.ok().map(|custom| FilterBase { passes_all: header.passes_all, topics, custom });
        self.subscriber_base = self.base.clone();
        self.unacked.0.iter().for_each(|(_, change)| change.apply_to(&mut self.base));
    }

    pub(super) fn change_clause_count(&mut self, clause: &Clause, change: isize) {
        match self.subscriber_clauses.remove(clause).unwrap_or(0).saturating_add_signed(change) {
            0 => {}
            count => drop(self.subscriber_clauses.insert(clause.clone(), count)),
        }
        self.refresh(clause);
    }

    pub(super) fn session(&self) -> u64 {
        self.header.as_ref().map_or(0, |header| header.session)
    }

    /// Whether the subscriber may want a message that [`matches`](Self::matches) rejects.
    pub(super) fn may_want(&self, input: &FilterInput<'_, C>) -> bool {
        let Some(base) = &self.subscriber_base else { return true };
        // Of the subscriber's clauses, `matches` has tried all but those in `removed`.
        self.doubted_until.is_some()
            || self.versions.len() > 1
            || (!self.unacked.0.is_empty() && base.evaluate(&self.removed, input) == Truth::True)
    }

    /// The trigger result whose acknowledgement would bring the replica into step.
    pub(super) fn awaited_ack(&self) -> Option<u64> {
        self.unacked.last_number().max(self.doubted_until)
    }

    pub(super) fn matches(&self, input: &FilterInput<'_, C>) -> bool {
        let truth = self.base.as_ref().map(|base| base.evaluate(&self.clauses, input));
        truth == Some(Truth::True)
    }

    pub(super) fn has_trigger(&self) -> bool {
        self.trigger.is_some()
    }

    /// Runs the trigger. Its edits take effect only when they are [applied](Self::apply_edits).
    pub(super) fn fire<'a>(
        &self,
        topic: &'a str,
        subscriber: NodeId,
        content: &'a C,
    ) -> Option<TriggerRun<'a, C>> {
        let (trigger, custom) = (self.trigger.as_ref()?, self.base.as_ref()?.custom.clone());
        trigger(TriggerRun { topic, content, subscriber, custom, replacement: None, edits: vec![] })
    }

    /// Applies a trigger's edits, once the message that carries them has been published.
    pub(super) fn apply_edits(&mut self, number: u64, edits: Vec<TriggerEdit>) {
        for change in edits.into_iter().filter_map(ReplicaChange::new) {
            if self.unacked.0.len() == MAX_UNACKED {
                self.doubted_until = self.doubted_until.max(self.drop_oldest());
            }
            self.push(number, change);
        }
    }

    /// Whether `edited` agrees with the unacknowledged edits, and `subscriber_clauses` with `rules`.
    pub(super) fn is_consistent(&self) -> bool {
        let mut edited = HashMap::<_, (bool, usize)>::new();
        for (_, change) in &self.unacked.0 {
            if let ReplicaChange::Value(clause, is_present) = change {
                let entry = edited.entry(clause.clone()).or_default();
                *entry = (*is_present, entry.1 + 1);
            }
        }
        let clause_rules: usize = self.subscriber_clauses.values().sum();
        let header_rules: usize = self.versions.iter().map(|(_, ids)| ids.len()).sum();
        edited == self.edited && clause_rules + header_rules == self.rules.len()
    }

    fn push(&mut self, number: u64, change: ReplicaChange) {
        change.apply_to(&mut self.base);
        if let ReplicaChange::Value(clause, is_present) = &change {
            let entry = self.edited.entry(clause.clone()).or_default();
            *entry = (*is_present, entry.1 + 1);
            self.refresh(clause);
        }
        self.unacked.0.push_back((number, change));
    }

    fn drop_oldest(&mut self) -> Option<u64> {
        let (number, change) = self.unacked.0.pop_front()?;
        if let ReplicaChange::Value(clause, _) = change {
            match self.edited.get_mut(&clause) {
                Some((_, count @ 2..)) => *count -= 1,
                _ => drop(self.edited.remove(&clause)),
            }
            self.refresh(&clause);
        }
        Some(number)
    }

    fn refresh(&mut self, clause: &Clause) {
        let edited = self.edited.get(clause).map(|(is_present, _)| *is_present);
        self.clauses
            .set(clause, edited.unwrap_or_else(|| self.subscriber_clauses.contains_key(clause)));
        self.removed.set(clause, edited == Some(false));
    }
}

impl UnackedEdits {
    pub(super) fn last_number(&self) -> Option<u64> {
        self.0.back().map(|(number, _)| *number)
    }

    /// Frees the spare capacity, and returns roughly the bytes that are still held.
    pub(super) fn shrink(&mut self) -> usize {
        self.0.shrink_to_fit();
        let text = |change: &ReplicaChange| match change {
            // A constraint holds its value both as text and parsed.
            ReplicaChange::Value(clause, _) => 2 * clause.constraint.as_str().len(),
            ReplicaChange::Update(update) => update.capacity(),
        };
        self.0.iter().map(|(_, change)| EDIT_OVERHEAD + text(change)).sum()
    }
}

/// Builds a subscriber's custom filter, unless this node lacks it or has it with another grammar.
pub(super) fn build_filter<C: 'static>(
    registry: &dyn CodeRegistry<C>,
    spec: &CustomFilterSpec,
) -> Option<SharedFilter<C>> {
    registry.filter(&spec.named).filter(|filter| filter.grammar() == spec.grammar)
}

impl ReplicaChange {
    fn new(edit: TriggerEdit) -> Option<Self> {
        Some(match edit {
            TriggerEdit::Update(update) => Self::Update(update),
            TriggerEdit::Value { field, value, is_present } => {
                let constraint = Constraint::equals(&field, &decode_value(&value)?).ok()?;
                Self::Value(Clause { constraint, is_value: true }, is_present)
            }
        })
    }

    /// Changes the filter's base in the same way as the subscriber's edit will.
    fn apply_to<C: 'static>(&self, base: &mut Option<FilterBase<C>>) {
        let Some(base) = base else { return };
        match (self, &mut base.custom) {
            (Self::Update(update), Some(custom)) => {
                *custom = custom.updated(update).unwrap_or_else(|_| custom.clone());
            }
            _ => base.passes_all = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::custom_filters::NamedParameters;

    #[test]
    fn a_header_is_kept_once_for_all_patterns_until_its_last_rule_goes() {
        let header = |passes_all| TriggerHeader {
            trigger: NamedParameters { name: "t".into(), parameters: Vec::new() },
            session: 0,
            applied: Vec::new(),
            passes_all,
            topics: Vec::new(),
            custom: None,
            version: 0,
        };
        let mut replica = FilterReplica::<()>::default();
        (0..100).for_each(|id| replica.add_header(OpaqueRuleId(id), header(id < 50)));
        (0..49).for_each(|id| replica.remove_header(OpaqueRuleId(id)));
        assert_eq!(replica.versions.len(), 2);
        replica.remove_header(OpaqueRuleId(49));
        assert_eq!(replica.versions.len(), 1);
    }
}
