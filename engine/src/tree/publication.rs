//! A node's own stream on one tree: whether it is sent, to which root, and when it ends.

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};
use rootcast_overlay::Key;
use rootcast_reliability::{
    Epoch, FeedId, Seq,
    link::Cause,
    publisher::{Audience, Outlet},
    stream::{Ack, Readers},
};

use crate::{
    context::{Context, Sender},
    frame::{Control, Interest},
    matching::Scene,
};

/// Which of a message's trees this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Topic,
    Prefix,
    Inbox,
}

#[derive(Debug)]
pub(super) struct Publication {
    key: Key,
    kind: Kind,
    epoch: Epoch,
    /// The root that is being fed.
    root: Option<(NodeId, FeedId)>,
    former: Option<Former>,
    /// The last feed, if it ended with messages unsettled and no other has begun.
    cut_short: Option<CutShort>,
    /// Since when there has been neither a root to feed nor word that none is needed.
    stranded_since: Option<Time>,
    /// No offer is made before this.
    retry_at: Option<Time>,
    /// When to see whether the stream has gone out of use.
    idle_at: Time,
    /// Whether this node has been out of touch since the last look. Subscribers may then have yet to
    /// hear of the stream, if only of what they missed.
    was_away: bool,
    ending: Option<Ending>,
    probe_at: Option<Time>,
}

/// A root that was left for another, and has not answered that yet.
#[derive(Clone, Copy, Debug)]
struct Former {
    root: NodeId,
    feed: FeedId,
    head: Seq,
}

#[derive(Clone, Copy, Debug)]
struct CutShort {
    /// The root, if it was lost without a goodbye. It may have had a subscriber of its own.
    lost_root: Option<NodeId>,
    head: Seq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    WhenSettled,
    AtOnce,
}

impl Publication {
    pub fn new(key: Key, kind: Kind, readers: &Readers, cx: &mut Context) -> Self {
        let audience = if kind == Kind::Inbox { Audience::OneNode } else { Audience::Subscribers };
        cx.destinations += usize::from(kind != Kind::Prefix);
        let epoch = cx.publisher.open(audience, readers, cx.now);
        cx.own_trees.insert(epoch, key);
        Self {
            key,
            kind,
            epoch,
            root: None,
            former: None,
            cut_short: None,
            stranded_since: None,
            retry_at: None,
            idle_at: cx.now,
            was_away: false,
            ending: None,
            probe_at: None,
        }
    }

