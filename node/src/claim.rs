//! The duty to answer for a request, or for a message of a queue group. It is met exactly once: if
//! the application does not, dropping it does.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rootcast_engine::{Post, Response, Ticket};

use crate::{Error, state::Shared};

/// It takes the node's lock when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Claim(Arc<Duty>);

struct Duty {
    shared: Arc<Shared>,
    ticket: Ticket,
    is_redelivered: bool,
    is_request: bool,
    /// Only set under the node's lock.
    is_met: AtomicBool,
}

impl Claim {
    pub(crate) fn new(
        shared: Arc<Shared>,
        ticket: Ticket,
        is_redelivered: bool,
        is_request: bool,
    ) -> Self {
        Self(Arc::new(Duty { shared, ticket, is_redelivered, is_request, is_met: false.into() }))
    }

    pub(crate) fn is_redelivered(&self) -> bool {
        self.0.is_redelivered
    }

    pub(crate) fn confirm(&self) {
        if !self.0.is_request {
            self.settle(Response::Reply(Post::default()));
        }
    }

    pub(crate) fn hand_back(&self) {
        if !self.0.is_request {
            self.settle(Response::Dropped);
        }
    }

    pub(crate) fn retry(&self) {
        if !self.0.is_request {
            self.settle(Response::Failed(&[]));
        }
    }

    /// Does nothing if the duty has been met. After an error it has not.
    pub(crate) fn respond(&self, response: Response<'_>) -> Result<(), Error> {
        self.0.respond(response)
    }

    /// For a response that can only fail because the node has stopped, which its peers will notice.
    pub(crate) fn settle(&self, response: Response<'_>) {
        self.respond(response).ok();
    }
}

impl Duty {
    fn respond(&self, response: Response<'_>) -> Result<(), Error> {
        if self.is_met.load(Relaxed) {
            return Ok(());
        }
        let mut state = self.shared.lock();
        if !self.is_met.load(Relaxed) {
            let answer = state.input(|engine, now| engine.respond(now, self.ticket, response));
            answer.ok_or(Error::ShutDown)?.map_err(Error::refused)?;
            self.is_met.store(true, Relaxed);
        }
        Ok(())
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        self.respond(Response::Dropped).ok();
    }
}

impl PartialEq for Claim {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Claim {}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("is_redelivered", &self.is_redelivered()).finish()
    }
}
