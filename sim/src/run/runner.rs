//! The script of a run: what is done to the cluster and by its applications, and when.

use std::time::Duration;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{PeerChange, Time};

use super::{RunLog, RunProgress, applications::Applications};
use crate::{Cut, Scenario, SimCluster, SimNode, TraceEvent, TraceRecord, event_queue::EventQueue};

/// How often in a stage its progress is reported, at least.
const PROGRESS_STEPS: u32 = 200;

pub(super) struct Runner<'a> {
    pub scenario: &'a Scenario,
    pub cluster: SimCluster,
    /// Separate from the network's generator, so that a change of protocol or network keeps the script.
    pub random: ChaCha8Rng,
    pub script: EventQueue<ScriptAction>,
    pub log: RunLog,
    pub applications: Applications,
    pub active_faults: Vec<ActiveFaults>,
    /// The member that last started a cluster.
    pub founder: SimNode,
    /// How many incarnations have joined, and how many lines of the trace were read to know that.
    pub joins: usize,
    read: usize,
    progress: &'a mut dyn FnMut(RunProgress),
}

/// What is being done to one node, and by how many faults.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ActiveFaults {
    pub is_churned: bool,
    pub down: u32,
    pub frozen: u32,
    pub stalled: u32,
}

pub(super) enum ScriptAction {
    /// A publisher, by its index, has its message with this number due.
    Publish(usize, u64),
    LookUp(usize),
    SendDirect(u64),
    /// A subscriber, by its index, comes or goes.
    ToggleSubscriber(usize),
    /// All workers of this group leave, or come back.
    SetGroupAway(&'static str, bool),
    /// A filter is edited, or a request made.
    EditFilter,
    SendRequest,
    /// A node's uptime or downtime is over.
    Churn(SimNode),
    /// A node restarts, and its seeds may refuse it.
    RestartRefused,
    /// A member restarts with no join list, as a founder does.
    RestartFounder,
    /// A short-lived publisher starts, or crashes.
    StartShortLived,
    Crash(SimNode),
    /// The scenario's fault with this index.
    InjectFault(usize),
    /// The fault with this index in the run's log is over for these nodes.
    UndoFault(usize, Vec<SimNode>, Option<Cut>),
    /// Makes sure that every node has a join address that is up.
    RefreshJoinLists,
}

impl<'a> Runner<'a> {
    pub fn new(
        scenario: &'a Scenario,
        seed: u64,
        progress: &'a mut dyn FnMut(RunProgress),
    ) -> Self {
        let mut cluster = SimCluster::new(seed, scenario.network.without_faults());
        cluster.settings = scenario.settings.clone();
        cluster.scribe = (!scenario.replay).then(Default::default);
        cluster.has_custom_code = scenario.workload.is_some_and(|it| it.custom > 0.0);
        cluster.is_traced = |change| change == PeerChange::Doomed;
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(1);
        Self {
            scenario,
            cluster,
            applications: Applications::new(scenario, &mut random),
            random,
            script: EventQueue::default(),
            log: RunLog::default(),
            active_faults: vec![ActiveFaults::default(); scenario.nodes],
            founder: SimNode(0),
            joins: 0,
            read: 0,
            progress,
        }
    }

    pub fn report_progress(&mut self, stage: &'static str, done: f64) {
        (self.progress)(RunProgress { stage, done });
    }

    pub fn run_traffic(&mut self) {
        let (start, duration) = (self.cluster.now(), self.scenario.duration);
        self.log.traffic = start..start + duration;
        self.log.totals[0] = self.cluster.meter.totals.clone();
        self.cluster.set_conditions(self.scenario.network.clone());
        self.plan_traffic();
        self.plan_workload();
        self.plan_faults();
        self.plan_short_lived_publisher();
        for step in 1..=PROGRESS_STEPS {
            self.run_until(start + duration * step / PROGRESS_STEPS);
            self.report_progress("traffic", f64::from(step) / f64::from(PROGRESS_STEPS));
        }
        self.log.totals[1] = self.cluster.meter.totals.clone();
    }

    /// Schedules an action, unless it would fall after the end of the traffic.
    pub fn plan(&mut self, from: Time, seconds: f64, action: ScriptAction) {
        let at = Duration::try_from_secs_f64(seconds).map(|delay| from + delay);
        if let Some(at) = at.ok().filter(|at| *at < self.log.traffic.end) {
            self.script.add(at, action);
        }
    }

    /// As [`plan`](Self::plan), after an exponential time with this median.
    pub fn plan_exponential(&mut self, median: Duration, action: ScriptAction) {
        let halvings = -(1.0 - self.random.random::<f64>()).log2();
        self.plan(self.cluster.now(), (median.as_secs_f64() * halvings).max(1e-3), action);
    }

    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(self.cluster.now() + duration);
    }

    pub fn run_until(&mut self, end: Time) {
        loop {
            while self.await_join(self.script.next().map_or(end, |next| next.min(end))) {}
            let Some((_, action)) = self.script.pop_until(end) else { return };
            match action {
                ScriptAction::Publish(publisher, number) => self.publish(publisher, number),
                ScriptAction::LookUp(number) => self.look_up(number),
                ScriptAction::SendDirect(number) => self.send_direct(number),
                ScriptAction::ToggleSubscriber(subscriber) => self.toggle_subscriber(subscriber),
                ScriptAction::SetGroupAway(group, is_away) => self.set_group_away(group, is_away),
                ScriptAction::EditFilter => self.edit(),
                ScriptAction::SendRequest => self.send_request(),
                ScriptAction::Churn(node) => self.churn(node),
                ScriptAction::RestartRefused => self.restart_refused(),
                ScriptAction::RestartFounder => self.restart_founder(),
                ScriptAction::StartShortLived => self.start_short_lived(),
                ScriptAction::Crash(node) => self.cluster.crash(node),
                ScriptAction::InjectFault(fault) => self.inject_fault(fault),
                ScriptAction::UndoFault(injected, nodes, cut) => {
                    self.undo_fault(injected, &nodes, cut)
                }
                ScriptAction::RefreshJoinLists => self.refresh_join_lists(),
            }
        }
    }

    /// Lets time pass until a node has joined, whose application then starts, or until `end`.
    /// Returns whether one has.
    pub fn await_join(&mut self, end: Time) -> bool {
        let (read, mut joined) = (&mut self.read, None);
        self.cluster.run_until(end - self.cluster.now(), |cluster| {
            while let (None, Some(TraceRecord { event, .. })) = (joined, cluster.trace().get(*read))
            {
                *read += 1;
                if let TraceEvent::Joined(node, _) = event {
                    joined = Some(*node);
                }
            }
            joined.is_some()
        });
        let Some(node) = joined else { return false };
        self.joins += 1;
        self.sync_subscriptions(node);
        self.run_short_lived(node);
        true
    }

    /// A random node of those that are eligible.
    pub fn pick(&mut self, is_eligible: impl Fn(&SimCluster, SimNode) -> bool) -> Option<SimNode> {
        let (cluster, random) = (&self.cluster, &mut self.random);
        let guesses =
            std::iter::repeat_with(|| SimNode(random.random_range(0..cluster.hosts.len())));
        let guessed = guesses.take(32).find(|node| is_eligible(cluster, *node));
        guessed.or_else(|| {
            let eligible =
                Vec::from_iter(cluster.nodes().filter(|node| is_eligible(cluster, *node)));
            eligible.choose(random).copied()
        })
    }
}
