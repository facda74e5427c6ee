//! A filter as the engine is told of it: a multiset of tests, of which only the changes travel.

use std::{collections::BTreeMap, iter::repeat_n};

use rootcast_engine::{Rule, Test};

use super::{Clause, Frame};
use crate::{
    Error,
    custom::{Custom, Head, Named, Piece, Stamp},
};

/// How many publishers' amendments are acknowledged at once. One has seen its stamp long before so
/// many others have pushed it out.
const MAX_STAMPS: usize = 256;

/// What a subscription with a trigger tells publishers beside its filter.
#[derive(Clone)]
pub(super) struct Watch {
    trigger: Named,
    session: u64,
    /// The last amendment of each publisher that the filter includes, the latest last.
    applied: Vec<Stamp>,
}

impl Watch {
    pub(super) fn new(trigger: Named, session: u64) -> Self {
        Self { trigger, session, applied: Vec::new() }
    }

    pub(super) fn acknowledge(&mut self, stamp: Stamp) {
        self.applied.retain(|held| held.publisher != stamp.publisher);
        if self.applied.len() == MAX_STAMPS {
            self.applied.remove(0);
        }
        self.applied.push(stamp);
    }
}

/// How many more there are of each test, or fewer.
#[derive(Default)]
pub(super) struct Difference(BTreeMap<Test, isize>);

impl Difference {
    /// What to add, and what to remove.
    pub(super) fn split(self) -> (Vec<Test>, Vec<Test>) {
        let (mut add, mut remove) = (Vec::new(), Vec::new());
        for (test, change) in self.0 {
            let side = if change > 0 { &mut add } else { &mut remove };
            side.extend(repeat_n(test, change.unsigned_abs()));
        }
        (add, remove)
    }
}

/// Turns the parts of a filter into tests.
#[derive(Clone, Copy)]
pub(super) struct Orders<'a> {
    pub(super) frame: &'a Frame,
    pub(super) watch: Option<&'a Watch>,
}

impl Orders<'_> {
    pub(super) fn count_frame(self, into: &mut Difference, change: isize) -> Result<(), Error> {
        let Frame { is_open, topics, custom } = self.frame;
        let custom = custom.as_ref().map(Custom::told);
        let rule = match (self.watch.cloned(), custom) {
            (Some(Watch { trigger, session, applied }), custom) => {
                let topics = topics.iter().map(|pattern| pattern.as_str().into()).collect();
                Piece::Head(Head { trigger, session, applied, is_open: *is_open, topics, custom })
                    .rule()
            }
            (None, Some(custom)) => Piece::Custom(custom).rule(),
            (None, None) if *is_open => Rule::All,
            (None, None) => return Ok(()),
        };
        if matches!(&rule, Rule::Opaque(bytes) if bytes.len() > Rule::MAX_OPAQUE) {
            return Err(Error::bad_interest(format!(
                "a trigger and a custom filter may take {} KiB together",
                Rule::MAX_OPAQUE >> 10
            )));
        }
        self.count(into, rule, change);
        Ok(())
    }

    pub(super) fn count_clause(self, into: &mut Difference, clause: &Clause, change: isize) {
        let Clause { constraint, is_value } = clause.clone();
        let rule = match self.watch {
            Some(_) => Piece::Clause { text: constraint.as_str().into(), is_value }.rule(),
            None => Rule::Constraint(constraint),
        };
        self.count(into, rule, change);
    }

    fn count(self, into: &mut Difference, rule: Rule, change: isize) {
        // A trigger may change the topics at the publisher, so the engine must not hold it to them.
        let topics = if self.watch.is_some() { &[] } else { self.frame.topics() };
        for cares in topics.iter().cloned().map(Some).chain(topics.is_empty().then_some(None)) {
            *into.0.entry(Test { cares, rule: rule.clone() }).or_default() += change;
        }
    }
}
