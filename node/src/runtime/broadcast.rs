//! A request to the replicas of all stores, and how long their responses are waited for.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_core::Stream;
use rootcast_clock::Sleep;
use rootcast_engine::{NodeId, RequestId, RequestResult, Topic};
use rootcast_store_client::Unreachable;

use super::{open_requests::RequestEvent, request_handle::RequestHandle, state::SharedNode};

pub(crate) const BROADCAST_TOPIC: &str = "$stores";
/// A first request to a node, and its response, each take a lookup and a handshake.
const ROUND_TRIPS: u32 = 16;
const CHECKS_PER_DOOM_TIME: u32 = 6;

/// The responses. An error means that some replica may not have answered.
pub(crate) struct Broadcast {
    shared: Arc<SharedNode>,
    /// `None` if it was refused, and that has been reported.
    request: Option<Result<(RequestId, RequestHandle), Unreachable>>,
    timer: Sleep,
    /// How long it has waited for the list of replicas, and then for them. A check counts for its
    /// interval however late it comes, so a node that was paused does not blame the replicas.
    unsent_for: Duration,
    sent_for: Duration,
}

impl Broadcast {
    pub(crate) fn new(shared: &Arc<SharedNode>, request: &[u8]) -> Self {
        let topic = Topic::reserved(BROADCAST_TOPIC).expect("that is a reserved topic");
        let mut state = shared.lock();
        let id = state.input(|engine, now| engine.request_replicas(now, topic, request));
        let id = id.and_then(Result::ok).ok_or(Unreachable);
        let request = id.map(|id| (id, RequestHandle::new(shared, &mut state, id)));
        drop(state);
        Self {
            shared: shared.clone(),
            request: Some(request),
            timer: shared.timer(shared.settings.doom_time() / CHECKS_PER_DOOM_TIME),
            unsent_for: Duration::ZERO,
            sent_for: Duration::ZERO,
        }
    }

    fn is_overdue(&mut self, id: RequestId) -> bool {
        let (doom_time, grace) = (self.shared.settings.doom_time(), self.shared.settings.grace);
        let interval = doom_time / CHECKS_PER_DOOM_TIME;
        self.timer = self.shared.timer(interval);
        let state = self.shared.lock();
        let (waited, limit) = match state.engine.is_request_unsent(id) {
            // The topic's root may have crashed, and its heir is then in grace.
            true => (&mut self.unsent_for, doom_time * 2 + grace),
            false => (&mut self.sent_for, interval * 4),
        };
        *waited += interval;
        *waited >= limit && {
            let longest = state.engine.peers().iter().filter_map(|peer| peer.round_trip).max();
            // A round trip within the resend timeout is allowed for already.
            let excess = longest.filter(|it| *it > self.shared.settings.min_resend_timeout / 2);
            *waited >= limit + excess.unwrap_or_default() * ROUND_TRIPS
        }
    }
}

impl Stream for Broadcast {
    type Item = Result<(NodeId, Bytes), Unreachable>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(Ok((id, handle))) = &mut self.request {
            let id = *id;
            if let Poll::Ready(event) = handle.poll(cx) {
                return Poll::Ready(match event {
                    None | Some(Ok(RequestEvent::Answer(RequestResult::NoResponders))) => None,
                    Some(Ok(RequestEvent::Answer(RequestResult::Reply {
                        from, payload, ..
                    }))) => Some(Ok((from, payload))),
                    Some(_) => Some(Err(Unreachable)),
                });
            }
            ready!(Pin::new(&mut self.timer).poll(cx));
            if self.is_overdue(id) {
                break;
            }
        }
        Poll::Ready(self.request.take().map(|_| Err(Unreachable)))
    }
}
