//! What simulated applications ask of subscriptions and put on messages. A filter here is a set of
//! subjects, so that the checkers can judge it without the engine's evaluator.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use rootcast_engine::{Constraint, Envelope, Predicate, Role, SubscribeOptions};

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

/// All that is asked of a subscription besides its topics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubscriptionSpec {
    /// What it wants at first.
    pub filter: SubjectFilter,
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
    /// Whether a worker that fails may have the message again. The checkers do not allow for that.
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
