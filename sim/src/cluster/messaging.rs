//! Simulated applications as subscribers and publishers.

use rootcast_engine::{
    Engine, FilterVerdicts, OutgoingMessage, Refusal, Revision, Scope, Selection, SubscriptionId,
    Time,
};

use crate::{
    MessageAttributes, SimCluster, SimMessage, SimNode, SimSubscription, SubjectFilter,
    SubscriptionSpec, TraceEvent,
    application::{Application, opaque_filter, payload},
    custom_code::{OpaqueFilter, SimContent},
};

/// The node, local id and spec behind a [`SimSubscription`].
#[derive(Debug)]
pub(super) struct SubscriptionEntry {
    pub node: SimNode,
    pub id: SubscriptionId,
    /// With the filter as it was last edited.
    pub spec: SubscriptionSpec,
}

/// A message that is yet to be published.
#[derive(Clone, Copy, Debug)]
pub struct MessageSpec<'a> {
    /// Its topic, or its addressee's inbox.
    pub scope: &'a Scope,
    /// The bytes of its payload.
    pub size: usize,
    /// Its envelope. A direct message has none.
    pub attributes: MessageAttributes,
    /// The verdicts of the publisher-side filters on it.
    pub verdicts: Option<&'a FilterVerdicts>,
    /// Whether it is refused while its path is busy.
    pub is_paced: bool,
}

impl<'a> MessageSpec<'a> {
    /// One with no envelope.
    pub fn new(scope: &'a Scope, size: usize) -> Self {
        Self {
            scope,
            size,
            attributes: MessageAttributes::default(),
            verdicts: None,
            is_paced: false,
        }
    }
}

impl SimCluster {
    pub(super) fn new_subscription(
        &mut self,
        entry: SubscriptionEntry,
        selection: Selection,
    ) -> SimSubscription {
        let subscription = SimSubscription(self.subscriptions.len());
        self.record(TraceEvent::Subscribing(subscription, entry.node, selection));
        if entry.spec != SubscriptionSpec::default() {
            self.record(TraceEvent::Specified(subscription, entry.spec.clone().into()));
        }
        self.subscriptions.push(entry);
        subscription
    }

    /// Asks for a subscription. [`TraceEvent::Subscribed`] tells when it is in force.
    pub fn subscribe(
        &mut self,
        node: SimNode,
        selection: impl Into<Selection>,
    ) -> Result<SimSubscription, Refusal> {
        self.subscribe_with(node, selection.into(), SubscriptionSpec::default())
    }

    /// As [`subscribe`](Self::subscribe), with a filter, a role or `since`.
    pub fn subscribe_with(
        &mut self,
        node: SimNode,
        selection: Selection,
        spec: SubscriptionSpec,
    ) -> Result<SimSubscription, Refusal> {
        let (number, mut options) = (SimSubscription(self.subscriptions.len()), spec.options());
        let (now, Application { engine, custom_code, .. }) = self.application(node);
        let filter =
            (spec.is_custom || spec.has_trigger).then(|| OpaqueFilter::new(number, &spec, engine));
        options.predicates = filter.as_ref().map_or(options.predicates, |it| it.0.predicates());
        let id = engine.subscribe_with(now, selection.clone(), options)?;
        if let Some(filter) = filter {
            let code = custom_code.as_mut().expect("the node has registered the code");
            code.definitions.insert(id, filter);
        }
        let subscription = self.new_subscription(SubscriptionEntry { node, id, spec }, selection);
        self.application(node).1.subscriptions.insert(id, subscription);
        self.drain(node);
        Ok(subscription)
    }

    /// Replaces the filter of a live subscription. [`TraceEvent::Edited`] tells when that is in force.
    pub fn edit(
        &mut self,
        subscription: SimSubscription,
        filter: SubjectFilter,
    ) -> Result<Revision, Refusal> {
        let SubscriptionEntry { node, id, ref spec } = self.subscriptions[subscription.0];
        let old = &spec.filter;
        let (added, removed) = (filter.predicates_not_in(old), old.predicates_not_in(&filter));
        let (now, Application { engine, custom_code, .. }) = self.application(node);
        let revision = match opaque_filter(custom_code, id) {
            Some(opaque) => opaque.edit((engine, now), id, &filter).ok_or(Refusal::Leaving)?,
            None => engine.edit(now, id, added, removed)?,
        };
        self.subscriptions[subscription.0].spec.filter = filter.clone();
        self.record(TraceEvent::Editing(subscription, revision, filter));
        self.drain(node);
        Ok(revision)
    }

    /// Drops a subscription, unless its node has ended since.
    pub fn unsubscribe(&mut self, subscription: SimSubscription) {
        let SubscriptionEntry { node, id, .. } = self.subscriptions[subscription.0];
        let (now, application) = self.application(node);
        if application.has(id, subscription) {
            application.subscriptions.remove(&id);
            application.engine.unsubscribe(now, id);
            self.record(TraceEvent::Unsubscribed(subscription));
            self.drain(node);
        }
    }

