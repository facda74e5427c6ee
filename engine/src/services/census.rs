//! A census finds who publishes and subscribes to a topic. No single node knows that, so the caller
//! walks the topic's trees: up its own advertisers' edges, and down from the roots.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use rootcast_base::{NodeId, Time};
use serde::{Deserialize, Serialize};

use super::{OutgoingServiceMessage, RequestId, ServiceMessage, listeners::Listeners};
use crate::{Event, Topic, context::Context, tree::InterestConfidence, trees::Trees};

/// The nodes that use a topic, each list in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Those that advertise it, or have published on it within the retention age.
    pub publishers: Vec<NodeId>,
    /// Those with a subscription or a worker whose pattern matches it.
    pub subscribers: Vec<NodeId>,
    /// Those with such a responder.
    pub responders: Vec<NodeId>,
    /// Those that did not answer. Nodes below them may be missing from the lists.
    pub silent: Vec<NodeId>,
}

/// One node's answer.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Presence {
    publishes: bool,
    subscribes: bool,
    responds: bool,
    neighbours: BTreeSet<NodeId>,
}

impl Presence {
    pub(super) fn on(name: &str, trees: &Trees, cx: &Context) -> Self {
        let mut presence = Self::default();
        let keys = Topic::new(name).map_or(Vec::new(), |topic| topic.keys().collect());
        for (depth, tree) in
            keys.iter().enumerate().filter_map(|(depth, key)| Some((depth, trees.get(*key)?)))
        {
            presence.publishes |= depth == 0 && tree.is_advertising();
            presence.neighbours.extend(tree.neighbours(depth == 0));
        }
        for subscription in cx.local.subscriptions.values().filter(|it| it.selection.selects(name))
        {
            presence.responds |= subscription.role.responds();
            presence.subscribes |= !subscription.role.responds();
        }
        presence
    }
}

#[derive(Debug, Default)]
pub(crate) struct Censuses(BTreeMap<RequestId, CensusWalk>);

#[derive(Debug)]
struct CensusWalk {
    topic: Topic,
    found: Census,
    /// Whether each node that was asked has answered. It is empty until the trees' interest is
    /// confirmed.
    asked: BTreeMap<NodeId, bool>,
    open: usize,
    last_heard: Time,
}

impl CensusWalk {
    fn assignment(&mut self, id: RequestId, node: NodeId, cx: &mut Context) {
        if let Entry::Vacant(entry) = self.asked.entry(node) {
            entry.insert(false);
            (self.open, self.last_heard) = (self.open + 1, cx.now);
            cx.service_outbox.push(OutgoingServiceMessage::bare(
                node,
                ServiceMessage::PresenceQuery(id, self.topic.to_string()),
            ));
        }
    }

    fn finish(mut self, id: RequestId, cx: &mut Context) {
        let Census { publishers, subscribers, responders, silent } = &mut self.found;
        silent
            .extend(self.asked.iter().filter(|(_, has_answered)| !**has_answered).map(|it| *it.0));
        [publishers, subscribers, responders].into_iter().for_each(|nodes| nodes.sort_unstable());
        cx.events.push_back(Event::Census(id, self.found));
    }
}

impl Censuses {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, id: RequestId, topic: Topic, cx: &mut Context) {
        let (found, asked) = Default::default();
        self.0.insert(id, CensusWalk { topic, found, asked, open: 0, last_heard: cx.now });
        cx.has_interest_changed = true;
    }

    pub fn cancel(&mut self, id: RequestId) {
        self.0.remove(&id);
    }

    pub(super) fn retry(&mut self, trees: &mut Trees, cx: &mut Context) {
        for (id, walk) in self.0.iter_mut().filter(|(_, walk)| walk.asked.is_empty()) {
            if Listeners::leasing(&walk.topic, trees, cx).confidence
                == InterestConfidence::Confirmed
            {
                walk.assignment(*id, cx.me.id, cx);
            }
        }
    }

    pub(super) fn handle(
        &mut self,
        id: RequestId,
        from: NodeId,
        presence: Presence,
        cx: &mut Context,
    ) {
        let Some(walk) = self.0.get_mut(&id).filter(|it| it.asked.get(&from) == Some(&false))
        else {
            return;
        };
        walk.asked.insert(from, true);
        (walk.open, walk.last_heard) = (walk.open - 1, cx.now);
        walk.found.publishers.extend(presence.publishes.then_some(from));
        walk.found.subscribers.extend(presence.subscribes.then_some(from));
        walk.found.responders.extend(presence.responds.then_some(from));
        presence.neighbours.into_iter().for_each(|node| walk.assignment(id, node, cx));
        if walk.open == 0
            && let Some(walk) = self.0.remove(&id)
        {
            walk.finish(id, cx);
        }
    }

    pub(super) fn sweep(&mut self, cx: &mut Context) {
        let is_over = |walk: &CensusWalk| {
            walk.open > 0 && cx.has_run_out(walk.last_heard + cx.settings.grace)
        };
        let over = Vec::from_iter(self.0.extract_if(.., |_, walk| is_over(walk)));
        over.into_iter().for_each(|(id, walk)| walk.finish(id, cx));
    }
}
