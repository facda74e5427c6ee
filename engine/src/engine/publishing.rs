//! Turns the application's messages into batches in this node's flows.
//!
//! Messages are collected in a bundle, which the next poll seals. The exception is a node that is
//! far ahead of its receipts on many topics. It lets a bundle for those topics linger, because its
//! messages would queue anyway, and each would otherwise be a batch of its own.
//!
//! The acks of a busy flow are delayed briefly at each hop, unless its receipts are being awaited.

use std::time::Duration;

use rootcast_base::{NodeId, Rare, Time};
use rootcast_reliability::{MessageNumber, publisher};

use super::Engine;
use crate::{
    Envelope, Event, OutgoingMessage, Refusal, Scope, Topic,
    bundle::{OpenBundle, SealedBundle},
    frame::encode,
    services::{OutgoingServiceMessage, SendKind},
    tree::Tree,
};

const MAX_LINGER: Duration = Duration::from_millis(250);
/// How long a bundle lingers while so much is unsettled that it would queue for even longer.
const PRESSURE_LINGER: Duration = Duration::from_secs(1);
/// How long an application that has awaited a receipt is expected to await the next ones too.
const EXPEDITE_FOR: Duration = Duration::from_secs(1);

impl Engine {
    /// Publishes a message. Its receipt comes as [`Event::Settled`](crate::Event::Settled).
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
        let number = self.append(now, Scope::Topic(topic), message)?;
        self.cx.remote.verdicts.extend(message.verdicts.map(|verdicts| (number, verdicts.clone())));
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
        if self.cx.links.killed_at(to).is_some_and(is_fresh) || self.is_barred(to) {
            self.cx.rare.note(Rare::SendToKilled);
            return Err(Refusal::Killed);
        }
        self.append(now, Scope::Inbox(to), payload.into())
    }

    fn append(
        &mut self,
        now: Time,
        scope: Scope,
        message: OutgoingMessage<'_>,
    ) -> Result<MessageNumber, Refusal> {
        self.observe(now);
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        self.check_message(message)?;
        let section = self.find_section(&scope, message.size(), false);
        let is_direct = matches!(scope, Scope::Inbox(_));
        self.admit_size(
            if is_direct { SendKind::Direct } else { SendKind::Message },
            message.size(),
        )?;
        let section = section.map_or_else(|| self.add_section(scope), Ok)?;
        self.cx.counters.published += 1;
        Ok(self.push(section, message))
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

    pub(super) fn announce_room(&mut self) {
        let mut wanted = std::mem::take(&mut self.room_wanted);
        let before = wanted.len();
        wanted.retain(|kind, size| !self.has_room(*kind, *size));
        self.cx.events.extend((wanted.len() < before).then_some(Event::Room));
        self.room_wanted = wanted;
    }

    fn has_room(&mut self, kind: SendKind, size: usize) -> bool {
        self.services.has_room(kind, &self.cx.settings) && self.make_room(size)
    }

    pub(super) fn admit_size(&mut self, kind: SendKind, size: usize) -> Result<(), Refusal> {
        if self.has_room(kind, size) {
            return Ok(());
        }
        self.room_wanted.entry(kind).and_modify(|least| *least = size.min(*least)).or_insert(size);
        self.cx.rare.note(Rare::RetentionFull);
        Err(Refusal::Full)
    }

    /// The open bundle's section for a message. A bundle that cannot take it is sealed.
    fn find_section(&mut self, scope: &Scope, size: usize, is_service: bool) -> Option<usize> {
        let (bundle, limit) = (self.bundle.as_ref()?, self.cx.settings.max_bundle());
        let section = bundle.find(scope);
        if bundle.is_service == is_service && bundle.admits(scope, section, size, limit) {
            return section;
        }
        self.seal();
        None
    }

    pub(super) fn take_number(&mut self) -> MessageNumber {
        self.next_message.0 += 1;
        MessageNumber(self.next_message.0 - 1)
    }

    fn push(&mut self, section: usize, message: OutgoingMessage<'_>) -> MessageNumber {
        let number = self.take_number();
        self.bundle
            .as_mut()
            .expect("a section is in the open bundle")
            .push(section, number, message);
        number
    }

    /// Sends the queued service messages. They never wait for room: tasks are bounded at their
    /// caller, and responses are bounded by the tasks.
    pub(super) fn send_service_messages(&mut self) {
        if self.cx.service_outbox.is_empty() {
            return;
        }
        let mut outbox = std::mem::take(&mut self.cx.service_outbox);
        outbox.retain(|_| self.phase.may_send());
        outbox.sort_by_key(|it| it.to);
        for OutgoingServiceMessage { to, message, envelope, payload } in outbox {
            let mut bytes = encode(&message, Vec::with_capacity(payload.len() + 64));
            bytes.extend_from_slice(&payload);
            let (scope, outgoing) =
                (Scope::Inbox(to), OutgoingMessage { envelope: &envelope, ..bytes[..].into() });
            let section = self.find_section(&scope, outgoing.size(), true);
            let section = section.unwrap_or_else(|| {
                self.bundle.insert(OpenBundle::new(self.cx.now, true)).add_section(scope)
            });
            self.make_room(outgoing.size());
            let number = self.push(section, outgoing);
            self.services.note_sent(number, &message);
        }
        self.seal();
    }

    /// The application is waiting for a receipt, so acks should not be delayed.
    pub fn expedite_receipts(&mut self, now: Time) {
        self.expedited_until = now + EXPEDITE_FOR;
    }

    /// Whether retention has room for the open bundle and a payload of this size.
    fn make_room(&mut self, size: usize) -> bool {
        self.cx.publisher.make_room(self.bundle.as_ref().map_or(0, OpenBundle::cost) + size)
    }

    fn add_section(&mut self, scope: Scope) -> Result<usize, Refusal> {
        let tree = self.trees.get(scope.key());
        let is_new = !tree.is_some_and(Tree::is_publishing);
        let pending = self.bundle.as_ref().map_or(0, |bundle| bundle.new_destinations);
        let limit = self.cx.settings.max_topics;
        if is_new && self.cx.destinations + pending >= limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        let bundle = self.bundle.get_or_insert_with(|| OpenBundle::new(self.cx.now, false));
        bundle.new_destinations += usize::from(is_new);
        bundle.is_behind |= tree.is_some_and(|tree| tree.is_behind(&self.cx));
        Ok(bundle.add_section(scope))
    }

    /// Replaces the slices of bundles that this node's trees hold by the copies that retention has
    /// made.
    pub(super) fn replace_bundle_slices(&mut self) {
        while let Some((flow, copy)) = self.cx.publisher.poll_copied() {
            let key = self.cx.own_trees.get(&flow.epoch);
            if let Some(tree) = key.and_then(|key| self.trees.get_mut(*key)) {
                tree.replace(flow, copy);
            }
        }
    }

    /// When the open bundle is due.
    pub(super) fn seal_at(&self) -> Option<Time> {
        let (bundle, settings) = (self.bundle.as_ref()?, &self.cx.settings);
        let excess = self.cx.publisher.backlog().saturating_sub(settings.free_backlog);
        let linger = match excess.try_into().unwrap_or(u32::MAX) {
            _ if bundle.is_direct() || !bundle.is_behind => Duration::ZERO,
            1.. if self.cx.publisher.is_under_pressure() => PRESSURE_LINGER,
            excess => settings.linger.saturating_mul(excess).min(MAX_LINGER),
        };
        Some(bundle.opened + linger)
    }

    /// Appends each tree's share of the open bundle to this node's flow on that tree.
    pub(super) fn seal(&mut self) {
        let Some(bundle) = self.bundle.take() else { return };
        let (now, opened) = (self.cx.now, bundle.opened);
        let busy_until = std::mem::replace(&mut self.busy_until, now + self.cx.settings.busy_gap);
        let is_urgent = bundle.is_direct()
            || now < self.expedited_until
            || busy_until <= now
            // Workers get a message only once its acks are in.
            || self.cx.remote.workers > 0
            || self.cx.publisher.is_under_pressure();
        self.cx.rare.note_if(!is_urgent, Rare::AcksDelayed);
        let SealedBundle { shares, sections, cost } = bundle.seal();
        let shares = Vec::from_iter(shares.into_iter().map(|(key, kind, share)| {
            let tree = self.trees.get_or_create(key, now);
            let flow = tree.flow_to_append(kind, &mut self.cx);
            if self.phase.is_leaving() {
                tree.stop_publishing(false);
            }
            (flow, share)
        }));
        self.cx
            .publisher
            .append(now, publisher::Bundle { opened, shares, sections, cost, is_urgent });
    }
}
