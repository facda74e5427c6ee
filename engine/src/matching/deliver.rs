//! Delivers a batch's messages to the local subscriptions, and counts the node once for each
//! message.

use std::{borrow::Cow, cell::LazyCell, ops::Range};

use bytes::Bytes;
use rootcast_base::{Rare, Time};
use rootcast_reliability::{
    SubscriptionId,
    flow::{BatchRead, DeliveryKind},
};

use super::{Matched, Matching};
use crate::{
    Delivery, Event, Scope,
    bundle::SERVICES,
    contents::{ParsedBatch, Picks},
    history::NumberRange,
    local::LocalSubscriptions,
    message::has_session,
    tree::{InterestOwner, SubtreeInterest},
};

impl Matched {
    /// The slots that each subscription wants, or `only` that subscription.
    fn by_reader<'a>(
        &'a self,
        subtree: &'a SubtreeInterest,
        only: Option<SubscriptionId>,
    ) -> impl Iterator<Item = (SubscriptionId, &'a [Range<usize>])> {
        let ids = only.map_or(SubscriptionId(0)..=SubscriptionId(u64::MAX), |id| id..=id);
        let plain = subtree.plain_readers();
        let filtered = self
            .picks
            .range(InterestOwner::Reader(*ids.start())..=InterestOwner::Reader(*ids.end()));
        let filtered = filtered.filter_map(|(owner, picks)| match owner {
            InterestOwner::Reader(id) if !plain.contains(id) => Some((*id, &picks[..])),
            _ => None,
        });
        plain.range(ids).map(|id| (*id, &self.contents.sections[..])).chain(filtered)
    }
}

impl Matching<'_> {
    pub(super) fn deliver_matched(
        &mut self,
        matched: &Matched,
        published: Time,
        read: BatchRead<'_>,
    ) {
        let (flow, contents, now) = (read.flow, &matched.contents, self.now);
        let is_own = self.is_own(flow);
        let LocalSubscriptions { subscriptions, history, service_inbox, .. } = &mut *self.local;
        // In a queue, a slice of one of this node's own bundles would keep all of that alive.
        let body = &contents.payload.body;
        let body =
            LazyCell::new(|| if is_own { Bytes::copy_from_slice(body) } else { body.clone() });
        let mut served = Vec::new();
        for (id, picks) in matched.by_reader(self.match_context.subtree, read.only) {
            let Some(subscription) = subscriptions.get(&id) else { continue };
            let (selection, has_echo) =
                (&subscription.selection, is_own && subscription.session != 0);
            let mut picks = Cow::Borrowed(picks);
            if has_echo {
                picks = without_echo(contents, &picks, subscription.session).into();
            }
            let is_selected = |slots: &Range<usize>| match (
                selection.scope(),
                contents.topic_name(slots.start),
            ) {
                (Scope::Inbox(_), topic_name) => {
                    (**topic_name == *SERVICES) == (id == SubscriptionId::SERVICES)
                }
                (scope, topic_name) => scope.topic_of(topic_name).is_some(),
            };
            if !picks.iter().all(is_selected) {
                picks.to_mut().retain(is_selected);
            }
            // The engine reads its service messages at once, so they take no room in a queue.
            let cost = if id == SubscriptionId::SERVICES { 0 } else { Delivery::cost_of(contents) };
            if picks.is_empty() || !(read.admit)(id, cost) {
                continue;
            }
            let with_pattern = |slots: &Range<usize>| {
                (slots.clone(), selection.pattern_for(contents.topic_name(slots.start)).cloned())
            };
            let runs = picks.iter().map(with_pattern);
            let delivery = Delivery::new(flow, (contents, &body), selection.scope(), runs);
            if id == SubscriptionId::SERVICES {
                service_inbox.push(delivery);
            } else {
                read.rare.note_if(delivery.is_mixed(), Rare::TopicsMerged);

                self.events.push_back(Event::Delivered(id, delivery));
            }
            let is_unfiltered = subscription.is_unfiltered_from(published) && !has_echo;
            served.push((id, subscription, picks, is_unfiltered));
        }
        if served.is_empty() {
            return;
        }

        let history = history.of_publisher(flow);
        let handed = match &served[..] {
            [(_, _, picks, _)] => Cow::Borrowed(&**picks),
            _ => {
                union(contents, served.iter().flat_map(|it| it.2.iter().cloned()).collect()).into()
            }
        };
        let is_direct = matches!(served[0].1.selection.scope(), Scope::Inbox(_));
        let mut was_counted = served.len() > 1;
        for slots in handed.iter().cloned() {
            let mut count = |slots, kind| {
                contents.positions(slots).for_each(|range| (read.count)(range, kind));
            };
            match is_direct {
                true => count(slots, DeliveryKind::First),
                false => was_counted |= history.report_new(contents, slots, count),
            }
        }
        read.rare.note_if(was_counted, Rare::CountedAlready);
        for (id, subscription, picks, is_unfiltered) in served {
            let numbers = |slots: &Range<usize>| NumberRange::of(&contents.slots[slots.clone()]);
            if is_unfiltered {
                let all = picks.iter().map(numbers).fold(NumberRange::NONE, NumberRange::and);
                history.add(id, &subscription.selection, all, now);
            } else {
                let slots = picks.iter().flat_map(|slots| &contents.slots[slots.clone()]);
                slots.for_each(|slot| history.add_one(slot.number.0, now));
            }
        }
    }
}

fn without_echo(contents: &ParsedBatch, picks: &[Range<usize>], session: u64) -> Picks {
    let mut kept = Picks::new();
    let is_echo = |slot| has_session(contents.record(slot).0, session);
    let slots = picks.iter().cloned().flatten().filter(|slot| !is_echo(*slot));
    slots.for_each(|slot| contents.pick(&mut kept, slot));
    kept
}

fn union(contents: &ParsedBatch, mut picks: Picks) -> Picks {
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
