//! A publisher's replica of the filter of one subscription that has a trigger.
//!
//! The replica is the filter that the subscriber last sent, with this publisher's unacknowledged
//! trigger edits applied again on top. So an edit is never lost and never applied twice.
//!
//! While a tree is repaired, the subscription's rules may vanish for a time, or an older version
//! may be listed beside the newest. The replica outlasts the first, and rejects nothing during the
//! second, since a header does not say which version it is.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use rootcast_filter::{Truth, decode_value};

use super::{
    code::{CodeRegistry, SharedFilter, TriggerCode, TriggerRun},
    evaluator::{Clause, Clauses, FilterBase, FilterInput},
    wire::{CustomFilterSpec, TriggerEdit, TriggerHeader},
};
use crate::{Constraint, Incarnation, NodeId, OpaqueRuleId, Pattern};

/// Past this many unacknowledged edits the oldest is evicted, and the replica rejects nothing.
const MAX_UNACKED: usize = 1024;

enum ReplicaChange {
    Value(Clause, bool),
    Update(Vec<u8>),
}

#[derive(Default)]
pub(super) struct FilterReplica<C> {
    /// All of the subscription's opaque rules at this node.
    pub(super) rules: BTreeSet<OpaqueRuleId>,
    /// The trigger headers among those rules: one for each pattern and version.
    pub(super) headers: BTreeMap<OpaqueRuleId, TriggerHeader>,
    /// Whether `headers` are of several versions.
    is_ambiguous: bool,
    /// The header that `base` was built from.
    header: Option<TriggerHeader>,
    /// `None` if this node cannot run the trigger.
    trigger: Option<TriggerCode<C>>,
    /// `None` if the filter is a custom one that this node cannot run.
    base: Option<FilterBase<C>>,
    /// The clauses that the subscriber has sent, each with the number of its opaque rules.
    subscriber_clauses: HashMap<Clause, usize>,
    /// For each clause with unacknowledged edits: whether the latest leaves it present, and how
    /// many edits there are.
    edited: HashMap<Clause, (bool, usize)>,
    clauses: Clauses,
    /// The unacknowledged edits, oldest first, each with the number of its trigger result.
    unacked: VecDeque<(u64, ReplicaChange)>,
    /// The replica rejects nothing until the subscriber acknowledges this trigger result, because
    /// edits up to it were evicted, or may never arrive.
    doubted_until: Option<u64>,
}

impl<C: 'static> FilterReplica<C> {
    /// Takes up the version in `headers`, once they agree on it.
    pub(super) fn adopt_header(
        &mut self,
        me: (NodeId, Incarnation),
        registry: &dyn CodeRegistry<C>,
    ) {
        let Some(header) = self.headers.values().next() else { return };
        self.is_ambiguous = self.headers.values().any(|other| other != header);
        match &self.header {
            Some(current) if current == header || self.is_ambiguous => return,
            Some(_) => {}
            None => self.trigger = registry.trigger(&header.trigger),
        }
        let header = header.clone();
        let acked = header.applied.iter().find(|id| id.publisher == me).map(|id| id.number);
        while self.unacked.front().is_some_and(|(number, _)| Some(*number) <= acked) {
            self.drop_oldest();
        }
        self.doubted_until.take_if(|number| Some(*number) <= acked);

        let topics = header.topics.iter().filter_map(|text| Pattern::new(text).ok()).collect();
        let custom =
            header.custom.as_ref().map(|spec| build_filter(registry, spec).ok_or(())).transpose();
        self.base =
            custom.ok().map(|custom| FilterBase { passes_all: header.passes_all, topics, custom });
        self.header = Some(header);
        self.unacked.iter().for_each(|(_, change)| change.apply_to(&mut self.base));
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

    /// Whether the subscriber may want what [`matches`](Self::matches) rejects.
    pub(super) fn may_be_incomplete(&self) -> bool {
        self.base.is_none() || self.doubted_until.is_some() || self.is_ambiguous
    }

    pub(super) fn matches(&self, input: &FilterInput<'_, C>) -> bool {
        let truth = self.base.as_ref().map(|base| base.evaluate(&self.clauses, input));
        truth == Some(Truth::True)
    }

    pub(super) fn has_trigger(&self) -> bool {
        self.trigger.is_some()
    }

    /// The subscriber is out of touch, so it may get a gap in place of the unacknowledged edits.
    /// Returns whether there are any.
    pub(super) fn doubt_unacked_edits(&mut self) -> bool {
        self.doubted_until = self.unacked.back().map(|(number, _)| *number);
        self.doubted_until.is_some()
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
            if self.unacked.len() == MAX_UNACKED {
                self.doubted_until = self.doubted_until.max(self.drop_oldest());
            }
            change.apply_to(&mut self.base);
            if let ReplicaChange::Value(clause, is_present) = &change {
                let entry = self.edited.entry(clause.clone()).or_default();
                *entry = (*is_present, entry.1 + 1);
                self.refresh(clause);
            }
            self.unacked.push_back((number, change));
        }
    }

    /// Whether `edited` agrees with the unacknowledged edits, and `subscriber_clauses` with `rules`.
    pub(super) fn is_consistent(&self) -> bool {
        let mut edited = HashMap::<_, (bool, usize)>::new();
        for (_, change) in &self.unacked {
            if let ReplicaChange::Value(clause, is_present) = change {
                let entry = edited.entry(clause.clone()).or_default();
                *entry = (*is_present, entry.1 + 1);
            }
        }
        let clause_rules: usize = self.subscriber_clauses.values().sum();
        edited == self.edited && clause_rules + self.headers.len() == self.rules.len()
    }

    fn drop_oldest(&mut self) -> Option<u64> {
        let (number, change) = self.unacked.pop_front()?;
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
