//! Finds the interest specs that a message matches, without visiting the others.

use std::{cell::LazyCell, sync::Arc};

use rootcast_base::NodeId;
use rootcast_filter::{ConstraintShape, Index, IndexCandidates, IndexResult};

use super::entry::{InterestOwner, InterestSpec, Rule};
use crate::message::Envelope;

/// Interest specs, each with its owner.
#[derive(Debug, Default)]
pub(super) struct InterestIndex(Index<OwnedSpec>);

type OwnedSpec = (InterestOwner, Arc<InterestSpec>);

/// The specs whose patterns match one topic.
pub(super) struct OnTopic<'a> {
    topic: &'a str,
    candidates: IndexCandidates<'a, OwnedSpec>,
}

/// The parts of a message that predicates look at.
#[derive(Clone, Copy)]
pub(crate) struct MessageView<'a> {
    pub publisher: NodeId,
    pub envelope: &'a [u8],
    pub payload: &'a [u8],
}

impl InterestIndex {
    /// Inserts a spec (`true`), or removes it.
    pub fn set(&mut self, owner: InterestOwner, spec: &Arc<InterestSpec>, is_in: bool) {
        let entry = (owner, spec.clone());
        match is_in {
            true => self.0.insert(&spec.pattern, spec.constraint(), entry),
            false => self.0.remove(&spec.pattern, spec.constraint(), &entry),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &OwnedSpec> {
        self.0.values().into_iter()
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        self.0.check_invariants()
    }

    pub fn on<'a>(&'a self, topic: &'a str) -> OnTopic<'a> {
        OnTopic { topic, candidates: self.0.look_up(topic) }
    }
}

impl<'a> OnTopic<'a> {
    /// All the specs, whatever their predicates say.
    pub fn all(&self) -> impl Iterator<Item = &'a InterestSpec> {
        self.candidates.unconditional().chain(self.candidates.conditional()).map(|it| &*it.1)
    }

    /// The specs that every message on the topic matches.
    pub fn certain(&self) -> impl Iterator<Item = (InterestOwner, &'a InterestSpec)> {
        let all = self.candidates.unconditional().map(|(owner, spec)| (*owner, &**spec));
        all.filter(|(_, spec)| self.is_certain(spec))
    }

    fn is_certain(&self, spec: &InterestSpec) -> bool {
        spec.predicate.rule == Rule::All && self.is_cared_about(spec)
    }

    fn is_cared_about(&self, spec: &InterestSpec) -> bool {
        spec.predicate.cares.as_ref().is_none_or(|cares| cares.matches(self.topic))
    }

    /// Whether any spec is not [`certain`](Self::certain).
    pub fn has_uncertain(&self) -> bool {
        self.candidates.has_conditional()
            || self.candidates.unconditional().any(|(_, spec)| !self.is_certain(spec))
    }

    /// Reports the uncertain specs that a message matches, opaque ones included, and the
    /// constraints that are not evaluable for it.
    pub fn evaluate(
        &self,
        view: MessageView<'_>,
        mut met: impl FnMut(InterestOwner, &'a InterestSpec),
        mut missed: impl FnMut(ConstraintShape),
    ) {
        let envelope = LazyCell::new(|| Envelope::decode(view.envelope).unwrap_or_default());
        let mut meet = |(owner, spec): &'a OwnedSpec| {
            if self.is_cared_about(spec) || envelope.is_universal {
                met(*owner, spec);
            }
        };
        self.candidates.unconditional().filter(|it| !self.is_certain(&it.1)).for_each(&mut meet);
        if self.candidates.has_conditional() {
            let fields = envelope.fields(self.topic, view.publisher, view.payload);
            self.candidates.evaluate(&fields, |found| match found {
                IndexResult::Match(entry) => meet(entry),
                IndexResult::NotEvaluable(shape) => missed(shape),
            });
        }
    }

    /// All the specs that a message matches.
    pub fn met_by(&self, view: MessageView<'_>) -> Vec<(InterestOwner, &'a InterestSpec)> {
        let mut met = Vec::from_iter(self.certain());
        self.evaluate(view, |owner, spec| met.push((owner, spec)), drop);
        met
    }
}
