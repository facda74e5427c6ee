//! A node's own flow on one tree: whether it is sent, to which root, and when it ends.

use rootcast_base::{Contact, NodeId, Rare, Time, earliest, invariant_eq};
use rootcast_overlay::Key;
use rootcast_reliability::{
    Epoch, FeedId, IncompleteCause, Seq,
    flow::{Ack, FlowReaders},
    publisher::{FlowAudience, FlowSource, Publisher},
};

use crate::{
    context::Context,
    multicast::{
        bundle::TreeKind,
        context::{MatchScope, TreeContext},
        index::{FeedOwner, IndexSizes, TreeIndex},
    },
    wire::{Control, DepartureMessage, FlowRecord, Notice},
};

#[derive(Debug)]
pub(super) struct Publication {
    key: Key,
    kind: TreeKind,
    epoch: Epoch,
    /// The root that is being fed.
    root: Option<(NodeId, FeedId)>,
    /// The end of what was published when a root was lost with acks outstanding, if no other is fed.
    interrupted: Option<Seq>,
    /// When the last message was published.
    published_at: Time,
    report: ReportState,
    /// Since when there has been neither a root to feed nor a notice that none is needed.
    rootless_since: Option<Time>,
    /// No offer is made to this root before this time.
    retry_at: Option<(NodeId, Time)>,
    /// When to see whether the flow has gone out of use.
    idle_at: Time,
    /// Whether this node has been disconnected since the last idle check. Subscribers may then have
    /// yet to learn of the flow, if only to report what they missed.
    was_away: bool,
    ending: Option<CloseMode>,
    probe_at: Option<Time>,
}

/// Whether the root would know of the flow if this node were gone.
#[derive(Clone, Copy, Debug)]
enum ReportState {
    /// It has been fed all that has a receipt.
    Fed,
    /// It is to be sent this record.
    Due(FlowRecord<Time>),
    /// It has been sent a record, which covers the messages until this time.
    Reported(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::multicast) enum CloseMode {
    WhenSettled,
    AtOnce,
}

impl Publication {
    pub fn new(key: Key, kind: TreeKind, readers: &FlowReaders, cx: &mut TreeContext<'_>) -> Self {
        let audience =
            if kind == TreeKind::Inbox { FlowAudience::OneNode } else { FlowAudience::Subscribers };
        let epoch = cx.publisher.open(audience, readers, cx.now);
        cx.index.add_own_flow(epoch, key, kind != TreeKind::Prefix);
        Self {
            key,
            kind,
            epoch,
            root: None,
            interrupted: None,
            published_at: cx.now,
            report: ReportState::Fed,
            rootless_since: None,
            retry_at: None,
            idle_at: cx.now,
            was_away: false,
            ending: None,
            probe_at: None,
        }
    }

    pub fn source<'a>(&self, cx: &'a mut TreeContext<'_>) -> &'a mut FlowSource {
        cx.publisher.source(self.epoch).expect("a publication's flow is open until it is dropped")
    }

    /// The flow is about to get a batch.
    pub fn append(&mut self, cx: &Context) -> Epoch {
        (self.idle_at, self.ending) = (cx.now + cx.settings.retention_age, None);
        self.published_at = cx.now;
        self.epoch
    }

    /// Whether a message has just been published.
    pub fn was_used(&self, cx: &Context) -> bool {
        cx.now < self.published_at + cx.settings.heartbeat
    }

    pub fn is_direct(&self) -> bool {
        self.kind == TreeKind::Inbox
    }

