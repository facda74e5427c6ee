//! The subscriber's side: what a live filter consists of, and how an edit changes it.
//!
//! An edit is made in place and undone if any of it fails, so its cost depends on the size of the
//! edit and not on that of the filter.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_filter::{ConstraintError, Truth, Value, ValueError, decode_value};

use super::{
    code::SharedFilter,
    encoder::{FilterEncoder, PredicateDiff, TriggerState},
    evaluator::{Clause, Clauses, FilterBase, FilterInput},
    wire::{NamedParameters, TriggerEdit, TriggerResult, TriggerResultId},
};
use crate::{Constraint, MessageId, Pattern, Predicate, Refusal, Rule, Settings, TopicError};

/// One step of an edit. Constraints are numbered from 1, in the order in which they were added.
#[derive(Clone, Debug)]
pub enum EditStep {
    /// Adds a constraint.
    Add(String),
    /// Gives a constraint another text.
    Modify(u64, String),
    /// Removes a constraint.
    Remove(u64),
    /// Removes all constraints and values.
    RemoveAll,
    /// Changes the values of a field.
    Values(ValuesOp, String, Vec<Value>),
    /// Replaces the topics that the filter cares about.
    Topics(Vec<String>),
    /// An encoded update of the custom filter, or why it could not be encoded.
    Update(Result<Vec<u8>, ValueError>),
}

/// What [`EditStep::Values`] does with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValuesOp {
    /// Adds them.
    Add,
    /// Removes them.
    Remove,
    /// Replaces the field's values with them.
    Set,
}

/// Why an edit changed nothing.
#[derive(Debug)]
pub enum EditError {
    /// A constraint, a field or a value is malformed.
    Constraint(ConstraintError),
    /// A pattern is malformed.
    Topic(TopicError),
    /// The filter has no constraint with this number.
    NoSuchConstraint(u64),
    /// A custom filter was given constraints, values or topics.
    BesideCustomFilter,
    /// An update was refused, or a rule is too large, for this reason.
    Invalid(String),
    /// The engine refused the changed predicates.
    Refused(Refusal),
}

/// Where a clause is kept.
#[derive(Clone)]
enum ClauseKey {
    Constraint(u64),
    Value(String, Value),
}

/// The filter of one subscription or responder.
#[derive(Default)]
pub struct FilterDefinition<C> {
    base: FilterBase<C>,
    constraints: BTreeMap<u64, Constraint>,
    values: BTreeMap<String, BTreeMap<Value, Constraint>>,
    last_id: u64,
    trigger_state: Option<TriggerState>,
    /// With a trigger the engine cannot see the clauses, so they are counted and indexed here.
    counts: BTreeMap<Clause, usize>,
    clauses: Clauses,
}

/// An edit that is under way: how to undo it, and its net effect.
#[derive(Default)]
struct EditLog {
    undo: Vec<(ClauseKey, Option<Constraint>)>,
    net: BTreeMap<Clause, isize>,
    added: Vec<u64>,
}

