//! Evaluates the filters that the engine cannot: those that are custom or have a trigger.
//!
//! The subscriber and each publisher's replica use this same code, so that both get the same
//! result.

use std::sync::LazyLock;

use rootcast_filter::{Index, IndexResult, MessageFields, Truth};

use super::code::SharedFilter;
use crate::{Constraint, Envelope, NodeId, Pattern};

static EVERY_TOPIC: LazyLock<Pattern> = LazyLock::new(|| Pattern::new("**").expect("a pattern"));

/// One of a filter's constraints or values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Clause {
    pub(super) constraint: Constraint,
    /// A trigger can remove a value, and must not take a constraint of the same text with it.
    pub(super) is_value: bool,
}

/// One message as filters see it.
pub struct FilterInput<'a, C> {
    pub(super) topic: &'a str,
    pub(super) content: &'a C,
    fields: MessageFields<'a>,
    is_universal: bool,
}

impl<'a, C: 'static> FilterInput<'a, C> {
    /// `content` is the same message as `envelope` and `payload`, for the application's code.
    pub fn new(
        topic: &'a str,
        publisher: NodeId,
        envelope: &'a Envelope,
        payload: &'a [u8],
        content: &'a C,
    ) -> Self {
        let fields = envelope.fields(topic, publisher, payload);
        Self { topic, content, fields, is_universal: envelope.is_universal }
    }

    pub(super) fn evaluate_custom(&self, custom: &SharedFilter<C>) -> Truth {
        if !self.is_within(custom.topics()) {
            return Truth::False;
        }
        match custom.matches(self.topic, self.content) {
            Some(true) => Truth::True,
            Some(false) => Truth::False,
            None => Truth::NotEvaluable,
        }
    }

    /// Whether a filter that cares about these topics evaluates the message.
    fn is_within(&self, topics: &[Pattern]) -> bool {
        topics.is_empty() || self.is_universal || topics.iter().any(|it| it.matches(self.topic))
    }
}

/// The part of a filter other than its clauses. It is small, and is replaced whole.
#[derive(Clone, Default)]
pub(super) struct FilterBase<C> {
    /// Whether there is no filter, so that every message on its topics passes.
    pub(super) passes_all: bool,
    /// Sorted. An empty list means all topics.
    pub(super) topics: Vec<Pattern>,
    pub(super) custom: Option<SharedFilter<C>>,
}

/// A set of clauses.
#[derive(Default)]
pub(super) struct Clauses(Index<bool>);

impl Clauses {
    pub(super) fn set(&mut self, clause: &Clause, is_present: bool) {
        match is_present {
            true => self.0.insert(&EVERY_TOPIC, Some(&clause.constraint), clause.is_value),
            false => self.0.remove(&EVERY_TOPIC, Some(&clause.constraint), &clause.is_value),
        }
    }

    fn evaluate<C>(&self, input: &FilterInput<'_, C>) -> Truth {
        let mut truth = Truth::False;
        self.0.look_up(input.topic).evaluate(&input.fields, |found| match found {
            IndexResult::Match(_) => truth = Truth::True,
            IndexResult::NotEvaluable(_) if truth == Truth::False => truth = Truth::NotEvaluable,
            IndexResult::NotEvaluable(_) => {}
        });
        truth
    }
}

impl<C: 'static> FilterBase<C> {
    pub(super) fn evaluate(&self, clauses: &Clauses, input: &FilterInput<'_, C>) -> Truth {
        match &self.custom {
            Some(custom) => input.evaluate_custom(custom),
            None if !input.is_within(&self.topics) => Truth::False,
            None if self.passes_all => Truth::True,
            None => clauses.evaluate(input),
        }
    }

    pub(super) fn topics(&self) -> &[Pattern] {
        self.custom.as_ref().map_or(&self.topics, |custom| custom.topics())
    }
}
