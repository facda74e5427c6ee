//! What a publisher knows of the subscriptions to a topic, over all the topic's trees.

use super::{
    entry::{InterestEntry, InterestSpec, Role, SubscriptionAddress},
    index::MessageView,
    tree::{AggregatedInterest, Confidence, TreeInterest, WorkerList},
};
use crate::{message::FilterVerdicts, topic::Topic};

/// Who would get what is sent on a topic, as far as topics and patterns tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listening {
    /// Whether a subscription, a worker or a stream may. One that only lingers does not count.
    pub has_subscribers: bool,
    /// Whether a responder may.
    pub has_responders: bool,
    /// Whether every root knows all its subscriptions. Otherwise there may be more.
    pub is_confirmed: bool,
}

pub(crate) struct TopicInterest<'a> {
    topic: &'a Topic,
    /// The interest of those of the topic's trees that have subscribers.
    lists: Vec<&'a AggregatedInterest>,
    /// The lowest confidence among all the topic's trees, and the least reliable list of workers.
    pub confidence: Confidence,
    pub workers: WorkerList,
}

impl<'a> TopicInterest<'a> {
    /// Takes each of the topic's trees, or `None` for one that this node has no part in.
    pub fn new(topic: &'a Topic, trees: impl Iterator<Item = Option<&'a TreeInterest>>) -> Self {
        let (confidence, workers) = (Confidence::Confirmed, WorkerList::Known);
        let mut all = Self { topic, lists: Vec::new(), confidence, workers };
        for tree in trees {
            let confidence = tree.map_or(Confidence::Unknown, TreeInterest::confidence);
            all.confidence = all.confidence.min(confidence);
            all.workers = all.workers.max(tree.map_or(WorkerList::Known, TreeInterest::workers));
            all.lists.extend(tree.and_then(TreeInterest::current));
        }
        all
    }

    fn has(&self, is_selected: impl Fn(&InterestSpec) -> bool) -> bool {
        let mut indexes = self.lists.iter().filter_map(|list| list.index());
        indexes.any(|index| index.on(self.topic.as_str()).all().any(&is_selected))
    }

    /// Whether a subscription to the topic may have rejected a message.
    pub fn has_filter(&self) -> bool {
        self.lists.iter().any(|list| list.catch_all_entry() == Some(&InterestEntry::TooMany))
            || self.has(InterestSpec::is_filter)
    }

    /// `None` while a tree's interest is unknown. Unless a subscriber is known, also while it is
    /// provisional.
    pub fn listening(&self) -> Option<Listening> {
        let has_subscribers = self.lists.iter().any(|list| list.catch_all_entry().is_some())
            || self.has(|spec| spec.role.reads() || (spec.may_linger() && spec.address.is_some()));
        let has_responders = self.has(|spec| spec.role.responds());
        let needed = if has_subscribers { Confidence::Provisional } else { Confidence::Confirmed };
        let is_confirmed = self.confidence == Confidence::Confirmed;
        (self.confidence >= needed).then_some(Listening {
            has_subscribers,
            has_responders,
            is_confirmed,
        })
    }

    /// Whether a subscription with this role has a pattern that matches, whatever its filter says.
    pub fn has_member(&self, role: &Role) -> bool {
        self.has(|spec| spec.role == *role && spec.address.is_some())
    }

    /// The named subscriptions of the selected roles that a message matches, sorted and without
    /// duplicates. A lingering group that it matches has no address.
    pub fn addresses_for(
        &self,
        view: MessageView<'_>,
        verdicts: Option<&FilterVerdicts>,
        is_selected: impl Fn(&Role) -> bool,
    ) -> Vec<(&'a Role, Option<SubscriptionAddress>)> {
        let mut addresses = Vec::new();
        for (list, index) in self.lists.iter().filter_map(|it| Some((*it, it.index()?))) {
            let met = index.on(self.topic.as_str()).met_by(view).into_iter().map(|(_, spec)| spec);
            let met = met.filter(|it| is_selected(&it.role) && !list.is_rejected(it, verdicts));
            addresses.extend(met.filter(|it| !it.may_widen()).map(|it| (&it.role, it.address)));
        }
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }
}
