//! A node's own flow on one tree: whether it is sent, to which root, and when it ends.

use rootcast_base::{Contact, NodeId, Rare, Time, earliest, invariant_eq};
use rootcast_overlay::Key;
use rootcast_reliability::{
    Epoch, FeedId, IncompleteCause, Seq,
    flow::{Ack, FlowReaders},
    link::BreakCause,
    publisher::{FlowAudience, FlowSource, Publisher},
};

use crate::{
    context::Context,
    multicast::{
        bundle::TreeKind,
        context::{MatchScope, TreeContext},
        index::{FeedOwner, IndexSizes, TreeIndex},
    },
    wire::{Control, Notice},
};

#[derive(Debug)]
pub(super) struct Publication {
    key: Key,
    kind: TreeKind,
    epoch: Epoch,
    /// The root that is being fed.
    root: Option<(NodeId, FeedId)>,
    former: Option<FormerRoot>,
    /// The last feed, if it ended with messages unsettled and no other has begun.
    interrupted: Option<InterruptedFeed>,
    /// Since when there has been neither a root to feed nor a notice that none is needed.
    rootless_since: Option<Time>,
    /// No offer is made before this.
    retry_at: Option<Time>,
    /// When to see whether the flow has gone out of use.
    idle_at: Time,
    /// Whether this node has been disconnected since the last idle check. Subscribers may then have
    /// yet to learn of the flow, if only to report what they missed.
    was_away: bool,
    ending: Option<CloseMode>,
    probe_at: Option<Time>,
}

/// A root that this node has left for another, and that has not acknowledged the withdrawal yet.
#[derive(Clone, Copy, Debug)]
struct FormerRoot {
    root: NodeId,
    feed: FeedId,
    head: Seq,
}

