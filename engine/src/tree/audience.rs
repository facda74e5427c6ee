//! A tree as one who sends on it sees it: advertising with no stream, and what is heard that way.

use rootcast_base::{NodeId, Time};

use super::{Holder, Tidings, Tree};
use crate::{
    context::Context,
    frame::{Interest, Side},
    wish::Wants,
};

/// Keeps a node among a tree's advertisers.
#[derive(Debug)]
pub(super) struct Lease {
    until: Time,
    /// How often the application has advertised a topic of this tree, and not withdrawn it.
    holders: usize,
    /// Whether the tree is one topic's, and so counts against the limit.
    is_topic: bool,
}

/// How much a node has heard of a tree's subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Word {
    None,
    /// The root is in grace, and may not know them all.
    Provisional,
    Sure,
}

/// What a publisher knows of a tree's workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Workers {
    /// It does not publish there, or has sure word and knows them all.
    #[default]
    Known,
    /// It has no sure word, but the last had none. A new one is in force only once it has heard.
    NoneLately,
    /// It has never had sure word.
    Unheard,
    /// It has heard of some, and may have lost them with its root.
    Missing,
}

impl Workers {
    fn are_unsure(self) -> bool {
        self >= Self::Unheard
    }
}

/// [`Workers`] as they are, and as they will be without sure word.
#[derive(Debug)]
pub(super) struct Staff {
    now: Workers,
    if_unsure: Workers,
}

impl Default for Staff {
    fn default() -> Self {
        Self { now: Workers::Known, if_unsure: Workers::Unheard }
    }
}

impl Tree {
    pub fn workers(&self) -> Workers {
        self.staff.now
    }

    pub(super) fn review_workers(&mut self, cx: &mut Context) {
        let sends = self.publication.as_ref().map_or(self.has_lease(), |it| !it.is_direct());
        let is_sure = self.word() == Word::Sure;
        self.staff.if_unsure = match self.tidings() {
            _ if !sends => Workers::Unheard,
            Some(tidings) if tidings.has_workers() => Workers::Missing,
            _ if is_sure => Workers::NoneLately,
            _ => self.staff.if_unsure,
        };
        let now = if sends && !is_sure { self.staff.if_unsure } else { Workers::Known };
        let were_unsure = std::mem::replace(&mut self.staff.now, now).are_unsure();
        cx.heard.unsure_trees += usize::from(now.are_unsure());
        cx.heard.unsure_trees -= usize::from(were_unsure);
        cx.heard.has_cleared |= were_unsure && !now.are_unsure();
    }

    /// Advertises for the retention age or, for so many `holders`, until they release it. Returns
    /// whether the tree must be advanced for that.
    pub fn lease(&mut self, holders: usize, is_topic: bool, cx: &mut Context) -> bool {
        if !self.is_needed(Side::Advertisers) {
            self.adverts.forget();
        }
        let is_new = self.lease.is_none();
        cx.leased_topics += usize::from(is_new && is_topic);
        let lease =
            self.lease.get_or_insert_with(|| Lease { until: cx.now, holders: 0, is_topic }.into());
        lease.holders += holders;
        if holders == 0 {
            lease.until = cx.now + cx.settings.retention_age;
        }
        self.is_stale |= is_new;
        is_new
    }

    pub fn release(&mut self) {
        self.lease.iter_mut().for_each(|lease| lease.holders = lease.holders.saturating_sub(1));
        self.is_stale = true;
    }

    pub fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    pub fn end_lease(&mut self, cx: &mut Context) {
        cx.leased_topics -= usize::from(self.lease.take().is_some_and(|lease| lease.is_topic));
        self.is_stale = true;
    }

    pub(super) fn lease_deadline(&self) -> Option<Time> {
        self.lease.as_ref().filter(|lease| lease.holders == 0).map(|lease| lease.until)
    }

    /// Whether this node publishes here, or has said that it will.
    pub fn is_advertising(&self) -> bool {
        self.is_publishing() || self.lease.as_ref().is_some_and(|lease| lease.holders > 0)
    }

    pub fn word(&self) -> Word {
        match self.adverts.interest_for_publisher() {
            Interest::Unknown => Word::None,
            Interest::Undecided | Interest::Provisional(_) => Word::Provisional,
            Interest::Nothing | Interest::Everything(_) => Word::Sure,
        }
    }

    /// What the tree wants, unless it has no subscriber. With no root, that is the last that was heard.
    pub fn tidings(&self) -> Option<&Tidings> {
        let is_empty = matches!(
            self.adverts.interest_for_publisher(),
            Interest::Nothing | Interest::Undecided
        );
        (!is_empty).then_some(&self.tidings)
    }

    /// The wishes of this node's subscriptions and children.
    pub fn own_wants(&self) -> Option<&Wants<Holder>> {
        self.demand.wants()
    }

    /// The way to the root as an advertiser, and the children among the subscribers and, if asked for,
    /// among the advertisers.
    pub fn neighbours(&self, with_advertisers: bool) -> impl Iterator<Item = NodeId> {
        let adverts = &self.adverts.branch;
        let children =
            self.subscribers.children().chain(adverts.children().filter(move |_| with_advertisers));
        adverts.parent().into_iter().chain(children).map(|(peer, _)| peer.id)
    }
}
