//! One subscription of a client: its parameters, its live filter, and its stream of events.

use std::{
    future::pending,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::TakeUntil};
use rootcast::{ConstraintId, Edit, Event, Filter, Interest, NodeId, Subscription};

use super::{
    event::{Patterns, SessionEvent},
    tickets::{ClientTask, Tickets},
};
use crate::{ClientError, access::covers, lock, shutdown::Shutdown};

/// What a subscription or a responder has beside its patterns.
#[derive(Clone, PartialEq)]
pub(crate) struct SubscriptionParams {
    pub filter: Option<String>,
    /// Narrows it to what this node publishes.
    pub from: Option<NodeId>,
    pub queue: Option<String>,
}

impl SubscriptionParams {
    /// A filter passes what any of its constraints passes. So `from` becomes a constraint, which
    /// keeps other publishers' messages off the network, only if the client has no filter.
    pub(super) fn interest(&self, patterns: &[impl AsRef<str>]) -> Interest {
        let from = self.from.map(|node| format!("publisher == \"{node}\""));
        let constraint = self.filter.clone().or(from);
        let interest = constraint.into_iter().fold(Interest::any_of(patterns), Interest::pass_if);
        self.queue.as_deref().into_iter().fold(interest, Interest::queue)
    }

    /// A client may repeat a pattern that it holds, but only with the same parameters.
    pub(super) fn check_repeat(&self, held: &Self, pattern: &str) -> Result<(), ClientError> {
        if self == held { Ok(()) } else { Err(ClientError::AlreadySubscribed(pattern.into())) }
    }

    fn passes(&self, publisher: Option<NodeId>) -> bool {
        self.from.zip(publisher).is_none_or(|(from, publisher)| from == publisher)
    }
}

/// A live filter as its client sees it: without the constraint that stands for `from`.
pub(crate) struct ClientFilter {
    pub(super) filter: Filter,
    from_constraint: Option<ConstraintId>,
}

impl ClientFilter {
    pub(super) fn new(filter: Filter, params: &SubscriptionParams) -> Self {
        let from_constraint = filter.constraints().pop().filter(|_| params.filter.is_none());
        Self { from_constraint: from_constraint.map(|(id, _)| id), filter }
    }

    pub fn constraints(&self) -> impl Iterator<Item = (ConstraintId, String)> {
        self.filter.constraints().into_iter().filter(|(id, _)| Some(*id) != self.from_constraint)
    }

    pub fn not_evaluable(&self) -> u64 {
        self.filter.not_evaluable()
    }

    /// An edit to add the client's steps to. It removes the constraint for `from`, which would pass
    /// messages that the client's own constraints do not.
    pub fn begin_edit(&self) -> Edit {
        let from_constraint = self.from_constraint.filter(|id| self.filter.get(&[*id]).is_ok());
        from_constraint.into_iter().fold(Edit::new(), Edit::remove_constraint)
    }
}

/// The patterns of one `subscribe` command, which share a subscription.
pub(super) struct PatternGroup {
    pub params: SubscriptionParams,
    pub filter: ClientFilter,
    /// Those that the client has not dropped.
    pub patterns: Mutex<Patterns>,
}

/// The events of a subscription. It yields nothing of a pattern that the client has dropped, even if
/// that had already arrived.
pub(crate) struct ClientSubscription {
    events: TakeUntil<Subscription, BoxFuture<'static, ()>>,
    group: Arc<PatternGroup>,
    tickets: Arc<Mutex<Tickets>>,
    shutdown: Shutdown,
}

impl ClientSubscription {
    pub(super) fn new(
        subscription: Subscription,
        group: Arc<PatternGroup>,
        tickets: Arc<Mutex<Tickets>>,
        shutdown: Shutdown,
    ) -> Self {
        // A worker leaves its group when the drain begins, so its waiting jobs go to others.
        let is_worker = group.params.queue.is_some();
        let end = if is_worker { shutdown.draining().boxed() } else { pending().boxed() };
        Self { events: subscription.take_until(end), group, tickets, shutdown }
    }

    /// While its client has no connection, the messages that it gets must not count as delivered.
    pub fn set_connected(&self, is_connected: bool) {
        self.events.get_ref().set_unattended(!is_connected);
    }

    pub fn not_evaluable(&self) -> u64 {
        self.group.filter.not_evaluable()
    }

    fn translate(&self, event: Event) -> Option<SessionEvent> {
        let (params, patterns) = (&self.group.params, lock(&self.group.patterns));
        match event {
            _ if patterns.is_empty() => None,
            Event::Message(message) if params.passes(Some(message.publisher())) => {
                let another = || patterns.iter().find(|pattern| covers(pattern, message.topic()));
                let pattern = patterns.get(message.pattern()).or_else(another)?.clone();
                let ticket = params.queue.is_some().then(|| {
                    let job = ClientTask::Job(message.clone());
                    lock(&self.tickets).issue(job, self.shutdown.track())
                });
                Some(SessionEvent::Message { message, pattern, ticket })
            }
            Event::Gap(gap) if params.passes(gap.publisher()) => {
                Some(SessionEvent::Gap(gap, patterns.clone()))
            }
            Event::Detached => Some(SessionEvent::Detached(patterns.clone())),
            Event::Attached => Some(SessionEvent::Attached(patterns.clone())),
            _ => None,
        }
    }
}

impl Stream for ClientSubscription {
    type Item = SessionEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<SessionEvent>> {
        while let Some(event) = ready!(self.events.poll_next_unpin(cx)) {
            if let Some(event) = self.translate(event) {
                return Poll::Ready(Some(event));
            }
        }
        Poll::Ready(None)
    }
}
