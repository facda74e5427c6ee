//! The node's direct messages, copied to every client that has asked for them. A client that falls
//! too far behind misses some, and is told how many.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
    task::{Poll, Waker},
};

use futures_util::{Stream, stream};
use rootcast::{DirectMessage, DirectMessages};
use tokio::sync::watch;

use super::event::SessionEvent;
use crate::lock;

/// The most that may be queued for one client.
const MAX_BYTES: usize = 16 << 20;
/// What a message costs beside its payload.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub(crate) struct SharedInbox {
    queues: Mutex<Vec<Weak<Mutex<ClientQueue>>>>,
    /// Each listener holds a receiver, so this is closed while there is none.
    listeners: watch::Sender<()>,
    new_listener: tokio::sync::Notify,
}

#[derive(Default)]
struct ClientQueue {
    items: VecDeque<SessionEvent>,
    bytes: usize,
    waker: Option<Waker>,
}

impl SharedInbox {
    pub fn listen(&self) -> impl Stream<Item = SessionEvent> + use<> {
        let (queue, presence) = (Arc::<Mutex<ClientQueue>>::default(), self.listeners.subscribe());
        let mut queues = lock(&self.queues);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        self.new_listener.notify_one();
        stream::poll_fn(move |cx| {
            let (_held, mut queue) = (&presence, lock(&queue));
            let Some(item) = queue.items.pop_front() else {
                queue.waker = Some(cx.waker().clone());
                return Poll::Pending;
            };
            if let SessionEvent::Direct(message) = &item {
                queue.bytes -= cost(message);
            }
            Poll::Ready(Some(item))
        })
    }

    pub fn share(&self, message: &DirectMessage) {
        for queue in lock(&self.queues).iter().filter_map(Weak::upgrade) {
            let queue = &mut *lock(&queue);
            if queue.bytes < MAX_BYTES {
                queue.bytes += cost(message);
                queue.items.push_back(SessionEvent::Direct(message.clone()));
            } else if let Some(SessionEvent::MissedDirect(count)) = queue.items.back_mut() {
                *count += 1;
            } else {
                queue.items.push_back(SessionEvent::MissedDirect(1));
            }
            queue.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Shares the node's direct messages. While nobody listens, they stay with the node.
    pub async fn read(&self, mut messages: DirectMessages) {
        loop {
            tokio::select! {
                biased;
                () = self.listeners.closed() => self.new_listener.notified().await,
                message = messages.next() => match message {
                    Some(message) => self.share(&message),
                    None => return,
                },
            }
        }
    }
}

fn cost(message: &DirectMessage) -> usize {
    message.payload().len() + OVERHEAD
}
