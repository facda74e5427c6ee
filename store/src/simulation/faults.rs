//! Random faults, all within what a store promises to survive: any number of replicas may be down or
//! cut off, but only a minority's files are lost at a time.

use futures_util::FutureExt;
use rand::{RngExt, seq::IndexedRandom};
use tokio::task::JoinHandle;

use super::{
    client::SimulatedClient,
    cluster::Cluster,
    files::{DamageKind, StoreFile, damage_long_values},
    host::Stop,
    machine::DiskFill,
};
use crate::{ReplicaExit, system_calls::RemoveAnswer};

/// For so many heartbeats after its files are lost, a leader may still promote a replica.
const LOSS_SPACING: u64 = 20;
/// It is far below the time for which answers are kept.
const MAX_SKEW: i64 = 20 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash,
    PowerLoss,
    PowerLossOfAll,
    /// The followers' disks are slow just before, and the leader returns last.
    PowerLossOfAllWhileWriting,
    ShutDown,
    Pause,
    /// It resumes cut off with a client, and its clock has stood still.
    FreezeLeader,
    Partition,
    OneWayPartition,
    CutSomeLinks,
    LossAndDelay,
    SlowDisks,
    ClockStep,
    FullDisks,
    /// A replica is down while full disks make the others purge their logs.
    FallBehind,
    NewNodeId,
    NewNodeIdsForAll,
    /// Long enough for a spare to take its place.
    LongOutage,
    AddSpare,
    Grow,
    Remove,
    Wipe,
    WipeWithNewNodeId,
    Damage,
    DamageWhileRunning,
}

impl Fault {
    pub const ALL: [Self; 25] = [
        Self::Crash,
        Self::PowerLoss,
        Self::PowerLossOfAll,
        Self::PowerLossOfAllWhileWriting,
        Self::ShutDown,
        Self::Pause,
        Self::FreezeLeader,
        Self::Partition,
        Self::OneWayPartition,
        Self::CutSomeLinks,
        Self::LossAndDelay,
        Self::SlowDisks,
        Self::ClockStep,
        Self::FullDisks,
        Self::FallBehind,
        Self::NewNodeId,
        Self::NewNodeIdsForAll,
        Self::LongOutage,
        Self::AddSpare,
        Self::Grow,
        Self::Remove,
        Self::Wipe,
        Self::WipeWithNewNodeId,
        Self::Damage,
        Self::DamageWhileRunning,
    ];
}

/// How a fault ends.
#[derive(Clone, Copy, Debug)]
enum Recovery {
    Start(usize),
    Resume(usize, bool),
    MendLinks,
    CalmNetwork,
    FastDisks,
    FreeDisks,
    /// This one is the second half of a fault.
    FillDisks,
}

pub struct FaultInjector {
    /// How many the store is to have.
    pub voters: u8,
    operator: SimulatedClient,
    /// The address of a client that only reads.
    reader: usize,
    recoveries: Vec<(u64, Recovery)>,
    /// A host that is being removed, and the call until it is answered.
    removal: Option<(usize, Option<JoinHandle<RemoveAnswer>>)>,
    next_loss_at: u64,
}

impl FaultInjector {
    pub fn new(voters: u8, operator: SimulatedClient, reader: usize) -> Self {
        Self { voters, operator, reader, recoveries: Vec::new(), removal: None, next_loss_at: 0 }
    }

    /// Causes one of these faults, unless a few draws find none that is allowed now.
    pub fn inject(&mut self, cluster: &mut Cluster, kinds: &[Fault]) {
        cluster.look();
        let any = cluster.random.random_range(0..cluster.hosts.len());
        let host = cluster.leader().filter(|_| cluster.random.random_bool(0.4)).unwrap_or(any);
        let draws = [(); 3].map(|()| *kinds.choose(&mut cluster.random).unwrap());
        if let Some(fault) = draws.into_iter().find(|it| self.is_allowed(cluster, *it, host)) {
            cluster.note(format_args!("{fault:?}"));
            cluster.count(format_args!("fault {fault:?}"), 1);
            self.cause(cluster, fault, host);
        }
    }

