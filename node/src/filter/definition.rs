//! What a live filter consists of, and how an edit changes it.
//!
//! An edit is made in place and undone if any of it fails, so its cost depends on the size of the
//! edit and not on that of the filter.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_engine::{Predicate, Settings};
use rootcast_filter::{Constraint, Truth};

use super::{
    Clause, Clauses, ConstraintId, Edit, FilterBase, FilterInput,
    edit::{EditAction, ValuesOp},
    encoder::{FilterEncoder, PredicateDiff, TriggerState},
};
use crate::{
    Error, Value,
    custom::{ErasedFilter, NamedParameters, TriggerResultId},
    topic::parse_pattern,
};

/// Where a clause is kept.
#[derive(Clone)]
enum ClauseKey {
    Constraint(ConstraintId),
    Value(String, Value),
}

#[derive(Default)]
pub(crate) struct FilterDefinition {
    pub(super) base: FilterBase,
    pub(super) constraints: BTreeMap<ConstraintId, Constraint>,
    pub(super) values: BTreeMap<String, BTreeMap<Value, Constraint>>,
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
    added: Vec<ConstraintId>,
}

impl FilterDefinition {
    pub(crate) fn new(
        custom: Option<ErasedFilter>,
        trigger: Option<NamedParameters>,
        session: u64,
        first: Edit,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let base = FilterBase { passes_all: custom.is_none(), topics: Vec::new(), custom };
        let trigger_state = trigger.map(|trigger| TriggerState::new(trigger, session));
        let mut definition = Self { base, trigger_state, ..Self::default() };
        definition.edit(first, None, settings, |_| Ok(()))?;
        Ok(definition)
    }

    pub(crate) fn custom_filter_conflict() -> Error {
        Error::bad_interest("a custom filter has no constraints, values or topics beside it")
    }

    /// Whether the engine lets everything through, and leaves the final decision to the library.
    pub(super) fn is_opaque(&self) -> bool {
        self.trigger_state.is_some() || self.base.custom.is_some()
    }

    pub(super) fn evaluate(&self, input: &FilterInput<'_>) -> Truth {
        self.base.evaluate(&self.clauses, input)
    }

    /// The whole filter, encoded as predicates for the engine.
    pub(crate) fn predicates(&self) -> Result<Vec<Predicate>, Error> {
        let (encoder, mut all) = (self.encoder(), PredicateDiff::default());
        encoder.count_base(&mut all, 1)?;
        self.all_clauses().for_each(|clause| encoder.count_clause(&mut all, &clause, 1));
        Ok(all.split().0)
    }

