//! One client's subscriptions and responders, each known to it by a pattern.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::StatusCode;
use futures_util::{
    StreamExt,
    stream::{self, AbortHandle, BoxStream},
};
use rootcast::{Event, Interest, NodeId, Session};
use rootcast_base::excerpt;

use super::{
    command::SubscribeCommand,
    edit::ClientFilter,
    frame,
    tickets::{ClientTask, Tickets},
};
use crate::{
    GatewayState, Problem,
    access::covers,
    drain::Drain,
    from::{self, is_from},
    json::AsString,
    state::{Permit, lock},
};

/// `None` if all that was asked for was there already.
type OpenResult = Result<Option<BoxStream<'static, String>>, Problem>;

/// What must be the same for a repeated command to be harmless.
#[derive(Clone, PartialEq)]
pub(super) struct SubscriptionParams {
    pub filter: Option<String>,
    pub from: Option<AsString<NodeId>>,
    pub queue: Option<String>,
}

/// The patterns of one `subscribe` command, which share a subscription.
struct PatternGroup {
    params: SubscriptionParams,
    filter: ClientFilter,
    /// Those that the client has not dropped.
    patterns: Mutex<BTreeSet<String>>,
}

struct ResponderEntry {
    params: SubscriptionParams,
    filter: ClientFilter,
    end: AbortHandle,
    _permit: Permit,
}

pub(super) struct ClientSubscriptions {
    pub session: Session,
    pub tickets: Arc<Mutex<Tickets>>,
    groups: BTreeMap<String, (Arc<PatternGroup>, Option<Permit>)>,
    /// How many of those patterns are of a queue group.
    queues: usize,
    responders: BTreeMap<String, ResponderEntry>,
}

impl SubscriptionParams {
    fn interest(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Interest {
        let constraint = from::constraint(self.filter.as_deref(), self.from);
        let interest = constraint.into_iter().fold(Interest::any_of(patterns), Interest::pass_if);
        self.queue.as_deref().into_iter().fold(interest, Interest::queue)
    }

    fn check_same(&self, held: &Self, pattern: &str) -> Result<(), Problem> {
        let pattern = excerpt(pattern);
        let why =
            format!("\"{pattern}\" is held with another filter, `from` or queue; drop it first");
        let conflict = || Problem::new(StatusCode::CONFLICT, "already_subscribed", why);
        (self == held).then_some(()).ok_or_else(conflict)
    }
}

impl ClientSubscriptions {
    pub fn new(session: Session) -> Self {
        let (tickets, groups, responders) = Default::default();
        Self { session, tickets, groups, queues: 0, responders }
    }

    pub fn takes_tasks(&self) -> bool {
        self.queues > 0 || !self.responders.is_empty() || !lock(&self.tickets).is_empty()
    }

    pub async fn subscribe(
        &mut self,
        command: SubscribeCommand,
        state: &GatewayState,
    ) -> OpenResult {
        let SubscribeCommand { patterns: asked, filter, since, from, queue } = command;
        if asked.is_empty() || from.is_some() && queue.is_some() {
            let why = "a subscription has at least one pattern, and not both `from` and `queue`";
            return Err(Problem::bad_request(why));
        }
        let params = SubscriptionParams { filter, from, queue };
        let (mut patterns, mut new) = (BTreeSet::new(), Vec::new());
        for pattern in asked {
            match self.groups.get(&pattern) {
                Some((group, _)) => params.check_same(&group.params, &pattern)?,
                None => new.extend(patterns.insert(pattern.clone()).then_some(pattern)),
            }
        }
        if new.is_empty() {
            return Ok(None);
        }
        let mut permit = state.reserve(self.groups.len() + self.responders.len(), new.len())?;
        let interest = params.interest(&new).since(since.map_or(Duration::ZERO, |since| since.0));
        let interest = if params.queue.is_some() { interest } else { interest.never_slow() };
        let subscription = state.wait_in_force(self.session.subscribe(interest)).await?;

        let filter = subscription.live_filter();
        let from_constraint =
            filter.constraints().pop().filter(|_| params.filter.is_none()).map(|it| it.0);
        let filter = ClientFilter { filter, from_constraint };
        self.queues += if params.queue.is_some() { new.len() } else { 0 };
        let group = Arc::new(PatternGroup { params, filter, patterns: patterns.into() });
        self.groups.extend(new.into_iter().map(|it| (it, (group.clone(), permit.split(1)))));
        // A worker leaves its group when the stop begins, so its waiting jobs go to others.
        let events = match group.params.queue {
            Some(_) => subscription.take_until(state.0.drain.begun()).left_stream(),
            None => subscription.right_stream(),
        };
        let (tickets, drain) = (self.tickets.clone(), state.0.drain.clone());
        Ok(Some(
            events.filter_map(move |event| ready(group.frame(event, &tickets, &drain))).boxed(),
        ))
    }

