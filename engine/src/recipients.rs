//! Where streams end: each batch is opened for a subscription, which gets the sections that it selects.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Incarnation, NodeId, Rare, RarePaths, Time};
use rootcast_overlay::Key;
use rootcast_reliability::{
    Seq, StreamId, SubscriptionId,
    stream::{Batch, Recipient},
};

use crate::{
    Delivery, Event, Gap, Selection,
    counted::{Counted, Numbers},
    delivery::Heading,
};

/// All of a node's subscriptions.
#[derive(Debug)]
pub(crate) struct Recipients {
    me: (NodeId, Incarnation),
    /// What each wants, and the key of its tree.
    pub selections: BTreeMap<SubscriptionId, (Selection, Key)>,
    pub counted: Counted,
    pub events: Vec<Event>,
    pub delivered: u64,
    pub gaps: u64,
    pub rare: RarePaths,
}

impl Recipients {
    pub fn new(me: NodeId, run: Incarnation) -> Self {
        let (selections, counted, events, rare) = Default::default();
        Self { me: (me, run), selections, counted, events, delivered: 0, gaps: 0, rare }
    }

    /// Reports a gap. One among direct messages is for their sender to report, as an error.
    pub fn report(&mut self, id: SubscriptionId, gap: Gap) {
        if id != SubscriptionId::INBOX {
            self.gaps += 1;
            self.events.push(Event::Gap(id, gap));
        }
    }
}

impl Recipient for Recipients {
    fn deliver(
        &mut self,
        now: Time,
        (id, stream): (SubscriptionId, StreamId),
        mut batch: Batch,
        count: &mut dyn FnMut(Range<Seq>),
    ) -> bool {
        let Some((selection, _)) = self.selections.get(&id) else { return false };
        // In a queue, a slice of one of this node's own bundles would keep all of that alive.
        if (stream.publisher, stream.incarnation) == self.me {
            batch.detach();
        }
        let (run, mut numbers) = (self.counted.run_of(stream), Numbers::NONE);
        let see = |Heading { topic, number, range, is_selected }: Heading<'_>| {
            numbers.add(number);
            self.rare.note_if(!is_selected, Rare::SectionPassedOver);
            match is_selected {
                true if topic.is_some_and(|topic| run.has(topic, number)) => {
                    self.rare.note(Rare::CountedAlready);
                }
                true => count(range),
                false => {}
            }
        };
        let Some(delivery) = Delivery::open(stream, &batch, selection, see) else {
            self.report(id, Gap { publisher: Some(stream.publisher), missed: None });
            return false;
        };
        run.add(id, selection, numbers, now);
        self.rare.note_if(delivery.is_mixed(), Rare::TopicsMerged);
        self.delivered += delivery.len() as u64;
        let has_any = delivery.len() > 0;
        self.events.extend(has_any.then(|| Event::Delivered(id, delivery)));
        has_any
    }

    fn wait(&mut self, now: Time, (id, stream): (SubscriptionId, StreamId)) {
        if let Some((selection, _)) = self.selections.get(&id) {
            self.counted.run_of(stream).add(id, selection, Numbers::NONE, now);
        }
    }

    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>) {
        // Nobody knows any more which topics those messages were on.
        let wants_all = self.selections.get(&id).is_some_and(|(it, _)| !it.is_partial());
        self.report(id, Gap { publisher: Some(publisher), missed: missed.filter(|_| wants_all) });
    }
}
