//! The store `main`, with each replica on a machine of its own, and the stream `s` on the topics `t/*`.
//! Clients are guests of one more member, which no fault touches.

use std::{
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::Value;

use super::{permit::RunPermit, power::PowerSupply};
use crate::{
    cluster::LanCluster,
    harness::{
        LinePublisher, Machine, Pace, Process, PublishTotals, TIMEOUT, Transcript, numbered_lines,
    },
};

const BATCH: u64 = 20;
const LINE_BYTES: usize = 200;
/// Dozens of tests share the machine, so an election can outlast the default of 5 s. These tests check
/// what is kept, and not how soon.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct StoreCluster {
    pub replicas: Vec<ReplicaHost>,
    /// The batches that the stream has acknowledged, in their order.
    acknowledged: String,
    /// The publishers that have run beside them.
    loads: Vec<PublishTotals>,
    pub hub: LanCluster,
    _permit: Option<RunPermit>,
}

pub struct ReplicaHost {
    pub process: Option<Process>,
    pub machine: Machine,
    pub power: Option<PowerSupply>,
}

impl ReplicaHost {
    pub fn data(&self) -> PathBuf {
        self.machine.path("data").into()
    }
}

#[track_caller]
pub fn until(what: &str, limit: Duration, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < limit, "waited in vain for {what}");
        // Each look starts a process.
        sleep(Duration::from_millis(250));
    }
}

impl StoreCluster {
    pub fn new() -> Self {
        Self::prepared(|_| {})
    }

    /// `prepare` gets each replica's machine before the replica first starts.
    pub fn prepared(prepare: impl Fn(&mut ReplicaHost)) -> Self {
        Self::found(Some(RunPermit::acquire()), prepare)
    }

    /// For a test that takes so long that it must not wait for others to end.
    pub fn at_once() -> Self {
        Self::found(None, |_| {})
    }

    /// Three machines on which nothing runs yet.
    pub fn unfounded() -> Self {
        Self::on_machines(Some(RunPermit::acquire()), |_| {})
    }

    fn on_machines(permit: Option<RunPermit>, prepare: impl Fn(&mut ReplicaHost)) -> Self {
        let (replicas, acknowledged, loads) = Default::default();
        let hub = LanCluster::with_setting(1, "stall_timeout", STALL_TIMEOUT);
        let mut store = Self { replicas, acknowledged, loads, hub, _permit: permit };
        for _ in 0..3 {
            let replica = store.add_machine();
            prepare(&mut store.replicas[replica]);
        }
        store
    }

    fn found(permit: Option<RunPermit>, prepare: impl Fn(&mut ReplicaHost)) -> Self {
        let mut store = Self::on_machines(permit, prepare);
        store.start(&[0, 1, 2]);
        store.ok("stream create s t/*");
        store.ok("stream create filler filler --latest");
        store.append();
        store
    }

    pub fn add_machine(&mut self) -> usize {
        let machine = self.hub.lan.machine();
        self.replicas.push(ReplicaHost { process: None, machine, power: None });
        self.replicas.len() - 1
    }

    /// Starts a replica, and does not wait for it. Its node's name is its index.
    pub fn launch(&mut self, replica: usize, flags: &str) {
        let host = &mut self.replicas[replica];
        let (data, member) = (host.machine.path("data"), self.hub.member(&host.machine));
        let line = format!("store serve main --data {data} --name {replica} {member} {flags}");
        host.process = Some(match &host.power {
            Some(power) => power.feeding(&host.machine.launcher).spawn(&line),
            None => host.machine.launcher.spawn(&line),
        });
    }

    /// Starts replicas with the one command line that all have, and waits until they are ready.
    #[track_caller]
    pub fn start(&mut self, replicas: &[usize]) {
        replicas.iter().for_each(|replica| self.launch(*replica, "--replicas 3"));
        for replica in replicas {
            self.process(*replica).wait_for_note("ready ");
        }
    }

