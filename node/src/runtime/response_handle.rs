//! The handle for responding to a request, or to a message of a queue group. Exactly one response
//! is sent: if the application sends none, dropping the handle does.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rootcast_engine::{OutgoingMessage, TaskResponse, TaskToken};

use super::state::SharedNode;
use crate::Error;

/// Dropping the last clone takes the node's lock.
#[derive(Clone)]
pub(crate) struct ResponseHandle(Arc<ResponseState>);

struct ResponseState {
    shared: Arc<SharedNode>,
    token: TaskToken,
    is_redelivered: bool,
    is_request: bool,
    /// Only set under the node's lock.
    has_responded: AtomicBool,
}

impl ResponseHandle {
    pub(crate) fn new(
        shared: Arc<SharedNode>,
        token: TaskToken,
        is_redelivered: bool,
        is_request: bool,
    ) -> Self {
        Self(Arc::new(ResponseState {
            shared,
            token,
            is_redelivered,
            is_request,
            has_responded: false.into(),
        }))
    }

    pub(crate) fn is_redelivered(&self) -> bool {
        self.0.is_redelivered
    }

    pub(crate) fn confirm(&self) {
        if !self.0.is_request {
            self.respond_or_ignore(TaskResponse::Reply(OutgoingMessage::default()));
        }
    }

    pub(crate) fn hand_back(&self) {
        if !self.0.is_request {
            self.respond_or_ignore(TaskResponse::Dropped);
        }
    }

    pub(crate) fn retry(&self) {
        if !self.0.is_request {
            self.respond_or_ignore(TaskResponse::Failed(&[]));
        }
    }

    /// Does nothing if a response has been sent already. After an error, none has been sent.
    pub(crate) fn respond(&self, response: TaskResponse<'_>) -> Result<(), Error> {
        self.0.respond(response)
    }

    /// For a response that can only fail because the node has stopped, which its peers will notice.
    pub(crate) fn respond_or_ignore(&self, response: TaskResponse<'_>) {
        self.respond(response).ok();
    }
}

impl ResponseState {
    fn respond(&self, response: TaskResponse<'_>) -> Result<(), Error> {
        if self.has_responded.load(Relaxed) {
            return Ok(());
        }
        let mut state = self.shared.lock();
        if !self.has_responded.load(Relaxed) {
            let answer = state.input(|engine, now| engine.respond(now, self.token, response));
            answer.ok_or(Error::ShutDown)?.map_err(Error::refused)?;
            self.has_responded.store(true, Relaxed);
        }
        Ok(())
    }
}

impl Drop for ResponseState {
    fn drop(&mut self) {
        self.respond(TaskResponse::Dropped).ok();
    }
}

impl PartialEq for ResponseHandle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ResponseHandle {}

impl fmt::Debug for ResponseHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseHandle").field("is_redelivered", &self.is_redelivered()).finish()
    }
}
