//! From the application's messages to batches in this node's streams.
//!
//! Messages gather in a bundle, which the next poll seals. Only a node that is far ahead of its
//! receipts on many topics lets a bundle for those linger: its messages would queue anyway, and each would
//! otherwise be a batch of its own.
//!
//! The acks of a busy stream gather for a moment at each hop, unless its receipts are being awaited.

use std::time::Duration;

use rootcast_base::{NodeId, Rare, Time};
use rootcast_reliability::{MessageNumber, publisher};

use super::Engine;
use crate::{
    Envelope, Event, Post, Refusal, Scope, Topic,
    bundle::{Bundle, Sealed},
    calls::{Outgoing, Traffic},
    frame::encode,
    tree::Tree,
};

const MAX_LINGER: Duration = Duration::from_millis(250);
/// How long it lingers while so much is unsettled that it would queue for longer.
const PRESSED_LINGER: Duration = Duration::from_secs(1);
/// How long an application that has awaited a receipt is expected to await the next ones too.
const HURRY: Duration = Duration::from_secs(1);

impl Engine {
    /// Publishes a message. Its receipt comes as [`Event::Settled`](crate::Event::Settled).
    pub fn publish(
        &mut self,
        now: Time,
        topic: Topic,
        payload: &[u8],
    ) -> Result<MessageNumber, Refusal> {
        self.post(now, topic, payload.into())
    }

    /// As [`publish`](Self::publish), with an envelope or a screening.
    pub fn post(
        &mut self,
        now: Time,
        topic: Topic,
        post: Post<'_>,
    ) -> Result<MessageNumber, Refusal> {
        let number = self.append(now, Scope::Topic(topic), post)?;
        self.cx
            .heard
            .screenings
            .extend(post.screening.map(|screening| (number, screening.clone())));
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
        // Later the ring knows better: the peer may be back, with no link to this node.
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
        post: Post<'_>,
    ) -> Result<MessageNumber, Refusal> {
        self.observe(now);
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        self.check_post(post)?;
        let section = self.find_section(&scope, post.size(), false);
        let is_direct = matches!(scope, Scope::Inbox(_));
        self.admit_size(if is_direct { Traffic::Direct } else { Traffic::Message }, post.size())?;
        let section = section.map_or_else(|| self.add_section(scope), Ok)?;
        self.cx.counters.published += 1;
        Ok(self.push(section, post))
    }