    /// Has the application stop reading a subscription, or read all that waits and go on.
    pub fn set_reading(&mut self, subscription: SimSubscription, is_reading: bool) {
        let SubscriptionEntry { node, id, .. } = self.subscriptions[subscription.0];
        let (now, application) = self.application(node);
        if !application.has(id, subscription) {
            return;
        }
        if !is_reading {
            application.unread.entry(id).or_default();
        } else if let Some(cost) = application.unread.remove(&id) {
            application.engine.consumed(now, id, cost);
        }
        self.record(TraceEvent::Reading(subscription, is_reading));
        self.take_tasks(node, id);
        self.drain(node);
    }

    /// Publishes on a topic, or sends to an inbox.
    pub fn publish(
        &mut self,
        node: SimNode,
        scope: &Scope,
        size: usize,
    ) -> Result<SimMessage, Refusal> {
        self.publish_with(node, MessageSpec::new(scope, size))
    }

    /// As [`publish`](Self::publish), with attributes or filter verdicts.
    pub fn publish_with(
        &mut self,
        node: SimNode,
        message_spec: MessageSpec<'_>,
    ) -> Result<SimMessage, Refusal> {
        let message = self.try_publish(node, message_spec);
        self.drain(node);
        message
    }

    /// Publishes messages of these sizes before the engine next acts, up to the first that is refused.
    pub fn publish_together(
        &mut self,
        node: SimNode,
        all: &[(&Scope, usize)],
    ) -> Result<(), Refusal> {
        self.publish_together_with(
            node,
            all.iter().map(|(scope, size)| MessageSpec::new(scope, *size)),
        )
    }

    /// As [`publish_together`](Self::publish_together), with attributes.
    pub fn publish_together_with<'a>(
        &mut self,
        node: SimNode,
        all: impl IntoIterator<Item = MessageSpec<'a>>,
    ) -> Result<(), Refusal> {
        let taken = all
            .into_iter()
            .try_for_each(|message_spec| self.try_publish(node, message_spec).map(drop));
        self.drain(node);
        taken
    }

    fn try_publish(
        &mut self,
        node: SimNode,
        message_spec: MessageSpec<'_>,
    ) -> Result<SimMessage, Refusal> {
        let (MessageSpec { scope, size, attributes, verdicts, is_paced }, message) =
            (message_spec, SimMessage(self.messages));
        let (now, application) = self.application(node);
        let (envelope, payload) = (&attributes.envelope(), &payload(message, size));
        let outgoing = OutgoingMessage { envelope, payload, verdicts };
        let (engine, content) =
            (&mut application.engine, SimContent::new(message, attributes.subject));
        let number = match (scope, &mut application.custom_code) {
            (Scope::Topic(topic), Some(code)) => code
                .publish((engine, now), topic, outgoing, content.clone())
                .ok_or(Refusal::Full)?,
            (Scope::Topic(topic), None) if is_paced => {
                engine.publish_paced(now, topic.clone(), None, outgoing)
            }
            (Scope::Topic(topic), None) => engine.publish_with(now, topic.clone(), outgoing),
            (Scope::Inbox(to), _) => engine.send(now, *to, payload),
            (Scope::Under(_), _) => panic!("a prefix can be subscribed to, not published on"),
        };
        if let Ok(number) = number {
            application.unsettled.insert(number, message);
            self.messages += 1;
            self.record(TraceEvent::Published(message, node, scope.clone(), size as u32));
            if attributes != MessageAttributes::default() {
                self.record(TraceEvent::HasAttributes(message, attributes));
            }
            for (subscription, edit) in content.fired.take() {
                self.record(TraceEvent::Fired(subscription, message, edit));
            }
        } else if matches!(number, Err(Refusal::Full | Refusal::Saturated)) {
            self.record(TraceEvent::Full(node));
        }
        number.map(|_| message)
    }

    /// The node's application waits for a receipt.
    pub fn expedite_receipts(&mut self, node: SimNode) {
        let (now, application) = self.application(node);
        application.engine.expedite_receipts(now);
    }

    /// Calls a node's engine directly. The call is not traced, so the checkers do not know of it.
    pub fn call<T>(&mut self, node: SimNode, call: impl FnOnce(&mut Engine, Time) -> T) -> T {
        let (now, application) = self.application(node);
        let result = call(&mut application.engine, now);
        self.drain(node);
        result
    }

    /// The node of a subscription.
    pub fn node_of(&self, subscription: SimSubscription) -> SimNode {
        self.subscriptions[subscription.0].node
    }

    /// A subscription's local id in its node's engine.
    pub fn id_of(&self, subscription: SimSubscription) -> SubscriptionId {
        self.subscriptions[subscription.0].id
    }
}
