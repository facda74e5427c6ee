//! Delivers a batch's messages to the local subscriptions, and counts the node once for each
//! message.

use std::{borrow::Cow, cell::LazyCell, ops::Range};

use bytes::Bytes;
use rootcast_base::{NodeId, Rare, RarePaths, Time};
use rootcast_reliability::{
    FlowId, Revision, SubscriptionId,
    flow::{Batch, BatchContent, BatchPayload, BatchRead, DeliveryKind, Matcher},
};

use super::{
    delivery::Delivery,
    history::{DeliveryHistory, NumberRange, PublisherHistory},
    output::{Gap, MulticastEvent},
};
use crate::{
    context::EventSink,
    interest::{BatchMatcher, Matched, Selection},
    message::has_session,
    topic::{SERVICES, Scope},
    wire::batch::{ParsedBatch, Picks, merge_skips},
};

/// What a flow calls during one operation: to filter a batch for a neighbour, and to deliver it.
#[derive(Debug)]
pub(super) struct Deliverer<'a> {
    pub now: Time,
    /// Whether the flow's feed goes to the root, and not to a child.
    pub is_upward: bool,
    pub matcher: BatchMatcher<'a>,
    pub history: &'a mut DeliveryHistory,
    pub events: &'a mut dyn EventSink<MulticastEvent>,
    pub service_messages: &'a mut Vec<Delivery>,
}

impl Matcher for Deliverer<'_> {
    fn accepts(&self, revision: Revision) -> bool {
        self.matcher.accepts(revision)
    }

    fn filter_for(
        &mut self,
        to: NodeId,
        flow: FlowId,
        batch: &Batch,
        rare: &mut RarePaths,
    ) -> Option<BatchContent> {
        self.matcher.filter_for((!self.is_upward).then_some(to), flow, batch, rare)
    }

    fn absent_reader(&self, flow: FlowId, batch: &Batch) -> Option<NodeId> {
        self.matcher.absent_reader(flow, batch)
    }

    fn merge_skips(&self, one: &BatchPayload, next: &BatchPayload) -> BatchPayload {
        merge_skips([one, next])
    }

    fn deliver(&mut self, read: BatchRead<'_>, batch: &Batch) {
        if batch.payload().is_none() {
            return;
        }
        if let Some(matched) = self.matcher.match_local(read.flow, batch, read.is_first) {
            return self.deliver_matched(&matched, batch.published, read);
        }
        // The batch is malformed.
        let all = read.only.map_or_else(|| self.matcher.subscriptions(), |id| vec![id]);
        let admitted = all.into_iter().filter(|id| (read.admit)(*id, 0));
        admitted.for_each(|id| self.gap(id, read.flow.publisher, None));
    }

    fn wait(&mut self, id: SubscriptionId, flow: FlowId) {
        if let Some(subscription) = self.matcher.local().get(id) {
            let history = self.history.of_publisher(flow);
            history.add(id, &subscription.selection, NumberRange::NONE, self.now);
        }
    }

    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>) {
        // A gap in an inbox is left for its sender to report.
        if self.matcher.local().is_reader(id) {
            // With a filter, it is unknown how many of the lost messages the subscription wanted.
            let missed = missed.filter(|_| self.matcher.wants_all(id, publisher));
            self.events.push(MulticastEvent::Gap(id, Gap { publisher: Some(publisher), missed }));
        }
    }
}

impl Deliverer<'_> {
    fn deliver_matched(&mut self, matched: &Matched, published: Time, read: BatchRead<'_>) {
        let (flow, contents, now) = (read.flow, &matched.contents, self.now);
        let is_own = self.matcher.is_own(flow);
        // In a queue, a slice of one of this node's own bundles would keep all of that alive.
        let body = &contents.payload.body;
        let body =
            LazyCell::new(|| if is_own { Bytes::copy_from_slice(body) } else { body.clone() });
        let mut served = Vec::new();
        for (id, picks) in self.matcher.by_reader(matched, read.only) {
            let Some(subscription) = self.matcher.local().get(id) else { continue };
            let (selection, is_service) = (&subscription.selection, id == SubscriptionId::SERVICES);
            let has_echo = is_own && subscription.session != 0;
            let mut picks = Cow::Borrowed(picks);
            if has_echo {
                picks = without_echo(contents, &picks, subscription.session).into();
            }
            let is_selected = |slots: &Range<usize>| {
                let topic_name = contents.topic_name(slots.start);
                match selection.scope() {
                    Scope::Inbox(_) => (**topic_name == *SERVICES) == is_service,
                    scope => scope.topic_of(topic_name).is_some(),
                }
            };
            if !picks.iter().all(is_selected) {
                picks.to_mut().retain(is_selected);
            }
            // The engine reads its service messages at once, so they take no room in a queue.
            let cost = if is_service { 0 } else { Delivery::cost_of(contents) };
            if picks.is_empty() || !(read.admit)(id, cost) {
                continue;
            }
            let with_pattern = |slots: &Range<usize>| {
                (slots.clone(), selection.pattern_for(contents.topic_name(slots.start)).cloned())
            };
            let runs = picks.iter().map(with_pattern);
            let delivery =
                Delivery::new((flow, published), (contents, &body), selection.scope(), runs);
            if is_service {
                self.service_messages.push(delivery);
            } else {
                read.rare.note_if(delivery.is_mixed(), Rare::TopicsMerged);
                self.events.push(MulticastEvent::Delivered(id, delivery));
            }
            let is_unfiltered = subscription.is_unfiltered_from(published) && !has_echo;
            served.push(Served { id, selection, picks, is_unfiltered });
        }
        if !served.is_empty() {
            count_node(&served, contents, self.history.of_publisher(flow), read, now);
        }
    }
}

/// What one subscription was given of a batch.
struct Served<'a> {
    id: SubscriptionId,
    selection: &'a Selection,
    picks: Cow<'a, [Range<usize>]>,
    /// Whether that is all that its patterns select.
    is_unfiltered: bool,
}

/// Counts this node for each message that none of its subscriptions has had before, and adds the
/// deliveries to the history.
fn count_node(
    served: &[Served<'_>],
    contents: &ParsedBatch,
    history: &mut PublisherHistory,
    read: BatchRead<'_>,
    now: Time,
) {
    let delivered = match served {
        [only] => Cow::Borrowed(&*only.picks),
        _ => {
            union(contents, served.iter().flat_map(|it| it.picks.iter().cloned()).collect()).into()
        }
    };
    let is_direct = matches!(served[0].selection.scope(), Scope::Inbox(_));
    let mut was_counted = served.len() > 1;
    for slots in delivered.iter().cloned() {
        let mut count = |slots, kind| {
            contents.positions(slots).for_each(|range| (read.count)(range, kind));
        };
        match is_direct {
            true => count(slots, DeliveryKind::First),
            false => was_counted |= history.report_new(contents, slots, count),
        }
    }
    read.rare.note_if(was_counted, Rare::CountedAlready);
    for Served { id, selection, picks, is_unfiltered } in served {
        let numbers = |slots: &Range<usize>| NumberRange::of(&contents.slots[slots.clone()]);
        if *is_unfiltered {
            let all = picks.iter().map(numbers).fold(NumberRange::NONE, NumberRange::and);
            history.add(*id, selection, all, now);
        } else {
            let slots = picks.iter().flat_map(|slots| &contents.slots[slots.clone()]);
            slots.for_each(|slot| history.add_one(slot.number.0, now));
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
