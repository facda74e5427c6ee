//! The task that takes the engine's output and carries it out.
//!
//! It sleeps until an input wakes it, the network has news or the engine's deadline comes. It never
//! waits on a peer or on the application, and makes no decision of the protocol.

use std::sync::Arc;

use rootcast_clock::{Instant, sleep_until};
use rootcast_engine::{self as engine, Contact, NodeId, SubscriptionId, Time, Transmit};
use tokio::task::coop;

use crate::{
    Event,
    calls::News,
    inspection,
    net::{KeyFile, Network, Tasks},
    queues::Item,
    state::{Phase, Shared, State},
};

/// What the engine wants of the network. It is gathered under the lock and done outside it.
enum Order {
    Knock,
    Redial(Contact),
    Disconnect(NodeId),
    TurnedAway(Contact),
}

pub(crate) struct Driver {
    shared: Arc<Shared>,
    network: Network<Shared>,
    tasks: Tasks,
    deadline: Option<Time>,
    transmits: Vec<Transmit>,
    orders: Vec<Order>,
    left: bool,
    /// Locked for as long as the node runs.
    _key_file: Option<KeyFile>,
}

impl Driver {
    pub(crate) fn new(
        shared: Arc<Shared>,
        network: Network<Shared>,
        tasks: Tasks,
        _key_file: Option<KeyFile>,
    ) -> Self {
        let (transmits, orders) = (Vec::new(), Vec::new());
        Self { shared, network, tasks, deadline: None, transmits, orders, left: false, _key_file }
    }

    pub(crate) async fn run(mut self) {
        let (clock, woken) = {
            let state = self.shared.lock();
            (state.clock, state.wake_driver.clone())
        };
        let mut timer = sleep_until(Instant::now());
        loop {
            let now = self.drain_engine();
            self.instruct_network(now);
            if self.left {
                break;
            }
            let deadline = self.deadline.map(|deadline| clock.instant(deadline));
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
        self.shared.stop(Phase::Left);
        self.network.close().await;
    }

    fn drain_engine(&mut self) -> Time {
        let shared = self.shared.clone();
        let state = &mut *shared.lock();
        let now = state.clock.now();
        state.driver_woken = false;

        if state.ledger.take_awaited() {
            state.engine.hurry(now);
        }
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            // First, so that a subscription which is only slow is not taken for stalled.
            for id in state.subscriptions.take_progress() {
                state.engine.consumed(now, id, 0);
            }
            state.engine.handle_timeout(now);
        }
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
        now
    }

    fn dispatch(&mut self, state: &mut State, now: Time, event: engine::Event) {
        use engine::Event::*;

        let mut notice = |id, event| state.subscriptions.push(id, Item::Notice(event));
        match event {
            Knock => self.orders.push(Order::Knock),
            Redial(contact) => self.orders.push(Order::Redial(contact)),
            Disconnect(peer) => self.orders.push(Order::Disconnect(peer)),
            TurnedAway(host) => self.orders.push(Order::TurnedAway(host)),
            Peer(peer, change) => state.listeners.tell(peer, change),
            Subscribed(id) => state.subscriptions.confirm(id),
            Crowded(id) => state.subscriptions.turn_away(id, self.shared.settings.max_named),
            Edited(id, revision) => {
                state.subscriptions.reach(id, revision);
                self.shared.changed.notify_waiters();
            }
            Task(id) => state.subscriptions.announce_tasks(id),
            Answered(id, answer) => state.calls.push(id, News::Answer(answer)),
            Finished(id) => state.calls.finish(id),
            Census(id, census) => {
                state.calls.push(id, News::Census(census));
                state.calls.finish(id);
            }
            Asked(question) => {
                inspection::answer(state, self.network.traffic().counts(), now, &question);
            }
            Found(tag, finding) => state.inquiries.handle(tag, finding),
            Delivered(SubscriptionId::INBOX, delivery) => state.inbox.push(delivery),
            Delivered(id, delivery) => state.subscriptions.push(id, Item::Delivery(delivery)),
            Gap(id, gap) => notice(id, Event::Gap(crate::Gap::new(gap))),
            Detached(id) => notice(id, Event::Detached),
            Attached(id) => notice(id, Event::Attached),
            Settled(settled) => {
                state.receipt_latency.record(&settled);
                state.ledger.settle(&settled);
            }
            Joined => {
                tracing::debug!("joined");
                if state.phase == Phase::Joining {
                    state.phase = Phase::Running;
                }
                self.shared.changed.notify_waiters();
            }
            Room | Word => self.shared.changed.notify_waiters(),
            // Only the simulator looks keys up.
            Arrived { .. } => {}
            Stopped => self.left = true,
        }
    }

    fn instruct_network(&mut self, now: Time) {
        // Frames go first, so that a last word is queued before its connection is retired.
        for transmit in self.transmits.drain(..) {
            self.network.send(now, transmit);
        }
        for order in self.orders.drain(..) {
            match order {
                Order::Knock => self.network.knock(),
                Order::Redial(contact) => self.network.dial(contact),
                Order::Disconnect(peer) => self.network.disconnect(peer),
                Order::TurnedAway(host) => self.network.turned_away(host),
            }
        }
    }
}

impl Drop for Driver {
    /// However the driver ends, be it with its runtime, nothing is left waiting or running.
    fn drop(&mut self) {
        // After a leave or an abort, there are none.
        let pending = self.shared.lock().ledger.pending();
        if pending > 0 {
            tracing::warn!(
                "the node ended with {pending} messages unconfirmed, which may be lost; await \
                 `Node::shutdown` before the runtime is dropped"
            );
        }
        self.shared.stop(Phase::Aborted);
        self.tasks.cancel();
    }
}
