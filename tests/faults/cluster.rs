//! Members that only relay, each on a machine of its own, for a test to put its clients around.

use std::time::Duration;

use crate::harness::{
    CheckedSubscriber, Lan, Launcher, LinePublisher, Machine, Pace, Process, root_of,
    wait_for_one_ring,
};

/// The longest that recovery from a network fault may take.
pub const RECOVERY: Duration = Duration::from_secs(10);

pub struct LanCluster {
    pub nodes: Vec<Process>,
    /// The nodes' machines, in the same order.
    pub machines: Vec<Machine>,
    pub lan: Lan,
    /// What every process of this cluster is started with.
    pub flags: String,
}

impl LanCluster {
    pub fn new(size: usize) -> Self {
        Self::on(Lan::new(), size)
    }

    pub fn on(lan: Lan, size: usize) -> Self {
        Self::with(lan, size, |_| "--open".into())
    }

    /// Its publishers keep their messages for this long.
    pub fn retaining(size: usize, age: Duration) -> Self {
        Self::with_setting(size, "retention_age", age)
    }

    pub fn with_setting(size: usize, key: &str, time: Duration) -> Self {
        let config = format!("[node]\n{key} = \"{}s\"\n", time.as_secs());
        Self::with(Lan::new(), size, |first| {
            format!("--open --config {}", first.file("node.toml", &config))
        })
    }

    fn with(lan: Lan, size: usize, flags: impl Fn(&Machine) -> String) -> Self {
        let machines = Vec::from_iter((0..size).map(|_| lan.machine()));
        let mut cluster = Self { nodes: Vec::new(), flags: flags(&machines[0]), machines, lan };
        for machine in &cluster.machines {
            let node = machine.launcher.start(&format!("node --json {}", cluster.member(machine)));
            cluster.nodes.push(node);
        }
        cluster
    }

    /// The flags of a guest that joins through this node.
    pub fn guest(&self, node: usize) -> String {
        format!("{} --join {}", self.flags, self.machines[node].addr())
    }

    /// The flags of a member on this machine.
    pub fn member(&self, machine: &Machine) -> String {
        format!("{} --listen {}", self.guest(0), machine.addr())
    }

    pub fn launcher(&self, node: usize) -> &Launcher {
        &self.machines[node].launcher
    }

    /// A guest beside this node, subscribed to the topic `t`.
    pub fn subscriber(&self, node: usize) -> CheckedSubscriber {
        self.subscriber_to("t", node)
    }

    pub fn subscriber_to(&self, topics: &str, node: usize) -> CheckedSubscriber {
        CheckedSubscriber::start(self.launcher(node), &format!("{topics} {}", self.guest(node)))
    }

    /// A guest beside this node, publishing on the topic `t`.
    pub fn publisher(&self, name: &str, node: usize) -> LinePublisher {
        LinePublisher::named(name, self.launcher(node), &self.guest(node), "t", Pace::LIGHT)
    }

    pub fn topic_rooted_at(&self, node: usize) -> String {
        let mut topics = (0..).map(|number| format!("t{number}"));
        topics.find(|topic| root_of(topic, &self.nodes) == node).unwrap()
    }

    /// The peers that any node has reported with this kind of event.
    pub fn peers(&self, kind: &str) -> Vec<String> {
        self.nodes.iter().flat_map(|node| node.peers(kind)).collect()
    }

    /// Waits until the nodes and these other members are in one ring.
    #[track_caller]
    pub fn wait_for_one_ring(&self, others: &[&Process]) {
        let members = self.nodes.iter().chain(others.iter().copied());
        let members = Vec::from_iter(members.map(|member| (member.id(), member.addr())));
        wait_for_one_ring(self.launcher(0), &self.flags, &members);
    }
}
