//! What a live filter consists of, and how an edit changes it.
//!
//! An edit is made in place and undone if any of it fails, so it costs what it changes and not what
//! the filter holds.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_engine::{Settings, Test};
use rootcast_filter::{Constraint, Truth};

use super::{
    Candidate, Clause, Clauses, ConstraintId, Edit, Frame,
    edit::{Step, Verb},
    orders::{Difference, Orders, Watch},
};
use crate::{
    Error, Value,
    custom::{Custom, Named, Stamp},
    topic::parse_pattern,
};

/// Where a clause is kept.
#[derive(Clone)]
enum Slot {
    Constraint(ConstraintId),
    Value(String, Value),
}

#[derive(Default)]
pub(crate) struct Terms {
    pub(super) frame: Frame,
    pub(super) constraints: BTreeMap<ConstraintId, Constraint>,
    pub(super) values: BTreeMap<String, BTreeMap<Value, Constraint>>,
    last_id: u64,
    watch: Option<Watch>,
    /// With a trigger the engine cannot see the clauses, so they are counted and indexed here.
    counts: BTreeMap<Clause, usize>,
    clauses: Clauses,
}

/// An edit that is under way: how to undo it, and what it comes to.
#[derive(Default)]
struct Journal {
    undo: Vec<(Slot, Option<Constraint>)>,
    net: BTreeMap<Clause, isize>,
    added: Vec<ConstraintId>,
}

impl Terms {
    pub(crate) fn new(
        custom: Option<Custom>,
        trigger: Option<Named>,
        session: u64,
        first: Edit,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let frame = Frame { is_open: custom.is_none(), topics: Vec::new(), custom };
        let watch = trigger.map(|trigger| Watch::new(trigger, session));
        let mut terms = Self { frame, watch, ..Self::default() };
        terms.edit(first, None, settings, |_| Ok(()))?;
        Ok(terms)
    }

    pub(crate) fn custom_stands_alone() -> Error {
        Error::bad_interest("a custom filter has no constraints, values or topics beside it")
    }

    /// Whether the engine lets everything through, and leaves the last word to the library.
    pub(super) fn is_opaque(&self) -> bool {
        self.watch.is_some() || self.frame.custom.is_some()
    }

    pub(super) fn evaluate(&self, candidate: &Candidate<'_>) -> Truth {
        self.frame.evaluate(&self.clauses, candidate)
    }

    /// All of it, as the engine takes it.
    pub(crate) fn tests(&self) -> Result<Vec<Test>, Error> {
        let (orders, mut all) = (self.orders(), Difference::default());
        orders.count_frame(&mut all, 1)?;
        self.all_clauses().for_each(|clause| orders.count_clause(&mut all, &clause, 1));
        Ok(all.split().0)
    }

    /// Makes an edit, unless it is bad or `commit` refuses what it comes to. `stamp` is that of the
    /// trigger's amendment that it stands for. Returns the ids of the constraints that it added.
    pub(super) fn edit(
        &mut self,
        edit: Edit,
        stamp: Option<Stamp>,
        settings: &Settings,
        commit: impl FnOnce(Difference) -> Result<(), Error>,
    ) -> Result<Vec<ConstraintId>, Error> {
        let (frame, watch) = (self.frame.clone(), self.watch.clone());
        if let Some((watch, stamp)) = self.watch.as_mut().zip(stamp) {
            watch.acknowledge(stamp);
        }
        let mut journal = Journal::default();
        let before = Orders { frame: &frame, watch: watch.as_ref() };
        let outcome = (edit.0.into_iter())
            .try_for_each(|step| self.take(step, settings, &mut journal))
            .and_then(|()| self.difference(before, &journal))
            .and_then(commit);
        if let Err(error) = outcome {
            (self.frame, self.watch) = (frame, watch);
            journal.undo.into_iter().rev().for_each(|(slot, old)| drop(self.swap(&slot, old)));
            return Err(error);
        }
        if self.watch.is_some() {
            journal.net.into_iter().for_each(|(clause, change)| self.recount(clause, change));
        }
        Ok(journal.added)
    }

    fn take(&mut self, step: Step, settings: &Settings, log: &mut Journal) -> Result<(), Error> {
        let parse = |text: &str| Constraint::parse(text).map_err(Error::bad_constraint);
        match (step, &mut self.frame.custom) {
            (Step::Update(update), Some(custom)) => {
                *custom = custom.updated(&update.map_err(Error::bad_interest)?)?;
            }
            (Step::Update(_), None) => {
                return Err(Error::bad_interest("only a custom filter takes updates"));
            }
            (_, Some(_)) => return Err(Self::custom_stands_alone()),
            (Step::Topics(texts), None) => {
                let topics = texts.iter().map(|text| parse_pattern(text, settings));
                self.frame.topics = Vec::from_iter(topics.collect::<Result<BTreeSet<_>, _>>()?);
                return Ok(());
            }
            (Step::Add(text), None) => {
                self.last_id += 1;
                let id = ConstraintId(self.last_id);
                self.put(Slot::Constraint(id), Some(parse(&text)?), log);
                log.added.push(id);
            }
            (Step::Modify(id, text), None) => self.put(self.slot(id)?, Some(parse(&text)?), log),
            (Step::Remove(id), None) => self.put(self.slot(id)?, None, log),
            (Step::RemoveAll, None) => {
                let ids = self.constraints.keys().map(|id| Slot::Constraint(*id));
                let values = self.values.keys().flat_map(|field| self.slots_of(field));
                let slots = Vec::from_iter(ids.chain(values));
                slots.into_iter().for_each(|slot| self.put(slot, None, log));
            }
            (Step::Values(verb, field, values), None) => {
                self.change_values(verb, &field, values, log)?;
            }
        }
        self.frame.is_open = false;
        Ok(())
    }

