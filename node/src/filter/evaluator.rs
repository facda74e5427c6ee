//! Evaluates the filters that the engine cannot: those that are custom or have a trigger.
//!
//! The subscriber and each publisher's replica use this same code, so that both get the same
//! result.

use std::sync::LazyLock;

use rootcast_engine::Pattern;
use rootcast_filter::{Constraint, Index, IndexResult, MessageFields, Truth};

use crate::{Content, custom::ErasedFilter};

static EVERY_TOPIC: LazyLock<Pattern> = LazyLock::new(|| Pattern::new("**").expect("a pattern"));

/// One of a filter's constraints or values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Clause {
    pub(crate) constraint: Constraint,
    /// A trigger can remove a value, and must not take a constraint of the same text with it.
    pub(crate) is_value: bool,
}

/// One message as filters see it.
pub(crate) struct FilterInput<'a> {
    pub(crate) topic: &'a str,
    pub(crate) content: &'a Content,
    pub(crate) fields: MessageFields<'a>,
}

/// The part of a filter other than its clauses. It is small, and is replaced whole.
#[derive(Clone, Default)]
pub(crate) struct FilterBase {
    /// Whether there is no filter, so that every message on its topics passes.
    pub(crate) passes_all: bool,
    /// Sorted. An empty list means all topics.
    pub(crate) topics: Vec<Pattern>,
    pub(crate) custom: Option<ErasedFilter>,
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

    fn evaluate(&self, input: &FilterInput<'_>) -> Truth {
        let mut truth = Truth::False;
        self.0.look_up(input.topic).evaluate(&input.fields, |found| match found {
            IndexResult::Match(_) => truth = Truth::True,
            IndexResult::NotEvaluable(_) if truth == Truth::False => truth = Truth::NotEvaluable,
            IndexResult::NotEvaluable(_) => {}
        });
        truth
    }
}

impl FilterBase {
    pub(crate) fn evaluate(&self, clauses: &Clauses, input: &FilterInput<'_>) -> Truth {
        match &self.custom {
            Some(custom) => custom.evaluate(input),
            None if !covers_topic(&self.topics, input) => Truth::False,
            None if self.passes_all => Truth::True,
            None => clauses.evaluate(input),
        }
    }

    pub(crate) fn topics(&self) -> &[Pattern] {
        self.custom.as_ref().map_or(&self.topics, ErasedFilter::topics)
    }
}

pub(crate) fn covers_topic(topics: &[Pattern], input: &FilterInput<'_>) -> bool {
    topics.is_empty()
        || input.content.is_universal()
        || topics.iter().any(|pattern| pattern.matches(input.topic))
}
