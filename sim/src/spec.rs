//! What simulated applications ask of subscriptions and put on messages. A filter here is a set of
//! subjects, so that the checkers can judge it without the engine's evaluator.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use rootcast_engine::{Constraint, Envelope, Predicate, Role, SubscribeOptions};

/// How many subjects the swarm's messages have. They are few, so that filters overlap.
pub(crate) const SUBJECTS: u32 = 6;

/// Which messages pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SubjectFilter {
    /// Every one.
    #[default]
    All,
    /// Those about one of these subjects.
    Subjects(Arc<BTreeSet<u32>>),
}

impl FromIterator<u32> for SubjectFilter {
    fn from_iter<I: IntoIterator<Item = u32>>(subjects: I) -> Self {
        Self::Subjects(Arc::new(subjects.into_iter().collect()))
    }
}

impl SubjectFilter {
    pub(crate) fn passes(&self, attributes: MessageAttributes) -> bool {
        match self {
            Self::All => true,
            Self::Subjects(subjects) => attributes.subject.is_some_and(|it| subjects.contains(&it)),
        }
    }

    pub(crate) fn has(&self, subject: u32) -> bool {
        self.passes(MessageAttributes::about(subject))
    }

    /// The predicates that this filter has and `other` does not.
    pub(crate) fn predicates_not_in(&self, other: &Self) -> Vec<Predicate> {
        let predicate = |subject: &u32| {
            Constraint::parse(&format!("subject == '{subject}'"))
                .expect("it is a constraint")
                .into()
        };
        match (self, other) {
            (Self::All, Self::All) => Vec::new(),
            (Self::All, Self::Subjects(_)) => vec![Predicate::ALL],
            (Self::Subjects(own), Self::All) => own.iter().map(predicate).collect(),
            (Self::Subjects(own), Self::Subjects(other)) => {
                own.difference(other).map(predicate).collect()
            }
        }
    }
}

/// What one run of a trigger does to its subscription's filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubjectEdit {
    /// The one subject that it affects.
    pub subject: u32,
    /// Whether that passes afterwards. `None` toggles it.
    pub sets_to: Option<bool>,
}

impl SubjectEdit {
    /// Whether `subject` passes after the edit.
    pub(crate) fn apply(self, subject: u32, passed: bool) -> bool {
        if subject == self.subject { self.sets_to.unwrap_or(!passed) } else { passed }
    }
}

/// All that is asked of a subscription besides its topics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubscriptionSpec {
    /// What it wants at first.
    pub filter: SubjectFilter,
    /// Whether the filter is the application's code. Only for a subscription that reads.
    pub is_custom: bool,
    /// Whether a trigger edits the filter at each message that passes. Only for a watcher.
    pub has_trigger: bool,
    /// Whether it reads, watches, works or responds.
    pub role: Role,
    /// It also wants the retained messages of up to this age.
    pub since: Duration,
    /// It does not want what its node publishes with this session. Zero is no session.
    pub session: u64,
    /// Whether it lags, in place of slowing its publishers, once its queue is full.
    pub never_slows: bool,
    /// How long a task takes it.
    pub task_duration: Duration,
    /// Whether every task ends in an error.
    pub fails: bool,
    /// Whether a worker that fails may have the message again.
    pub retries: bool,
}

impl From<SubjectFilter> for SubscriptionSpec {
    fn from(filter: SubjectFilter) -> Self {
        Self { filter, ..Self::default() }
    }
}

impl From<Role> for SubscriptionSpec {
    fn from(role: Role) -> Self {
        Self { role, ..Self::default() }
    }
}

impl SubscriptionSpec {
    /// The nearest filter that this subscription can have. An opaque one must list its subjects.
    pub(crate) fn expressible(&self, filter: &SubjectFilter) -> SubjectFilter {
        match self.is_custom || self.has_trigger {
            true => (0..SUBJECTS).filter(|subject| filter.has(*subject)).collect(),
            false => filter.clone(),
        }
    }

    pub(crate) fn options(&self) -> SubscribeOptions {
        let predicates = self.filter.predicates_not_in(&SubjectFilter::from_iter([]));
        let Self { since, session, never_slows, .. } = *self;
        SubscribeOptions { predicates, role: self.role.clone(), since, session, never_slows }
    }
}

/// What is on a message's or a request's envelope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MessageAttributes {
    /// Whom it is about.
    pub subject: Option<u32>,
    /// Zero is no session.
    pub session: u64,
    /// Whether it is also given to filters that do not care about its topic.
    pub is_universal: bool,
}

impl MessageAttributes {
    /// One with only a subject.
    pub fn about(subject: u32) -> Self {
        Self { subject: Some(subject), ..Self::default() }
    }

    pub(crate) fn envelope(self) -> Bytes {
        let Self { subject, session, is_universal } = self;
        let subject = subject.map(|subject| subject.to_string());
        Envelope { subject, session, is_universal, ..Envelope::default() }.encode()
    }
}
