//! Who publishes and subscribes to a topic. No node knows, so the asker walks the topic's trees: up
//! its own advertisers' edges, and down from the roots.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use rootcast_base::{NodeId, Time};
use serde::{Deserialize, Serialize};

use super::{Call, CallId, Outgoing, listeners::Listeners};
use crate::{Event, Topic, context::Context, forest::Forest, tree::Word};

/// The nodes that use a topic, each list in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Those that advertise it, or have published on it within the retention age.
    pub publishers: Vec<NodeId>,
    /// Those with a subscription or a worker whose pattern matches it.
    pub subscribers: Vec<NodeId>,
    /// Those with such a responder.
    pub responders: Vec<NodeId>,
    /// Those that did not answer. Others may be behind them.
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
    pub(super) fn on(name: &str, trees: &Forest, cx: &Context) -> Self {
        let mut presence = Self::default();
        let keys = Topic::new(name).map_or(Vec::new(), |topic| topic.keys().collect());
        for (depth, tree) in
            keys.iter().enumerate().filter_map(|(depth, key)| Some((depth, trees.get(*key)?)))
        {
            presence.publishes |= depth == 0 && tree.is_advertising();
            presence.neighbours.extend(tree.neighbours(depth == 0));
        }
        for subscription in
            cx.recipients.subscriptions.values().filter(|it| it.selection.selects(name))
        {
            presence.responds |= subscription.role.responds();
            presence.subscribes |= !subscription.role.responds();
        }
        presence
    }
}

#[derive(Debug, Default)]
pub(crate) struct Censuses(BTreeMap<CallId, Walk>);

#[derive(Debug)]
struct Walk {
    topic: Topic,
    found: Census,
    /// Whether each node that was asked has answered. There is none until the trees have spoken.
    asked: BTreeMap<NodeId, bool>,
    open: usize,
    last_word: Time,
}

impl Walk {
    fn ask(&mut self, id: CallId, node: NodeId, cx: &mut Context) {
        if let Entry::Vacant(entry) = self.asked.entry(node) {
            entry.insert(false);
            (self.open, self.last_word) = (self.open + 1, cx.now);
            cx.calls.push(Outgoing::bare(node, Call::Roll(id, self.topic.to_string())));
        }
    }

    fn finish(mut self, id: CallId, cx: &mut Context) {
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

    pub fn add(&mut self, id: CallId, topic: Topic, cx: &mut Context) {
        let (found, asked) = Default::default();
        self.0.insert(id, Walk { topic, found, asked, open: 0, last_word: cx.now });
        cx.has_word = true;
    }

    pub fn cancel(&mut self, id: CallId) {
        self.0.remove(&id);
    }

    pub(super) fn retry(&mut self, trees: &mut Forest, cx: &mut Context) {
        for (id, walk) in self.0.iter_mut().filter(|(_, walk)| walk.asked.is_empty()) {
            if Listeners::leasing(&walk.topic, trees, cx).word == Word::Sure {
                walk.ask(*id, cx.me.id, cx);
            }
        }
    }

    pub(super) fn handle(
        &mut self,
        id: CallId,
        from: NodeId,
        presence: Presence,
        cx: &mut Context,
    ) {
        let Some(walk) = self.0.get_mut(&id).filter(|it| it.asked.get(&from) == Some(&false))
        else {
            return;
        };
        walk.asked.insert(from, true);
        (walk.open, walk.last_word) = (walk.open - 1, cx.now);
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

    pub(super) fn sweep(&mut self, cx: &mut Context) {
        let is_over =
            |walk: &Walk| walk.open > 0 && cx.has_run_out(walk.last_word + cx.settings.grace);
        let over = Vec::from_iter(self.0.extract_if(.., |_, walk| is_over(walk)));
        over.into_iter().for_each(|(id, walk)| walk.finish(id, cx));
    }
}
