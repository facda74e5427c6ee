//! Defers offers that seem to be from an earlier incarnation of their publisher than one that is
//! known here.
//!
//! A relay that was frozen offers what it had, until it finds that its upstream is gone. Accepting
//! that would end the current incarnation's flow, and deliver old messages after new ones. The
//! order of incarnations cannot be proved, so such an offer is only deferred for a grace. If it has
//! not been withdrawn by then, it is accepted.

use rootcast_base::{Contact, Rare, Time};
use rootcast_overlay::Key;
use rootcast_reliability::{FeedId, flow::FeedOffer};

use crate::multicast::{context::TreeContext, index::TreeIndex};

/// All are from the present parent, and in the order in which they are due.
#[derive(Debug, Default)]
pub(super) struct DeferredOffers(Vec<(Time, Contact, FeedOffer)>);

impl DeferredOffers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, key: Key, from: Contact, offer: &FeedOffer, cx: &mut TreeContext<'_>) {
        cx.rare.note(Rare::EarlierIncarnationOffered);
        cx.index.add_incoming(from.id, offer.feed, key, offer.flow);
        self.0.push((cx.now + cx.settings.grace, from, offer.clone()));
    }

    /// Drops the offer of this feed or, with none, all of them. Returns whether there was any.
    pub fn remove(&mut self, feed: Option<FeedId>, index: &mut TreeIndex) -> bool {
        let removed = self.0.extract_if(.., |(.., offer)| feed.is_none_or(|it| it == offer.feed));
        removed.map(|(_, from, offer)| index.remove_incoming(from.id, offer.feed)).count() > 0
    }

    pub fn pop_due(&mut self, cx: &mut TreeContext<'_>) -> Option<(Contact, FeedOffer)> {
        self.deadline().filter(|at| cx.has_run_out(*at))?;
        let (_, from, offer) = self.0.remove(0);
        cx.index.remove_incoming(from.id, offer.feed);
        Some((from, offer))
    }

    pub fn deadline(&self) -> Option<Time> {
        self.0.first().map(|(at, ..)| *at)
    }
}