    pub fn is_behind(&self, publisher: &Publisher) -> bool {
        publisher.is_behind(self.epoch)
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn close(&mut self, mode: CloseMode) {
        self.ending = Some(mode);
    }

    /// The root that is being fed.
    pub fn root(&self) -> Option<NodeId> {
        self.root.map(|(root, _)| root)
    }

    pub fn feeds(&self, peer: NodeId) -> bool {
        self.root() == Some(peer)
    }

    /// The record of this flow that the root is to be sent, until it [has been](Self::note_reported).
    pub fn record(&self) -> Option<FlowRecord<Time>> {
        match self.report {
            ReportState::Due(record) if !self.is_direct() => Some(record),
            _ => None,
        }
    }

    pub fn note_reported(&mut self) {
        if let ReportState::Due(record) = self.report {
            self.report = ReportState::Reported(record.latest_message());
        }
    }

    pub fn handle_ack(&mut self, from: NodeId, ack: Ack, cx: &mut TreeContext<'_>) {
        if self.feeds(from) {
            let time = cx.ack_time(from);
            if self.source(cx).handle_ack(ack, time) {
                cx.publisher.note_progress();
            }
        }
    }

    pub fn handle_decline(&mut self, from: NodeId, feed: FeedId, cx: &mut TreeContext<'_>) {
        if self.root == Some((from, feed)) {
            self.end_feed(cx);
            self.retry_at = Some((from, cx.now + cx.settings.overlay().repair_pace));
        }
    }

    pub fn handle_break(&mut self, peer: NodeId, cx: &mut TreeContext<'_>) {
        if self.feeds(peer) {
            let source = self.source(cx);
            self.interrupted = (!source.is_drained()).then(|| source.head());
            self.end_feed(cx);
        }
    }

    fn end_feed(&mut self, cx: &mut TreeContext<'_>) {
        let Some((root, feed)) = self.root.take() else { return };
        cx.tell(root, Control::Withdraw(feed));
        cx.transport.unwatch(root);
        cx.index.remove_outgoing(feed);
        self.source(cx).remove_feed();
    }

    fn feed(&mut self, root: Contact, cx: &mut TreeContext<'_>) {
        let wants_recount = self.source(cx).wants_recount();
        cx.rare.note_if(wants_recount, Rare::Recounted);
        if self.feeds(root.id) && !wants_recount {
            return;
        }
        self.end_feed(cx);
        self.retry_at.take_if(|(declined_by, _)| *declined_by != root.id);
        if self.retry_at.is_some() {
            return;
        }
        if !cx.transport.links().is_usable(root.id) {
            self.retry_at = Some((root.id, cx.now + cx.settings.overlay().repair_pace));
            return cx.transport.seek_detour(root, cx.context);
        }
        cx.watch(root);
        let (feed, now) = (cx.open_feed(root.id, FeedOwner::Publication(self.key)), cx.now);
        (self.root, self.interrupted) = (Some((root.id, feed.id())), None);
        self.report = ReportState::Fed;
        let offer = self.source(cx).add_feed(feed, now);
        cx.send(root, Control::Offer(self.key, None, offer));
    }

    /// Settles all that is published without a root's acks. With a `cause`, it is incomplete.
    fn settle(&mut self, cause: Option<IncompleteCause>, cx: &mut TreeContext<'_>) {
        let source = self.source(cx);
        cause.into_iter().for_each(|cause| source.mark_incomplete(source.head(), cause));
        let is_unrecorded = match self.report {
            ReportState::Fed => true,
            ReportState::Due(record) => record.latest_message() < self.published_at,
            ReportState::Reported(until) => until < self.published_at,
        };
        if source.settle() && is_unrecorded {
            let (flow, published) = (source.flow(), self.published_at);
            self.report =
                ReportState::Due(FlowRecord { flow, published, end: None, is_unfed: true });
        }
    }

    /// The tree has no subscriber that the root knows of. `doubt` says why there may be others.
    fn settle_unwanted(&mut self, doubt: Option<IncompleteCause>, cx: &mut TreeContext<'_>) {
        self.end_feed(cx);
        // The subscribers that those messages were sent to may have been lost with their root.
        if let Some(end) = self.interrupted.take() {
            self.source(cx).mark_incomplete(end, IncompleteCause::RootChanged);
        }
        // A direct message that was not sent is sure not to arrive, whoever else there is.
        self.settle(doubt.filter(|_| !self.is_direct()), cx);
    }

    /// Ends the flow. A root that is being fed is told directly, and any other through the tree.
    fn end(&mut self, cx: &mut TreeContext<'_>) {
        let (source, published) = (self.source(cx), self.published_at);
        let record =
            FlowRecord { flow: source.flow(), published, end: Some(source.end()), is_unfed: false };
        self.report = ReportState::Due(record);
        if let Some((root, record)) = self.root().zip(self.record()) {
            let report = DepartureMessage::Report(record.map(|at| at.age(cx.now)));
            cx.tell(root, Control::Departures(self.key, report.into()));
            self.note_reported();
        }
        self.end_feed(cx);
    }

    /// Acts on what the tree wants, and returns whether the flow has ended.
    pub fn advance(
        &mut self,
        scope: MatchScope<'_>,
        readers: &mut FlowReaders,
        cx: &mut TreeContext<'_>,
    ) -> bool {
        let notice = scope.interest.notice();
        self.retry_at.take_if(|(_, at)| *at <= cx.now);
        self.wind_down(notice, cx);
        match notice {
            Notice::Wanted(root) | Notice::Provisional(root) => self.feed(root, cx),
            // The root acknowledges what was sent to it, and the other messages had no subscriber.
            Notice::Nothing | Notice::InDoubt(_) if !self.source(cx).is_drained() => {}
            Notice::Nothing => self.settle_unwanted(None, cx),
            Notice::InDoubt(cause) => self.settle_unwanted(Some(cause), cx),
            Notice::Undecided | Notice::Unknown => {}
        }
        if let Some(root) = self.root().filter(|_| self.source(cx).wants_recount()) {
            self.feed(Contact { id: root, addr: None }, cx);
        }
        let is_unwanted = matches!(notice, Notice::Nothing | Notice::InDoubt(_));
        self.give_up_if_rootless(is_unwanted, cx);
        self.source(cx).set_wanted(!is_unwanted);

        let doubt_lasts = cx.settings.retention_age.max(cx.settings.kill_time());
        let is_isolated =
            cx.transport.ring().isolated_since().is_some_and(|since| cx.now < since + doubt_lasts);
        let mut receipts = std::mem::take(&mut cx.output.receipts);
        cx.with_flows(scope, |publisher, cx| {
            publisher.advance((self.epoch, readers), is_isolated, cx, &mut receipts);
        });
        cx.output.receipts = receipts;
        self.probe_at = self.source(cx).deadline();

        let has_ended = self.ending.is_some() && self.source(cx).is_settled();
        if has_ended {
            self.end(cx);
            cx.with_flows(scope, |publisher, cx| publisher.close(self.epoch, readers, cx));
            cx.index.remove_own_flow(self.epoch, self.kind != TreeKind::Prefix);
        }
        has_ended
    }

    fn wind_down(&mut self, notice: Notice, cx: &mut TreeContext<'_>) {
        // An addressee that was absent may be there for the next message, so it must be looked up
        // anew.
        let mut is_unused =
            self.is_direct() && matches!(notice, Notice::Nothing | Notice::InDoubt(_));
        if self.idle_at <= cx.now {
            let was_away = std::mem::take(&mut self.was_away);
            self.idle_at =
                cx.now + if was_away { cx.settings.retention_age } else { cx.settings.grace };
            is_unused |= !was_away && !self.source(cx).retains();
        }
        let is_rootless = self.give_up_at(cx).is_some_and(|at| at <= cx.now);
        self.was_away |= is_rootless || cx.transport.ring().isolated_since().is_some();
        if is_unused {
            self.ending.get_or_insert(CloseMode::WhenSettled);
        }
        if self.ending.is_some() {
            let now = cx.now;
            self.source(cx).mark_idle(now);
        }
    }

    fn give_up_if_rootless(&mut self, is_unwanted: bool, cx: &mut TreeContext<'_>) {
        let is_rootless = self.root.is_none() && !is_unwanted;
        self.rootless_since = is_rootless.then(|| self.rootless_since.unwrap_or(cx.now));
        let has_run_out = self.give_up_at(cx).is_some_and(|at| at <= cx.now);
        cx.rare.note_if(has_run_out, Rare::PublisherWithoutRoot);
        if has_run_out || self.ending == Some(CloseMode::AtOnce) {
            let cause =
                if has_run_out { IncompleteCause::NoRoot } else { IncompleteCause::PublisherLeft };
            self.settle(Some(cause), cx);
        }
    }

    fn give_up_at(&self, cx: &Context) -> Option<Time> {
        Some(cx.give_up_time(self.rootless_since? + cx.settings.kill_time()))
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        let give_up_at = self.give_up_at(cx).filter(|at| cx.now < *at);
        earliest([self.probe_at, self.retry_at.map(|(_, at)| at), give_up_at, Some(self.idle_at)])
    }

    /// Checks the flow, and adds the entries that it should have in the `index` to `sizes`.
    pub fn check_invariants(
        &self,
        index: &TreeIndex,
        publisher: &Publisher,
        readers: &FlowReaders,
        sizes: &mut IndexSizes,
    ) -> Result<(), String> {
        invariant_eq!(index.own_flow(self.epoch), Some(self.key));
        sizes.own_flows += 1;
        sizes.destinations += usize::from(self.kind != TreeKind::Prefix);
        if let Some((_, feed)) = self.root {
            invariant_eq!(index.outgoing(feed), Some(FeedOwner::Publication(self.key)));
            sizes.outgoing += 1;
        }
        publisher.check_cursors(self.epoch, readers)
    }
}
