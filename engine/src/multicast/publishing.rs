//! Turns this node's messages into batches in its flows, and ends those flows when it leaves.
//!
//! Messages are collected in a bundle, which the next poll seals. The exception is a node that is
//! far ahead of its receipts on many topics. It lets a bundle for those topics linger, because its
//! messages would queue anyway, and each would otherwise be a batch of its own.
//!
//! The acks of a busy flow are delayed briefly at each hop, unless its receipts are being awaited.

use std::time::Duration;

use rootcast_base::{NodeId, Rare, Time};
use rootcast_reliability::{
    MessageNumber,
    publisher::{Bundle, Publisher},
};

use super::{
    Multicast,
    bundle::{OpenBundle, SealedBundle},
    tree::{CloseMode, Tree},
};
use crate::{message::OutgoingMessage, refusal::Refusal, settings::Settings, topic::Scope};

const MAX_LINGER: Duration = Duration::from_millis(250);
/// How long a bundle lingers while so much is unsettled that it would queue for even longer.
const PRESSURE_LINGER: Duration = Duration::from_secs(1);
/// How long an application that has awaited a receipt is expected to await the next ones too.
const EXPEDITE_FOR: Duration = Duration::from_secs(1);

/// Whether a message is refused while its path is busy with earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pacing {
    On,
    Off,
}

#[derive(Debug)]
pub(super) struct Bundler {
    open: Option<OpenBundle>,
    next_number: MessageNumber,
    /// A bundle sealed before this time follows the last one closely.
    busy_until: Time,
    /// A bundle sealed before this time is expected to have its receipts awaited.
    expedited_until: Time,
}

impl Bundler {
    pub fn new(now: Time) -> Self {
        Self { open: None, next_number: MessageNumber(0), busy_until: now, expedited_until: now }
    }

    pub fn expedite(&mut self, now: Time) {
        self.expedited_until = now + EXPEDITE_FOR;
    }

    /// When the open bundle is due.
    pub fn seal_at(&self, publisher: &Publisher, settings: &Settings) -> Option<Time> {
        let bundle = self.open.as_ref()?;
        let excess = publisher.backlog().saturating_sub(settings.free_backlog);
        let linger = match excess.try_into().unwrap_or(u32::MAX) {
            _ if bundle.is_direct() || !bundle.is_behind => Duration::ZERO,
            1.. if publisher.is_under_pressure() => PRESSURE_LINGER,
            excess => settings.linger.saturating_mul(excess).min(MAX_LINGER),
        };
        Some(bundle.opened + linger)
    }
}

