//! The caller's handle on one request or census.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use rootcast_engine::RequestId;

use super::{
    open_requests::RequestEvent,
    state::{NodeState, SharedNode},
};
use crate::Error;

/// Dropping it cancels the request, and takes the node's lock.
pub(crate) struct RequestHandle {
    shared: Arc<SharedNode>,
    /// `None` once every event has been read.
    id: Option<RequestId>,
}

impl RequestHandle {
    /// The node's lock must have been held since the engine returned `id`.
    pub(crate) fn new(shared: &Arc<SharedNode>, state: &mut NodeState, id: RequestId) -> Self {
        state.open_requests.insert(id);
        Self { shared: shared.clone(), id: Some(id) }
    }

    /// `None` means that the request is over.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Option<Result<RequestEvent, Error>>> {
        let Some(id) = self.id else { return Poll::Ready(None) };
        let state = &mut *self.shared.lock();
        let (event, is_last) = ready!(state.open_requests.poll(id, state.phase.is_over(), cx));
        self.id = (!is_last).then_some(id);
        Poll::Ready(event)
    }

    pub(crate) fn cancel(&mut self) {
        let Some(id) = self.id.take() else { return };
        let mut state = self.shared.lock();
        if state.open_requests.remove(id) {
            state.input(|engine, now| engine.cancel(now, id));
        }
    }
}

impl Drop for RequestHandle {
    fn drop(&mut self) {
        self.cancel();
    }
}
