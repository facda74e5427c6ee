//! Requests and censuses that are under way, and the responses that have arrived for each.
//!
//! A request gets one answer for each responder, and the engine limits how many responders a tree
//! has.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use rootcast_engine::{Census, RequestId, RequestResult};

use crate::{
    Error,
    state::{NodeState, SharedNode},
};

pub(crate) enum RequestEvent {
    Answer(RequestResult),
    Census(Census),
}

#[derive(Default)]
struct RequestState {
    events: VecDeque<RequestEvent>,
    is_finished: bool,
    waker: Option<Waker>,
}

#[derive(Default)]
pub(crate) struct OpenRequests(HashMap<RequestId, RequestState>);

impl OpenRequests {
    pub(crate) fn push(&mut self, id: RequestId, event: RequestEvent) {
        self.change(id, |entry| entry.events.push_back(event));
    }

    pub(crate) fn finish(&mut self, id: RequestId) {
        self.change(id, |entry| entry.is_finished = true);
    }

    /// Wakes every caller, so that it sees that the node has stopped.
    pub(crate) fn end(&mut self) {
        self.0.values_mut().filter_map(|entry| entry.waker.take()).for_each(Waker::wake);
    }

    fn change(&mut self, id: RequestId, change: impl FnOnce(&mut RequestState)) {
        if let Some(entry) = self.0.get_mut(&id) {
            change(entry);
            entry.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

/// One request or census. Dropping it cancels it, and takes the node's lock.
pub(crate) struct RequestHandle {
    shared: Arc<SharedNode>,
    /// `None` once every event has been read.
    id: Option<RequestId>,
}

impl RequestHandle {
    /// The node's lock must have been held since the engine returned `id`.
    pub(crate) fn new(shared: &Arc<SharedNode>, state: &mut NodeState, id: RequestId) -> Self {
        state.open_requests.0.insert(id, RequestState::default());
        Self { shared: shared.clone(), id: Some(id) }
    }

    /// `None` means that the request is over.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Option<Result<RequestEvent, Error>>> {
        let Some(id) = self.id else { return Poll::Ready(None) };
        let state = &mut *self.shared.lock();
        let Some(entry) = state.open_requests.0.get_mut(&id) else { return Poll::Ready(None) };
        let event = entry.events.pop_front().map(Ok);
        if entry.is_finished && entry.events.is_empty() {
            state.open_requests.0.remove(&id);
            self.id = None;
        } else if event.is_none() && state.phase.is_over() {
            entry.is_finished = true;
            return Poll::Ready(Some(Err(Error::ShutDown)));
        } else if event.is_none() {
            entry.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(event)
    }

    pub(crate) fn cancel(&mut self) {
        let Some(id) = self.id.take() else { return };
        let mut state = self.shared.lock();
        if state.open_requests.0.remove(&id).is_some_and(|entry| !entry.is_finished) {
            state.input(|engine, now| engine.cancel(now, id));
        }
    }
}

impl Drop for RequestHandle {
    fn drop(&mut self) {
        self.cancel();
    }
}
