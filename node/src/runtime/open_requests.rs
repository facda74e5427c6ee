//! Requests and censuses that are under way, and the responses that have arrived for each.
//!
//! A request gets one answer for each responder, and the engine limits how many responders a tree
//! has.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll, Waker},
};

use rootcast_engine::{Census, RequestId, RequestResult};

use crate::Error;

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
    pub(crate) fn insert(&mut self, id: RequestId) {
        self.0.insert(id, RequestState::default());
    }

    /// Forgets a request, and returns whether the engine still has it.
    pub(crate) fn remove(&mut self, id: RequestId) -> bool {
        self.0.remove(&id).is_some_and(|entry| !entry.is_finished)
    }

    /// The next event of a request, and whether it is the last. `None` if there will be no more.
    pub(crate) fn poll(
        &mut self,
        id: RequestId,
        has_stopped: bool,
        cx: &Context<'_>,
    ) -> Poll<(Option<Result<RequestEvent, Error>>, bool)> {
        let Some(entry) = self.0.get_mut(&id) else { return Poll::Ready((None, true)) };
        let event = entry.events.pop_front().map(Ok);
        if entry.is_finished && entry.events.is_empty() {
            self.0.remove(&id);
            Poll::Ready((event, true))
        } else if event.is_some() {
            Poll::Ready((event, false))
        } else if has_stopped {
            entry.is_finished = true;
            Poll::Ready((Some(Err(Error::ShutDown)), false))
        } else {
            entry.waker = Some(cx.waker().clone());
            Poll::Pending
        }
    }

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