    pub(super) fn check_post(&self, post: Post<'_>) -> Result<(), Refusal> {
        match (post.payload.len(), self.cx.settings.max_payload, post.envelope.len()) {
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
        wanted.retain(|traffic, size| !self.has_room(*traffic, *size));
        self.cx.events.extend((wanted.len() < before).then_some(Event::Room));
        self.room_wanted = wanted;
    }

    fn has_room(&mut self, traffic: Traffic, size: usize) -> bool {
        self.calls.has_room(traffic, &self.cx.settings) && self.make_room(size)
    }

    pub(super) fn admit_size(&mut self, traffic: Traffic, size: usize) -> Result<(), Refusal> {
        if self.has_room(traffic, size) {
            return Ok(());
        }
        self.room_wanted
            .entry(traffic)
            .and_modify(|least| *least = size.min(*least))
            .or_insert(size);
        self.cx.rare.note(Rare::RetentionFull);
        Err(Refusal::Full)
    }

    /// The open bundle's section for a message. A bundle that cannot take it is sealed.
    fn find_section(&mut self, scope: &Scope, size: usize, is_call: bool) -> Option<usize> {
        let (bundle, limit) = (self.bundle.as_ref()?, self.cx.settings.max_bundle());
        let section = bundle.find(scope);
        if bundle.is_calls == is_call && bundle.admits(scope, section, size, limit) {
            return section;
        }
        self.seal();
        None
    }

    pub(super) fn take_number(&mut self) -> MessageNumber {
        self.next_message.0 += 1;
        MessageNumber(self.next_message.0 - 1)
    }

    fn push(&mut self, section: usize, post: Post<'_>) -> MessageNumber {
        let number = self.take_number();
        self.bundle.as_mut().expect("a section is in the open bundle").push(section, number, post);
        number
    }

    /// Sends what this engine has to say to others. That waits for no room: what is asked is bounded
    /// where it is held, and what is answered by what was asked.
    pub(super) fn send_calls(&mut self) {
        if self.cx.calls.is_empty() {
            return;
        }
        let mut calls = std::mem::take(&mut self.cx.calls);
        calls.retain(|_| self.phase.may_send());
        calls.sort_by_key(|call| call.to);
        for Outgoing { to, call, envelope, payload } in calls {
            let mut bytes = encode(&call, Vec::with_capacity(payload.len() + 64));
            bytes.extend_from_slice(&payload);
            let (scope, post) =
                (Scope::Inbox(to), Post { envelope: &envelope, ..bytes[..].into() });
            let section = self.find_section(&scope, post.size(), true);
            let section = section.unwrap_or_else(|| {
                self.bundle.insert(Bundle::new(self.cx.now, true)).add_section(scope)
            });
            self.make_room(post.size());
            let number = self.push(section, post);
            self.calls.note_sent(number, &call);
        }
        self.seal();
    }

    /// The application is waiting for a receipt.
    pub fn hurry(&mut self, now: Time) {
        self.hurried_until = now + HURRY;
    }

    /// Whether retention has room for the open bundle and a payload of this size.
    fn make_room(&mut self, size: usize) -> bool {
        self.cx.publisher.make_room(self.bundle.as_ref().map_or(0, Bundle::cost) + size)
    }

    fn add_section(&mut self, scope: Scope) -> Result<usize, Refusal> {
        let tree = self.trees.get(scope.key());
        let is_new = !tree.is_some_and(Tree::is_publishing);
        let pending = self.bundle.as_ref().map_or(0, |bundle| bundle.new_destinations);
        let limit = self.cx.settings.max_topics;
        if is_new && self.cx.destinations + pending >= limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        let bundle = self.bundle.get_or_insert_with(|| Bundle::new(self.cx.now, false));
        bundle.new_destinations += usize::from(is_new);
        bundle.is_behind |= tree.is_some_and(|tree| tree.is_behind(&self.cx));
        Ok(bundle.add_section(scope))
    }

    /// Has this node's trees swap their slices of its bundles for the copies that retention has made.
    pub(super) fn let_go_of_bundles(&mut self) {
        while let Some((stream, copy)) = self.cx.publisher.poll_detached() {
            let key = self.cx.own_trees.get(&stream.epoch);
            if let Some(tree) = key.and_then(|key| self.trees.get_mut(*key)) {
                tree.replace(stream, copy);
            }
        }
    }

    /// When the open bundle is due.
    pub(super) fn seal_at(&self) -> Option<Time> {
        let (bundle, settings) = (self.bundle.as_ref()?, &self.cx.settings);
        let excess = self.cx.publisher.backlog().saturating_sub(settings.free_backlog);
        let linger = match excess.try_into().unwrap_or(u32::MAX) {
            _ if bundle.is_direct() || !bundle.is_behind => Duration::ZERO,
            1.. if self.cx.publisher.is_pressed() => PRESSED_LINGER,
            excess => settings.linger.saturating_mul(excess).min(MAX_LINGER),
        };
        Some(bundle.opened + linger)
    }

    /// Appends each tree's share of the open bundle to this node's stream on that tree.
    pub(super) fn seal(&mut self) {
        let Some(bundle) = self.bundle.take() else { return };
        let (now, opened) = (self.cx.now, bundle.opened);
        let busy_until = std::mem::replace(&mut self.busy_until, now + self.cx.settings.busy_gap);
        let is_urgent = bundle.is_direct()
            || now < self.hurried_until
            || busy_until <= now
            // Workers get a message only once its acks are in.
            || self.cx.heard.workers > 0
            || self.cx.publisher.is_pressed();
        self.cx.rare.note_if(!is_urgent, Rare::AcksLeftToGather);
        let Sealed { shares, sections, cost } = bundle.seal();
        let shares = Vec::from_iter(shares.into_iter().map(|(key, kind, share)| {
            let tree = self.trees.plant(key, now);
            let stream = tree.stream_to_append(kind, &mut self.cx);
            if self.phase.is_leaving() {
                tree.stop_publishing(false);
            }
            (stream, share)
        }));
        self.cx
            .publisher
            .append(now, publisher::Bundle { opened, shares, sections, cost, is_urgent });
    }
}
