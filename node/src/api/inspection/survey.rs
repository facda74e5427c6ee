//! The answers of a whole cluster, and the trees that they describe.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use rootcast_engine::{self as engine, Contact, Scope};

use super::{crawler::CrawlResult, subscribers::SubscriberList};
use crate::{NodeId, NodeStatus, runtime::report::NodeReport};

/// How many subscribers a survey lists.
pub(super) const MAX_SUBSCRIBERS: usize = 1000;

/// What [`Node::survey`](crate::Node::survey) has found. Each list of nodes is in the order of their ids.
///
/// Nodes answer one by one, so this is no snapshot. While a tree is being repaired it may have no root
/// or several, and a parent may be missing from it.
#[derive(Clone, Debug)]
pub struct Survey {
    nodes: Vec<NodeStatus>,
    silent: Vec<SilentNode>,
    trees: Vec<Tree>,
    publishers: Vec<NodeId>,
    subscribers: SubscriberList,
    was_cut_short: bool,
}

impl Survey {
    pub(super) fn new(scopes: &[Scope], mut crawl: CrawlResult) -> Self {
        let subscribers = SubscriberList::new(&mut crawl, MAX_SUBSCRIBERS);
        let CrawlResult { reports, silent, was_cut_short } = crawl;
        let tree = |scope: &Scope| Tree { name: scope.to_string(), places: Vec::new() };
        let mut trees = Vec::from_iter(scopes.iter().map(tree));
        let (mut nodes, mut publishers) = (Vec::new(), Vec::new());
        for NodeReport { status, positions, .. } in reports {
            for (index, position) in BTreeMap::from_iter(positions) {
                let Some(tree) = trees.get_mut(index) else { break };
                if position.is_root || position.is_in_tree {
                    tree.places.push(Place { node: status.id, position });
                }
                publishers.extend((index == 0 && position.publishes).then_some(status.id));
            }
            nodes.push(status);
        }
        Self { nodes, silent, trees, publishers, subscribers, was_cut_short }
    }

    /// The nodes that answered, this one included.
    pub fn nodes(&self) -> &[NodeStatus] {
        &self.nodes
    }

    /// The nodes that others have as neighbours or have doomed, and that did not answer. One that
    /// has crashed is here until its peers have killed it. The guests of a silent member may be
    /// missing altogether.
    pub fn silent(&self) -> &[SilentNode] {
        &self.silent
    }

    /// The name of a node that answered, or of a silent one.
    pub fn name_of(&self, id: NodeId) -> Option<&str> {
        match self.nodes.binary_search_by_key(&id, NodeStatus::id) {
            Ok(index) => Some(self.nodes[index].name()),
            Err(_) => self.silent.iter().find(|silent| silent.id == id)?.name(),
        }
    }

    /// Whether the timeout came while nodes were still being found: some of the silent nodes had
    /// less than half of it to answer in, and others may be missing altogether. The next survey is
    /// quicker, because its connections are already open.
    pub fn was_cut_short(&self) -> bool {
        self.was_cut_short
    }

    /// For a topic, its own tree and then those of its prefixes, from the longest to `**`. For a
    /// pattern, the one tree that a subscription to it joins.
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The nodes that advertise in the first of the trees, or have lately published in it.
    pub fn publishers(&self) -> &[NodeId] {
        &self.publishers
    }

    /// What [`Node::subscribers`](crate::Node::subscribers) gives for the topic, with a limit of 1,000.
    pub fn subscribers(&self) -> &SubscriberList {
        &self.subscribers
    }
}

/// A node that did not answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SilentNode {
    id: NodeId,
    name: Option<Arc<str>>,
    addr: Option<SocketAddr>,
}

impl SilentNode {
    pub(super) fn new(Contact { id, addr }: Contact, name: Option<Arc<str>>) -> Self {
        Self { id: NodeId(id), name, addr }
    }

    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its [name](crate::Builder::name), if any of its peers has given that.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Where its peers dial it, or `None` for a guest.
    pub fn addr(&self) -> Option<SocketAddr> {
        self.addr
    }
}

/// The paths that messages take from a root to subscribers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    name: String,
    places: Vec<Place>,
}

impl Tree {
    /// What it carries: a topic such as `a/b`, or all under a prefix, such as `a/**` or `**`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its root, relays and subscribers. A tree with no subscriber has only the root that it would have.
    pub fn places(&self) -> &[Place] {
        &self.places
    }
}

/// One node of a [`Tree`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    node: NodeId,
    position: engine::TreePosition,
}

impl Place {
    /// The node's id.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// Whether the node considers itself the root.
    pub fn is_root(&self) -> bool {
        self.position.is_root
    }

    /// The node that it gets messages from. The root has no parent, nor has a node that is seeking
    /// one.
    pub fn parent(&self) -> Option<NodeId> {
        self.position.parent.map(NodeId)
    }

    /// How many subscriptions, workers and responders of its own it has in the tree.
    pub fn subscriptions(&self) -> u64 {
        self.position.subscriptions
    }
}
