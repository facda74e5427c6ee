//! A publisher's replica of the filter of one subscription that has a trigger.
//!
//! The replica is the filter that the subscriber last sent, with this publisher's unacknowledged
//! trigger edits applied again on top. So an edit is never lost and never applied twice.

use std::collections::{BTreeSet, HashMap, VecDeque};

use rootcast_filter::{Truth, decode_value};

use super::{
    code::{SharedFilter, TriggerCode, TriggerRun},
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
    /// How many of those rules are trigger headers: one for each pattern.
    pub(super) header_count: usize,
    header: Option<TriggerHeader>,
    /// `None` if this node cannot run the trigger.
    pub(super) trigger: Option<TriggerCode<C>>,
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
    /// The number of the last trigger result that was evicted unacknowledged. It is cleared when
    /// the subscriber acknowledges that number.
    last_evicted: Option<u64>,
}

impl<C: 'static> FilterReplica<C> {
    pub(super) fn set_header(
        &mut self,
        header: TriggerHeader,
        me: (NodeId, Incarnation),
        build_filter: impl FnOnce(&CustomFilterSpec) -> Option<SharedFilter<C>>,
    ) {
        if self.header.as_ref() == Some(&header) {
            return;
        }
        let acked = header.applied.iter().find(|id| id.publisher == me).map(|id| id.number);
        while self.unacked.front().is_some_and(|(number, _)| Some(*number) <= acked) {
            self.drop_oldest();
        }
        self.last_evicted.take_if(|number| Some(*number) <= acked);

        let topics = header.topics.iter().filter_map(|text| Pattern::new(text).ok()).collect();
        let custom = header.custom.as_ref().map(|spec| build_filter(spec).ok_or(())).transpose();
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
        self.base.is_none() || self.last_evicted.is_some()
    }

    pub(super) fn matches(&self, input: &FilterInput<'_, C>) -> bool {
        let truth = self.base.as_ref().map(|base| base.evaluate(&self.clauses, input));
        truth == Some(Truth::True)
    }

    pub(super) fn has_had_header(&self) -> bool {
        self.header.is_some()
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
                self.last_evicted = self.drop_oldest();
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
        edited == self.edited && clause_rules + self.header_count == self.rules.len()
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
    use crate::{
        Envelope,
        custom_filters::{NamedParameters, wire::TriggerResultId},
    };

    const ME: (NodeId, Incarnation) = (NodeId::new(1), Incarnation(1));

    fn receive_header(replica: &mut FilterReplica<()>, acked: u64) {
        let trigger = NamedParameters { name: "t".into(), parameters: Vec::new() };
        let (applied, topics) =
            (vec![TriggerResultId { publisher: ME, number: acked }], Vec::new());
        let header =
            TriggerHeader { trigger, session: 0, applied, passes_all: false, topics, custom: None };
        replica.set_header(header, ME, |_| None);
    }

    fn set(replica: &mut FilterReplica<()>, number: u64, subject: &str, is_present: bool) {
        let edit = TriggerEdit::value("subject", &subject.into(), is_present).unwrap();
        replica.apply_edits(number, vec![edit]);
    }

    fn passes(replica: &FilterReplica<()>, subject: &str) -> bool {
        let envelope = Envelope { subject: Some(subject.into()), ..Envelope::default() };
        replica.matches(&FilterInput::new("t", ME.0, &envelope, &[], &()))
    }

    #[test]
    fn a_trigger_edit_holds_until_it_is_acknowledged_and_then_the_subscribers_filter_does() {
        let replica = &mut FilterReplica::default();
        receive_header(replica, 0);
        set(replica, 1, "a", true);
        set(replica, 2, "b", true);
        set(replica, 3, "a", false);

        let constraint = Constraint::equals("subject", &"a".into()).unwrap();
        replica.change_clause_count(&Clause { constraint, is_value: true }, 1);
        receive_header(replica, 1);
        assert_eq!([passes(replica, "a"), passes(replica, "b")], [false, true]);

        receive_header(replica, 3);
        assert_eq!([passes(replica, "a"), passes(replica, "b")], [true, false]);
        assert!(replica.edited.is_empty());
    }

    #[test]
    fn a_replica_far_ahead_of_its_subscriber_stays_bounded_and_rejects_nothing() {
        let replica = &mut FilterReplica::default();
        receive_header(replica, 0);
        (1..=2000).for_each(|number| set(replica, number, &number.to_string(), true));
        assert_eq!((replica.edited.len(), replica.may_be_incomplete()), (MAX_UNACKED, true));
        receive_header(replica, 975);
        assert!(replica.may_be_incomplete());
        receive_header(replica, 976);
        assert!(!replica.may_be_incomplete());
    }
}
