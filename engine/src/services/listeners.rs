//! What a node knows of the subscriptions to a topic, in all the topic's trees.

use rootcast_filter::ConstraintShape;

use crate::{
    FilterVerdicts, Role, SubscriptionAddress, Topic,
    context::Context,
    interest::{InterestEntry, InterestSpec, MessageView},
    tree::{AggregatedInterest, InterestConfidence, WorkerList},
    trees::Trees,
};

/// Who would get what is sent on a topic, as far as topics and patterns tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listening {
    /// Whether a subscription or a queue group may.
    pub has_subscribers: bool,
    /// Whether a responder may.
    pub has_responders: bool,
}

/// The interest of those of a topic's trees that have subscribers.
pub(super) struct Listeners<'a> {
    topic: &'a Topic,
    trees: Vec<&'a AggregatedInterest>,
    /// The lowest confidence among all the topic's trees.
    pub confidence: InterestConfidence,
    pub workers: WorkerList,
}

impl<'a> Listeners<'a> {
    /// Also advertises in those trees for a while, so that their interest arrives and stays up to
    /// date.
    pub fn leasing(topic: &'a Topic, trees: &'a mut Trees, cx: &mut Context) -> Self {
        trees.lease(topic, 0, cx);
        Self::of(topic, trees)
    }

    pub fn of(topic: &'a Topic, all_trees: &'a Trees) -> Self {
        let (mut trees, mut confidence, mut workers) =
            (Vec::new(), InterestConfidence::Confirmed, WorkerList::Known);
        for tree in topic.keys().map(|key| all_trees.get(key)) {
            confidence =
                confidence.min(tree.map_or(InterestConfidence::Unknown, |tree| tree.confidence()));
            workers = workers.max(tree.map_or(WorkerList::Known, |tree| tree.workers()));
            trees.extend(tree.and_then(|tree| tree.aggregated()));
        }
        Self { topic, trees, confidence, workers }
    }

    fn has(&self, is_selected: impl Fn(&InterestSpec) -> bool) -> bool {
        let mut lists = self.trees.iter().filter_map(|aggregated| aggregated.index());
        lists.any(|index| index.on(self.topic.as_str()).all().any(&is_selected))
    }

    /// Whether a subscription to the topic may have rejected a message.
    pub fn has_filter(&self) -> bool {
        self.trees
            .iter()
            .any(|aggregated| aggregated.catch_all_entry() == Some(&InterestEntry::TooMany))
            || self.has(InterestSpec::is_filter)
    }

    /// The workers or the responders that a message is for, without duplicates. Workers in the
    /// session that published the message are left out.
    pub fn addresses_for(
        &self,
        (view, verdicts): (MessageView<'_>, Option<&FilterVerdicts>),
        is_selected: impl Fn(&Role) -> bool,
        cx: &Context,
    ) -> Vec<(&'a Role, SubscriptionAddress)> {
        let mut addresses = Vec::new();
        for (aggregated, index) in self.trees.iter().filter_map(|it| Some((*it, it.index()?))) {
            let met =
                index.on(self.topic.as_str()).met_by(view, |_: ConstraintShape| ()).into_iter();
            let met = met.filter(|(_, spec)| {
                is_selected(&spec.role) && !aggregated.is_rejected(spec, verdicts)
            });
            addresses.extend(met.filter_map(|(_, spec)| Some((&spec.role, spec.address?))));
        }
        addresses.retain(|(role, address)| role.responds() || !cx.is_echo(*address, view.envelope));
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }
}

/// `None` while a tree's interest is unknown. Unless a subscriber is known, also while it is
/// provisional.
pub(crate) fn listening(topic: &Topic, trees: &mut Trees, cx: &mut Context) -> Option<Listening> {
    let listeners = Listeners::leasing(topic, trees, cx);
    let has_subscribers =
        listeners.trees.iter().any(|aggregated| aggregated.catch_all_entry().is_some())
            || listeners.has(|spec| !spec.role.responds());
    let has_responders = listeners.has(|spec| spec.role.responds());
    let needed = if has_subscribers {
        InterestConfidence::Provisional
    } else {
        InterestConfidence::Confirmed
    };
    (listeners.confidence >= needed).then_some(Listening { has_subscribers, has_responders })
}
