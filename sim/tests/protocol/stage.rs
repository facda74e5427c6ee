//! What makes a scenario ten lines long.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use rootcast_engine::{
    Outcome, Pattern, PeerChange, Revision, Scope, Selection, Settings, Test, Time, Topic,
};
use rootcast_sim::{
    Choice, Cluster, Conditions, Cut, Direction, Draft, Filter, Findings, Latency, Marking,
    Message, Node, Reader, Scenario, ScenarioFile, Seen, Work, check,
};

pub const KIB: usize = 1024;

/// About what IP, UDP and QUIC add to a packet.
const PACKET_OVERHEAD: usize = 60;

pub fn topic(name: &str) -> Scope {
    Scope::Topic(Topic::new(name).unwrap())
}

pub fn patterns(texts: &str) -> Selection {
    texts.split(' ').map(|text| Pattern::new(text).unwrap()).collect()
}

pub fn only(subjects: impl IntoIterator<Item = u32>) -> Filter {
    subjects.into_iter().collect()
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn with_latency(latency: Duration) -> Conditions {
    Conditions { latency: Latency::Uniform(latency), ..Conditions::PERFECT }
}

/// Budgets that a flood soon fills.
pub fn small() -> Settings {
    let (window_bytes, queue_bytes) = (1 << 16, 1 << 16);
    Settings { retention_bytes: 1 << 19, window_bytes, queue_bytes, ..Settings::lan() }
}

pub fn scenario(text: &str) -> Scenario {
    ScenarioFile::parse("test", text).unwrap().scenario(&[]).unwrap()
}

/// Runs a scenario with several seeds, and says which one fails.
pub fn for_seeds(count: u64, scenario: impl Fn(u64)) {
    for seed in 0..count {
        println!("seed {seed}");
        scenario(seed);
    }
}

pub struct Stage(pub Cluster);

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.0
    }
}

impl Stage {
    pub fn new(seed: u64, members: usize) -> Self {
        Self::with(seed, members, Settings::lan())
    }

    /// Members that have joined through the first, one after another.
    pub fn with(seed: u64, members: usize, settings: Settings) -> Self {
        let mut stage = Self(Cluster::new(seed, Conditions::PERFECT));
        stage.settings = settings;
        for index in 0..members {
            let node = stage.add_member(&[Node(0)][..index.min(1)]);
            stage.wait(secs(1), |it| it.is_ready(node));
        }
        stage
    }

    #[track_caller]
    pub fn wait(&mut self, limit: Duration, is_done: impl FnMut(&Cluster) -> bool) {
        assert!(self.run_until(limit, is_done), "it has not happened after {limit:?}");
    }

    /// Waits for a line of the trace that `pick` takes, which may be there already.
    #[track_caller]
    pub fn wait_for<T>(&mut self, limit: Duration, pick: impl Fn(&Seen) -> Option<T>) -> (Time, T) {
        let (mut read, mut found) = (0, None);
        self.wait(limit, |it| {
            let news = &it.trace()[std::mem::replace(&mut read, it.trace().len())..];
            found = news.iter().find_map(|record| Some((record.at, pick(&record.seen)?)));
            found.is_some()
        });
        found.unwrap()
    }

    /// When `node` sees this change in `peer`.
    #[track_caller]
    pub fn sees(&mut self, node: Node, peer: Node, change: PeerChange) -> Time {
        self.wait_for(secs(60), |seen| (*seen == Seen::Peer(node, peer, change)).then_some(())).0
    }

    pub fn split(&mut self, side: &[Node]) {
        self.cut(side, Direction::Both);
    }

    /// Mends the last cut.
    pub fn heal(&mut self) {
        let cuts = self.trace().iter().filter(|record| matches!(record.seen, Seen::Split(..)));
        let last = Cut(cuts.count() - 1);
        self.mend(last);
    }

    pub fn guest(&mut self, host: Node) -> Node {
        let guest = self.add_guest(&[host]);
        self.wait(secs(1), |it| it.is_ready(guest));
        guest
    }

    /// Subscribes, and returns the instant that it is in force.
    #[track_caller]
    pub fn reader(&mut self, node: Node, selection: impl Into<Selection>) -> Reader {
        self.choosy(node, selection, Choice::default())
    }

    #[track_caller]
    pub fn choosy(
        &mut self,
        node: Node,
        selection: impl Into<Selection>,
        choice: impl Into<Choice>,
    ) -> Reader {
        let reader = self.subscribe_with(node, selection.into(), choice.into()).unwrap();
        self.wait_for(secs(10), |seen| (*seen == Seen::Subscribed(reader)).then_some(()));
        reader
    }

    /// Edits, and returns the instant that it is in force.
    #[track_caller]
    pub fn refilter(&mut self, reader: Reader, filter: Filter) {
        let revision = self.edit(reader, filter).unwrap();
        self.await_edit(reader, revision);
    }

    /// As `refilter`, with a test that the checkers know nothing of.
    #[track_caller]
    pub fn add_test(&mut self, reader: Reader, test: Test) {
        let (node, id) = (self.node_of(reader), self.id_of(reader));
        let revision = self.call(node, |engine, now| engine.edit(now, id, vec![test], vec![]));
        self.await_edit(reader, revision.unwrap());
    }

    #[track_caller]
    fn await_edit(&mut self, reader: Reader, revision: Revision) {
        self.wait_for(secs(10), |seen| (*seen == Seen::Edited(reader, revision)).then_some(()));
    }

