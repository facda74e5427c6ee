//! Where streams end: each subscription is handed its messages, and the node is counted once for each.

use std::{borrow::Cow, cell::LazyCell, ops::Range};

use bytes::Bytes;
use rootcast_base::{Rare, Time};
use rootcast_reliability::{
    SubscriptionId,
    stream::{Novelty, Reading},
};

use super::{Matched, Matching};
use crate::{
    Delivery, Event, Scope,
    bundle::CALLS,
    contents::{Contents, Picks},
    counted::Numbers,
    message::has_session,
    recipients::Recipients,
    tree::{Demand, Holder},
};

impl Matched {
    /// What each of the subscriptions wants, or `only` that one.
    fn by_reader<'a>(
        &'a self,
        demand: &'a Demand,
        only: Option<SubscriptionId>,
    ) -> impl Iterator<Item = (SubscriptionId, &'a [Range<usize>])> {
        let ids = only.map_or(SubscriptionId(0)..=SubscriptionId(u64::MAX), |id| id..=id);
        let plain = demand.plain_readers();
        let choosy = self.picks.range(Holder::Reader(*ids.start())..=Holder::Reader(*ids.end()));
        let choosy = choosy.filter_map(|(holder, picks)| match holder {
            Holder::Reader(id) if !plain.contains(id) => Some((*id, &picks[..])),
            _ => None,
        });
        plain.range(ids).map(|id| (*id, &self.contents.sections[..])).chain(choosy)
    }
}

impl Matching<'_> {
    pub(super) fn hand_out(&mut self, matched: &Matched, published: Time, reading: Reading<'_>) {
        let (stream, contents, now) = (reading.stream, &matched.contents, self.now);
        let is_own = self.is_own(stream);
        let Recipients { subscriptions, counted, calls, .. } = &mut *self.recipients;
        // In a queue, a slice of one of this node's own bundles would keep all of that alive.
        let body = &contents.cargo.body;
        let body =
            LazyCell::new(|| if is_own { Bytes::copy_from_slice(body) } else { body.clone() });
        let mut served = Vec::new();
        for (id, picks) in matched.by_reader(self.scene.demand, reading.only) {
            let Some(subscription) = subscriptions.get(&id) else { continue };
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
            let delivery = Delivery::new(stream, (contents, &body), selection.scope(), runs);
            if id == SubscriptionId::CALLS {
                calls.push(delivery);
            } else {
                reading.rare.note_if(delivery.is_mixed(), Rare::TopicsMerged);

                self.events.push_back(Event::Delivered(id, delivery));
            }
            let is_unfiltered = subscription.is_unfiltered_from(published) && !has_echo;
            served.push((id, subscription, picks, is_unfiltered));
        }
        if served.is_empty() {
            return;
        }

        let had = counted.had_of(stream);
        let handed = match &served[..] {
            [(_, _, picks, _)] => Cow::Borrowed(&**picks),
            _ => {
                union(contents, served.iter().flat_map(|it| it.2.iter().cloned()).collect()).into()
            }
        };
        let is_direct = matches!(served[0].1.selection.scope(), Scope::Inbox(_));
        let mut was_had = served.len() > 1;
        for slots in handed.iter().cloned() {
            let mut count = |slots, novelty| {
                contents.positions(slots).for_each(|range| (reading.count)(range, novelty));
            };
            match is_direct {
                true => count(slots, Novelty::New),
                false => was_had |= had.tell_new(contents, slots, count),
            }
        }
        reading.rare.note_if(was_had, Rare::CountedAlready);
        for (id, subscription, picks, is_unfiltered) in served {
            let numbers = |slots: &Range<usize>| Numbers::of(&contents.slots[slots.clone()]);
            if is_unfiltered {
                let all = picks.iter().map(numbers).fold(Numbers::NONE, Numbers::and);
                had.add(id, &subscription.selection, all, now);
            } else {
                let slots = picks.iter().flat_map(|slots| &contents.slots[slots.clone()]);
                slots.for_each(|slot| had.add_one(slot.number.0, now));
            }
        }
    }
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
