//! The engine, and the queues of its output, behind the node's one lock.
//!
//! Application calls and connections put input into the engine directly and wake the driver, which
//! alone takes output from it. The clock is read under the lock, so the engine's time never goes
//! backwards, and nothing awaits while it is held.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bytes::Bytes;
use rootcast_clock::Sleep;
use rootcast_engine::{self as engine, Engine, FrameError, PeerState, Refusal, Time, Topic};
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::sync::CancellationToken;

use super::{
    held_back::HeldBackDetector,
    inbox::DirectInbox,
    inquiries::Inquiries,
    names::NodeNames,
    open_requests::OpenRequests,
    peer_events::PeerListeners,
    pending_receipts::PendingReceipts,
    queues::SubscriptionQueues,
    usage::{NeighbourRosters, OwnSubscriptions, RosterSender, TopicMeters},
};
use crate::{
    Error, Latency,
    net::{FrameHandler, IpChange},
    support::{clock::Clock, lock},
};

/// Whether a handle is for ordinary topics, or for those that start with `$`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopicNamespace {
    Ordinary,
    Reserved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodePhase {
    Joining,
    Running,
    Leaving,
    Left,
    Aborted,
}

impl NodePhase {
    pub(crate) fn is_over(self) -> bool {
        matches!(self, Self::Left | Self::Aborted)
    }
}

/// What a node's handles, connections and driver share. It holds no socket, so a handle that
/// outlives the node keeps no port bound.
pub(crate) struct SharedNode {
    state: Mutex<NodeState>,
    /// Notified when a waiting call should check again. Calls wait for the join, for room, or for a
    /// tree's aggregated interest.
    pub(crate) changed: Notify,
    /// Notified when publishing has been held back for some seconds.
    pub(crate) held_back: Notify,
    /// Cancelled when the node has left, or is aborted.
    pub(crate) stopped: CancellationToken,
    pub(crate) me: engine::Contact,
    pub(crate) settings: engine::Settings,
    /// Where handlers and timers run, whichever thread asks for them.
    pub(crate) runtime: Handle,
}

pub(crate) struct NodeState {
    pub(crate) engine: Engine,
    pub(crate) clock: Clock,
    pub(crate) phase: NodePhase,
    pub(crate) name: Arc<str>,
    pub(crate) names: NodeNames,
    /// Where peers are told to dial a member.
    pub(crate) advertised: Option<SocketAddr>,
    /// Whether the advertised address was configured and no seed has dialled it back yet. Until
    /// then frames are dropped, since an answer to a member that dials this one would pass the
    /// address on to the ring.
    pub(crate) is_address_unchecked: bool,
    pub(crate) subscriptions: SubscriptionQueues,
    pub(crate) open_requests: OpenRequests,
    pub(crate) inbox: DirectInbox,
    pub(crate) inquiries: Inquiries,
    pub(crate) pending_receipts: PendingReceipts,
    pub(crate) listeners: PeerListeners,
    pub(crate) receipt_latency: Latency,
    pub(crate) meters: TopicMeters,
    pub(crate) held_back: HeldBackDetector,
    pub(crate) roster_sender: RosterSender,
    pub(crate) rosters: NeighbourRosters,
    /// Whether the driver has been woken since it last drained the engine.
    pub(crate) driver_woken: bool,
    pub(crate) wake_driver: Arc<Notify>,
    /// A cache, so that repeated publishes on one topic do not validate and allocate it each time.
    last_topic: Option<Topic>,
}

impl SharedNode {
    /// `engine` was made at [`Time::ZERO`], on the current runtime.
    pub(crate) fn new(
        engine: Engine,
        (me, name): (engine::Contact, Arc<str>),
        advertised: Option<SocketAddr>,
        is_address_unchecked: bool,
    ) -> Self {
        let settings = engine.settings().clone();
        let mut names = NodeNames::default();
        names.insert(me.id, &name);
        let state = NodeState {
            engine,
            clock: Clock::start(),
            phase: NodePhase::Joining,
            name,
            names,
            advertised,
            is_address_unchecked,
            subscriptions: SubscriptionQueues::default(),
            open_requests: OpenRequests::default(),
            inbox: DirectInbox::default(),
            inquiries: Inquiries::default(),
            pending_receipts: PendingReceipts::default(),
            listeners: PeerListeners::default(),
            receipt_latency: Latency::new(),
            meters: TopicMeters::default(),
            held_back: HeldBackDetector::default(),
            roster_sender: RosterSender::default(),
            rosters: NeighbourRosters::default(),
            driver_woken: false,
            wake_driver: Arc::default(),
            last_topic: None,
        };
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            held_back: Notify::new(),
            stopped: CancellationToken::new(),
            me,
            settings,
            runtime: Handle::current(),
        }
    }

    pub(crate) fn timer(&self, duration: Duration) -> Sleep {
        let _entered = self.runtime.enter();
        rootcast_clock::sleep(duration)
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, NodeState> {
        lock(&self.state)
    }

    /// Runs `attempt` under the lock, and again whenever `changed` is notified, until it gives `Some`.
    pub(crate) async fn until<T>(&self, mut attempt: impl FnMut(&mut NodeState) -> Option<T>) -> T {
        loop {
            let changed = {
                let mut state = self.lock();
                match attempt(&mut state) {
                    Some(answer) => return answer,
                    // Created under the lock, so that no notification is missed.
                    None => self.changed.notified(),
                }
            };
            changed.await;
        }
    }

    /// Begins an orderly leave, unless one has begun.
    pub(crate) fn leave(&self, timeout: Duration) {
        let mut state = self.lock();
        if state.phase == NodePhase::Running {
            state.phase = NodePhase::Leaving;
            state.input(|engine, now| engine.leave(now, timeout));
            self.changed.notify_waiters();
        }
    }

    /// Releases everything that waits on the node. Only the first call has an effect.
    pub(crate) fn stop(&self, phase: NodePhase) {
        let mut state = self.lock();
        if !state.phase.is_over() {
            state.phase = phase;
            state.subscriptions.end();
            state.open_requests.end();
            state.inbox.end();
            state.inquiries.end();
            state.listeners.end();
            state.pending_receipts.abandon();
            self.stopped.cancel();
            self.changed.notify_waiters();
        }
    }
}

