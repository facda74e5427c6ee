//! Simulated applications as subscribers and publishers.

use rootcast_engine::{
    Engine, Post, Refusal, Revision, Scope, Screening, Selection, SubscriptionId, Time,
};

use crate::{Choice, Cluster, Filter, Marking, Message, Node, Reader, Seen, application::payload};

/// What a [`Reader`] stands for.
#[derive(Debug)]
pub(crate) struct Held {
    pub node: Node,
    pub id: SubscriptionId,
    /// With the filter as it was last edited.
    pub choice: Choice,
}

/// A message that is yet to be published.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    /// Its topic, or its addressee's inbox.
    pub scope: &'a Scope,
    /// The bytes of its payload.
    pub size: usize,
    /// Its envelope. A direct message has none.
    pub marking: Marking,
    /// What opaque rules have said of it.
    pub screening: Option<&'a Screening>,
}

impl<'a> Draft<'a> {
    /// One with no envelope.
    pub fn new(scope: &'a Scope, size: usize) -> Self {
        Self { scope, size, marking: Marking::default(), screening: None }
    }
}

impl Cluster {
    pub(crate) fn new_reader(&mut self, held: Held, selection: Selection) -> Reader {
        let reader = Reader(self.readers.len());
        self.record(Seen::Subscribing(reader, held.node, selection));
        if held.choice != Choice::default() {
            self.record(Seen::Chose(reader, held.choice.clone().into()));
        }
        self.readers.push(held);
        reader
    }

    /// Asks for a subscription. [`Seen::Subscribed`] tells when it is in force.
    pub fn subscribe(
        &mut self,
        node: Node,
        selection: impl Into<Selection>,
    ) -> Result<Reader, Refusal> {
        self.subscribe_with(node, selection.into(), Choice::default())
    }

    /// As [`subscribe`](Self::subscribe), with a filter, a role or a past.
    pub fn subscribe_with(
        &mut self,
        node: Node,
        selection: Selection,
        choice: Choice,
    ) -> Result<Reader, Refusal> {
        let (now, application) = self.application(node);
        let id = application.engine.subscribe_with(now, selection.clone(), choice.order())?;
        let reader = self.new_reader(Held { node, id, choice }, selection);
        self.application(node).1.readers.insert(id, reader);
        self.drain(node);
        Ok(reader)
    }

    /// Gives a subscription that lasts another filter. [`Seen::Edited`] tells when that is in force.
    pub fn edit(&mut self, reader: Reader, filter: Filter) -> Result<Revision, Refusal> {
        let Held { node, id, ref choice } = self.readers[reader.0];
        let old = &choice.filter;
        let (added, removed) = (filter.tests_besides(old), old.tests_besides(&filter));
        let (now, application) = self.application(node);
        let revision = application.engine.edit(now, id, added, removed)?;
        self.readers[reader.0].choice.filter = filter.clone();
        self.record(Seen::Editing(reader, revision, filter));
        self.drain(node);
        Ok(revision)
    }

    /// Drops a subscription, unless its node has ended since.
    pub fn unsubscribe(&mut self, reader: Reader) {
        let Held { node, id, .. } = self.readers[reader.0];
        let (now, application) = self.application(node);
        if application.has(id, reader) {
            application.readers.remove(&id);
            application.engine.unsubscribe(now, id);
            self.record(Seen::Unsubscribed(reader));
            self.drain(node);
        }
    }

    /// Has the application stop reading a subscription, or read all that waits and go on.
    pub fn set_reading(&mut self, reader: Reader, is_reading: bool) {
        let Held { node, id, .. } = self.readers[reader.0];
        let (now, application) = self.application(node);
        if !application.has(id, reader) {
            return;
        }
        if !is_reading {
            application.unread.entry(id).or_default();
        } else if let Some(cost) = application.unread.remove(&id) {
            application.engine.consumed(now, id, cost);
        }
        self.record(Seen::Reading(reader, is_reading));
        self.take_tasks(node, id);
        self.drain(node);
    }

    /// Publishes on a topic, or sends to an inbox.
    pub fn publish(&mut self, node: Node, scope: &Scope, size: usize) -> Result<Message, Refusal> {
        self.post(node, Draft::new(scope, size))
    }

    /// As [`publish`](Self::publish), with an envelope or a screening.
    pub fn post(&mut self, node: Node, draft: Draft<'_>) -> Result<Message, Refusal> {
        let message = self.offer(node, draft);
        self.drain(node);
        message
    }

    /// Publishes messages of these sizes before the engine next acts, up to the first that is refused.
    pub fn publish_together(&mut self, node: Node, all: &[(&Scope, usize)]) -> Result<(), Refusal> {
        self.post_together(node, all.iter().map(|(scope, size)| Draft::new(scope, *size)))
    }

    /// As [`publish_together`](Self::publish_together), with envelopes.
    pub fn post_together<'a>(
        &mut self,
        node: Node,
        all: impl IntoIterator<Item = Draft<'a>>,
    ) -> Result<(), Refusal> {
        let taken = all.into_iter().try_for_each(|draft| self.offer(node, draft).map(drop));
        self.drain(node);
        taken
    }

    fn offer(&mut self, node: Node, draft: Draft<'_>) -> Result<Message, Refusal> {
        let (Draft { scope, size, marking, screening }, message) = (draft, Message(self.messages));
        let (now, application) = self.application(node);
        let (envelope, payload) = (&marking.envelope(), &payload(message, size));
        let number = match scope {
            Scope::Topic(topic) => {
                application.engine.post(now, topic.clone(), Post { envelope, payload, screening })
            }
            Scope::Inbox(to) => application.engine.send(now, *to, payload),
            Scope::Under(_) => panic!("a prefix can be subscribed to, not published on"),
        };
        if let Ok(number) = number {
            application.unsettled.insert(number, message);
            self.messages += 1;
            self.record(Seen::Published(message, node, scope.clone(), size as u32));
            if marking != Marking::default() {
                self.record(Seen::Marked(message, marking));
            }
        } else if number == Err(Refusal::Full) {
            self.record(Seen::Full(node));
        }
        number.map(|_| message)
    }

    /// The node's application waits for a receipt.
    pub fn hurry(&mut self, node: Node) {
        let (now, application) = self.application(node);
        application.engine.hurry(now);
    }

    /// Calls a node's engine in a way that the trace does not tell of, and so the checkers do not know.
    pub fn call<T>(&mut self, node: Node, call: impl FnOnce(&mut Engine, Time) -> T) -> T {
        let (now, application) = self.application(node);
        let result = call(&mut application.engine, now);
        self.drain(node);
        result
    }

    /// The node of a reader.
    pub fn node_of(&self, reader: Reader) -> Node {
        self.readers[reader.0].node
    }

    /// What its node's engine calls a reader.
    pub fn id_of(&self, reader: Reader) -> SubscriptionId {
        self.readers[reader.0].id
    }
}