    fn is_allowed(&self, cluster: &Cluster, fault: Fault, host: usize) -> bool {
        let membership = cluster.membership();
        let voters = membership.voters.iter().map(|it| it.len()).min().unwrap_or(0);
        let lost = membership.nodes.keys().filter(|it| cluster.lost.contains(it)).count();
        let is_steady = voters > 0 && self.removal.is_none();
        let may_lose = is_steady && 2 * (lost + 1) < voters && cluster.now() >= self.next_loss_at;
        // As many empty members as voters would rightly found a store, if they were cut off together.
        let empty = cluster.hosts.iter().filter(|host| host.is_empty()).count();
        let may_add_empty = is_steady && empty + 1 < self.voters.into();
        match fault {
            Fault::Wipe | Fault::WipeWithNewNodeId => may_lose && may_add_empty,
            Fault::Damage => {
                may_lose && !cluster.hosts[host].is_empty() && cluster.replica_on(host).is_some()
            }
            Fault::DamageWhileRunning => may_lose && cluster.hosts[host].is_ready(),
            Fault::AddSpare => may_add_empty && cluster.hosts.len() == usize::from(self.voters),
            Fault::Grow => {
                is_steady && empty == 0 && voters == usize::from(self.voters) && voters < 5
            }
            Fault::Remove => {
                let listed = cluster.replica_on(host).and_then(|it| membership.nodes.get(&it));
                may_lose
                    && may_add_empty
                    && lost == 0
                    && listed.is_some_and(|node| node.id == cluster.hosts[host].node)
            }
            Fault::NewNodeId | Fault::NewNodeIdsForAll => is_steady,
            _ => true,
        }
    }

    fn cause(&mut self, cluster: &mut Cluster, fault: Fault, host: usize) {
        let all = 0..cluster.hosts.len();
        match fault {
            Fault::Crash => self.restart(cluster, host, Stop::Crash),
            Fault::PowerLoss => self.restart(cluster, host, Stop::PowerLoss),
            Fault::PowerLossOfAll => all.for_each(|it| self.restart(cluster, it, Stop::PowerLoss)),
            Fault::PowerLossOfAllWhileWriting => {
                let leader = cluster.leader().unwrap_or(host);
                let followers = all.filter(|it| *it != leader);
                followers.clone().for_each(|it| cluster.hosts[it].machine().disk_ticks = 40);
                cluster.run(3);
                followers.for_each(|it| self.restart(cluster, it, Stop::PowerLoss));
                cluster.stop(leader, Stop::PowerLoss);
                recover(cluster, Recovery::FastDisks);
                self.later(cluster, 25, Recovery::Start(leader));
            }
            Fault::ShutDown => {
                cluster.hosts[host].shut_down();
                self.later(cluster, 12, Recovery::Start(host));
            }
            Fault::Pause => {
                cluster.pause(host);
                let does_clock_jump = cluster.random.random();
                self.later(cluster, 1, Recovery::Resume(host, does_clock_jump));
            }
            Fault::FreezeLeader => {
                let leader = cluster.leader().unwrap_or(host);
                cluster.pause(leader);
                cluster.isolate(&[leader, self.reader]);
                self.recoveries.push((cluster.now() + 25, Recovery::Resume(leader, false)));
                self.later(cluster, 35, Recovery::MendLinks);
            }
            Fault::Partition | Fault::OneWayPartition | Fault::CutSomeLinks => {
                cut_links(cluster, fault, host);
                self.later(cluster, 3, Recovery::MendLinks);
            }
            Fault::LossAndDelay => {
                cluster.links.loss = cluster.random.random_range(0.0..0.05);
                cluster.links.max_delay = cluster.random.random_range(1..20);
                self.later(cluster, 10, Recovery::CalmNetwork);
            }
            Fault::SlowDisks => {
                for host in &cluster.hosts {
                    host.machine().disk_ticks = *[1, 10, 40].choose(&mut cluster.random).unwrap();
                }
                self.later(cluster, 20, Recovery::FastDisks);
            }
            Fault::ClockStep => {
                cluster.hosts[host].machine().skew =
                    cluster.random.random_range(-MAX_SKEW..MAX_SKEW);
            }
            Fault::FullDisks => {
                let fills = [DiskFill::Empty, DiskFill::PastMargin, DiskFill::Brim];
                for host in &cluster.hosts {
                    host.machine().fill = *fills.choose(&mut cluster.random).unwrap();
                }
                self.later(cluster, 10, Recovery::FreeDisks);
            }
            Fault::FallBehind => {
                cluster.stop(host, Stop::PowerLoss);
                let steps = [Recovery::FillDisks, Recovery::FreeDisks, Recovery::Start(host)];
                self.recoveries
                    .extend([30, 42, 42].map(|after| cluster.now() + after).into_iter().zip(steps));
            }
            Fault::NewNodeId => self.move_to_new_node(cluster, host),
            Fault::NewNodeIdsForAll => all.for_each(|it| self.move_to_new_node(cluster, it)),
            Fault::LongOutage => {
                cluster.stop(host, Stop::Crash);
                self.later(cluster, 130, Recovery::Start(host));
            }
            Fault::AddSpare => {
                let wanted_voters = if cluster.random.random() { self.voters } else { 0 };
                let spare = cluster.add_host(wanted_voters);
                cluster.start(spare);
            }
            Fault::Grow => {
                self.voters += 2;
                cluster.hosts.iter_mut().for_each(|host| host.wanted_voters = self.voters);
                for _ in 0..2 {
                    let new = cluster.add_host(self.voters);
                    self.later(cluster, 0, Recovery::Start(new));
                }
            }
            Fault::Remove => {
                let call = cluster.spawn(self.operator.clone().remove(cluster.hosts[host].node));
                cluster.note(format_args!("host {host} is to be removed"));
                self.removal = Some((host, Some(call)));
            }
            Fault::Wipe | Fault::WipeWithNewNodeId | Fault::Damage | Fault::DamageWhileRunning => {
                self.next_loss_at = cluster.now() + LOSS_SPACING;
                self.destroy_files(cluster, fault, host);
            }
        }
    }

