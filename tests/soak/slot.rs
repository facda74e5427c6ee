//! One of the sixteen: a machine, a key, and the process that has them at present.

use std::collections::BTreeMap;

use crate::harness::{Feed, LOG_TASKS, Ledger, Machine, Pace, Process};

#[derive(Clone, Copy, Debug)]
pub enum Job {
    Relay,
    Subscribe(&'static [&'static str]),
    Publish(&'static str),
}

#[derive(Clone, Copy)]
pub struct Role {
    pub job: Job,
    pub member: bool,
    /// The others are never killed, so that their growth can be watched.
    pub mortal: bool,
}

const ALL: Job = Job::Subscribe(&["a", "b", "c"]);

pub const CAST: [Role; 16] = [
    Role { job: Job::Relay, member: true, mortal: false },
    Role { job: Job::Relay, member: true, mortal: true },
    Role { job: Job::Relay, member: true, mortal: true },
    Role { job: Job::Relay, member: true, mortal: true },
    Role { job: ALL, member: true, mortal: false },
    Role { job: Job::Subscribe(&["a"]), member: true, mortal: false },
    Role { job: ALL, member: true, mortal: true },
    Role { job: Job::Subscribe(&["b", "c"]), member: true, mortal: true },
    Role { job: ALL, member: false, mortal: false },
    Role { job: ALL, member: false, mortal: true },
    Role { job: Job::Subscribe(&["c"]), member: false, mortal: true },
    Role { job: Job::Publish("a"), member: true, mortal: false },
    Role { job: Job::Publish("b"), member: true, mortal: true },
    Role { job: Job::Publish("b"), member: false, mortal: false },
    Role { job: Job::Publish("c"), member: false, mortal: false },
    Role { job: Job::Publish("a"), member: false, mortal: true },
];

pub struct Slot {
    pub index: usize,
    pub role: Role,
    pub id: String,
    /// How often it has been killed.
    pub kills: usize,
    pub running: Option<Running>,
    pub machine: Machine,
    flags: String,
}

pub enum Running {
    Relay(Process),
    /// With how far each feed had got once the subscriber was seen to be ready.
    Subscriber(Ledger, Option<BTreeMap<String, u64>>),
    Publisher(Feed),
}

impl Slot {
    pub fn new(index: usize, machine: Machine, shared_flags: &str) -> Self {
        let (role, key) = (CAST[index], format!("--key-file {}", machine.path("key")));
        // A publisher prints no `ready` line to tell its id by.
        let id = machine.host.start(&format!("node {key}")).id();
        let listen = if role.member { format!("--listen {}", machine.addr()) } else { "".into() };
        let flags = format!("{shared_flags} {key} {listen}");
        Self { index, role, id, kills: 0, running: None, machine, flags }
    }

    /// The name of its feed in the run after this many kills.
    pub fn run_name(&self, kills: usize) -> String {
        format!("{}.{kills}", self.index)
    }

    /// Does not wait for the join, which a cut may hold up.
    pub fn start(&mut self) {
        let (host, flags) = (self.machine.host.through(&["env", LOG_TASKS]), &self.flags);
        self.running = Some(match self.role.job {
            Job::Relay => Running::Relay(host.spawn(&format!("node {flags}"))),
            Job::Subscribe(topics) => {
                let arguments = format!("{} --timeout 50s {flags}", topics.join(" "));
                Running::Subscriber(Ledger::spawn(&host, &arguments), None)
            }
            Job::Publish(topic) => {
                let name = self.run_name(self.kills);
                Running::Publisher(Feed::named(&name, &host, flags, topic, Pace::LIGHT))
            }
        });
    }

    pub fn process(&self) -> Option<&Process> {
        self.running.as_ref().map(|running| match running {
            Running::Relay(process) => process,
            Running::Subscriber(ledger, _) => &ledger.subscriber,
            Running::Publisher(feed) => &feed.publisher,
        })
    }

    pub fn process_mut(&mut self) -> Option<&mut Process> {
        self.running.as_mut().map(|running| match running {
            Running::Relay(process) => process,
            Running::Subscriber(ledger, _) => &mut ledger.subscriber,
            Running::Publisher(feed) => &mut feed.publisher,
        })
    }

    pub fn feed(&self) -> Option<&Feed> {
        match &self.running {
            Some(Running::Publisher(feed)) => Some(feed),
            _ => None,
        }
    }

    pub fn publishes_to(&self, subscriber: &Role) -> bool {
        matches!((self.role.job, subscriber.job),
            (Job::Publish(topic), Job::Subscribe(topics)) if topics.contains(&topic))
    }
}
