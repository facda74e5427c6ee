//! Forms the cluster by the real join protocol, and chooses the nodes' join lists.

use std::time::Duration;

use rand::seq::index;

use super::runner::{Runner, ScriptAction};
use crate::{SimCluster, SimNode, TraceEvent};

/// One more node may be joining for each this many that have joined.
const NODES_PER_JOINER: usize = 8;

const JOIN_ADDRESSES: usize = 3;

/// How many heartbeat intervals pass between the last join and the first subscription.
const WARM_UP_HEARTBEATS: u32 = 6;

impl Runner<'_> {
    /// Starts all nodes, and returns once their subscriptions are in force.
    pub fn form(&mut self) -> Result<(), String> {
        let (nodes, timeout) = (self.scenario.nodes, self.scenario.settings.kill_time() * 3);
        let mut is_guest = vec![false; nodes];
        for index in index::sample(&mut self.random, nodes - 1, self.scenario.guests) {
            is_guest[index + 1] = true;
        }
        if self.scenario.guests > self.scenario.settings.max_guests {
            // Members go first, or a guest might wait for room that is yet to be started.
            is_guest.sort_unstable();
        }
        self.cluster.add_member(&[]);
        while self.joins < nodes {
            if !self.await_join(self.cluster.now() + timeout) {
                let joins = self.joins;
                return Err(format!(
                    "only {joins} of {nodes} nodes joined: none did for {timeout:?}. \
                     The network may be too slow for the settings; try preset = \"wan\""
                ));
            }
            let allowed = nodes.min(self.joins + self.joins.div_ceil(NODES_PER_JOINER));
            for node in (self.cluster.hosts.len()..allowed).map(SimNode) {
                let join_list = self.join_list(node);
                match is_guest[node.0] {
                    true => self.cluster.add_guest(&join_list),
                    false => self.cluster.add_member(&join_list),
                };
            }
            self.report_progress("forming", self.joins as f64 / nodes as f64);
        }
        for step in 1..=WARM_UP_HEARTBEATS {
            self.run_for(self.scenario.settings.heartbeat);
            self.report_progress("warming up", f64::from(step) / f64::from(WARM_UP_HEARTBEATS));
        }
        self.subscribe_all(timeout)
    }

    fn subscribe_all(&mut self, timeout: Duration) -> Result<(), String> {
        let mut read = self.cluster.trace().len();
        self.applications.have_begun = true;
        self.cluster.nodes().for_each(|node| self.sync_subscriptions(node));
        let mut waiting = 0_usize;
        let is_done = self.cluster.run_until(timeout, |cluster| {
            for record in &cluster.trace()[std::mem::replace(&mut read, cluster.trace().len())..] {
                waiting += usize::from(matches!(record.event, TraceEvent::Subscribing(..)));
                waiting -= usize::from(matches!(record.event, TraceEvent::Subscribed(_)));
            }
            waiting == 0
        });
        // So that the trace file shows every subscription in force strictly before the traffic.
        self.run_for(Duration::from_millis(1));
        is_done.then_some(()).ok_or(format!("{waiting} subscriptions never came into force"))
    }

    /// A few random members that have joined. With none, the cluster has died out, and the first
    /// member to be back starts another.
    pub fn join_list(&mut self, node: SimNode) -> Vec<SimNode> {
        let is_seed = |cluster: &SimCluster, it| cluster.is_member(it) && cluster.has_joined(it);
        let mut list = Vec::from_iter((0..JOIN_ADDRESSES).map_while(|_| self.pick(is_seed)));
        if list.is_empty() {
            let founder = &self.cluster.hosts[self.founder.0];
            let is_founding =
                founder.join_list == [self.founder] && self.cluster.is_joining(self.founder);
            if !is_founding && self.cluster.is_member(node) {
                self.founder = node;
            }
            list.push(self.founder);
        }
        list.sort_unstable();
        list.dedup();
        list
    }

    /// A node can only be expected to get in if one of its join addresses is in the cluster. So a
    /// node that is outside with none is given others, as its operator would. A member that has once
    /// joined gets no such help.
    pub fn refresh_join_lists(&mut self) {
        for node in self.cluster.nodes() {
            // Its operator also starts a node again whose start has failed.
            if self.cluster.engine(node).is_none() {
                self.restart_if_free(node);
            }
            let cluster = &self.cluster;
            let is_outside = cluster.engine(node).is_some_and(|engine| {
                cluster.is_joining(node) || (!cluster.is_member(node) && engine.is_alone())
            });
            if is_outside
                && !cluster.hosts[node.0].join_list.iter().any(|it| cluster.has_joined(*it))
            {
                match cluster.hosts[node.0].start {
                    // It would wait for ever on a seed that was full and is not dialled again.
                    Some(_) => self.restart_if_free(node),
                    None => self.cluster.hosts[node.0].join_list = self.join_list(node),
                }
            }
        }
        self.script
            .add(self.cluster.now() + self.scenario.settings.grace, ScriptAction::RefreshJoinLists);
    }
}