impl Multicast<'_> {
    /// Adds one of the application's messages to the open bundle.
    pub fn publish(
        &mut self,
        scope: Scope,
        pacing: Pacing,
        message: OutgoingMessage<'_>,
    ) -> Result<MessageNumber, Refusal> {
        let section = self.find_section(&scope, message.size(), false);
        if section.is_none() && pacing == Pacing::On && self.watch_if_saturated(&scope) {
            return Err(Refusal::Saturated);
        }
        if !self.make_room(message.size()) {
            return Err(Refusal::Full);
        }
        let section = section.map_or_else(|| self.add_section(scope), Ok)?;
        Ok(self.push(section, message))
    }

    /// Whether the paths of all a topic's flows are saturated. One alone must not hold the others back.
    fn watch_if_saturated(&mut self, scope: &Scope) -> bool {
        match scope {
            Scope::Topic(topic) if self.cx.publisher.has_saturated_flow() => {
                let flows = topic.keys().filter_map(|key| self.trees.get(key)?.own_flow());
                self.cx.publisher.watch_if_saturated(flows)
            }
            _ => false,
        }
    }

    /// Adds a message for another node's engine to the open bundle. No limit refuses it.
    pub fn send_service_message(
        &mut self,
        to: NodeId,
        message: OutgoingMessage<'_>,
    ) -> MessageNumber {
        let scope = Scope::Inbox(to);
        let section = self.find_section(&scope, message.size(), true).unwrap_or_else(|| {
            self.bundler.open.insert(OpenBundle::new(self.cx.now, true)).add_section(scope)
        });
        self.make_room(message.size());
        self.push(section, message)
    }

    /// The next message number of this incarnation.
    pub fn take_number(&mut self) -> MessageNumber {
        let number = self.bundler.next_number;
        self.bundler.next_number.0 += 1;
        number
    }

    /// Evicts what it may, and returns whether retention then has room for the open bundle and a
    /// message of this size.
    pub fn make_room(&mut self, size: usize) -> bool {
        self.cx.publisher.make_room(self.bundler.open.as_ref().map_or(0, OpenBundle::cost) + size)
    }

    /// The open bundle's section for a message. A bundle that cannot take it is sealed.
    fn find_section(&mut self, scope: &Scope, size: usize, is_service: bool) -> Option<usize> {
        let (bundle, limit) = (self.bundler.open.as_ref()?, self.cx.settings.max_bundle());
        let section = bundle.find(scope);
        if bundle.is_service == is_service && bundle.admits(scope, section, size, limit) {
            return section;
        }
        self.seal();
        None
    }

    fn add_section(&mut self, scope: Scope) -> Result<usize, Refusal> {
        let tree = self.trees.get(scope.key());
        let is_new = !tree.is_some_and(Tree::is_publishing);
        let pending = self.bundler.open.as_ref().map_or(0, |bundle| bundle.new_destinations);
        let limit = self.cx.settings.max_topics;
        if is_new && self.cx.index.destinations() + pending >= limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        let bundle = self.bundler.open.get_or_insert_with(|| OpenBundle::new(self.cx.now, false));
        bundle.new_destinations += usize::from(is_new);
        bundle.is_behind |= tree.is_some_and(|tree| tree.is_behind(self.cx.publisher));
        Ok(bundle.add_section(scope))
    }

    fn push(&mut self, section: usize, message: OutgoingMessage<'_>) -> MessageNumber {
        let number = self.take_number();
        let bundle = self.bundler.open.as_mut().expect("a section is in the open bundle");
        bundle.push(section, number, message);
        number
    }

    /// Seals the open bundle, unless it lingers.
    pub fn seal_if_due(&mut self) {
        match self.bundler.seal_at(self.cx.publisher, &self.cx.settings) {
            Some(at) if self.cx.now < at => self.cx.rare.note(Rare::BundleLingered),
            _ => self.seal(),
        }
    }

    /// Appends each tree's share of the open bundle to this node's flow on that tree.
    pub fn seal(&mut self) {
        let Some(bundle) = self.bundler.open.take() else { return };
        let (now, opened) = (self.cx.now, bundle.opened);
        let was_busy = now < self.bundler.busy_until;
        self.bundler.busy_until = now + self.cx.settings.busy_gap;
        let is_urgent = bundle.is_direct()
            || !was_busy
            || now < self.bundler.expedited_until
            || self.cx.interest.remote.needs_prompt_acks()
            || self.cx.publisher.is_under_pressure();
        self.cx.rare.note_if(!is_urgent, Rare::AcksDelayed);
        let SealedBundle { shares: by_tree, sections, cost } = bundle.seal();
        let mut shares = Vec::with_capacity(by_tree.len());
        for (key, kind, share) in by_tree {
            self.update(key, |tree, cx| {
                let (flow, work) = tree.flow_to_append(kind, cx);
                shares.push((flow, share));
                work
            });
        }
        let bundle = Bundle { opened, shares, sections, cost, is_urgent };
        self.cx.publisher.append(now, bundle, self.cx.settings.window_bytes);
    }

    /// Evicts what is past the retention age. Before that, a tree that holds a slice of a bundle is
    /// given the copy that retention has made of it, so that the bundle's memory is freed.
    pub fn trim_retention(&mut self) {
        while let Some((flow, copy)) = self.cx.publisher.poll_copied() {
            if let Some(key) = self.cx.index.own_flow(flow.epoch) {
                self.update(key, |tree, _| tree.replace(flow, copy));
            }
        }
        self.cx.publisher.expire(self.cx.now);
    }

    /// Ends each of this node's flows once it is settled. The node stays an advertiser until
    /// [`end_leases`](Self::end_leases), since the layer above may still need the trees' interest.
    pub fn close_flows(&mut self) {
        self.seal();
        self.update_where(Tree::is_publishing, |tree, cx| {
            let work = tree.lease(1, false, cx.index, cx.context);
            work.max(tree.close_flow(CloseMode::WhenSettled))
        });
    }

    /// Ends this node's flow to one node once it is settled.
    pub fn close_flow_to(&mut self, node: NodeId) {
        self.update(node.into(), |tree, _| tree.close_flow(CloseMode::WhenSettled));
    }

    /// Ends this node's flows at once. Their unsettled messages get incomplete receipts.
    pub fn abort_flows(&mut self) {
        self.update_where(Tree::is_publishing, |tree, _| tree.close_flow(CloseMode::AtOnce));
        self.advance();
    }

    pub fn end_leases(&mut self) {
        self.update_where(Tree::has_lease, |tree, cx| tree.end_lease(cx.index));
    }
}
