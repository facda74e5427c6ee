//! The task that takes the engine's output and carries it out.
//!
//! It sleeps until an input wakes it, the network has an event or the engine's deadline comes. It
//! never waits on a peer or on the application, and makes no decision of the protocol.

use std::sync::Arc;

use rootcast_clock::{Instant, sleep_until};
use rootcast_engine::{
    self as engine, AppendBatch, Contact, NodeId, StoreRef, SubscriptionId, Time, Transmit,
};
use tokio::task::coop;

use super::{
    answers::answer_inquiry,
    appenders::Appenders,
    open_requests::RequestEvent,
    queues::QueueItem,
    state::{NodePhase, NodeState, SharedNode},
};
use crate::net::{KeyFile, QuicNetwork, Tasks};

/// An engine event for the network. It is collected under the node's lock, and handled outside it.
enum NetworkCommand {
    DialSeeds,
    Redial(Contact),
    Disconnect(NodeId),
    GuestRefused(Contact),
    Append(AppendBatch),
    CloseOutbox(StoreRef),
}

pub(crate) struct Driver {
    shared: Arc<SharedNode>,
    network: QuicNetwork<SharedNode>,
    appenders: Appenders,
    tasks: Tasks,
    /// When the engine has something to do, and when the node has.
    deadline: Option<Time>,
    wake_at: Option<Time>,
    transmits: Vec<Transmit>,
    commands: Vec<NetworkCommand>,
    left: bool,
    /// Locked for as long as the node runs.
    _key_file: Option<KeyFile>,
}

impl Driver {
    pub(crate) fn new(
        shared: Arc<SharedNode>,
        network: QuicNetwork<SharedNode>,
        appenders: Appenders,
        tasks: Tasks,
        _key_file: Option<KeyFile>,
    ) -> Self {
        let (transmits, commands) = (Vec::new(), Vec::new());
        Self {
            shared,
            network,
            appenders,
            tasks,
            deadline: None,
            wake_at: None,
            transmits,
            commands,
            left: false,
            _key_file,
        }
    }

    pub(crate) async fn run(mut self) {
        let (clock, woken) = {
            let state = self.shared.lock();
            (state.clock, state.wake_driver.clone())
        };
        let mut timer = sleep_until(Instant::now());
        loop {
            let now = self.drain_engine();
            self.flush_to_network(now);
            if self.left {
                break;
            }
            let deadline = self.wake_at.map(|deadline| clock.instant(deadline));
            if let Some(deadline) = deadline.filter(|deadline| *deadline != timer.deadline()) {
                timer.reset(deadline);
            }
            // On a busy node the wait below is always over at once, and would never yield.
            coop::consume_budget().await;
            tokio::select! {
                biased;
                () = self.network.progress() => {}
                () = woken.notified() => {}
                () = &mut timer, if deadline.is_some() => {}
            }
        }
        self.shared.stop(NodePhase::Left);
        self.network.close().await;
    }

