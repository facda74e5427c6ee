//! A filter as the library evaluates it, where the engine cannot: one that is custom or has a trigger.
//!
//! The subscriber and each publisher's mirror hold one, so that both come to the same verdict.

use std::sync::LazyLock;

use rootcast_engine::Pattern;
use rootcast_filter::{Constraint, Facts, Found, Index, Truth};

use crate::{Content, custom::Custom};

static EVERY_TOPIC: LazyLock<Pattern> = LazyLock::new(|| Pattern::new("**").expect("a pattern"));

/// One of a filter's constraints or values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Clause {
    pub(crate) constraint: Constraint,
    /// A trigger can remove a value, and must not take a constraint of the same text with it.
    pub(crate) is_value: bool,
}

/// One message as filters see it.
pub(crate) struct Candidate<'a> {
    pub(crate) topic: &'a str,
    pub(crate) content: &'a Content,
    pub(crate) facts: Facts<'a>,
}

/// All of a filter but its clauses. It is small, and is replaced whole.
#[derive(Clone, Default)]
pub(crate) struct Frame {
    /// Whether there is no filter, so that all that it cares about passes.
    pub(crate) is_open: bool,
    /// Sorted. None means all.
    pub(crate) topics: Vec<Pattern>,
    pub(crate) custom: Option<Custom>,
}

/// A set of clauses.
#[derive(Default)]
pub(crate) struct Clauses(Index<bool>);

impl Clauses {
    pub(crate) fn set(&mut self, clause: &Clause, is_present: bool) {
        match is_present {
            true => self.0.insert(&EVERY_TOPIC, Some(&clause.constraint), clause.is_value),
            false => self.0.remove(&EVERY_TOPIC, Some(&clause.constraint), &clause.is_value),
        }
    }

    fn evaluate(&self, candidate: &Candidate<'_>) -> Truth {
        let mut truth = Truth::False;
        self.0.look_up(candidate.topic).evaluate(&candidate.facts, |found| match found {
            Found::Match(_) => truth = Truth::True,
            Found::NotEvaluable(_) if truth == Truth::False => truth = Truth::NotEvaluable,
            Found::NotEvaluable(_) => {}
        });
        truth
    }
}

impl Frame {
    pub(crate) fn evaluate(&self, clauses: &Clauses, candidate: &Candidate<'_>) -> Truth {
        match &self.custom {
            Some(custom) => custom.evaluate(candidate),
            None if !cares(&self.topics, candidate) => Truth::False,
            None if self.is_open => Truth::True,
            None => clauses.evaluate(candidate),
        }
    }

    pub(crate) fn topics(&self) -> &[Pattern] {
        self.custom.as_ref().map_or(&self.topics, Custom::topics)
    }
}

pub(crate) fn cares(topics: &[Pattern], candidate: &Candidate<'_>) -> bool {
    topics.is_empty()
        || candidate.content.is_universal()
        || topics.iter().any(|pattern| pattern.matches(candidate.topic))
}