#[derive(Clone, Copy, Debug)]
struct InterruptedFeed {
    /// The root, if it was lost without a goodbye. It may have had a subscriber of its own.
    lost_root: Option<NodeId>,
    head: Seq,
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
            former: None,
            interrupted: None,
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
        self.epoch
    }

    pub fn is_direct(&self) -> bool {
        self.kind == TreeKind::Inbox
    }

    pub fn is_behind(&self, publisher: &Publisher) -> bool {
        publisher.is_behind(self.epoch)
    }

    pub fn close(&mut self, mode: CloseMode) {
        self.ending = Some(mode);
    }

    fn feeds(&self, peer: NodeId) -> bool {
        self.root.is_some_and(|(root, _)| root == peer)
    }

    pub fn involves(&self, peer: NodeId) -> bool {
        self.feeds(peer)
            || self.former.is_some_and(|former| former.root == peer)
            || self.interrupted.is_some_and(|interrupted| interrupted.lost_root == Some(peer))
    }

    pub fn handle_ack(&mut self, from: NodeId, ack: Ack, cx: &mut TreeContext<'_>) {
        if self.feeds(from) {
            let now = cx.now;
            self.source(cx).handle_ack(ack, now);
        }
    }

    pub fn handle_decline(&mut self, from: NodeId, feed: FeedId, cx: &mut TreeContext<'_>) {
        if self.root == Some((from, feed)) {
            self.end_feed(None, cx);
            self.retry_at = Some(cx.now + cx.settings.overlay().repair_pace);
        } else if self.former.is_some_and(|former| (former.root, former.feed) == (from, feed)) {
            self.forget_former(cx);
        }
    }

    pub fn handle_break(&mut self, peer: NodeId, cause: BreakCause, cx: &mut TreeContext<'_>) {
        if self.former.is_some_and(|former| former.root == peer) {
            cx.rare.note(Rare::FormerRootLost);
            self.mark_former_incomplete(IncompleteCause::Unreachable(peer), cx);
        }
        if self.feeds(peer) {
            self.end_feed(Some(peer), cx);
        }
        if cause == BreakCause::Restarted && self.involves(peer) {
            self.mark_last_feed_incomplete(cx);
        }
    }

    fn end_feed(&mut self, lost_root: Option<NodeId>, cx: &mut TreeContext<'_>) {
        if let Some((_, feed)) = self.root {
            self.withdraw_feed(lost_root, cx);
            cx.index.remove_outgoing(feed);
        }
    }

    fn withdraw_feed(&mut self, lost_root: Option<NodeId>, cx: &mut TreeContext<'_>) {
        let Some((root, feed)) = self.root.take() else { return };
        cx.tell(root, Control::Withdraw(feed));
        cx.transport.unwatch(root);
        let source = self.source(cx);
        self.interrupted = (!source.is_drained() || lost_root.is_some())
            .then(|| InterruptedFeed { lost_root, head: source.head() });
        source.remove_feed();
    }

    /// A new root's notice may come before the old root is doomed, so the old one stays watched
    /// until it has shown that it is alive.
    fn leave_root(&mut self, cx: &mut TreeContext<'_>) {
        let Some((root, feed)) = self.root else { return };
        self.mark_former_incomplete(IncompleteCause::RootChanged, cx);
        self.withdraw_feed(None, cx);
        self.former = Some(FormerRoot { root, feed, head: self.source(cx).head() });
        cx.watch(Contact { id: root, addr: None });
    }

    fn forget_former(&mut self, cx: &mut TreeContext<'_>) -> Option<FormerRoot> {
        self.former.take().inspect(|former| {
            cx.index.remove_outgoing(former.feed);
            cx.transport.unwatch(former.root);
        })
    }

    fn mark_former_incomplete(&mut self, cause: IncompleteCause, cx: &mut TreeContext<'_>) {
        if let Some(former) = self.forget_former(cx) {
            self.source(cx).mark_incomplete(former.head, cause);
        }
    }

    fn mark_last_feed_incomplete(&mut self, cx: &mut TreeContext<'_>) {
        if let Some(interrupted) = self.interrupted.take() {
            let cause = interrupted
                .lost_root
                .map_or(IncompleteCause::RootChanged, IncompleteCause::Unreachable);
            self.source(cx).mark_incomplete(interrupted.head, cause);
        }
    }

    fn feed(&mut self, root: Contact, cx: &mut TreeContext<'_>) {
        if self.feeds(root.id) {
            return;
        }
        self.leave_root(cx);
        if self.retry_at.is_some() || !cx.transport.links().is_usable(root.id) {
            self.retry_at.get_or_insert(cx.now + cx.settings.overlay().repair_pace);
            return;
        }
        if self
            .interrupted
            .is_some_and(|interrupted| interrupted.lost_root.is_some_and(|lost| lost != root.id))
        {
            self.mark_last_feed_incomplete(cx);
        }
        cx.watch(root);
        let (feed, now) = (cx.open_feed(root.id, FeedOwner::Publication(self.key)), cx.now);
        self.root = Some((root.id, feed.id()));
        self.interrupted = None;
        let offer = self.source(cx).add_feed(feed, now);
        cx.send(root, Control::Offer(self.key, None, offer));
    }

    /// Acts on what the tree wants, and returns whether the flow has ended.
    pub fn advance(
        &mut self,
        scope: MatchScope<'_>,
        readers: &mut FlowReaders,
        cx: &mut TreeContext<'_>,
    ) -> bool {
        let notice = scope.interest.notice();
        self.retry_at.take_if(|at| *at <= cx.now);
        self.wind_down(notice, cx);
        match notice {
            Notice::Wanted(root) | Notice::Provisional(root) => self.feed(root, cx),
            // The root acknowledges what was sent to it, and the other messages had no subscriber.
            Notice::Nothing if self.source(cx).is_drained() => {
                self.end_feed(None, cx);
                self.mark_last_feed_incomplete(cx);
                self.source(cx).settle();
            }
            Notice::Nothing | Notice::Undecided | Notice::Unknown => {}
        }
        self.give_up_if_rootless(notice, cx);
        self.source(cx).set_wanted(notice != Notice::Nothing);

        let is_isolated = cx.transport.ring().isolated_since().is_some();
        let mut receipts = std::mem::take(&mut cx.output.receipts);
        cx.with_flows(scope, |publisher, cx| {
            publisher.advance((self.epoch, readers), is_isolated, cx, &mut receipts);
        });
        cx.output.receipts = receipts;
        self.probe_at = self.source(cx).deadline();

        let has_ended = self.ending.is_some() && self.source(cx).is_settled();
        if has_ended {
            self.end_feed(None, cx);
            self.forget_former(cx);
            cx.with_flows(scope, |publisher, cx| publisher.close(self.epoch, readers, cx));
            cx.index.remove_own_flow(self.epoch, self.kind != TreeKind::Prefix);
        }
        has_ended
    }

    fn wind_down(&mut self, notice: Notice, cx: &mut TreeContext<'_>) {
        // An addressee that was absent may be there for the next message, so it must be looked up
        // anew.
        let mut is_unused = self.kind == TreeKind::Inbox && notice == Notice::Nothing;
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

    fn give_up_if_rootless(&mut self, notice: Notice, cx: &mut TreeContext<'_>) {
        let is_rootless = self.root.is_none() && notice != Notice::Nothing;
        self.rootless_since = is_rootless.then(|| self.rootless_since.unwrap_or(cx.now));
        let has_run_out = self.give_up_at(cx).is_some_and(|at| at <= cx.now);
        cx.rare.note_if(has_run_out, Rare::PublisherWithoutRoot);
        if has_run_out || self.ending == Some(CloseMode::AtOnce) {
            let source = self.source(cx);
            let cause =
                if has_run_out { IncompleteCause::NoRoot } else { IncompleteCause::PublisherLeft };
            source.mark_incomplete(source.head(), cause);
            source.settle();
        }
    }

    fn give_up_at(&self, cx: &Context) -> Option<Time> {
        Some(cx.give_up_time(self.rootless_since? + cx.settings.kill_time()))
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        let give_up_at = self.give_up_at(cx).filter(|at| cx.now < *at);
        earliest([self.probe_at, self.retry_at, give_up_at, Some(self.idle_at)])
    }

    /// The feeds to the root and to the former root.
    pub fn open_feeds(&self) -> impl Iterator<Item = (NodeId, FeedId)> {
        self.root.into_iter().chain(self.former.map(|former| (former.root, former.feed)))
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
        for (_, feed) in self.open_feeds() {
            invariant_eq!(index.outgoing(feed), Some(FeedOwner::Publication(self.key)));
            sizes.outgoing += 1;
        }
        publisher.check_cursors(self.epoch, readers)
    }
}
