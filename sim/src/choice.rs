//! What simulated applications ask of subscriptions and put on messages. A filter here is a set of
//! subjects, so that the checkers can judge it without the engine's evaluator.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use rootcast_engine::{Constraint, Envelope, Order, Role, Test};

/// Which messages pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    /// Every one.
    #[default]
    All,
    /// Those about one of these subjects.
    Subjects(Arc<BTreeSet<u32>>),
}

impl FromIterator<u32> for Filter {
    fn from_iter<I: IntoIterator<Item = u32>>(subjects: I) -> Self {
        Self::Subjects(Arc::new(subjects.into_iter().collect()))
    }
}

impl Filter {
    pub(crate) fn passes(&self, marking: Marking) -> bool {
        match self {
            Self::All => true,
            Self::Subjects(subjects) => marking.subject.is_some_and(|it| subjects.contains(&it)),
        }
    }

    /// Its tests that another does not have.
    pub(crate) fn tests_besides(&self, other: &Self) -> Vec<Test> {
        let test = |subject: &u32| {
            Constraint::parse(&format!("subject == '{subject}'"))
                .expect("it is a constraint")
                .into()
        };
        match (self, other) {
            (Self::All, Self::All) => Vec::new(),
            (Self::All, Self::Subjects(_)) => vec![Test::ALL],
            (Self::Subjects(own), Self::All) => own.iter().map(test).collect(),
            (Self::Subjects(own), Self::Subjects(other)) => {
                own.difference(other).map(test).collect()
            }
        }
    }
}

/// All that is asked of a subscription besides its topics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    /// What it wants at first.
    pub filter: Filter,
    /// What it does with that.
    pub role: Role,
    /// It also wants what is retained from so long ago.
    pub since: Duration,
    /// It does not want what its node publishes with this session. Zero is no session.
    pub session: u64,
    /// Whether it is left behind as soon as its queue is full.
    pub never_slows: bool,
    /// How long a task takes it.
    pub effort: Duration,
    /// Whether every task ends in an error.
    pub fails: bool,
    /// Whether a worker that fails may have the message again. The checkers do not allow for that.
    pub retries: bool,
}

impl From<Filter> for Choice {
    fn from(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }
}

impl From<Role> for Choice {
    fn from(role: Role) -> Self {
        Self { role, ..Self::default() }
    }
}

impl Choice {
    pub(crate) fn order(&self) -> Order {
        let tests = self.filter.tests_besides(&Filter::from_iter([]));
        let Self { since, session, never_slows, .. } = *self;
        Order { tests, role: self.role.clone(), since, session, never_slows }
    }
}

/// What is on a message's or a request's envelope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marking {
    /// Whom it is about.
    pub subject: Option<u32>,
    /// Zero is no session.
    pub session: u64,
    /// Whether it is put to a filter that does not care about its topic.
    pub is_universal: bool,
}

impl Marking {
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
