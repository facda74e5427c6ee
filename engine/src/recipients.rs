//! What a node keeps of its own subscriptions, in all their trees.

use std::collections::{BTreeMap, VecDeque};

use rootcast_overlay::Key;
use rootcast_reliability::SubscriptionId;

use crate::{
    Delivery, Event, Gap, counted::Counted, misses::MissCounts, subscription::Subscription,
};

#[derive(Debug, Default)]
pub(crate) struct Recipients {
    pub subscriptions: BTreeMap<SubscriptionId, Subscription>,
    pub counted: Counted,
    pub misses: MissCounts,
    /// What other nodes' engines have said to this one.
    pub calls: Vec<Delivery>,
}

impl Recipients {
    pub fn all_in(&self, key: Key) -> Vec<SubscriptionId> {
        self.subscriptions.iter().filter(|(_, it)| it.key == key).map(|(id, _)| *id).collect()
    }

    /// Reports a gap. One among direct messages or tasks is for their sender to report.
    pub fn report(&self, id: SubscriptionId, gap: Gap, events: &mut VecDeque<Event>) {
        if id.is_public() && self.subscriptions.get(&id).is_some_and(|it| it.role.reads()) {
            events.push_back(Event::Gap(id, gap));
        }
    }
}