    /// Drops these patterns, or all. One that is not held is no error.
    pub fn unsubscribe(&mut self, patterns: Option<Vec<String>>) {
        let patterns = patterns.unwrap_or_else(|| self.groups.keys().cloned().collect());
        for (pattern, (group, _)) in patterns.iter().filter_map(|it| self.groups.remove_entry(it)) {
            lock(&group.patterns).remove(&pattern);
            self.queues -= usize::from(group.params.queue.is_some());
        }
        self.session.unsubscribe_many(patterns);
    }

    pub async fn respond(
        &mut self,
        pattern: String,
        params: SubscriptionParams,
        state: &GatewayState,
    ) -> OpenResult {
        if let Some(entry) = self.responders.get(&pattern) {
            return params.check_same(&entry.params, &pattern).map(|()| None);
        }
        let _permit = state.reserve(self.groups.len() + self.responders.len(), 1)?;
        let responder =
            state.wait_in_force(state.node()?.responder(params.interest([&pattern]))).await?;
        let filter = ClientFilter { filter: responder.live_filter(), from_constraint: None };
        let (requests, end) = stream::abortable(responder.take_until(state.0.drain.begun()));
        self.responders.insert(pattern, ResponderEntry { params, filter, end, _permit });
        let (tickets, drain) = (self.tickets.clone(), state.0.drain.clone());
        let issue = move |request| {
            lock(&tickets).issue(drain.track(), |ticket| {
                (frame::request(&request, ticket), ClientTask::Request(request))
            })
        };
        Ok(Some(requests.map(issue).boxed()))
    }

    pub fn withdraw(&mut self, pattern: &str) {
        self.responders.remove(pattern).inspect(|entry| entry.end.abort());
    }

    pub fn filter(&self, pattern: &str, is_responder: bool) -> Result<&ClientFilter, Problem> {
        let (filter, action) = match is_responder {
            true => (self.responders.get(pattern).map(|entry| &entry.filter), "respond on"),
            false => (self.groups.get(pattern).map(|(group, _)| &group.filter), "subscribe to"),
        };
        let pattern = excerpt(pattern);
        let missing =
            || Problem::not_found(format_args!("this client does not {action} \"{pattern}\""));
        filter.ok_or_else(missing)
    }
}

impl PatternGroup {
    /// Nothing of a pattern follows the answer to `unsubscribe`, even if it had already arrived.
    fn frame(&self, event: Event, tickets: &Mutex<Tickets>, drain: &Drain) -> Option<String> {
        let patterns = lock(&self.patterns);
        if patterns.is_empty() || !is_from(&event, self.params.from) {
            return None;
        }
        let Event::Message(message) = event else {
            return frame::notice(&event, patterns.iter().map(String::as_str).collect());
        };
        let another = || patterns.iter().find(|pattern| covers(pattern, message.topic()));
        let pattern = patterns.get(message.pattern()).or_else(another)?;
        Some(match self.params.queue {
            None => frame::message(&message, pattern, None),
            Some(_) => lock(tickets).issue(drain.track(), |ticket| {
                (frame::message(&message, pattern, Some(ticket)), ClientTask::Job(message))
            }),
        })
    }
}
