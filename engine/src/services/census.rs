//! A census finds who publishes and subscribes to a topic. No single node knows that, so the caller
//! walks the topic's trees: up its own advertisers' edges, and down from the roots.

use std::collections::{BTreeMap, btree_map::Entry};

use rootcast_base::{NodeId, Time, invariant_eq};

use super::{
    context::ServiceContext,
    message::{Presence, RequestId, ServiceMessage},
    output::{Census, ServiceEvent},
};
use crate::{
    interest::Confidence,
    topic::{Scope, Topic},
};

/// This node's answer to a census.
pub(super) fn presence_on(name: &str, cx: &ServiceContext<'_>) -> Presence {
    let mut presence = Presence::default();
    if let Ok(topic) = Topic::new(name) {
        presence.neighbours.extend(cx.multicast.neighbours(&topic));
        presence.publishes = cx.multicast.position(Scope::Topic(topic).key()).publishes;
    }
    for (_, subscription) in cx.interest.local.iter().filter(|(_, it)| it.selection.selects(name)) {
        presence.responds |= subscription.role.responds();
        presence.subscribes |= !subscription.role.responds();
    }
    presence
}

#[derive(Debug, Default)]
pub(super) struct Censuses(BTreeMap<RequestId, CensusWalk>);

#[derive(Debug)]
struct CensusWalk {
    topic: Topic,
    found: Census,
    /// Whether each node that was asked has answered. It is empty until the trees' interest is
    /// confirmed.
    asked: BTreeMap<NodeId, bool>,
    /// How many have not.
    open: usize,
    last_heard: Time,
}

impl CensusWalk {
    fn begin_if_confirmed(&mut self, id: RequestId, cx: &mut ServiceContext<'_>) {
        cx.multicast.follow_interest(&self.topic, cx.context);
        if cx.multicast.interest_in(&self.topic).confidence == Confidence::Confirmed {
            self.ask(id, cx.me.id, cx);
        }
    }

    fn ask(&mut self, id: RequestId, node: NodeId, cx: &mut ServiceContext<'_>) {
        if let Entry::Vacant(entry) = self.asked.entry(node) {
            entry.insert(false);
            (self.open, self.last_heard) = (self.open + 1, cx.now);
            cx.send(node, ServiceMessage::PresenceQuery(id, self.topic.to_string()));
        }
    }

    fn finish(mut self, id: RequestId, cx: &mut ServiceContext<'_>) {
        let Census { publishers, subscribers, responders, silent } = &mut self.found;
        silent
            .extend(self.asked.iter().filter(|(_, has_answered)| !**has_answered).map(|it| *it.0));
        [publishers, subscribers, responders].into_iter().for_each(|nodes| nodes.sort_unstable());
        cx.events.push(ServiceEvent::Census(id, self.found));
    }
}

impl Censuses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, id: RequestId, topic: Topic, cx: &mut ServiceContext<'_>) {
        let (found, asked) = Default::default();
        let walk = CensusWalk { topic, found, asked, open: 0, last_heard: cx.now };
        self.0.entry(id).or_insert(walk).begin_if_confirmed(id, cx);
    }

    pub fn cancel(&mut self, id: RequestId) {
        self.0.remove(&id);
    }

    pub fn retry(&mut self, cx: &mut ServiceContext<'_>) {
        let waiting = self.0.iter_mut().filter(|(_, walk)| walk.asked.is_empty());
        waiting.for_each(|(id, walk)| walk.begin_if_confirmed(*id, cx));
    }

    pub fn handle(
        &mut self,
        id: RequestId,
        from: NodeId,
        presence: Presence,
        cx: &mut ServiceContext<'_>,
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
        presence.neighbours.into_iter().for_each(|node| walk.ask(id, node, cx));
        if walk.open == 0
            && let Some(walk) = self.0.remove(&id)
        {
            walk.finish(id, cx);
        }
    }

    pub fn sweep(&mut self, cx: &mut ServiceContext<'_>) {
        let is_over = |walk: &CensusWalk| {
            walk.open > 0 && cx.has_run_out(walk.last_heard + cx.settings.grace)
        };
        let over = Vec::from_iter(self.0.extract_if(.., |_, walk| is_over(walk)));
        over.into_iter().for_each(|(id, walk)| walk.finish(id, cx));
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        for walk in self.0.values() {
            invariant_eq!(
                walk.open,
                walk.asked.values().filter(|has_answered| !**has_answered).count()
            );
        }
        Ok(())
    }
}
