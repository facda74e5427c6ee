//! The direct messages that have not been read. The engine bounds them by credit.
//!
//! A node has one inbox however many streams read it. Messages leave it one at a time, so dropping
//! a stream loses none.

use std::{collections::VecDeque, sync::Arc};

use rootcast_engine::{DeliveredMessage, Delivery};
use tokio::sync::{Notify, futures::OwnedNotified};

#[derive(Default)]
pub(crate) struct DirectInbox {
    deliveries: VecDeque<Delivery>,
    arrivals: Arc<Notify>,
}

impl DirectInbox {
    pub(crate) fn push(&mut self, delivery: Delivery) {
        self.deliveries.push_back(delivery);
        self.arrivals.notify_waiters();
    }

    /// The next message, and the credit to return to the engine for it.
    pub(crate) fn pop(&mut self) -> Option<(Option<DeliveredMessage>, usize)> {
        let message = self.deliveries.front_mut()?.next();
        let finished = self.deliveries.pop_front_if(|delivery| delivery.len() == 0);
        Some((message, finished.map_or(0, |delivery| delivery.cost())))
    }

    /// Completes at the next message, or at the end.
    pub(crate) fn arrival(&self) -> OwnedNotified {
        self.arrivals.clone().notified_owned()
    }

    /// Wakes every stream, so that it sees that the node has stopped.
    pub(crate) fn end(&mut self) {
        self.arrivals.notify_waiters();
    }
}
