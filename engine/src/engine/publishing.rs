//! Publishing, direct messages, and the budgets that make the application wait.

use rootcast_base::{NodeId, Rare, Time};
use rootcast_reliability::MessageNumber;

use super::{Engine, Event};
use crate::{
    message::{Envelope, OutgoingMessage},
    multicast::Pacing,
    refusal::Refusal,
    services::{Record, Route, SendKind},
    topic::{Scope, Topic},
};

impl Engine {
    /// Publishes a message. Its receipt comes as [`Event::Settled`].
    pub fn publish(
        &mut self,
        now: Time,
        topic: Topic,
        payload: &[u8],
    ) -> Result<MessageNumber, Refusal> {
        self.publish_with(now, topic, payload.into())
    }

    /// As [`publish`](Self::publish), with an envelope or filter verdicts.
    pub fn publish_with(
        &mut self,
        now: Time,
        topic: Topic,
        message: OutgoingMessage<'_>,
    ) -> Result<MessageNumber, Refusal> {
        self.publish_message(now, topic, (message, None), Pacing::Off)
    }

    /// As [`publish_with`](Self::publish_with), but it also refuses a message that would only queue
    /// behind a busy path. Only stores are given the `key`.
    pub fn publish_paced(
        &mut self,
        now: Time,
        topic: Topic,
        key: Option<&str>,
        message: OutgoingMessage<'_>,
    ) -> Result<MessageNumber, Refusal> {
        self.publish_message(now, topic, (message, key), Pacing::On)
    }

    fn publish_message(
        &mut self,
        now: Time,
        topic: Topic,
        (message, key): (OutgoingMessage<'_>, Option<&str>),
        pacing: Pacing,
    ) -> Result<MessageNumber, Refusal> {
        self.check_sendable(now, message)?;
        let trees = (&self.multicast, &self.interest.remote);
        let number = match self.services.streams.route(&topic, trees, self.cx.now) {
            Route::Plain => {
                self.append(SendKind::Message, (Scope::Topic(topic), pacing), message)?
            }
            route => {
                self.services.streams.admit(&route, pacing, &self.cx)?;
                let scope = Scope::Topic(topic.clone());
                let number = self.append(SendKind::Message, (scope, pacing), message)?;
                let record = Record { number, topic: &topic, key, message };
                self.services.streams.push(route, record, &self.cx);
                number
            }
        };
        if let Some(verdicts) = message.verdicts {
            self.interest.remote.keep_verdicts(number, verdicts);
        }
        Ok(number)
    }

    /// Sends a direct message. Its receipt is complete if the node has it, says "no subscribers" if
    /// there is no such node and it will never arrive, and is incomplete if it may have arrived.
    pub fn send(
        &mut self,
        now: Time,
        to: NodeId,
        payload: &[u8],
    ) -> Result<MessageNumber, Refusal> {
        // After the grace the ring decides, since the peer may be back without a link to this node.
        let is_fresh = |killed_at| now < killed_at + self.cx.settings.grace;
        if self.transport.links().killed_at(to).is_some_and(is_fresh) || self.is_barred(to) {
            self.cx.rare.note(Rare::SendToKilled);
            return Err(Refusal::Killed);
        }
        self.check_sendable(now, payload.into())?;
        self.append(SendKind::Direct, (Scope::Inbox(to), Pacing::Off), payload.into())
    }

    /// The application is waiting for a receipt, so acks should not be delayed.
    pub fn expedite_receipts(&mut self, now: Time) {
        self.multicast.expedite_receipts(now);
    }

    /// A count that grows while this node's messages move, or wait at a subscription that reads.
    pub fn progress(&self) -> u64 {
        self.multicast.progress() + self.services.streams.progress()
    }

    fn check_sendable(&mut self, now: Time, message: OutgoingMessage<'_>) -> Result<(), Refusal> {
        self.observe(now);
        self.check_not_leaving()?;
        self.check_message(message)
    }

    fn append(
        &mut self,
        kind: SendKind,
        (scope, pacing): (Scope, Pacing),
        message: OutgoingMessage<'_>,
    ) -> Result<MessageNumber, Refusal> {
        if !self.services.has_room(kind, &self.cx.settings) {
            return Err(self.await_room(kind, message.size()));
        }
        match self.multicast().publish(scope, pacing, message) {
            Err(Refusal::Full) => Err(self.await_room(kind, message.size())),
            result => result.inspect(|_| self.cx.counters.published += 1),
        }
    }

    pub(super) fn check_message(&self, message: OutgoingMessage<'_>) -> Result<(), Refusal> {
        match (message.payload.len(), self.cx.settings.max_payload, message.envelope.len()) {
            (size, limit, _) if size > limit => Err(Refusal::TooLarge { size, limit }),
            (.., size) if size > Envelope::MAX_BYTES => {
                Err(Refusal::EnvelopeTooLarge { size, limit: Envelope::MAX_BYTES })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn has_room(&mut self, kind: SendKind, size: usize) -> bool {
        self.services.has_room(kind, &self.cx.settings) && self.multicast().make_room(size)
    }

    /// Arranges for [`Event::Room`] to come when such a message fits, and returns its refusal.
    pub(super) fn await_room(&mut self, kind: SendKind, size: usize) -> Refusal {
        self.room_wanted.entry(kind).and_modify(|least| *least = size.min(*least)).or_insert(size);
        self.cx.rare.note(Rare::RetentionFull);
        Refusal::Full
    }

    pub(super) fn announce_room(&mut self) {
        let mut wanted = std::mem::take(&mut self.room_wanted);
        let before = wanted.len();
        wanted.retain(|kind, size| !self.has_room(*kind, *size));
        let has_room = (self.multicast.take_opening() | self.services.streams.take_room())
            || wanted.len() < before;
        self.events.extend(has_room.then_some(Event::Room));
        self.room_wanted = wanted;
    }

    /// Sends the services' messages. They never wait for room: tasks are bounded at their caller,
    /// and responses are bounded by the tasks.
    pub(super) fn send_service_messages(&mut self) {
        let mut outbox = std::mem::take(&mut self.service_outbox);
        if outbox.is_empty() || !self.phase.may_send() {
            return;
        }
        outbox.sort_by_key(|it| it.to);
        for outgoing in &outbox {
            let payload = &outgoing.encode();
            let message = OutgoingMessage { envelope: &outgoing.envelope, payload, verdicts: None };
            let number = self.multicast().send_service_message(outgoing.to, message);
            self.services.note_sent(number, outgoing);
        }
        self.multicast().seal();
        if self.phase.is_leaving() {
            outbox.iter().for_each(|outgoing| self.multicast().close_flow_to(outgoing.to));
        }
    }
}
