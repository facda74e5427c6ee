//! One of the soak's sixteen nodes: its machine, its key, and its current process.

use std::collections::BTreeMap;

use crate::harness::{CheckedSubscriber, LOG_TASKS, LinePublisher, Machine, Pace, Process};

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    Relay,
    Subscribe(&'static [&'static str]),
    Publish(&'static str),
}

#[derive(Clone, Copy)]
pub struct ProcessRole {
    pub workload: Workload,
    pub member: bool,
    /// The others are never killed, so that their growth can be watched.
    pub killable: bool,
}

const ALL: Workload = Workload::Subscribe(&["a", "b", "c"]);

pub const ROLES: [ProcessRole; 16] = [
    ProcessRole { workload: Workload::Relay, member: true, killable: false },
    ProcessRole { workload: Workload::Relay, member: true, killable: true },
    ProcessRole { workload: Workload::Relay, member: true, killable: true },
    ProcessRole { workload: Workload::Relay, member: true, killable: true },
    ProcessRole { workload: ALL, member: true, killable: false },
    ProcessRole { workload: Workload::Subscribe(&["a"]), member: true, killable: false },
    ProcessRole { workload: ALL, member: true, killable: true },
    ProcessRole { workload: Workload::Subscribe(&["b", "c"]), member: true, killable: true },
    ProcessRole { workload: ALL, member: false, killable: false },
    ProcessRole { workload: ALL, member: false, killable: true },
    ProcessRole { workload: Workload::Subscribe(&["c"]), member: false, killable: true },
    ProcessRole { workload: Workload::Publish("a"), member: true, killable: false },
    ProcessRole { workload: Workload::Publish("b"), member: true, killable: true },
    ProcessRole { workload: Workload::Publish("b"), member: false, killable: false },
    ProcessRole { workload: Workload::Publish("c"), member: false, killable: false },
    ProcessRole { workload: Workload::Publish("a"), member: false, killable: true },
];

pub struct ProcessSlot {
    pub index: usize,
    pub role: ProcessRole,
    pub id: String,
    /// How often it has been killed.
    pub kills: usize,
    pub running: Option<RunningProcess>,
    pub machine: Machine,
    flags: String,
}

pub enum RunningProcess {
    Relay(Process),
    /// With how far each publisher had got once the subscriber was seen to be ready.
    Subscriber(CheckedSubscriber, Option<BTreeMap<String, u64>>),
    Publisher(LinePublisher),
}

impl ProcessSlot {
    pub fn new(index: usize, machine: Machine, shared_flags: &str) -> Self {
        let (role, key) = (ROLES[index], format!("--key-file {}", machine.path("key")));
        // A publisher prints no `ready` line to tell its id by.
        let id = machine.launcher.start(&format!("node {key}")).id();
        let listen = if role.member { format!("--listen {}", machine.addr()) } else { "".into() };
        let flags = format!("{shared_flags} {key} {listen}");
        Self { index, role, id, kills: 0, running: None, machine, flags }
    }

    /// The name of its flow in the incarnation after this many kills.
    pub fn flow_name(&self, kills: usize) -> String {
        format!("{}.{kills}", self.index)
    }

    /// Does not wait for the join, which a cut may hold up.
    pub fn start(&mut self) {
        let (launcher, flags) = (self.machine.launcher.through(&["env", LOG_TASKS]), &self.flags);
        self.running = Some(match self.role.workload {
            Workload::Relay => RunningProcess::Relay(launcher.spawn(&format!("node {flags}"))),
            Workload::Subscribe(topics) => {
                let arguments = format!("{} --timeout 50s {flags}", topics.join(" "));
                RunningProcess::Subscriber(CheckedSubscriber::spawn(&launcher, &arguments), None)
            }
            Workload::Publish(topic) => {
                let name = self.flow_name(self.kills);
                RunningProcess::Publisher(LinePublisher::named(
                    &name,
                    &launcher,
                    flags,
                    topic,
                    Pace::LIGHT,
                ))
            }
        });
    }

    pub fn process(&self) -> Option<&Process> {
        self.running.as_ref().map(|running| match running {
            RunningProcess::Relay(process) => process,
            RunningProcess::Subscriber(subscriber, _) => &subscriber.process,
            RunningProcess::Publisher(publisher) => &publisher.process,
        })
    }

    pub fn process_mut(&mut self) -> Option<&mut Process> {
        self.running.as_mut().map(|running| match running {
            RunningProcess::Relay(process) => process,
            RunningProcess::Subscriber(subscriber, _) => &mut subscriber.process,
            RunningProcess::Publisher(publisher) => &mut publisher.process,
        })
    }

    pub fn publisher(&self) -> Option<&LinePublisher> {
        match &self.running {
            Some(RunningProcess::Publisher(publisher)) => Some(publisher),
            _ => None,
        }
    }

    pub fn publishes_to(&self, subscriber: &ProcessRole) -> bool {
        matches!((self.role.workload, subscriber.workload),
            (Workload::Publish(topic), Workload::Subscribe(topics)) if topics.contains(&topic))
    }
}