    fn destroy_files(&mut self, cluster: &mut Cluster, fault: Fault, host: usize) {
        let folder = cluster.hosts[host].folder.clone();
        match fault {
            Fault::DamageWhileRunning => {
                cluster.write_off(host);
                cluster.note(format_args!("host {host} has its long values damaged"));
                return damage_long_values(&folder);
            }
            Fault::Damage => {
                cluster.stop(host, Stop::Crash);
                cluster.write_off(host);
                for _ in 0..cluster.random.random_range(1..=2) {
                    let file = StoreFile::ALL.choose(&mut cluster.random).unwrap();
                    let kind = *DamageKind::ALL.choose(&mut cluster.random).unwrap();
                    file.damage(&folder, kind, &mut cluster.random);
                    cluster.note(format_args!("{kind:?} of {file:?}"));
                    cluster.count(format_args!("damage to {file:?}: {kind:?}"), 1);
                }
            }
            _ => cluster.wipe(host),
        }
        if fault == Fault::WipeWithNewNodeId {
            cluster.hosts[host].node = cluster.new_node_id();
        }
        self.later(cluster, 0, Recovery::Start(host));
    }

    fn restart(&mut self, cluster: &mut Cluster, host: usize, how: Stop) {
        cluster.stop(host, how);
        self.later(cluster, 0, Recovery::Start(host));
    }

    fn move_to_new_node(&mut self, cluster: &mut Cluster, host: usize) {
        self.restart(cluster, host, Stop::Crash);
        cluster.hosts[host].node = cluster.new_node_id();
    }

    /// Half of all faults end within a few heartbeats of the earliest time, before any election.
    fn later(&mut self, cluster: &mut Cluster, earliest: u64, recovery: Recovery) {
        let spread = if cluster.random.random() { 4 } else { 35 };
        let at = cluster.now() + earliest + cluster.random.random_range(0..spread);
        self.recoveries.push((at, recovery));
    }

