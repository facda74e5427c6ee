//! A replica's life: from an empty folder to a member of its store, and from damaged files to new ones.

use std::sync::Arc;

use futures_util::future::join_all;
use rootcast_store_client::{
    Call, CallHandler, Network, StoreClient,
    wire::{StoreId, encode},
};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    founding::{ReplicaCensus, find_or_found},
    joining::{Departure, stay_member},
    phase::{EmptyReplica, Phase, RequestHandler, RunningReplica},
    upkeep::{check_files, purge_log},
};
use crate::{
    database::{Damage, Database, Folder, Opened, Operation},
    error::{Error, ErrorKind, Result},
    group::Group,
    leader,
    records::{Entry, EntryId, EntryPayload, Identity, Membership, ReplicaNode},
    replication::RaftReceiver,
    service::{SYSTEM_SERVICE, Service},
    storage::Disk,
    system_calls::SystemCall,
};

/// How many calls may wait for the leader's next round, besides those that wait for a place.
const CALL_QUEUE: usize = 1024;

/// Why a replica has stopped without a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplicaExit {
    /// It was shut down.
    ShutDown,
    /// It was removed from its store.
    Removed,
}

pub(crate) struct ReplicaTask {
    pub name: String,
    pub folder: Folder,
    /// How many voters it was told that the store should have, or 0.
    pub wanted_voters: u8,
    pub network: Arc<dyn Network>,
    pub services: Vec<Arc<dyn Service>>,
    pub is_ready: watch::Sender<bool>,
    pub stopping: CancellationToken,
}

/// What follows when a replica stops taking part with its present files.
enum NextStep {
    Exit(ReplicaExit),
    Repair(Damage),
    JoinEpoch(StoreId, u64),
}

/// The error of a replica that has nobody to copy from.
pub(crate) fn sole_damage(cause: &Error) -> Error {
    cause.clone().in_context(
        "its files are damaged, and it is the only replica; restore a backup. The damage",
    )
}

impl ReplicaTask {
    pub async fn run(self, opened: Opened) -> Result<ReplicaExit> {
        let exit = self.run_phases(opened).await;
        self.folder.unlock();
        exit
    }

    async fn run_phases(&self, opened: Opened) -> Result<ReplicaExit> {
        let phase = watch::Sender::new(Phase::Inactive(None));
        let handler = Arc::new(RequestHandler {
            name: self.name.clone(),
            network: self.network.clone(),
            services: self.services.iter().map(|it| it.number()).collect(),
            phase,
        });
        if let Opened::Whole(database) = &opened {
            handler.phase.send_replace(self.first_phase(database.identity()));
        }
        let serve: CallHandler = {
            let handler = handler.clone();
            Arc::new(move |from, request| {
                let handler = handler.clone();
                Box::pin(async move { handler.handle(from, request).await })
            })
        };
        let Some(serving) =
            self.stopping.run_until_cancelled(self.network.serve(&self.name, serve)).await
        else {
            return Ok(ReplicaExit::ShutDown);
        };
        let _serving = serving.map_err(|reason| ErrorKind::Invalid.because(reason))?;
        let mut next = match opened {
            Opened::Whole(database) => self.take_part(*database, &handler).await?,
            Opened::Damaged(damage) => NextStep::Repair(damage),
        };
        loop {
            let store = match next {
                NextStep::Exit(exit) => return Ok(exit),
                NextStep::JoinEpoch(store, epoch) => {
                    tracing::warn!(
                        "the store {:?} was restored or recovered without this replica",
                        self.name
                    );
                    (store, epoch)
                }
                NextStep::Repair(damage) => match self
                    .stopping
                    .run_until_cancelled(self.await_leader(damage, &handler))
                    .await
                {
                    Some(store) => store?,
                    None => return Ok(ReplicaExit::ShutDown),
                },
            };
            let (folder, name) = (self.folder.clone(), self.name.clone());
            let (database, aside) =
                self.folder.platform().blocking(move || folder.start_over(&name, store)).await?;
            tracing::warn!(
                "this replica copies the store anew; its old files are in {}",
                aside.display()
            );
            next = self.take_part(database, &handler).await?;
        }
    }

    fn first_phase(&self, identity: &Identity) -> Phase {
        match identity.store {
            None => Phase::Empty(Arc::new(EmptyReplica::new(identity.replica, self.wanted_voters))),
            store => Phase::Inactive(store),
        }
    }

    /// A damaged replica touches its files only once a leader has shown that the store lives without
    /// them. Returns that leader's store and epoch.
    async fn await_leader(
        &self,
        damage: Damage,
        handler: &RequestHandler,
    ) -> Result<(StoreId, u64)> {
        if damage.is_sole == Some(true) {
            return Err(sole_damage(&damage.cause));
        }
        tracing::warn!(
            "this replica's files are damaged, and it waits for a leader to copy from: {}",
            damage.cause
        );
        let (own_store, own_epoch) = damage.identity.map_or((None, 0), |it| (it.store, it.epoch));
        handler.phase.send_replace(Phase::Inactive(own_store));
        let status =
            Call { service: SYSTEM_SERVICE, id: None, body: vec![encode(&SystemCall::Status)] };
        loop {
            let stores = ReplicaCensus::take(handler).await.led_stores();
            if let Some(store) =
                own_store.or(stores.keys().next().copied().filter(|_| stores.len() == 1))
                && let client = StoreClient::new(self.network.clone(), &self.name, store)
                && let Ok(answer) = client.call_within(&status, handler.heartbeat() * 50).await
                && answer.epoch >= own_epoch
            {
                return Ok((store, answer.epoch));
            }
            // The files do not tell whether a store that was founded with one replica has grown.
            if damage.is_sole.is_none() && self.wanted_voters == 1 && stores.is_empty() {
                return Err(sole_damage(&damage.cause));
            }
            sleep(handler.heartbeat() * 5).await;
        }
    }

