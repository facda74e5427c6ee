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
    Refusal, Scope, Topic,
    bundle::{Bundle, Sealed},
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
        self.append(now, Scope::Topic(topic), payload)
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
        self.append(now, Scope::Inbox(to), payload)
    }

    fn append(
        &mut self,
        now: Time,
        scope: Scope,
        payload: &[u8],
    ) -> Result<MessageNumber, Refusal> {
        self.observe(now);
        let (size, limit) = (payload.len(), self.cx.settings.max_payload);
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        if size > limit {
            return Err(Refusal::TooLarge { size, limit });
        }
        let mut section = self.bundle.as_ref().and_then(|bundle| bundle.find(&scope));
        let limit = self.cx.settings.max_bundle();
        if self.bundle.as_ref().is_some_and(|open| !open.admits(&scope, section, size, limit)) {
            self.seal();
            section = None;
        }
        if !self.make_room(size) {
            self.room_wanted = Some(self.room_wanted.map_or(size, |other| other.min(size)));
            self.cx.rare.note(Rare::RetentionFull);
            return Err(Refusal::Full);
        }
        let section = section.map_or_else(|| self.add_section(scope), Ok)?;
        let bundle = self.bundle.as_mut().expect("a section is in the open bundle");
        let number = self.next_message;
        bundle.push(section, number, payload);
        self.next_message.0 += 1;
        self.cx.counters.published += 1;
        Ok(number)
    }

    /// The application is waiting for a receipt.
    pub fn hurry(&mut self, now: Time) {
        self.hurried_until = now + HURRY;
    }

    /// Whether retention has room for the open bundle and a payload of this size.
    pub(super) fn make_room(&mut self, size: usize) -> bool {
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
        let bundle = self.bundle.get_or_insert_with(|| Bundle::new(self.cx.now));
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
            || self.cx.publisher.is_pressed();
        self.cx.rare.note_if(!is_urgent, Rare::AcksLeftToGather);
        let Sealed { shares, sections, cost } = bundle.seal();
        let shares = Vec::from_iter(shares.into_iter().map(|(key, kind, share)| {
            (self.trees.plant(key, now).stream_to_append(kind, &mut self.cx), share)
        }));
        self.cx
            .publisher
            .append(now, publisher::Bundle { opened, shares, sections, cost, is_urgent });
    }
}