    /// Ends the faults that are due, and checks why replicas have exited.
    pub fn advance(&mut self, cluster: &mut Cluster) {
        self.follow_removal(cluster);
        for (index, host) in cluster.hosts.iter().enumerate() {
            let is_leaving = self.removal.as_ref().is_some_and(|(leaving, _)| *leaving == index);
            match &host.exit {
                None | Some(Ok(ReplicaExit::ShutDown)) => {}
                Some(Ok(ReplicaExit::Removed)) if is_leaving => {}
                Some(exit) => panic!("host {index} has exited with {exit:?}"),
            }
        }
        let now = cluster.now();
        for (_, recovery) in self.recoveries.extract_if(.., |(at, _)| *at <= now) {
            recover(cluster, recovery);
        }
    }

    /// A new, empty member takes the place of one that was removed and has exited.
    fn follow_removal(&mut self, cluster: &mut Cluster) {
        let Some((host, call)) = &mut self.removal else { return };
        let host = *host;
        let answer = call.take_if(|call| call.is_finished()).and_then(FutureExt::now_or_never);
        if let Some(Err(refusal)) = answer.map(Result::unwrap) {
            cluster.note(format_args!("the removal is refused: {refusal:?}"));
            cluster.count("removals refused", 1);
            self.removal = None;
        } else if call.is_none() && cluster.hosts[host].exit == Some(Ok(ReplicaExit::Removed)) {
            cluster.count("removed replicas that exited", 1);
            cluster.wipe(host);
            (cluster.hosts[host].node, self.removal) = (cluster.new_node_id(), None);
            cluster.start(host);
        }
    }

    /// Ends every fault, and waits until every host runs.
    pub fn heal(&mut self, cluster: &mut Cluster) {
        cluster.note("all faults end");
        std::mem::take(&mut self.recoveries).into_iter().for_each(|(_, it)| recover(cluster, it));
        for host in 0..cluster.hosts.len() {
            // Its next check of its files would be a day later.
            if cluster.replica_on(host).is_some_and(|it| cluster.lost.contains(&it)) {
                cluster.stop(host, Stop::Crash);
            }
        }
        cluster.run_until("every host runs, and no removal is open", |cluster| {
            self.advance(cluster);
            (0..cluster.hosts.len()).for_each(|host| cluster.start(host));
            self.removal.is_none() && !cluster.hosts.iter().any(|host| host.is_shutting_down())
        });
    }
}

fn cut_links(cluster: &mut Cluster, fault: Fault, host: usize) {
    let all = cluster.addresses();
    let mut side = all.clone();
    side.retain(|it| *it == host || cluster.random.random_bool(0.3));
    if fault == Fault::Partition {
        return cluster.isolate(&side);
    }
    let is_outward: bool = cluster.random.random();
    for (from, to) in all.iter().flat_map(|from| all.iter().map(move |to| (from, to))) {
        let is_cut = match fault {
            Fault::CutSomeLinks => cluster.random.random_bool(0.2),
            _ => side.contains(from) == is_outward && side.contains(to) != is_outward,
        };
        if is_cut {
            cluster.links.cut(*from, *to);
        }
    }
}

fn recover(cluster: &mut Cluster, recovery: Recovery) {
    match recovery {
        Recovery::Start(host) => return cluster.start(host),
        Recovery::Resume(host, does_clock_jump) => return cluster.resume(host, does_clock_jump),
        Recovery::MendLinks => cluster.links.mend(),
        Recovery::CalmNetwork => (cluster.links.loss, cluster.links.max_delay) = (0.0, 1),
        Recovery::FastDisks => cluster.hosts.iter().for_each(|it| it.machine().disk_ticks = 1),
        Recovery::FillDisks => {
            cluster.hosts.iter().for_each(|it| it.machine().fill = DiskFill::PastMargin);
        }
        Recovery::FreeDisks => {
            cluster.hosts.iter().for_each(|it| it.machine().fill = DiskFill::Empty);
        }
    }
    cluster.note(format_args!("{recovery:?}"));
}
