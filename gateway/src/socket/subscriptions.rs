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
    command::Subscribe,
    edit::OwnFilter,
    frame,
    tickets::{Task, Tickets},
};
use crate::{
    Problem, Site,
    access::covers,
    drain::Drain,
    from::{self, is_from},
    json::Text,
    site::{Room, lock},
};

/// `None` if all that was asked for was there already.
type Opened = Result<Option<BoxStream<'static, String>>, Problem>;

/// What must be the same for a repeated command to be harmless.
#[derive(Clone, PartialEq)]
pub(super) struct Terms {
    pub filter: Option<String>,
    pub from: Option<Text<NodeId>>,
    pub queue: Option<String>,
}

/// The patterns that were subscribed to together share one.
struct Group {
    terms: Terms,
    filter: OwnFilter,
    /// Those that the client has not dropped.
    patterns: Mutex<BTreeSet<String>>,
}

struct Offer {
    terms: Terms,
    filter: OwnFilter,
    end: AbortHandle,
    _room: Room,
}

pub(super) struct Subscriptions {
    pub session: Session,
    pub tickets: Arc<Mutex<Tickets>>,
    groups: BTreeMap<String, (Arc<Group>, Option<Room>)>,
    /// How many of those patterns are of a queue group.
    queues: usize,
    offers: BTreeMap<String, Offer>,
}

impl Terms {
    fn interest(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Interest {
        let constraint = from::constraint(self.filter.as_deref(), self.from);
        let interest = constraint.into_iter().fold(Interest::any_of(patterns), Interest::pass_if);
        self.queue.as_deref().into_iter().fold(interest, Interest::queue)
    }

    fn repeat(&self, held: &Self, pattern: &str) -> Result<(), Problem> {
        let pattern = excerpt(pattern);
        let why =
            format!("\"{pattern}\" is held with another filter, `from` or queue; drop it first");
        let conflict = || Problem::new(StatusCode::CONFLICT, "already_subscribed", why);
        (self == held).then_some(()).ok_or_else(conflict)
    }
}

impl Subscriptions {
    pub fn new(session: Session) -> Self {
        let (tickets, groups, offers) = Default::default();
        Self { session, tickets, groups, queues: 0, offers }
    }

    pub fn takes_tasks(&self) -> bool {
        self.queues > 0 || !self.offers.is_empty() || !lock(&self.tickets).is_empty()
    }

    pub async fn subscribe(&mut self, command: Subscribe, site: &Site) -> Opened {
        let Subscribe { patterns: asked, filter, since, from, queue } = command;
        if asked.is_empty() || from.is_some() && queue.is_some() {
            let why = "a subscription has at least one pattern, and not both `from` and `queue`";
            return Err(Problem::bad_request(why));
        }
        let terms = Terms { filter, from, queue };
        let (mut patterns, mut new) = (BTreeSet::new(), Vec::new());
        for pattern in asked {
            match self.groups.get(&pattern) {
                Some((group, _)) => terms.repeat(&group.terms, &pattern)?,
                None => new.extend(patterns.insert(pattern.clone()).then_some(pattern)),
            }
        }
        if new.is_empty() {
            return Ok(None);
        }
        let mut room = site.reserve(self.groups.len() + self.offers.len(), new.len())?;
        let interest = terms.interest(&new).since(since.map_or(Duration::ZERO, |since| since.0));
        let interest = if terms.queue.is_some() { interest } else { interest.never_slow() };
        let subscription = site.in_force(self.session.subscribe(interest)).await?;

        let filter = subscription.live_filter();
        let stand_in = filter.constraints().pop().filter(|_| terms.filter.is_none()).map(|it| it.0);
        let filter = OwnFilter { filter, stand_in };
        self.queues += if terms.queue.is_some() { new.len() } else { 0 };
        let group = Arc::new(Group { terms, filter, patterns: patterns.into() });
        self.groups.extend(new.into_iter().map(|it| (it, (group.clone(), room.split(1)))));
        // A worker leaves its group when the stop begins, so its waiting jobs go to others.
        let events = match group.terms.queue {
            Some(_) => subscription.take_until(site.0.drain.begun()).left_stream(),
            None => subscription.right_stream(),
        };
        let (tickets, drain) = (self.tickets.clone(), site.0.drain.clone());
        Ok(Some(
            events.filter_map(move |event| ready(group.frame(event, &tickets, &drain))).boxed(),
        ))
    }

    /// Drops these patterns, or all. One that is not held is no error.
    pub fn unsubscribe(&mut self, patterns: Option<Vec<String>>) {
        let patterns = patterns.unwrap_or_else(|| self.groups.keys().cloned().collect());
        for (pattern, (group, _)) in patterns.iter().filter_map(|it| self.groups.remove_entry(it)) {
            lock(&group.patterns).remove(&pattern);
            self.queues -= usize::from(group.terms.queue.is_some());
        }
        self.session.unsubscribe_many(patterns);
    }

    pub async fn respond(&mut self, pattern: String, terms: Terms, site: &Site) -> Opened {
        if let Some(offer) = self.offers.get(&pattern) {
            return terms.repeat(&offer.terms, &pattern).map(|()| None);
        }
        let _room = site.reserve(self.groups.len() + self.offers.len(), 1)?;
        let responder = site.in_force(site.node()?.responder(terms.interest([&pattern]))).await?;
        let filter = OwnFilter { filter: responder.live_filter(), stand_in: None };
        let (requests, end) = stream::abortable(responder.take_until(site.0.drain.begun()));
        self.offers.insert(pattern, Offer { terms, filter, end, _room });
        let (tickets, drain) = (self.tickets.clone(), site.0.drain.clone());
        let issue = move |request| {
            lock(&tickets).issue(drain.track(), |ticket| {
                (frame::request(&request, ticket), Task::Request(request))
            })
        };
        Ok(Some(requests.map(issue).boxed()))
    }

    pub fn withdraw(&mut self, pattern: &str) {
        self.offers.remove(pattern).inspect(|offer| offer.end.abort());
    }

    pub fn filter(&self, pattern: &str, is_responder: bool) -> Result<&OwnFilter, Problem> {
        let (filter, deed) = match is_responder {
            true => (self.offers.get(pattern).map(|offer| &offer.filter), "respond on"),
            false => (self.groups.get(pattern).map(|(group, _)| &group.filter), "subscribe to"),
        };
        let pattern = excerpt(pattern);
        let missing =
            || Problem::not_found(format_args!("this client does not {deed} \"{pattern}\""));
        filter.ok_or_else(missing)
    }
}

impl Group {
    /// Nothing of a pattern follows the answer to `unsubscribe`, even if it had already arrived.
    fn frame(&self, event: Event, tickets: &Mutex<Tickets>, drain: &Drain) -> Option<String> {
        let patterns = lock(&self.patterns);
        if patterns.is_empty() || !is_from(&event, self.terms.from) {
            return None;
        }
        let Event::Message(message) = event else {
            return frame::notice(&event, patterns.iter().map(String::as_str).collect());
        };
        let another = || patterns.iter().find(|pattern| covers(pattern, message.topic()));
        let pattern = patterns.get(message.pattern()).or_else(another)?;
        Some(match self.terms.queue {
            None => frame::message(&message, pattern, None),
            Some(_) => lock(tickets).issue(drain.track(), |ticket| {
                (frame::message(&message, pattern, Some(ticket)), Task::Job(message))
            }),
        })
    }
}