    pub fn process(&mut self, replica: usize) -> &mut Process {
        self.replicas[replica].process.as_mut().expect("it runs")
    }

    /// Kills these together. One that has a [`PowerSupply`] loses what it had not synced.
    pub fn kill(&mut self, replicas: &[usize]) {
        replicas.iter().for_each(|replica| self.process(*replica).signal(Signal::KILL));
        for replica in replicas {
            let host = &mut self.replicas[*replica];
            host.process = None;
            host.power.iter().for_each(|power| power.discard_unsynced(&host.data()));
        }
    }

    #[track_caller]
    pub fn stop(&mut self, replica: usize) {
        self.process(replica).terminate().exits(0);
        self.replicas[replica].process = None;
    }

    pub fn isolate(&self, replica: usize) {
        self.hub.lan.isolate(&self.replicas[replica].machine);
    }

    /// A client's command. Its flags for joining are variables, so that it may end in a COMMAND.
    pub fn client(&self, line: &str) -> std::process::Command {
        let mut command = self.hub.launcher(0).command(line);
        command.env("ROOTCAST_JOIN", self.hub.machines[0].addr()).env("ROOTCAST_OPEN", "true");
        command.env("ROOTCAST_CONFIG", self.hub.machines[0].path("node.toml"));
        command.env("ROOTCAST_TIMEOUT", "40s");
        command
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.client(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Transcript {
        self.spawn(line).finish()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).exits(0).text()
    }

    /// Asserts that each line is stored. Its receipt may be incomplete all the same: a topic's new root
    /// cannot always tell that there is no subscriber.
    #[track_caller]
    pub fn publish(&self, topic: &str, lines: &str) {
        let ended =
            self.spawn(&format!("pub {topic} --lines --stored --json")).feed(lines).finish();
        let stored = ended.json().pop().map(|totals| totals["stored"].clone());
        assert!(stored == Some(lines.lines().count().into()), "{ended}\n{}", self.logs());
    }

    /// Stores one more batch of lines.
    #[track_caller]
    pub fn append(&mut self) {
        let name = format!("batch-{}", self.acknowledged.len());
        let lines = String::from_utf8(numbered_lines(&name, BATCH, LINE_BYTES)).unwrap();
        self.publish("t/batch", &lines);
        self.acknowledged += &lines;
    }

    /// A publisher that goes on until it is [finished](Self::finish_load).
    pub fn load(&self, pace: Pace) -> LinePublisher {
        let (name, flags) = (format!("load-{}", self.loads.len()), self.hub.guest(0) + " --stored");
        LinePublisher::named(&name, self.hub.launcher(0), &flags, "t/load", pace)
    }

    #[track_caller]
    pub fn finish_load(&mut self, load: LinePublisher) -> &PublishTotals {
        self.loads.push_mut(load.finish_allowing_no_subscribers())
    }

    /// Each replica's index and role, or nothing while there is no leader.
    pub fn roles(&self) -> Vec<(usize, String)> {
        let role =
            |it: &Value| Some((it["name"].as_str()?.parse().ok()?, it["role"].as_str()?.into()));
        self.run("store status main --json").json().iter().filter_map(role).collect()
    }

    /// Waits until these are the voters, all can be reached, and one leads. Returns them, the leader
    /// first.
    #[track_caller]
    pub fn settle<const N: usize>(&self, mut voters: [usize; N]) -> [usize; N] {
        voters.sort_unstable();
        let began = Instant::now();
        loop {
            let mut roles = self.roles();
            roles.retain(|(_, role)| role != "learner");
            let order = Vec::from_iter(roles.iter().map(|(replica, _)| *replica));
            roles.sort();
            let votes = |role: &str| role == "leader" || role == "follower";
            if roles.iter().map(|(it, role)| votes(role).then_some(*it)).eq(voters.map(Some)) {
                return order.try_into().unwrap();
            }
            assert!(began.elapsed() < TIMEOUT, "not {voters:?} but {roles:?}\n{}", self.logs());
            sleep(Duration::from_millis(250));
        }
    }

    /// Waits for a leader.
    #[track_caller]
    pub fn leader(&self) -> usize {
        let mut leader = None;
        until("a leader", TIMEOUT, || {
            leader = self.roles().into_iter().find(|(_, role)| role == "leader");
            leader.is_some()
        });
        leader.unwrap().0
    }

    /// Removes the voter that cannot be reached, which spares the minute until it is replaced.
    #[track_caller]
    pub fn retire_unreachable(&self) {
        let mut lost = None;
        until("an unreachable replica", TIMEOUT, || {
            let replicas = self.run("store status main --json").exits(0).json();
            let running = self.replicas.iter().filter_map(|host| host.process.as_ref());
            let ids = Vec::from_iter(running.map(Process::id));
            lost = replicas.into_iter().find(|it| ids.iter().all(|id| it["id"] != *id));
            lost.as_ref().is_some_and(|it| it["role"] == "unreachable")
        });
        self.ok(&format!("store remove main {}", lost.unwrap()["id"].as_str().unwrap()));
    }

    /// Asserts that the store's live replicas elect nobody, in the time of several elections.
    #[track_caller]
    pub fn assert_unavailable(&self) {
        until("a live replica", TIMEOUT, || !self.run("store status").stdout.is_empty());
        assert_eq!(self.run("stream read s --timeout 5s").exits(5).text(), "");
        self.run("store status main").fails(5, "has no leader");
    }

    pub fn logs(&self) -> String {
        let running = self.replicas.iter().filter_map(|host| host.process.as_ref());
        running.map(|process| process.transcript().to_string()).collect()
    }

    /// Has each of the first three replicas lead, and checks what it serves.
    #[track_caller]
    pub fn read_back(&mut self) {
        self.read_back_from([0, 1, 2]);
    }

    #[track_caller]
    pub fn read_back_from(&mut self, voters: [usize; 3]) {
        let [mut leader, second, third] = self.settle(voters);
        let first_seen = self.everything();
        self.check(&first_seen.0);
        for next in [second, third] {
            // Only `next` and the leader get this entry, so no other can follow that one.
            let other = voters.into_iter().find(|it| ![leader, next].contains(it)).unwrap();
            self.stop(other);
            self.publish("filler", "x");
            self.stop(leader);
            self.start(&[other]);
            assert_eq!(self.leader(), next);
            assert!(self.everything() == first_seen, "replica {next} has other contents");
            if next != third {
                self.start(&[leader]);
            }
            leader = next;
        }
    }

    /// The messages of `s`, and all that its store says of it but the outages.
    #[track_caller]
    fn everything(&self) -> (Vec<Value>, Value) {
        let mut info = self.run("stream info s --json").exits(0).json().remove(0);
        info["outages"].take();
        (self.run("stream read s --json").exits(0).json(), info)
    }

    #[track_caller]
    fn check(&self, events: &[Value]) {
        for (sequence, event) in (1_u64..).zip(events) {
            assert_eq!(event["sequence"], sequence, "{event}");
        }
        let lines = |start: &str| {
            let texts = events.iter().map(|it| it["text"].as_str().unwrap());
            Vec::from_iter(texts.filter(|it| it.starts_with(start)))
        };
        let (batches, expected) = (lines("batch-"), Vec::from_iter(self.acknowledged.lines()));
        assert!(batches == expected, "{} lines for {} acknowledged", batches.len(), expected.len());
        for PublishTotals { name, stored, .. } in &self.loads {
            let number = |line: &str| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap();
            let numbers = Vec::from_iter(lines(&format!("{name} ")).into_iter().map(number));
            assert!(numbers.is_sorted_by(|a, b| a < b), "{name} is doubled or out of order");
            assert!(numbers.len() as u64 >= *stored, "{} of {stored} of {name}", numbers.len());
        }
    }
}
