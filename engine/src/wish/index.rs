//! Finds the wishes that a message meets, without visiting the others.

use std::{cell::LazyCell, sync::Arc};

use rootcast_base::NodeId;
use rootcast_filter::{Candidates, Found, Index, Shape};

use super::Want;
use crate::Envelope;

/// Wishes, each with whose it is.
#[derive(Debug)]
pub(crate) struct Wants<T>(Index<(T, Arc<Want>)>);

/// Those whose patterns match one topic.
pub(crate) struct OnTopic<'a, T> {
    topic: &'a str,
    candidates: Candidates<'a, (T, Arc<Want>)>,
}

/// A message as wishes see it.
#[derive(Clone, Copy)]
pub(crate) struct Letter<'a> {
    pub publisher: NodeId,
    pub envelope: &'a [u8],
    pub payload: &'a [u8],
}

impl<T> Default for Wants<T> {
    fn default() -> Self {
        Self(Index::default())
    }
}

impl<T: Ord + Copy> Wants<T> {
    /// Puts a wish in (`true`), or takes it out.
    pub fn set(&mut self, holder: T, want: &Arc<Want>, is_in: bool) {
        let entry = (holder, want.clone());
        match is_in {
            true => self.0.insert(&want.pattern, want.constraint(), entry),
            false => self.0.remove(&want.pattern, want.constraint(), &entry),
        }
    }

    pub fn on<'a>(&'a self, topic: &'a str) -> OnTopic<'a, T> {
        OnTopic { topic, candidates: self.0.look_up(topic) }
    }
}

impl<'a, T: Copy> OnTopic<'a, T> {
    /// All of them, whatever their tests say.
    pub fn all(&self) -> impl Iterator<Item = &'a Want> {
        self.candidates.unconditional().chain(self.candidates.conditional()).map(|it| &*it.1)
    }

    /// Those that every message on the topic meets.
    pub fn certain(&self) -> impl Iterator<Item = (T, &'a Want)> {
        let all = self.candidates.unconditional().map(|(holder, want)| (*holder, &**want));
        all.filter(|(_, want)| self.is_certain(want))
    }

    fn is_certain(&self, want: &Want) -> bool {
        want.test.rule == super::Rule::All && self.is_cared_about(want)
    }

    fn is_cared_about(&self, want: &Want) -> bool {
        want.test.cares.as_ref().is_none_or(|cares| cares.matches(self.topic))
    }

    /// Whether there are others.
    pub fn has_uncertain(&self) -> bool {
        self.candidates.has_conditional()
            || self.candidates.unconditional().any(|(_, want)| !self.is_certain(want))
    }

    /// Tells of the others that a message meets, opaque ones included, and of the constraints that
    /// are not evaluable for it.
    pub fn evaluate(
        &self,
        letter: Letter<'_>,
        mut met: impl FnMut(T, &'a Want),
        mut missed: impl FnMut(Shape),
    ) {
        let envelope = LazyCell::new(|| Envelope::decode(letter.envelope).unwrap_or_default());
        let mut meet = |(holder, want): &'a (T, Arc<Want>)| {
            if self.is_cared_about(want) || envelope.is_universal {
                met(*holder, want);
            }
        };
        self.candidates.unconditional().filter(|it| !self.is_certain(&it.1)).for_each(&mut meet);
        if self.candidates.has_conditional() {
            let facts = envelope.facts(self.topic, letter.publisher, letter.payload);
            self.candidates.evaluate(&facts, |found| match found {
                Found::Match(entry) => meet(entry),
                Found::NotEvaluable(shape) => missed(shape),
            });
        }
    }

    /// All that a message meets.
    pub fn met_by(&self, letter: Letter<'_>, missed: impl FnMut(Shape)) -> Vec<(T, &'a Want)> {
        let mut met = Vec::from_iter(self.certain());
        self.evaluate(letter, |holder, want| met.push((holder, want)), missed);
        met
    }
}