    /// Applies an edit, unless it is invalid or `commit` refuses the resulting diff. If a trigger
    /// made the edit, `result_id` identifies its result. Returns the ids of the constraints that it
    /// added.
    pub(super) fn edit(
        &mut self,
        edit: Edit,
        result_id: Option<TriggerResultId>,
        settings: &Settings,
        commit: impl FnOnce(PredicateDiff) -> Result<(), Error>,
    ) -> Result<Vec<ConstraintId>, Error> {
        let (base, trigger_state) = (self.base.clone(), self.trigger_state.clone());
        if let Some((trigger_state, result_id)) = self.trigger_state.as_mut().zip(result_id) {
            trigger_state.acknowledge(result_id);
        }
        let mut log = EditLog::default();
        let before = FilterEncoder { base: &base, trigger_state: trigger_state.as_ref() };
        let outcome = (edit.0.into_iter())
            .try_for_each(|step| self.apply_step(step, settings, &mut log))
            .and_then(|()| self.diff(before, &log))
            .and_then(commit);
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
        step: EditAction,
        settings: &Settings,
        log: &mut EditLog,
    ) -> Result<(), Error> {
        let parse = |text: &str| Constraint::parse(text).map_err(Error::bad_constraint);
        match (step, &mut self.base.custom) {
            (EditAction::Update(update), Some(custom)) => {
                *custom = custom.updated(&update.map_err(Error::bad_interest)?)?;
            }
            (EditAction::Update(_), None) => {
                return Err(Error::bad_interest("only a custom filter takes updates"));
            }
            (_, Some(_)) => return Err(Self::custom_filter_conflict()),
            (EditAction::Topics(texts), None) => {
                let topics = texts.iter().map(|text| parse_pattern(text, settings));
                self.base.topics = Vec::from_iter(topics.collect::<Result<BTreeSet<_>, _>>()?);
                return Ok(());
            }
            (EditAction::Add(text), None) => {
                self.last_id += 1;
                let id = ConstraintId(self.last_id);
                self.put(ClauseKey::Constraint(id), Some(parse(&text)?), log);
                log.added.push(id);
            }
            (EditAction::Modify(id, text), None) => {
                self.put(self.key(id)?, Some(parse(&text)?), log)
            }
            (EditAction::Remove(id), None) => self.put(self.key(id)?, None, log),
            (EditAction::RemoveAll, None) => {
                let ids = self.constraints.keys().map(|id| ClauseKey::Constraint(*id));
                let values = self.values.keys().flat_map(|field| self.keys_of(field));
                let keys = Vec::from_iter(ids.chain(values));
                keys.into_iter().for_each(|key| self.put(key, None, log));
            }
            (EditAction::Values(op, field, values), None) => {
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
    ) -> Result<(), Error> {
        let equals = |value: &_| Constraint::equals(field, value).map_err(Error::bad_constraint);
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

    fn key(&self, id: ConstraintId) -> Result<ClauseKey, Error> {
        let known = self.constraints.contains_key(&id).then_some(ClauseKey::Constraint(id));
        known.ok_or(Error::NoSuchConstraint { id })
    }

    fn keys_of(&self, field: &str) -> impl Iterator<Item = ClauseKey> {
        let values = self.values.get(field).into_iter().flat_map(BTreeMap::keys);
        values.map(move |value| ClauseKey::Value(field.into(), value.clone()))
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

    fn diff(&self, before: FilterEncoder<'_>, log: &EditLog) -> Result<PredicateDiff, Error> {
        let (after, mut diff) = (self.encoder(), PredicateDiff::default());
        before.count_base(&mut diff, -1)?;
        after.count_base(&mut diff, 1)?;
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

    fn encoder(&self) -> FilterEncoder<'_> {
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
    use super::*;

    /// Applies the edit and checks that the diff turns the old predicates into the new ones.
    /// Returns the size of the diff.
    fn sent(definition: &mut FilterDefinition, edit: Edit) -> usize {
        let (mut predicates, mut count) = (definition.predicates().unwrap(), 0);
        let commit = |diff: PredicateDiff| {
            let (add, remove) = diff.split();
            count = add.len() + remove.len();
            for predicate in remove {
                predicates.remove(
                    predicates.iter().position(|held| *held == predicate).expect("it was there"),
                );
            }
            predicates.extend(add);
            Ok(())
        };
        definition.edit(edit, None, &Settings::lan(), commit).unwrap();
        predicates.sort();
        assert_eq!(predicates, definition.predicates().unwrap());
        count
    }

    #[test]
    fn only_the_change_is_sent_with_or_without_a_trigger() {
        for trigger in [None, Some(NamedParameters { name: "t".into(), parameters: Vec::new() })] {
            let first = Edit::new().add_values("body.n", 0..1000);
            let definition =
                &mut FilterDefinition::new(None, trigger, 0, first, &Settings::lan()).unwrap();
            assert_eq!(sent(definition, Edit::new().set_values("body.n", 1..1002)), 3);
            assert_eq!(sent(definition, Edit::new().add_values("body.n", [5])), 0);
            assert_eq!(sent(definition, Edit::new().remove_values("body.n", [5, -1])), 1);
            sent(definition, Edit::new().add_constraint("body.n == 6").set_topics(["a", "b/*"]));
            sent(definition, Edit::new().set_topics(["a"]).remove_all().add_constraint("true"));
        }
    }

    #[test]
    fn an_edit_that_the_engine_refuses_is_undone() {
        let first = Edit::new().add_constraint("true").add_values("subject", ["a"]);
        let mut definition = FilterDefinition::new(None, None, 0, first, &Settings::lan()).unwrap();
        let before = definition.predicates().unwrap();
        let edit = Edit::new().remove_all().set_topics(["t"]).add_values("target", ["b"]);
        assert!(definition.edit(edit, None, &Settings::lan(), |_| Err(Error::ShutDown)).is_err());
        assert_eq!(definition.predicates().unwrap(), before);
    }
}
