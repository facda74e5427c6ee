//! Where streams end: each subscription is given its messages, and the node is counted once for each.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Rare, RarePaths, Time};
use rootcast_overlay::Key;
use rootcast_reliability::{StreamId, SubscriptionId, stream::Reading};

use crate::{
    Delivery, Envelope, Event, Gap, Scope, Seat,
    bundle::CALLS,
    contents::{Contents, Misses, Picks},
    counted::{Counted, Numbers},
    misses::MissCounts,
    subscription::Subscription,
};

/// All of a node's subscriptions.
#[derive(Debug)]
pub(crate) struct Recipients {
    me: (NodeId, Incarnation),
    pub subscriptions: BTreeMap<SubscriptionId, Subscription>,
    pub counted: Counted,
    pub misses: MissCounts,
    pub events: Vec<Event>,
    /// What other nodes' engines have said to this one.
    pub calls: Vec<Delivery>,
    pub delivered: u64,
    pub gaps: u64,
    pub rare: RarePaths,
}

impl Recipients {
    pub fn new(me: NodeId, run: Incarnation) -> Self {
        let (subscriptions, counted, misses, events, calls, rare) = Default::default();
        let me = (me, run);
        Self { me, subscriptions, counted, misses, events, calls, delivered: 0, gaps: 0, rare }
    }

    pub fn is_own(&self, stream: StreamId) -> bool {
        (stream.publisher, stream.incarnation) == self.me
    }

    pub fn seat(&self, subscription: SubscriptionId) -> Seat {
        Seat { node: self.me.0, incarnation: self.me.1, subscription }
    }

    /// Whether a message of this node's was published through the session that a seat is in.
    pub fn is_echo(&self, seat: Seat, envelope: &[u8]) -> bool {
        let own = self
            .subscriptions
            .get(&seat.subscription)
            .filter(|_| self.seat(seat.subscription) == seat);
        own.is_some_and(|own| own.session != 0 && has_session(envelope, own.session))
    }

    /// Whether some of a publisher's messages may be echoes for a subscription.
    pub fn may_echo(&self, id: SubscriptionId, publisher: NodeId) -> bool {
        publisher == self.me.0 && self.subscriptions.get(&id).is_some_and(|it| it.session != 0)
    }

    pub fn all_in(&self, key: Key) -> Vec<SubscriptionId> {
        self.subscriptions.iter().filter(|(_, it)| it.key == key).map(|(id, _)| *id).collect()
    }

    /// Reports a gap. One among direct messages or tasks is for their sender to report.
    pub fn report(&mut self, id: SubscriptionId, gap: Gap) {
        if id.is_public() && self.subscriptions.get(&id).is_some_and(|it| it.role.reads()) {
            self.gaps += 1;
            self.events.push(Event::Gap(id, gap));
        }
    }

    pub fn note_misses(&mut self, key: Key, misses: Misses) {
        misses.into_iter().for_each(|(shape, count)| self.misses.note(key, shape, count));
    }

    pub fn wait(&mut self, now: Time, id: SubscriptionId, stream: StreamId) {
        if let Some(subscription) = self.subscriptions.get(&id) {
            self.counted.run_of(stream).add(id, &subscription.selection, Numbers::NONE, now);
        }
    }

    /// Gives subscriptions their picks of a batch, whose bytes they are to hold as `body` has them.
    pub fn deliver<'a, 'b>(
        &mut self,
        (now, published): (Time, Time),
        reading: &mut Reading<'_>,
        (contents, body): (&Contents, &dyn Fn() -> &'b Bytes),
        all: impl Iterator<Item = (SubscriptionId, &'a [Range<usize>])>,
    ) {
        let (stream, is_own) = (reading.stream, self.is_own(reading.stream));
        let mut served = Vec::new();
        for (id, picks) in all {
            let Some(subscription) = self.subscriptions.get(&id) else { continue };
            let (selection, has_echo) =
                (&subscription.selection, is_own && subscription.session != 0);
            let mut picks = Cow::Borrowed(picks);
            if has_echo {
                picks = without_echo(contents, &picks, subscription.session).into();
            }
            let is_meant =
                |slots: &Range<usize>| match (selection.scope(), contents.label(slots.start)) {
                    (Scope::Inbox(_), label) => {
                        (**label == *CALLS) == (id == SubscriptionId::CALLS)
                    }
                    (scope, label) => scope.topic_of(label).is_some(),
                };
            if !picks.iter().all(is_meant) {
                picks.to_mut().retain(is_meant);
            }
            // The engine reads its calls at once.
            let cost = if id == SubscriptionId::CALLS { 0 } else { Delivery::cost_of(contents) };
            if picks.is_empty() || !(reading.admit)(id, cost) {
                continue;
            }
            let with_pattern = |slots: &Range<usize>| {
                (slots.clone(), selection.pattern_for(contents.label(slots.start)).cloned())
            };
            let runs = picks.iter().map(with_pattern);
            let delivery = Delivery::new(stream, (contents, body()), selection.scope(), runs);
            if id == SubscriptionId::CALLS {
                self.calls.push(delivery);
            } else {
                self.rare.note_if(delivery.is_mixed(), Rare::TopicsMerged);
                self.delivered += delivery.len() as u64;
                self.events.push(Event::Delivered(id, delivery));
            }
            let is_unfiltered = subscription.is_unfiltered_from(published) && !has_echo;
            served.push((id, subscription, picks, is_unfiltered));
        }
        if served.is_empty() {
            return;
        }

        let run = self.counted.run_of(stream);
        let had = match &served[..] {
            [(_, _, picks, _)] => Cow::Borrowed(&**picks),
            _ => {
                union(contents, served.iter().flat_map(|it| it.2.iter().cloned()).collect()).into()
            }
        };
        let is_direct = matches!(served[0].1.selection.scope(), Scope::Inbox(_));
        let mut was_had = served.len() > 1;
        for slots in had.iter().cloned() {
            let mut count = |slots| contents.positions(slots).for_each(&mut *reading.count);
            match is_direct {
                true => count(slots),
                false => was_had |= run.tell_new(contents, slots, count),
            }
        }
        self.rare.note_if(was_had, Rare::CountedAlready);
        for (id, subscription, picks, is_unfiltered) in served {
            let numbers = |slots: &Range<usize>| Numbers::of(&contents.slots[slots.clone()]);
            if is_unfiltered {
                let all = picks.iter().map(numbers).fold(Numbers::NONE, Numbers::and);
                run.add(id, &subscription.selection, all, now);
            } else {
                let slots = picks.iter().flat_map(|slots| &contents.slots[slots.clone()]);
                slots.for_each(|slot| run.add_one(slot.number.0, now));
            }
        }
    }
}

fn has_session(envelope: &[u8], session: u64) -> bool {
    Envelope::decode(envelope).is_some_and(|it| it.session == session)
}

fn without_echo(contents: &Contents, picks: &[Range<usize>], session: u64) -> Picks {
    let mut kept = Picks::new();
    let is_echo = |slot| has_session(contents.record(slot).0, session);
    let slots = picks.iter().cloned().flatten().filter(|slot| !is_echo(*slot));
    slots.for_each(|slot| contents.pick(&mut kept, slot));
    kept
}

fn union(contents: &Contents, mut picks: Picks) -> Picks {
    picks.sort_unstable_by_key(|slots| slots.start);
    picks.dedup_by(|next, kept| {
        let is_beside = contents.slots[next.start].section == contents.slots[kept.start].section;
        let joins = is_beside && next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    picks
}