    pub fn outlet<'a>(&self, cx: &'a mut Context) -> &'a mut Outlet {
        cx.publisher.outlet(self.epoch).expect("a publication's stream is open until it is dropped")
    }

    /// The stream is about to get a batch.
    pub fn append(&mut self, cx: &Context) -> Epoch {
        (self.idle_at, self.ending) = (cx.now + cx.settings.retention_age, None);
        self.epoch
    }

    pub fn is_direct(&self) -> bool {
        self.kind == Kind::Inbox
    }

    pub fn is_behind(&self, cx: &Context) -> bool {
        cx.publisher.is_behind(self.epoch)
    }

    pub fn close(&mut self, at_once: bool) {
        self.ending = Some(if at_once { Ending::AtOnce } else { Ending::WhenSettled });
    }

    fn feeds(&self, peer: NodeId) -> bool {
        self.root.is_some_and(|(root, _)| root == peer)
    }

    pub fn involves(&self, peer: NodeId) -> bool {
        self.feeds(peer)
            || self.former.is_some_and(|former| former.root == peer)
            || self.cut_short.is_some_and(|cut| cut.lost_root == Some(peer))
    }

    pub fn handle_ack(&mut self, from: NodeId, ack: Ack, cx: &mut Context) {
        if self.feeds(from) {
            let now = cx.now;
            self.outlet(cx).handle_ack(ack, now);
        }
    }

    pub fn handle_decline(&mut self, from: NodeId, feed: FeedId, cx: &mut Context) {
        if self.root == Some((from, feed)) {
            self.end_feed(None, cx);
            self.retry_at = Some(cx.now + cx.overlay.repair_pace);
        } else if self.former.is_some_and(|former| (former.root, former.feed) == (from, feed)) {
            self.forget_former(cx);
        }
    }

    pub fn handle_break(&mut self, peer: NodeId, cause: Cause, cx: &mut Context) {
        if self.former.is_some_and(|former| former.root == peer) {
            cx.rare.note(Rare::FormerRootLost);
            self.doubt_former(cx);
        }
        if self.feeds(peer) {
            self.end_feed(Some(peer), cx);
        }
        if cause == Cause::Restarted && self.involves(peer) {
            self.doubt_last_feed(cx);
        }
    }

    fn end_feed(&mut self, lost_root: Option<NodeId>, cx: &mut Context) {
        let Some((root, feed)) = self.root.take() else { return };
        cx.senders.remove(&feed);
        cx.tell(root, Control::Withdraw(feed));
        cx.links.unwatch(root);
        let outlet = self.outlet(cx);
        self.cut_short = (!outlet.is_drained() || lost_root.is_some())
            .then(|| CutShort { lost_root, head: outlet.head() });
        outlet.remove_feed();
    }

    /// Word of a new root may come before the old one is doomed, so the old one stays watched until
    /// it has shown that it is alive.
    fn leave_root(&mut self, cx: &mut Context) {
        let Some((root, feed)) = self.root else { return };
        self.doubt_former(cx);
        self.end_feed(None, cx);
        self.former = Some(Former { root, feed, head: self.outlet(cx).head() });
        cx.watch(Contact { id: root, addr: None });
        cx.senders.insert(feed, Sender::Publication(self.key));
    }

    fn forget_former(&mut self, cx: &mut Context) -> Option<Former> {
        self.former.take().inspect(|former| {
            cx.senders.remove(&former.feed);
            cx.links.unwatch(former.root);
        })
    }

    fn doubt_former(&mut self, cx: &mut Context) {
        if let Some(former) = self.forget_former(cx) {
            self.outlet(cx).doubt(former.head);
        }
    }

    fn doubt_last_feed(&mut self, cx: &mut Context) {
        if let Some(cut) = self.cut_short.take() {
            self.outlet(cx).doubt(cut.head);
        }
    }

    fn feed(&mut self, root: Contact, cx: &mut Context) {
        if self.feeds(root.id) {
            return;
        }
        self.leave_root(cx);
        if self.retry_at.is_some() || !cx.links.is_usable(root.id) {
            self.retry_at.get_or_insert(cx.now + cx.overlay.repair_pace);
            return;
        }
        if self.cut_short.is_some_and(|cut| cut.lost_root.is_some_and(|lost| lost != root.id)) {
            self.doubt_last_feed(cx);
        }
        cx.watch(root);
        let (feed, now) = (cx.open_feed(root.id, Sender::Publication(self.key)), cx.now);
        self.root = Some((root.id, feed.id()));
        self.cut_short = None;
        let replay = cx.settings.replay;
        let offer = self.outlet(cx).add_feed(feed, replay, now);
        cx.send(root, Control::Offer(self.key, None, offer));
    }

    /// Acts on what the tree wants, and returns whether the stream has ended.
    pub fn advance(
        &mut self,
        interest: Interest,
        (scene, readers): (Scene<'_>, &mut Readers),
        cx: &mut Context,
    ) -> bool {
        self.retry_at.take_if(|at| *at <= cx.now);
        self.wind_down(interest, cx);
        match interest {
            Interest::Everything(root) | Interest::Provisional(root) => self.feed(root, cx),
            // What was sent is for the root to judge, and the rest had no subscriber.
            Interest::Nothing if self.outlet(cx).is_drained() => {
                self.end_feed(None, cx);
                self.doubt_last_feed(cx);
                self.outlet(cx).settle();
            }
            Interest::Nothing | Interest::Undecided | Interest::Unknown => {}
        }
        self.give_up_if_stranded(interest, cx);
        self.outlet(cx).set_wanted(interest != Interest::Nothing);

        let (mut judged, is_isolated) =
            (std::mem::take(&mut cx.judged), cx.membership.isolated_since().is_some());
        cx.streams(scene, |publisher, turn| {
            publisher.advance((self.epoch, readers), is_isolated, turn, &mut judged)
        });
        cx.judged = judged;
        self.probe_at = self.outlet(cx).deadline();

        let has_ended = self.ending.is_some() && self.outlet(cx).is_settled();
        if has_ended {
            self.end_feed(None, cx);
            self.forget_former(cx);
            cx.streams(scene, |publisher, turn| publisher.close(self.epoch, readers, turn));
            cx.own_trees.remove(&self.epoch);
            cx.destinations -= usize::from(self.kind != Kind::Prefix);
        }
        has_ended
    }

    fn wind_down(&mut self, interest: Interest, cx: &mut Context) {
        // A node that was not there may be by the next message, and must be asked for anew.
        let mut is_unused = self.kind == Kind::Inbox && interest == Interest::Nothing;
        if self.idle_at <= cx.now {
            let was_away = std::mem::take(&mut self.was_away);
            self.idle_at =
                cx.now + if was_away { cx.settings.retention_age } else { cx.settings.grace };
            is_unused |= !was_away && !self.outlet(cx).retains();
        }
        let is_stranded = self.give_up_at(cx).is_some_and(|at| at <= cx.now);
        self.was_away |= is_stranded || cx.membership.isolated_since().is_some();
        if is_unused {
            self.ending.get_or_insert(Ending::WhenSettled);
        }
        if self.ending.is_some() {
            let now = cx.now;
            self.outlet(cx).rest(now);
        }
    }

    fn give_up_if_stranded(&mut self, interest: Interest, cx: &mut Context) {
        let is_stranded = self.root.is_none() && interest != Interest::Nothing;
        self.stranded_since = is_stranded.then(|| self.stranded_since.unwrap_or(cx.now));
        let has_run_out = self.give_up_at(cx).is_some_and(|at| at <= cx.now);
        cx.rare.note_if(has_run_out, Rare::PublisherStranded);
        if has_run_out || self.ending == Some(Ending::AtOnce) {
            let outlet = self.outlet(cx);
            outlet.doubt(outlet.head());
            outlet.settle();
        }
    }

    fn give_up_at(&self, cx: &Context) -> Option<Time> {
        Some((self.stranded_since? + cx.settings.kill_time()).max(cx.calm_until))
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        let give_up_at = self.give_up_at(cx).filter(|at| cx.now < *at);
        earliest([self.probe_at, self.retry_at, give_up_at, Some(self.idle_at)])
    }
}