    async fn take_part(&self, database: Database, handler: &RequestHandler) -> Result<NextStep> {
        let (platform, node) = (self.folder.platform(), handler.own_node());
        let phase = handler.phase.borrow().clone();
        let (mut identity, mut founders, mut is_initiator) =
            (database.identity().clone(), None, false);
        if let Phase::Empty(empty) = phase {
            let found = self
                .stopping
                .run_until_cancelled(find_or_found(handler, &empty, &**platform))
                .await;
            let Some(found) = found else { return Ok(NextStep::Exit(ReplicaExit::ShutDown)) };
            identity = Identity {
                name: self.name.clone(),
                store: Some(found.store),
                epoch: found.epoch,
                ..identity
            };
            is_initiator = found.founders.is_some() && empty.invitation.borrow().is_none();
            founders = found.founders;
        }
        let store = identity
            .store
            .ok_or_else(|| ErrorKind::Storage.because("the folder names no store"))?;
        handler.phase.send_replace(Phase::Inactive(Some(store)));
        let database =
            platform.blocking(move || prepare(database, identity, founders, node)).await?;

        let (identity, log, last_write) =
            (database.identity().clone(), database.log(), database.applied().time);
        let (disk, writer) = Disk::new(database);
        let writer = AbortOnDropHandle::new(tokio::spawn(writer));
        let (network, services) = (self.network.clone(), self.services.clone());
        let next = match Group::start(
            (identity.clone(), store),
            (disk.clone(), log, last_write),
            network,
            services,
        )
        .await
        {
            Ok(group) => self.run_group(Arc::new(group), handler, is_initiator).await,
            Err(error) => Err(error),
        };
        disk.close();
        let database = writer.await.map_err(|error| ErrorKind::Storage.because(error))?;
        match disk.failure() {
            Some(cause) if cause.kind() == ErrorKind::Damaged => {
                let (identity, is_sole) = (Some(identity), Some(database.is_sole()));
                let damage =
                    move || Damage { cause: database.close_damaged(cause), identity, is_sole };
                Ok(NextStep::Repair(platform.blocking(damage).await))
            }
            failure => {
                platform.blocking(move || drop(database)).await;
                failure.map_or(next, Err)
            }
        }
    }

    async fn run_group(
        &self,
        group: Arc<Group>,
        handler: &RequestHandler,
        is_initiator: bool,
    ) -> Result<NextStep> {
        let (calls, queue) = mpsc::channel(CALL_QUEUE);
        let receiver =
            RaftReceiver::new(group.raft.clone(), group.disk.clone(), group.replication.clone());
        handler.phase.send_replace(Phase::Running(Arc::new(RunningReplica {
            group: group.clone(),
            receiver,
            calls,
        })));
        if is_initiator
            || (group.membership().has_only(group.identity.replica) && group.own_term().is_none())
        {
            group.raft.trigger().elect(false).await.ok();
        }
        let follow = |service: &Arc<dyn Service>| {
            service.clone().follow(group.local_state(service.number()))
        };
        let _following =
            AbortOnDropHandle::new(tokio::spawn(join_all(self.services.iter().map(follow))));
        let mut leading = AbortOnDropHandle::new(tokio::spawn(leader::serve(group.clone(), queue)));
        let stopped = |cause: &dyn std::fmt::Display| {
            Err(ErrorKind::Storage.because(format_args!("Raft has stopped: {cause}")))
        };
        let next = tokio::select! {
            biased;
            () = group.disk.failed() => stopped(&"its files have failed"),
            () = self.stopping.cancelled() => {
                hand_over(&group).await;
                Ok(NextStep::Exit(ReplicaExit::ShutDown))
            }
            Err(panic) = &mut leading => stopped(&panic),
            () = group.until(|_| false) => stopped(&group.with_metrics(|it| format!("{:?}", it.running_state))),
            departure = stay_member(&group, handler, self.wanted_voters, &self.is_ready) => Ok(match departure {
                Departure::Retired => {
                    hand_over(&group).await;
                    NextStep::Exit(ReplicaExit::Removed)
                }
                Departure::Superseded(epoch) => NextStep::JoinEpoch(group.store, epoch),
            }),
            never = purge_log(&group) => match never {},
            never = check_files(&group) => match never {},
        };
        handler.phase.send_replace(Phase::Inactive(Some(group.store)));
        leading.abort();
        // Raft may be waiting for a writer whose disk is full.
        group.disk.close();
        group.raft.shutdown().await.ok();
        next
    }
}

/// Syncs the replica's identity and, for a founder, the first entry with it.
fn prepare(
    mut database: Database,
    identity: Identity,
    founders: Option<Membership>,
    node: ReplicaNode,
) -> Result<Database> {
    if identity.is_restored {
        database.begin_epoch(node)?;
    } else if identity != *database.identity() {
        let id = EntryId::FIRST;
        let first = founders
            .map(|it| Operation::Append(vec![Entry { id, payload: EntryPayload::Membership(it) }]));
        database.execute([Some(Operation::SetIdentity(identity)), first].iter().flatten())?;
    }
    Ok(database)
}

/// A leader that stops in order spares the others the wait for an election.
async fn hand_over(group: &Group) {
    if let Some(successor) = group.own_term().and_then(|_| group.best_successor(|_| true)) {
        let me = Some(group.identity.replica);
        let is_led = |group: &Group| {
            group.with_metrics(|it| it.current_leader.is_some() && it.current_leader != me)
        };
        let transfer = async {
            group.raft.trigger().transfer_leader(successor).await.ok();
            group.until(is_led).await;
        };
        timeout(group.max_silence(), transfer).await.ok();
    }
}