    fn drain_engine(&mut self) -> Time {
        let shared = self.shared.clone();
        let state = &mut *shared.lock();
        let now = state.clock.now();
        state.driver_woken = false;

        if let Some(change) = self.network.check_own_ip(now) {
            state.follow_ip_change(now, change);
        }
        if state.pending_receipts.take_awaited() {
            state.engine.expedite_receipts(now);
        }
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            // Before the timeout, so that a subscription which is only slow does not count as stalled.
            for id in state.subscriptions.take_progress(now) {
                state.engine.consumed(now, id, 0);
            }
            state.engine.handle_timeout_with_paths(now, &|peer| self.network.path_to(peer));
        }
        let own_deadline = self.keep_records(state, now);
        loop {
            while let Some(event) = state.engine.poll_event(now) {
                self.dispatch(state, now, event);
            }
            let before = self.transmits.len();
            self.transmits.extend(std::iter::from_fn(|| state.engine.poll_transmit(now)));
            if self.transmits.len() == before {
                break;
            }
        }
        self.deadline = state.engine.poll_deadline();
        self.wake_at = self.deadline.into_iter().chain(own_deadline).min();
        now
    }

    /// Does what is due for the lists of topics and subscribers, and returns when more is.
    fn keep_records(&self, state: &mut NodeState, now: Time) -> Option<Time> {
        if state.phase != NodePhase::Running {
            return None;
        }
        state.meters.expire(now, self.shared.settings.retention_age);
        state.rosters.expire(&state.engine, now);
        state.roster_sender.advance(&mut state.engine, &state.subscriptions, now);
        let receipts = state.pending_receipts.counts();
        if state.held_back.check(now, receipts) {
            self.shared.held_back.notify_one();
        }
        let roster_deadline = state.roster_sender.deadline(&state.subscriptions);
        state.held_back.deadline(receipts).into_iter().chain(roster_deadline).min()
    }

    fn dispatch(&mut self, state: &mut NodeState, now: Time, event: engine::Event) {
        use engine::Event::*;

        match event {
            DialSeeds => self.commands.push(NetworkCommand::DialSeeds),
            Redial(contact) => self.commands.push(NetworkCommand::Redial(contact)),
            Disconnect(peer) => self.commands.push(NetworkCommand::Disconnect(peer)),
            GuestRefused(host) => self.commands.push(NetworkCommand::GuestRefused(host)),
            Append(batch) => self.commands.push(NetworkCommand::Append(batch)),
            OutboxClosed(store) => self.commands.push(NetworkCommand::CloseOutbox(store)),
            Peer(peer, change) => {
                state.rosters.handle_peer(peer, change, now);
                state.roster_sender.handle_peer(peer, change);
                state.listeners.notify(peer, state.names.get(peer), change);
            }
            Subscribed(id) => state.subscriptions.confirm(id),
            TooManyNamed(id) => state.subscriptions.reject(id, self.shared.settings.max_named),
            Edited(id, revision) => {
                state.subscriptions.set_revision(id, revision);
                self.shared.changed.notify_waiters();
            }
            Task(id) => state.subscriptions.announce_tasks(id),
            Answered(id, answer) => state.open_requests.push(id, RequestEvent::Answer(answer)),
            Finished(id) => state.open_requests.finish(id),
            Census(id, census) => {
                state.open_requests.push(id, RequestEvent::Census(census));
                state.open_requests.finish(id);
            }
            InquiryReceived(request) => {
                answer_inquiry(state, self.network.traffic().counts(), now, &request);
            }
            InquiryReplied(tag, reply) => state.inquiries.handle(tag, reply),
            Delivered(SubscriptionId::INBOX, delivery) => state.inbox.push(delivery),
            Delivered(id, delivery) => state.subscriptions.push(id, QueueItem::Delivery(delivery)),
            Gap(id, gap) => state.subscriptions.push(id, QueueItem::Gap(gap)),
            Detached(id) => state.subscriptions.push(id, QueueItem::Detached),
            Attached(id) => state.subscriptions.push(id, QueueItem::Attached),
            Settled(settled, group) => {
                state.receipt_latency.record(&settled);
                state.pending_receipts.settle(&settled, group.as_deref(), None);
            }
            SettledByStreams(settled, group, streams) => {
                state.receipt_latency.record(&settled);
                state.pending_receipts.settle(&settled, group.as_deref(), Some(&streams));
            }
            Joined => {
                tracing::debug!("joined");
                if state.phase == NodePhase::Joining {
                    state.phase = NodePhase::Running;
                }
                self.shared.changed.notify_waiters();
            }
            Room | InterestChanged => self.shared.changed.notify_waiters(),
            // Only the simulator looks keys up.
            Arrived { .. } => {}
            Stopped => self.left = true,
        }
    }

    fn flush_to_network(&mut self, now: Time) {
        // Frames go first, so that a final frame is queued before its connection is retired.
        for transmit in self.transmits.drain(..) {
            self.network.send(now, transmit);
        }
        for command in self.commands.drain(..) {
            match command {
                NetworkCommand::DialSeeds => self.network.dial_seeds(),
                NetworkCommand::Redial(contact) => self.network.dial(contact),
                NetworkCommand::Disconnect(peer) => self.network.disconnect(peer),
                NetworkCommand::GuestRefused(host) => self.network.handle_guest_rejected(host),
                NetworkCommand::Append(batch) => self.appenders.append(batch, &self.tasks),
                NetworkCommand::CloseOutbox(store) => self.appenders.close(&store),
            }
        }
    }
}

impl Drop for Driver {
    /// However the driver ends, even by its runtime being dropped, nothing is left waiting or
    /// running.
    fn drop(&mut self) {
        // After a leave or an abort, no receipts are pending.
        let pending = self.shared.lock().pending_receipts.pending();
        if pending > 0 {
            tracing::warn!(
                "the node ended with {pending} messages unconfirmed, which may be lost; await \
                 `Node::shutdown` before the runtime is dropped"
            );
        }
        self.shared.stop(NodePhase::Aborted);
        self.tasks.cancel();
    }
}