    /// Publishes 1 KiB about a subject.
    pub fn post_about(&mut self, node: Node, scope: &Scope, subject: u32) -> Message {
        let draft = Draft { marking: Marking::about(subject), ..Draft::new(scope, KIB) };
        self.post(node, draft).unwrap()
    }

    /// Who has been sent a payload of 1 KiB since the last tap, in order.
    pub fn payload_receivers(&mut self) -> Vec<Node> {
        let frames = self.tap().into_iter().filter(|frame| frame.transmit.body.len() >= KIB);
        frames.map(|frame| self.node(frame.transmit.to.id)).collect()
    }

    /// What all nodes have sent since the last tap, if each frame is a packet.
    pub fn wire_bytes(&mut self) -> usize {
        let frames = self.tap().into_iter().map(|frame| frame.transmit);
        frames.map(|frame| frame.head.len() + frame.body.len() + PACKET_OVERHEAD).sum()
    }

    #[track_caller]
    pub fn receipt(&mut self, message: Message) -> (Outcome, u32) {
        let pick = |seen: &Seen| match *seen {
            Seen::Receipt(settled, outcome, count) if settled == message => Some((outcome, count)),
            _ => None,
        };
        self.wait_for(secs(30), pick).1
    }

    /// Publishes one message, and waits for its receipt.
    #[track_caller]
    pub fn round_trip(&mut self, node: Node, scope: &Scope) -> (Outcome, u32) {
        let message = self.publish(node, scope, 8).unwrap();
        self.receipt(message)
    }

    /// Publishes 50 messages a second.
    pub fn stream(&mut self, node: Node, scope: &Scope, duration: Duration) {
        for _ in 0..duration.as_millis() / 20 {
            self.publish(node, scope, 100).unwrap();
            self.run_for(ms(20));
        }
    }

    /// Offers 8 KiB every millisecond. Returns the longest time for which there was no room.
    pub fn flood(&mut self, node: Node, scope: &Scope, duration: Duration) -> Duration {
        let (mut accepted_at, mut longest) = (self.now(), Duration::ZERO);
        for _ in 0..duration.as_millis() {
            if self.publish(node, scope, 8192).is_ok() {
                accepted_at = self.now();
            }
            longest = longest.max(self.now() - accepted_at);
            self.run_for(ms(1));
        }
        longest
    }

    /// What all nodes send in the next two minutes.
    pub fn idle_bytes(&mut self) -> u64 {
        let sent = |it: &Cluster| it.nodes().map(|node| it.bytes_sent(node)).sum::<u64>();
        let before = sent(self);
        self.run_for(secs(120));
        sent(self) - before
    }

    /// The members that are not the scope's root.
    pub fn others(&self, scope: &Scope) -> Vec<Node> {
        self.members().into_iter().filter(|node| Some(*node) != self.root_of(scope)).collect()
    }

    /// A member and its parent, which is not the root.
    pub fn relayed(&self, scope: &Scope) -> (Node, Node) {
        let pairs =
            self.members().into_iter().filter_map(|node| Some((node, self.parent(node, scope)?)));
        pairs.into_iter().find(|(_, parent)| Some(*parent) != self.root_of(scope)).unwrap()
    }

    /// What a reader has been told, other than messages.
    pub fn news(&self, reader: Reader) -> Vec<Seen> {
        let is_news = |seen: &&Seen| matches!(seen, Seen::Gap(it, ..) | Seen::Detached(it) | Seen::Attached(it) if *it == reader);
        self.trace().iter().map(|record| &record.seen).filter(is_news).cloned().collect()
    }

    /// The messages that a reader has got, and when.
    pub fn got(&self, reader: Reader) -> Vec<(Time, Message)> {
        let deliveries = self.trace().iter().filter_map(|record| match record.seen {
            Seen::Delivered(it, message, _) if it == reader => Some((record.at, message)),
            _ => None,
        });
        deliveries.collect()
    }

    pub fn numbers(&self, reader: Reader) -> Vec<usize> {
        self.got(reader).into_iter().map(|(_, message)| message.0).collect()
    }

    /// The tasks that a worker or a responder has taken, and whether each was redelivered.
    pub fn taken(&self, reader: Reader) -> Vec<(Work, bool)> {
        let takes = self.trace().iter().filter_map(|record| match record.seen {
            Seen::Took(it, work, is_redelivered) if it == reader => Some((work, is_redelivered)),
            _ => None,
        });
        takes.collect()
    }

    pub fn longest_silence(&self, reader: Reader) -> Duration {
        self.got(reader).windows(2).map(|pair| pair[1].0 - pair[0].0).max().unwrap()
    }

    /// Lets all settle, and checks the promises.
    #[track_caller]
    pub fn kept_promises(&mut self) -> Findings {
        self.run_for(secs(15));
        let findings = check(self.trace(), &self.settings);
        let broken = Vec::from_iter(findings.violations.iter().chain(&findings.debts).take(5));
        assert!(broken.is_empty(), "{broken:#?}");
        findings
    }

    /// As `kept_promises`, and nothing is missing.
    #[track_caller]
    pub fn lost_nothing(&mut self) {
        let findings = self.kept_promises();
        assert!(findings.owed().expected > 0);
        assert_eq!((findings.owed().delivered, findings.gaps), (findings.owed().expected, 0));
    }
}
