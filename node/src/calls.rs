//! Requests and censuses that are under way, and what has come back for each.
//!
//! A call gets one answer for each responder, and the engine limits how many of those a tree has.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use rootcast_engine::{Answer, CallId, Census};

use crate::{
    Error,
    state::{Shared, State},
};

pub(crate) enum News {
    Answer(Answer),
    Census(Census),
}

#[derive(Default)]
struct Entry {
    news: VecDeque<News>,
    is_finished: bool,
    waker: Option<Waker>,
}

#[derive(Default)]
pub(crate) struct Calls(HashMap<CallId, Entry>);

impl Calls {
    pub(crate) fn push(&mut self, id: CallId, news: News) {
        self.change(id, |entry| entry.news.push_back(news));
    }

    pub(crate) fn finish(&mut self, id: CallId) {
        self.change(id, |entry| entry.is_finished = true);
    }

    /// Has every caller look again, and find that the node has stopped.
    pub(crate) fn end(&mut self) {
        self.0.values_mut().filter_map(|entry| entry.waker.take()).for_each(Waker::wake);
    }

    fn change(&mut self, id: CallId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.0.get_mut(&id) {
            change(entry);
            entry.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

/// One call. Dropping it cancels it, and takes the node's lock.
pub(crate) struct Call {
    shared: Arc<Shared>,
    /// `None` once all has been read.
    id: Option<CallId>,
}

impl Call {
    /// Under the same lock as the engine's making of `id`.
    pub(crate) fn new(shared: &Arc<Shared>, state: &mut State, id: CallId) -> Self {
        state.calls.0.insert(id, Entry::default());
        Self { shared: shared.clone(), id: Some(id) }
    }

    /// `None` means that the call is over.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Option<Result<News, Error>>> {
        let Some(id) = self.id else { return Poll::Ready(None) };
        let state = &mut *self.shared.lock();
        let Some(entry) = state.calls.0.get_mut(&id) else { return Poll::Ready(None) };
        let news = entry.news.pop_front().map(Ok);
        if entry.is_finished && entry.news.is_empty() {
            state.calls.0.remove(&id);
            self.id = None;
        } else if news.is_none() && state.phase.is_over() {
            entry.is_finished = true;
            return Poll::Ready(Some(Err(Error::ShutDown)));
        } else if news.is_none() {
            entry.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(news)
    }

    pub(crate) fn cancel(&mut self) {
        let Some(id) = self.id.take() else { return };
        let mut state = self.shared.lock();
        if state.calls.0.remove(&id).is_some_and(|entry| !entry.is_finished) {
            state.input(|engine, now| engine.cancel(now, id));
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
    }
}
