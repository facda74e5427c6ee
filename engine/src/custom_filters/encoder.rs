//! Encodes a filter for the engine, as a multiset of predicates. Only changes to that set are sent.

use std::{collections::BTreeMap, iter::repeat_n};

use super::{
    evaluator::{Clause, FilterBase},
    wire::{CustomFilterSpec, NamedParameters, OpaqueRuleBody, TriggerHeader, TriggerResultId},
};
use crate::{Predicate, Rule};

/// How many publishers' trigger results are acknowledged at once. A publisher sees its
/// acknowledgement long before this many others have evicted it.
const MAX_ACKED_PUBLISHERS: usize = 256;

/// What a subscription with a trigger tells publishers beside its filter.
#[derive(Clone)]
pub(super) struct TriggerState {
    trigger: NamedParameters,
    session: u64,
    /// As [`TriggerHeader::applied`]. The most recent is at the end.
    applied: Vec<TriggerResultId>,
    /// As [`TriggerHeader::version`].
    pub(super) version: u64,
}

impl TriggerState {
    pub(super) fn new(trigger: NamedParameters, session: u64) -> Self {
        Self { trigger, session, applied: Vec::new(), version: 0 }
    }

    pub(super) fn has_acknowledged(&self, id: TriggerResultId) -> bool {
        self.applied.iter().any(|held| held.publisher == id.publisher && held.number >= id.number)
    }

    pub(super) fn acknowledge(&mut self, result_id: TriggerResultId) {
        self.applied.retain(|held| held.publisher != result_id.publisher);
        if self.applied.len() == MAX_ACKED_PUBLISHERS {
            self.applied.remove(0);
        }
        self.applied.push(result_id);
    }
}

/// The change in the count of each predicate, which may be negative.
#[derive(Default)]
pub(super) struct PredicateDiff(BTreeMap<Predicate, isize>);

impl PredicateDiff {
    /// What to add, and what to remove.
    pub(super) fn split(self) -> (Vec<Predicate>, Vec<Predicate>) {
        let (mut add, mut remove) = (Vec::new(), Vec::new());
        for (predicate, change) in self.0 {
            let side = if change > 0 { &mut add } else { &mut remove };
            side.extend(repeat_n(predicate, change.unsigned_abs()));
        }
        (add, remove)
    }
}

/// Turns the parts of a filter into predicates.
pub(super) struct FilterEncoder<'a, C> {
    pub(super) base: &'a FilterBase<C>,
    pub(super) trigger_state: Option<&'a TriggerState>,
}

impl<C: 'static> FilterEncoder<'_, C> {
    /// The rule for all but the clauses. A plain filter that has clauses needs none.
    pub(super) fn base_rule(&self) -> Option<Rule> {
        let FilterBase { passes_all, ref topics, ref custom } = *self.base;
        let custom = custom.as_ref().map(|custom| CustomFilterSpec {
            named: custom.named().clone(),
            grammar: custom.grammar().into(),
        });
        match (self.trigger_state.cloned(), custom) {
            (Some(TriggerState { trigger, session, applied, version }), custom) => {
                let topics = topics.iter().map(|pattern| pattern.as_str().into()).collect();
                let header = TriggerHeader {
                    trigger,
                    session,
                    applied,
                    passes_all,
                    topics,
                    custom,
                    version,
                };
                Some(OpaqueRuleBody::TriggerHeader(header).rule())
            }
            (None, Some(custom)) => Some(OpaqueRuleBody::Custom(custom).rule()),
            (None, None) => passes_all.then_some(Rule::All),
        }
    }

    pub(super) fn count_clause(&self, into: &mut PredicateDiff, clause: &Clause, change: isize) {
        let Clause { constraint, is_value } = clause.clone();
        let rule = match self.trigger_state {
            Some(_) => OpaqueRuleBody::Clause { text: constraint.as_str().into(), is_value }.rule(),
            None => Rule::Constraint(constraint),
        };
        self.count(into, rule, change);
    }

    pub(super) fn count(&self, into: &mut PredicateDiff, rule: Rule, change: isize) {
        // A trigger may change the topics at the publisher, so the engine must not filter by them.
        let topics = if self.trigger_state.is_some() { &[] } else { self.base.topics() };
        for cares in topics.iter().cloned().map(Some).chain(topics.is_empty().then_some(None)) {
            *into.0.entry(Predicate { cares, rule: rule.clone() }).or_default() += change;
        }
    }
}