impl<C: Clone + Default + 'static> FilterDefinition<C> {
    /// A filter that passes everything, or what `custom` passes, with `first` applied to it.
    pub fn new(
        custom: Option<SharedFilter<C>>,
        trigger: Option<NamedParameters>,
        session: u64,
        first: Vec<EditStep>,
        settings: &Settings,
    ) -> Result<Self, EditError> {
        let base = FilterBase { passes_all: custom.is_none(), topics: Vec::new(), custom };
        let trigger_state = trigger.map(|trigger| TriggerState::new(trigger, session));
        let mut definition = Self { base, trigger_state, ..Self::default() };
        definition.edit(first, settings, |_, _| Ok(()))?;
        Ok(definition)
    }

    /// The constraints, by their numbers.
    pub fn constraints(&self) -> &BTreeMap<u64, Constraint> {
        &self.constraints
    }

    /// The values of a field, in ascending order.
    pub fn values(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.values.get(field).into_iter().flat_map(BTreeMap::keys)
    }

    /// The topics that the filter cares about, sorted. An empty list means all topics.
    pub fn topics(&self) -> &[Pattern] {
        self.base.topics()
    }

    /// The custom filter.
    pub fn custom(&self) -> Option<&SharedFilter<C>> {
        self.base.custom.as_ref()
    }

    /// Whether the engine cannot evaluate the filter, so that the reader must. This never changes.
    pub fn is_opaque(&self) -> bool {
        self.trigger_state.is_some() || self.base.custom.is_some()
    }

    /// Evaluates an opaque filter on a message that no [`TriggerResult`] admits.
    pub fn evaluate(&self, input: &FilterInput<'_, C>) -> Truth {
        self.base.evaluate(&self.clauses, input)
    }

    /// The whole filter, encoded as predicates for the engine.
    pub fn predicates(&self) -> Vec<Predicate> {
        let (encoder, mut all) = (self.encoder(), PredicateDiff::default());
        encoder.base_rule().into_iter().for_each(|rule| encoder.count(&mut all, rule, 1));
        self.all_clauses().for_each(|clause| encoder.count_clause(&mut all, &clause, 1));
        all.split().0
    }

    /// Applies all of `steps` or none, and returns the numbers of the constraints that they added.
    /// `commit` gives the engine the predicates to add and those to remove, and may refuse them.
    pub fn edit(
        &mut self,
        steps: Vec<EditStep>,
        settings: &Settings,
        commit: impl FnOnce(Vec<Predicate>, Vec<Predicate>) -> Result<(), Refusal>,
    ) -> Result<Vec<u64>, EditError> {
        self.apply(steps, None, settings, commit)
    }

    /// As [`edit`](Self::edit), for the edits in a message that is being read. The result is
    /// acknowledged even if they are refused, which removes them from the publisher's replica.
    pub fn apply_trigger_result(
        &mut self,
        message: MessageId,
        result: TriggerResult,
        settings: &Settings,
        mut commit: impl FnMut(Vec<Predicate>, Vec<Predicate>) -> Result<(), Refusal>,
    ) -> Result<(), EditError> {
        let publisher = (message.publisher, message.incarnation);
        let id = TriggerResultId { publisher, number: result.number };
        let is_ack_due = !result.admits_message()
            && self.trigger_state.as_ref().is_some_and(|state| !state.has_acknowledged(id));
        if result.edits.is_empty() && !is_ack_due {
            return Ok(());
        }
        let steps = result.edits.into_iter().filter_map(|edit| match edit {
            TriggerEdit::Update(update) => Some(EditStep::Update(Ok(update))),
            TriggerEdit::Value { field, value, is_present } => {
                let op = if is_present { ValuesOp::Add } else { ValuesOp::Remove };
                Some(EditStep::Values(op, field, vec![decode_value(&value)?]))
            }
        });
        let applied = self.apply(steps.collect(), Some(id), settings, &mut commit);
        applied.map(drop).inspect_err(|_| _ = self.apply(Vec::new(), Some(id), settings, commit))
    }

    /// Checks that the counts agree with the constraints and values.
    pub fn check_invariants(&self) -> Result<(), String> {
        let mut counts = BTreeMap::new();
        for clause in self.all_clauses().filter(|_| self.trigger_state.is_some()) {
            *counts.entry(clause).or_default() += 1;
        }
        (counts == self.counts).then_some(()).ok_or("a filter's clause counts are wrong".into())
    }

    fn apply(
        &mut self,
        steps: Vec<EditStep>,
        result_id: Option<TriggerResultId>,
        settings: &Settings,
        commit: impl FnOnce(Vec<Predicate>, Vec<Predicate>) -> Result<(), Refusal>,
    ) -> Result<Vec<u64>, EditError> {
        let (base, trigger_state) = (self.base.clone(), self.trigger_state.clone());
        if let Some((trigger_state, result_id)) = self.trigger_state.as_mut().zip(result_id) {
            trigger_state.acknowledge(result_id);
        }
        let mut log = EditLog::default();
        let before = FilterEncoder { base: &base, trigger_state: trigger_state.as_ref() };
        let outcome = (steps.into_iter())
            .try_for_each(|step| self.apply_step(step, settings, &mut log))
            .and_then(|()| {
                self.advance_version(&before);
                self.diff(before, &log)
            })
            .map(PredicateDiff::split)
            .and_then(|(add, remove)| commit(add, remove).map_err(EditError::Refused));
        if let Err(error) = outcome {
            (self.base, self.trigger_state) = (base, trigger_state);
            log.undo.into_iter().rev().for_each(|(key, old)| drop(self.swap(&key, old)));
            return Err(error);
        }
        if self.trigger_state.is_some() {
            log.net.into_iter().for_each(|(clause, change)| self.recount(clause, change));
        }
        Ok(log.added)
    }

    fn apply_step(
        &mut self,
        step: EditStep,
        settings: &Settings,
        log: &mut EditLog,
    ) -> Result<(), EditError> {
        let parse = |text: &str| Constraint::parse(text).map_err(EditError::Constraint);
        match (step, &mut self.base.custom) {
            (EditStep::Update(update), Some(custom)) => {
                let update = update.map_err(|error| EditError::Invalid(error.to_string()))?;
                *custom = custom.updated(&update).map_err(EditError::Invalid)?;
            }
            (EditStep::Update(_), None) => {
                return Err(EditError::Invalid("only a custom filter takes updates".into()));
            }
            (_, Some(_)) => return Err(EditError::BesideCustomFilter),
            (EditStep::Topics(texts), None) => {
                let topics =
                    texts.iter().map(|text| settings.pattern(text).map_err(EditError::Topic));
                self.base.topics = Vec::from_iter(topics.collect::<Result<BTreeSet<_>, _>>()?);
                return Ok(());
            }
            (EditStep::Add(text), None) => {
                self.last_id += 1;
                self.put(ClauseKey::Constraint(self.last_id), Some(parse(&text)?), log);
                log.added.push(self.last_id);
            }
            (EditStep::Modify(id, text), None) => self.put(self.key(id)?, Some(parse(&text)?), log),
            (EditStep::Remove(id), None) => self.put(self.key(id)?, None, log),
            (EditStep::RemoveAll, None) => {
                let ids = self.constraints.keys().map(|id| ClauseKey::Constraint(*id));
                let values = self.values.keys().flat_map(|field| self.keys_of(field));
                let keys = Vec::from_iter(ids.chain(values));
                keys.into_iter().for_each(|key| self.put(key, None, log));
            }
            (EditStep::Values(op, field, values), None) => {
                self.change_values(op, &field, values, log)?;
            }
        }
        self.base.passes_all = false;
        Ok(())
    }

    fn change_values(
        &mut self,
        op: ValuesOp,
        field: &str,
        values: Vec<Value>,
        log: &mut EditLog,
    ) -> Result<(), EditError> {
        let equals = |value: &_| Constraint::equals(field, value).map_err(EditError::Constraint);
        // A bad field is an error even with no values.
        equals(&Value::Null)?;
        if op == ValuesOp::Set {
            let keys = Vec::from_iter(self.keys_of(field));
            keys.into_iter().for_each(|key| self.put(key, None, log));
        }
        for value in values {
            let constraint = Some(equals(&value)?).filter(|_| op != ValuesOp::Remove);
            self.put(ClauseKey::Value(field.into(), value), constraint, log);
        }
        Ok(())
    }

    fn key(&self, id: u64) -> Result<ClauseKey, EditError> {
        let known = self.constraints.contains_key(&id).then_some(ClauseKey::Constraint(id));
        known.ok_or(EditError::NoSuchConstraint(id))
    }

    fn keys_of(&self, field: &str) -> impl Iterator<Item = ClauseKey> {
        self.values(field).map(move |value| ClauseKey::Value(field.into(), value.clone()))
    }

    fn put(&mut self, key: ClauseKey, new: Option<Constraint>, log: &mut EditLog) {
        let (old, is_value) = (self.swap(&key, new.clone()), matches!(key, ClauseKey::Value(..)));
        for (constraint, change) in [(old.clone(), -1), (new, 1)] {
            if let Some(constraint) = constraint {
                *log.net.entry(Clause { constraint, is_value }).or_default() += change;
            }
        }
        log.undo.push((key, old));
    }

    fn swap(&mut self, key: &ClauseKey, new: Option<Constraint>) -> Option<Constraint> {
        match (key, new) {
            (ClauseKey::Constraint(id), Some(new)) => self.constraints.insert(*id, new),
            (ClauseKey::Constraint(id), None) => self.constraints.remove(id),
            (ClauseKey::Value(field, value), Some(new)) => {
                self.values.entry(field.clone()).or_default().insert(value.clone(), new)
            }
            (ClauseKey::Value(field, value), None) => {
                let values = self.values.get_mut(field)?;
                let old = values.remove(value);
                if values.is_empty() {
                    self.values.remove(field);
                }
                old
            }
        }
    }

    /// An edit that changes only clauses leaves the version, so that the header is not sent again.
    fn advance_version(&mut self, before: &FilterEncoder<'_, C>) {
        if self.trigger_state.is_some() && before.base_rule() != self.encoder().base_rule() {
            self.trigger_state.iter_mut().for_each(|state| state.version += 1);
        }
    }

    fn diff(
        &self,
        before: FilterEncoder<'_, C>,
        log: &EditLog,
    ) -> Result<PredicateDiff, EditError> {
        let (after, mut diff) = (self.encoder(), PredicateDiff::default());
        let new_rule = after.base_rule();
        if matches!(&new_rule, Some(Rule::Opaque(bytes)) if bytes.len() > Rule::MAX_OPAQUE) {
            let limit = Rule::MAX_OPAQUE >> 10;
            let reason = format!("a trigger and a custom filter may take {limit} KiB together");
            return Err(EditError::Invalid(reason));
        }
        before.base_rule().into_iter().for_each(|rule| before.count(&mut diff, rule, -1));
        new_rule.into_iter().for_each(|rule| after.count(&mut diff, rule, 1));
        for (clause, change) in &log.net {
            before.count_clause(&mut diff, clause, *change);
        }
        if before.base.topics != after.base.topics {
            for clause in self.all_clauses() {
                before.count_clause(&mut diff, &clause, -1);
                after.count_clause(&mut diff, &clause, 1);
            }
        }
        Ok(diff)
    }

    fn encoder(&self) -> FilterEncoder<'_, C> {
        FilterEncoder { base: &self.base, trigger_state: self.trigger_state.as_ref() }
    }

    fn all_clauses(&self) -> impl Iterator<Item = Clause> {
        let constraints = self.constraints.values().map(|constraint| (constraint, false));
        let values = self.values.values().flat_map(BTreeMap::values).map(|value| (value, true));
        let clause = |(it, is_value): (&Constraint, _)| Clause { constraint: it.clone(), is_value };
        constraints.chain(values).map(clause)
    }

    fn recount(&mut self, clause: Clause, change: isize) {
        let count = self.counts.remove(&clause).unwrap_or(0).saturating_add_signed(change);
        self.clauses.set(&clause, count > 0);
        if count > 0 {
            self.counts.insert(clause, count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{EditStep::*, *};

    fn values(op: ValuesOp, values: impl IntoIterator<Item = i64>) -> EditStep {
        Values(op, "body.n".into(), values.into_iter().map(Value::from).collect())
    }

    fn filter(trigger: Option<NamedParameters>, first: Vec<EditStep>) -> FilterDefinition<()> {
        FilterDefinition::new(None, trigger, 0, first, &Settings::lan()).unwrap()
    }

    /// Applies the edit and checks that the diff turns the old predicates into the new ones.
    /// Returns the size of the diff.
    fn sent(definition: &mut FilterDefinition<()>, steps: Vec<EditStep>) -> usize {
        let (mut predicates, mut count) = (definition.predicates(), 0);
        let commit = |add: Vec<_>, remove: Vec<_>| {
            count = add.len() + remove.len();
            for predicate in remove {
                predicates.remove(predicates.iter().position(|it| *it == predicate).unwrap());
            }
            predicates.extend(add);
            Ok(())
        };
        definition.edit(steps, &Settings::lan(), commit).unwrap();
        predicates.sort();
        assert_eq!((predicates, Ok(())), (definition.predicates(), definition.check_invariants()));
        count
    }

    #[test]
    fn only_the_change_is_sent_with_or_without_a_trigger() {
        for trigger in [None, Some(NamedParameters { name: "t".into(), parameters: Vec::new() })] {
            let definition = &mut filter(trigger, vec![values(ValuesOp::Add, 0..1000)]);
            assert_eq!(sent(definition, vec![values(ValuesOp::Set, 1..1002)]), 3);
            assert_eq!(sent(definition, vec![values(ValuesOp::Add, [5])]), 0);
            assert_eq!(sent(definition, vec![values(ValuesOp::Remove, [5, -1])]), 1);
            sent(
                definition,
                vec![Add("body.n == 6".into()), Topics(vec!["a".into(), "b/*".into()])],
            );
            sent(definition, vec![Topics(vec!["a".into()]), RemoveAll, Add("true".into())]);
        }
    }

    #[test]
    fn an_edit_that_the_engine_refuses_is_undone() {
        let mut definition = filter(None, vec![Add("true".into()), values(ValuesOp::Add, [1])]);
        let before = definition.predicates();
        let steps = vec![RemoveAll, Topics(vec!["t".into()]), values(ValuesOp::Add, [2])];
        assert!(definition.edit(steps, &Settings::lan(), |_, _| Err(Refusal::Leaving)).is_err());
        assert_eq!(definition.predicates(), before);
    }
}
