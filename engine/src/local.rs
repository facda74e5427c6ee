//! The state of a node's own subscriptions, in all their trees.

use std::collections::{BTreeMap, VecDeque};

use rootcast_overlay::Key;
use rootcast_reliability::SubscriptionId;

use crate::{
    Delivery, Event, Gap, history::DeliveryHistory, misses::MissCounts, subscription::Subscription,
};

#[derive(Debug, Default)]
pub(crate) struct LocalSubscriptions {
    pub subscriptions: BTreeMap<SubscriptionId, Subscription>,
    pub history: DeliveryHistory,
    pub misses: MissCounts,
    /// The service messages that have arrived from other nodes.
    pub service_inbox: Vec<Delivery>,
}

impl LocalSubscriptions {
    pub fn all_in(&self, key: Key) -> Vec<SubscriptionId> {
        self.subscriptions.iter().filter(|(_, it)| it.key == key).map(|(id, _)| *id).collect()
    }

    /// Reports a gap. A gap among direct messages or tasks is left for their sender to report.
    pub fn report(&self, id: SubscriptionId, gap: Gap, events: &mut VecDeque<Event>) {
        if id.is_public() && self.subscriptions.get(&id).is_some_and(|it| it.role.reads()) {
            events.push_back(Event::Gap(id, gap));
        }
    }
}
