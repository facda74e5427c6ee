//! A replica as a member of its Raft group: the handles that its tasks share, and what it knows of the
//! others.

use std::{
    ops::Range,
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use openraft::{Config, Instant, ServerState, SnapshotPolicy, async_runtime::WatchReceiver};
use rootcast_base::NodeId;
use rootcast_store_client::{
    Network, Timing,
    wire::{LeaderRank, ReplicaDescription, StoreId},
};
use tokio::time::sleep;

use crate::{
    ErrorKind,
    database::LogState,
    error::Result,
    lock,
    raft_types::RaftMetrics,
    records::{Identity, Membership, ReplicaId, ReplicaNode},
    replication::{Addressee, RaftSenders, ReplicationStatus},
    service::{LocalState, Service},
    storage::{Disk, LogStore, Raft, StateMachine},
};

/// A replica that has been silent for so many heartbeats is unreachable.
const SILENT_HEARTBEATS: u32 = 10;
/// A replica that lacks more entries than this is catching up.
const MAX_LAG: u64 = 100;

pub(crate) struct Group {
    pub identity: Identity,
    pub store: StoreId,
    node: NodeId,
    pub raft: Raft,
    pub disk: Disk,
    pub replication: Arc<ReplicationStatus>,
    pub services: Vec<Arc<dyn Service>>,
    pub timing: Timing,
    /// When this replica last knew that the store had a quorum, by the wall clock, and the outages that
    /// are not stored yet.
    quorum: Mutex<(u64, Vec<Range<u64>>)>,
}

/// A follower waits out the leader's lease of five heartbeats, and then three to five more.
fn raft_config(name: &str, timing: Timing) -> Config {
    let heartbeat = timing.heartbeat.as_millis() as u64;
    Config {
        cluster_name: name.into(),
        heartbeat_interval: heartbeat,
        election_timeout_min: 3 * heartbeat,
        election_timeout_max: 5 * heartbeat,
        enable_pre_vote: Some(true),
        // A leader that reaches only a minority would otherwise keep those from voting for good.
        quorum_loss_probe_interval: Some(12 * heartbeat),
        backoff: Some(format!("{}ms ...{}ms", heartbeat / 4, heartbeat * 2)),
        // The log is purged by its size and by what followers need, not by a count of entries.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 4096,
        // A follower whose whole folder was put back from a copy must not stop the leader.
        allow_log_reversion: Some(true),
        broadcast_submitted_on_append: Some(true),
        ..Config::default()
    }
}

impl Group {
    /// `last_write` is the store's time at the last change that this replica has applied.
    pub async fn start(
        (identity, store): (Identity, StoreId),
        (disk, log, last_write): (Disk, LogState, u64),
        network: Arc<dyn Network>,
        services: Vec<Arc<dyn Service>>,
    ) -> Result<Self> {
        let (timing, replication) = (network.timing(), Arc::<ReplicationStatus>::default());
        let node = network.id();
        let senders = RaftSenders {
            network,
            name: identity.name.as_str().into(),
            store,
            epoch: identity.epoch,
            disk: disk.clone(),
            status: replication.clone(),
        };
        let (config, log) =
            (Arc::new(raft_config(&identity.name, timing)), LogStore::new(disk.clone(), log));
        let raft =
            Raft::new(identity.replica, config, senders, log, StateMachine::new(disk.clone()))
                .await;
        let raft =
            raft.map_err(|error| disk.failure().unwrap_or(ErrorKind::Storage.because(error)))?;
        let quorum = Mutex::new((last_write, Vec::new()));
        Ok(Self { identity, store, node, raft, disk, replication, services, timing, quorum })
    }

    pub fn addressee(&self) -> Addressee {
        Addressee { store: self.store, epoch: self.identity.epoch, replica: self.identity.replica }
    }

    pub fn with_metrics<T>(&self, read: impl FnOnce(&RaftMetrics) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The newest that this replica has, committed or not.
    pub fn membership(&self) -> Membership {
        self.with_metrics(|metrics| metrics.membership_config.membership().into())
    }

    /// The term in which this replica leads.
    pub fn own_term(&self) -> Option<u64> {
        self.with_metrics(|it| (it.state == ServerState::Leader).then_some(it.current_term))
    }

    /// Waits until `condition` holds, and checks it whenever the leader or the membership changes.
    /// It also checks every few heartbeats, and returns if Raft has stopped.
    pub async fn until(&self, condition: impl Fn(&Self) -> bool) {
        let (mut server, mut full) = (self.raft.server_metrics(), self.raft.metrics());
        // Conditions read the full metrics. Those change too often to follow them all, but are sent
        // a moment after the server's.
        let mut is_full_behind = true;
        while full.borrow_and_update().running_state.is_ok() && !condition(self) {
            let changed;
            (changed, is_full_behind) = tokio::select! {
                biased;
                changed = server.changed() => (changed, true),
                changed = full.changed(), if is_full_behind => (changed, false),
                () = sleep(self.timing.heartbeat * 5) => (Ok(()), false),
            };
            if changed.is_err() {
                return;
            }
        }
    }

    pub fn max_silence(&self) -> Duration {
        self.timing.heartbeat * SILENT_HEARTBEATS
    }

    /// Whether this replica leads with a quorum, or has lately heard from a leader.
    pub fn is_in_touch(&self) -> bool {
        self.with_metrics(|metrics| {
            let is_leader = metrics.state == ServerState::Leader;
            let contact =
                if is_leader { metrics.last_quorum_acked } else { metrics.last_leader_contact };
            let is_sole = is_leader && metrics.membership_config.voter_ids().eq([metrics.id]);
            is_sole || contact.is_some_and(|at| at.elapsed() < self.max_silence())
        })
    }

    /// On the leader, whether a replica has lately answered.
    pub fn is_reachable(&self, replica: ReplicaId) -> bool {
        replica == self.identity.replica
            || self.replication.silence_of(replica) < self.max_silence()
    }

    /// On the leader, how many entries a replica has in common with it.
    pub fn matched_by(&self, replica: ReplicaId) -> u64 {
        let matched = self.with_metrics(|it| *it.replication.as_ref()?.get(&replica)?);
        matched.map_or(0, |id| id.index() + 1)
    }

    /// On the leader, whether a replica would take the next entry at once.
    pub fn keeps_up(&self, replica: ReplicaId) -> bool {
        let lag = self.committed().saturating_sub(self.matched_by(replica));
        let max_lag = if self.room_of(replica) > 0 { MAX_LAG } else { 0 };
        self.is_reachable(replica) && lag <= max_lag
    }

    /// On the leader, the latest time that the wall clocks of a majority have reached. So one clock that
    /// is wrong neither makes data expire, nor stops the store's time.
    ///
    /// The range is from what that is if the voters that it has not heard are behind all others, to what it
    /// is if they are ahead. Of an even number, the next to join counts as unheard too.
    pub fn majority_clock(&self) -> RangeInclusive<u64> {
        let clock_of = |replica| match replica == self.identity.replica {
            true => Some(self.disk.platform().wall_clock()),
            false => self.replication.clock_of(replica),
        };
        let clocks = Vec::from_iter(self.raft.voter_ids().map(clock_of));
        let nth_with = |position: usize, unheard: u64| {
            let mut all = Vec::from_iter(clocks.iter().map(|it| it.unwrap_or(unheard)));
            all.sort_unstable();
            all.get(position).copied().unwrap_or(0)
        };
        let latest = clocks.iter().flatten().copied().max().unwrap_or(0);
        nth_with(clocks.len().saturating_sub(1) / 2, 0)..=nth_with(clocks.len() / 2, latest)
    }

    /// How many entries this replica knows to be committed.
    pub fn committed(&self) -> u64 {
        self.with_metrics(|it| it.local_committed.map_or(0, |id| id.index() + 1))
    }

    /// On the leader, how many bytes of new data a replica can take. One that has not said is trusted.
    pub fn room_of(&self, replica: ReplicaId) -> u64 {
        match replica == self.identity.replica {
            true => self.disk.folder().room().for_new_data(),
            false => self.replication.room_of(replica).unwrap_or(u64::MAX),
        }
    }

    /// On the leader, the reachable voter with the longest log among those that `is_eligible`.
    pub fn best_successor(&self, is_eligible: impl Fn(ReplicaId) -> bool) -> Option<ReplicaId> {
        let others = self.raft.voter_ids().filter(|it| *it != self.identity.replica);
        others
            .filter(|it| self.is_reachable(*it) && is_eligible(*it))
            .max_by_key(|it| self.matched_by(*it))
    }

    /// The store has a quorum now. If it may have had none for longer than the stall timeout, a leader
    /// keeps that period for its next round.
    pub fn note_quorum(&self) {
        let (now, (seen_at, outages)) =
            (self.disk.platform().wall_clock(), &mut *lock(&self.quorum));
        let before = std::mem::replace(seen_at, now);
        let is_long =
            u128::from(now.saturating_sub(before)) > self.timing.stall_timeout.as_millis();
        if is_long && before > 0 && self.own_term().is_some() {
            outages.push(before..now);
        }
    }

    pub fn unstored_outages(&self) -> Vec<Range<u64>> {
        lock(&self.quorum).1.clone()
    }

    /// The first `count` of them are in a round that stands.
    pub fn note_outages_stored(&self, count: usize) {
        lock(&self.quorum).1.drain(..count);
    }

    pub fn describe(&self) -> ReplicaDescription {
        self.with_metrics(|metrics| {
            let membership = metrics.membership_config.membership();
            let node_of = |replica: ReplicaId, listed: &ReplicaNode| match replica == metrics.id {
                true => self.node,
                false => self.replication.node_of(replica, listed.id),
            };
            let leader = metrics.current_leader;
            ReplicaDescription {
                name: self.identity.name.clone(),
                store: Some(self.store),
                rank: LeaderRank { epoch: self.identity.epoch, term: metrics.current_term },
                leader: leader.and_then(|it| Some(node_of(it, membership.get_node(&it)?))),
                replicas: membership.nodes().map(|(it, listed)| node_of(*it, listed)).collect(),
                founds_with: None,
                services: self.services.iter().map(|it| it.number()).collect(),
            }
        })
    }

    pub fn local_state(&self, service: u8) -> LocalState {
        LocalState::new(&self.disk, service, (&self.identity.name, self.store))
    }

    /// Waits until every service has acted on this replica's present state.
    pub async fn services_caught_up(&self) {
        join_all(
            self.services.iter().map(|it| it.clone().caught_up(self.local_state(it.number()))),
        )
        .await;
    }
}