    fn change_values(
        &mut self,
        verb: Verb,
        field: &str,
        values: Vec<Value>,
        log: &mut Journal,
    ) -> Result<(), Error> {
        let equals = |value: &_| Constraint::equals(field, value).map_err(Error::bad_constraint);
        // A bad field is an error even with no values.
        equals(&Value::Null)?;
        if verb == Verb::Set {
            let slots = Vec::from_iter(self.slots_of(field));
            slots.into_iter().for_each(|slot| self.put(slot, None, log));
        }
        for value in values {
            let constraint = Some(equals(&value)?).filter(|_| verb != Verb::Remove);
            self.put(Slot::Value(field.into(), value), constraint, log);
        }
        Ok(())
    }

    fn slot(&self, id: ConstraintId) -> Result<Slot, Error> {
        let known = self.constraints.contains_key(&id).then_some(Slot::Constraint(id));
        known.ok_or(Error::NoSuchConstraint { id })
    }

    fn slots_of(&self, field: &str) -> impl Iterator<Item = Slot> {
        let values = self.values.get(field).into_iter().flat_map(BTreeMap::keys);
        values.map(move |value| Slot::Value(field.into(), value.clone()))
    }

    fn put(&mut self, slot: Slot, new: Option<Constraint>, log: &mut Journal) {
        let (old, is_value) = (self.swap(&slot, new.clone()), matches!(slot, Slot::Value(..)));
        for (constraint, change) in [(old.clone(), -1), (new, 1)] {
            if let Some(constraint) = constraint {
                *log.net.entry(Clause { constraint, is_value }).or_default() += change;
            }
        }
        log.undo.push((slot, old));
    }

    fn swap(&mut self, slot: &Slot, new: Option<Constraint>) -> Option<Constraint> {
        match (slot, new) {
            (Slot::Constraint(id), Some(new)) => self.constraints.insert(*id, new),
            (Slot::Constraint(id), None) => self.constraints.remove(id),
            (Slot::Value(field, value), Some(new)) => {
                self.values.entry(field.clone()).or_default().insert(value.clone(), new)
            }
            (Slot::Value(field, value), None) => {
                let values = self.values.get_mut(field)?;
                let old = values.remove(value);
                if values.is_empty() {
                    self.values.remove(field);
                }
                old
            }
        }
    }

    fn difference(&self, before: Orders<'_>, journal: &Journal) -> Result<Difference, Error> {
        let (after, mut difference) = (self.orders(), Difference::default());
        before.count_frame(&mut difference, -1)?;
        after.count_frame(&mut difference, 1)?;
        for (clause, change) in &journal.net {
            before.count_clause(&mut difference, clause, *change);
        }
        if before.frame.topics != after.frame.topics {
            for clause in self.all_clauses() {
                before.count_clause(&mut difference, &clause, -1);
                after.count_clause(&mut difference, &clause, 1);
            }
        }
        Ok(difference)
    }

    fn orders(&self) -> Orders<'_> {
        Orders { frame: &self.frame, watch: self.watch.as_ref() }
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

    /// Makes the edit, and holds what it sends to the tests before and after. Returns how many.
    fn sent(terms: &mut Terms, edit: Edit) -> usize {
        let (mut tests, mut count) = (terms.tests().unwrap(), 0);
        let commit = |difference: Difference| {
            let (add, remove) = difference.split();
            count = add.len() + remove.len();
            for test in remove {
                tests.remove(tests.iter().position(|held| *held == test).expect("it was there"));
            }
            tests.extend(add);
            Ok(())
        };
        terms.edit(edit, None, &Settings::lan(), commit).unwrap();
        tests.sort();
        assert_eq!(tests, terms.tests().unwrap());
        count
    }

    #[test]
    fn only_the_change_is_sent_with_or_without_a_trigger() {
        for trigger in [None, Some(Named { name: "t".into(), parameters: Vec::new() })] {
            let first = Edit::new().add_values("body.n", 0..1000);
            let terms = &mut Terms::new(None, trigger, 0, first, &Settings::lan()).unwrap();
            assert_eq!(sent(terms, Edit::new().set_values("body.n", 1..1002)), 3);
            assert_eq!(sent(terms, Edit::new().add_values("body.n", [5])), 0);
            assert_eq!(sent(terms, Edit::new().remove_values("body.n", [5, -1])), 1);
            sent(terms, Edit::new().add_constraint("body.n == 6").set_topics(["a", "b/*"]));
            sent(terms, Edit::new().set_topics(["a"]).remove_all().add_constraint("true"));
        }
    }

    #[test]
    fn an_edit_that_the_engine_refuses_is_undone() {
        let first = Edit::new().add_constraint("true").add_values("subject", ["a"]);
        let mut terms = Terms::new(None, None, 0, first, &Settings::lan()).unwrap();
        let before = terms.tests().unwrap();
        let edit = Edit::new().remove_all().set_topics(["t"]).add_values("target", ["b"]);
        assert!(terms.edit(edit, None, &Settings::lan(), |_| Err(Error::ShutDown)).is_err());
        assert_eq!(terms.tests().unwrap(), before);
    }
}