impl NodeState {
    /// Gives the engine an input and wakes the driver. `None` means that the node has stopped.
    pub(crate) fn input<T>(&mut self, call: impl FnOnce(&mut Engine, Time) -> T) -> Option<T> {
        if self.phase.is_over() {
            return None;
        }
        let answer = call(&mut self.engine, self.clock.now());
        if !std::mem::replace(&mut self.driver_woken, true) {
            self.wake_driver.notify_one();
        }
        Some(answer)
    }

    /// As [`input`](Self::input), for new work, which a node refuses unless it is running.
    pub(crate) fn try_input<T>(
        &mut self,
        call: impl FnOnce(&mut Engine, Time) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        match self.phase {
            NodePhase::Running => self.input(call).unwrap_or(Err(Refusal::Leaving)),
            _ => Err(Refusal::Leaving),
        }
    }

    /// As [`try_input`](Self::try_input), for a message or a request of this size, which then counts
    /// towards its topic's rate.
    #[inline]
    pub(crate) fn try_send<T>(
        &mut self,
        (topic, bytes): (Topic, usize),
        call: impl FnOnce(&mut Engine, Time, Topic) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        match self.try_input(|engine, now| Ok((call(engine, now, topic.clone())?, now))) {
            Ok((answer, now)) => {
                self.meters.record(&topic, bytes, now);
                Ok(answer)
            }
            Err(refusal) => {
                if matches!(refusal, Refusal::Full) {
                    self.held_back.note_full();
                }
                Err(refusal)
            }
        }
    }

    pub(crate) fn own_subscriptions(&self, now: Time) -> OwnSubscriptions<'_> {
        OwnSubscriptions { engine: &self.engine, queues: &self.subscriptions, now }
    }

    pub(crate) fn topic(&mut self, text: &str, namespace: TopicNamespace) -> Result<Topic, Error> {
        match &self.last_topic {
            _ if namespace == TopicNamespace::Reserved => Topic::reserved(text),
            Some(topic) if topic.as_str() == text => Ok(topic.clone()),
            _ => self.engine.settings().topic(text).map(|it| self.last_topic.insert(it).clone()),
        }
        .map_err(Error::bad_topic)
    }

    /// Announces the new address, unless peers know this member by that of a NAT.
    pub(super) fn follow_ip_change(&mut self, now: Time, IpChange { old, new }: IpChange) {
        let is_affected = |own: &&mut SocketAddr| own.ip() == old || own.ip().is_unspecified();
        if let Some(own) = self.advertised.as_mut().filter(is_affected) {
            own.set_ip(new);
            tracing::info!(address = %own, "this member's address has changed");
            self.engine.announce_address(now, *own);
        }
    }

    pub(crate) fn is_alive(&self, peer: engine::NodeId) -> bool {
        matches!(self.engine.peer_state(peer), Some(PeerState::Alive | PeerState::Doomed))
    }
}

impl FrameHandler for SharedNode {
    type Error = FrameError;

    fn receive(
        &self,
        from: engine::NodeId,
        seen_at: SocketAddr,
        mut frames: impl Iterator<Item = Bytes>,
    ) -> Result<(), FrameError> {
        let handle = |engine: &mut Engine, now| {
            frames.try_for_each(|frame| engine.handle_frame(now, from, seen_at, frame))
        };
        let mut state = self.lock();
        if state.is_address_unchecked {
            return Ok(());
        }
        state.input(handle).unwrap_or(Ok(()))
    }

    fn feeds_moved(&self, feeds: BTreeSet<engine::FeedId>) {
        self.lock().input(|engine, now| engine.note_moving_feeds(now, feeds));
    }

    fn round_trip_measured(&self, peer: engine::NodeId, is_member: bool, round_trip: Duration) {
        self.lock().input(|engine, now| engine.note_round_trip(now, peer, is_member, round_trip));
    }

    fn set_own_address(&self, own: SocketAddr) {
        let mut state = self.lock();
        (state.advertised, state.is_address_unchecked) = (Some(own), false);
        state.engine.set_address(own);
    }

    fn seed_answered(&self, seed: engine::Contact) {
        self.lock().input(|engine, now| engine.handle_seed(now, seed));
    }

    fn set_peer_name(&self, peer: engine::NodeId, name: &str) {
        self.lock().names.insert(peer, name);
    }

    fn peer_state(&self, peer: engine::NodeId) -> Option<PeerState> {
        self.lock().engine.peer_state(peer)
    }

    fn is_barred(&self, peer: engine::NodeId) -> bool {
        self.lock().engine.is_barred(peer)
    }
}
