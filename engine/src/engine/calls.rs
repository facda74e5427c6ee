//! What the application asks of the engine: to publish, to send and to subscribe.

use rootcast_base::{NodeId, Rare, Time};
use rootcast_overlay::{Key, Lookup};
use rootcast_reliability::{MessageNumber, SubscriptionId};

use super::Engine;
use crate::{
    Refusal, Scope, Topic,
    batching::OpenBatch,
    tree::{Kind, Tree},
};

impl Engine {
    /// Publishes a message. Its receipt comes as [`Event::Settled`](crate::Event::Settled).
    pub fn publish(
        &mut self,
        now: Time,
        topic: &Topic,
        payload: &[u8],
    ) -> Result<MessageNumber, Refusal> {
        let is_same = |scope: &Scope| matches!(scope, Scope::Topic(open) if open == topic);
        self.append(now, payload, is_same, || Scope::Topic(topic.clone()))
    }

    /// Sends a direct message. Its receipt is complete if the node has it, says "no subscribers" if
    /// there is no such node and it will never arrive, and is incomplete if it may have arrived.
    pub fn send(
        &mut self,
        now: Time,
        to: NodeId,
        payload: &[u8],
    ) -> Result<MessageNumber, Refusal> {
        // Later the ring knows better: the peer may be back, with no link to this node.
        if self.cx.links.killed_at(to).is_some_and(|at| now < at + self.cx.settings.grace) {
            self.cx.rare.note(Rare::SendToKilled);
            return Err(Refusal::Killed);
        }
        self.append(now, payload, |scope| *scope == Scope::Inbox(to), || Scope::Inbox(to))
    }

    fn append(
        &mut self,
        now: Time,
        payload: &[u8],
        is_same: impl Fn(&Scope) -> bool,
        scope: impl FnOnce() -> Scope,
    ) -> Result<MessageNumber, Refusal> {
        self.observe(now);
        let (size, limit) = (payload.len(), self.cx.settings.max_payload);
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        if size > limit {
            return Err(Refusal::TooLarge { size, limit });
        }
        if !self
            .open_batch
            .as_ref()
            .is_some_and(|open| is_same(&open.scope) && open.has_room_for(payload))
        {
            self.seal();
        }
        if !self.cx.publisher.make_room(self.open_batch.as_ref().map_or(0, OpenBatch::len) + size) {
            self.room_wanted = Some(self.room_wanted.map_or(size, |other| other.min(size)));
            self.cx.rare.note(Rare::RetentionFull);
            return Err(Refusal::Full);
        }
        let open = match &mut self.open_batch {
            Some(open) => open,
            None => {
                let open = self.begin_batch(scope())?;
                self.open_batch.insert(open)
            }
        };
        open.push(payload);
        let number = self.next_message;
        self.next_message.0 += 1;
        self.cx.counters.published += 1;
        Ok(number)
    }

    fn begin_batch(&self, scope: Scope) -> Result<OpenBatch, Refusal> {
        let keys = match &scope {
            Scope::Topic(topic) => topic.keys().collect(),
            other => vec![other.key()],
        };
        let limit = self.cx.settings.max_topics;
        if self.cx.destinations >= limit
            && !self.trees.get(keys[0]).is_some_and(Tree::is_publishing)
        {
            return Err(Refusal::TooManyTopics { limit });
        }
        Ok(OpenBatch::new(scope, keys, self.next_message))
    }

    /// Appends the open batch to the stream of each of its trees.
    pub(super) fn seal(&mut self) {
        let Some(open) = self.open_batch.take() else { return };
        let first = if matches!(open.scope, Scope::Inbox(_)) { Kind::Inbox } else { Kind::Topic };
        let kinds = [first].into_iter().chain(std::iter::repeat(Kind::Prefix));
        let streams = Vec::from_iter(open.keys.iter().zip(kinds).map(|(key, kind)| {
            self.trees.plant(*key, self.cx.now).stream_to_append(kind, &mut self.cx)
        }));
        let (numbers, body) = open.seal();
        self.cx.publisher.append(self.cx.now, &streams, numbers, body);
    }

    /// Routes a key from this member to its root, which reports
    /// [`Event::Arrived`](crate::Event::Arrived) with the tag. Nobody does if a member crashes while
    /// it has the lookup, and two may if only the ack of a hop is lost.
    pub fn look_up(&mut self, now: Time, key: Key, tag: u64) {
        self.observe(now);
        self.cx.ring(|ring, turn| ring.look_up(Lookup::new(key, tag), turn));
    }

    /// Subscribes. It is in force at [`Event::Subscribed`](crate::Event::Subscribed).
    pub fn subscribe(&mut self, now: Time, scope: Scope) -> Result<SubscriptionId, Refusal> {
        self.observe(now);
        let limit = self.cx.settings.max_topics;
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        // The inbox does not count.
        if self.cx.scopes.len() > limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        self.last_subscription.0 += 1;
        self.add_subscription(self.last_subscription, scope);
        Ok(self.last_subscription)
    }

    pub(super) fn add_subscription(&mut self, id: SubscriptionId, scope: Scope) {
        self.trees.plant(scope.key(), self.cx.now).subscribe(id, &mut self.cx);
        self.cx.scopes.insert(id, scope);
    }

    /// Ends a subscription. Events for it that were queued before may still be polled.
    pub fn unsubscribe(&mut self, now: Time, id: SubscriptionId) {
        self.observe(now);
        if let Some(tree) =
            self.cx.scopes.remove(&id).and_then(|scope| self.trees.touch(scope.key()))
        {
            tree.unsubscribe(id);
        }
    }

    /// The application has taken deliveries of this summed cost, which makes room for more. A cost
    /// of 0 says that it is reading, and so has not stalled.
    pub fn consumed(&mut self, now: Time, id: SubscriptionId, cost: usize) {
        self.observe(now);
        if let Some(tree) = self.cx.scopes.get(&id).and_then(|scope| self.trees.touch(scope.key()))
        {
            tree.consumed(id, cost);
        }
    }
}
