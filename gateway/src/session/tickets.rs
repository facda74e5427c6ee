//! The requests and the jobs that a client has been given and has yet to answer. The client names
//! each by its ticket, a number.

use std::collections::BTreeMap;

use rootcast::{Message, Request};

use crate::{ClientError, footprint, shutdown::WorkGuard};

/// Past this the oldest task is dropped: it goes to another of its group, or its requester is told.
const MAX_BYTES: usize = 64 << 20;
/// The minimum cost of one task, which limits their number.
const MIN_COST: usize = 4 << 10;

pub(super) enum ClientTask {
    Request(Request),
    /// A message of a queue group.
    Job(Message),
}

impl ClientTask {
    fn cost(&self) -> usize {
        let content = match self {
            Self::Request(request) => request.content(),
            Self::Job(message) => message.content(),
        };
        footprint::of_content(content).max(MIN_COST)
    }
}

#[derive(Default)]
pub(super) struct Tickets {
    open: BTreeMap<u64, (ClientTask, WorkGuard)>,
    bytes: usize,
    last: u64,
}

impl Tickets {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn issue(&mut self, task: ClientTask, work: WorkGuard) -> u64 {
        while self.bytes > MAX_BYTES
            && let Some((_, (oldest, _))) = self.open.pop_first()
        {
            self.bytes -= oldest.cost();
        }
        self.last += 1;
        self.insert(self.last, (task, work));
        self.last
    }

    /// A job's ticket stays open.
    pub fn take_request(&mut self, ticket: u64) -> Result<Request, ClientError> {
        match self.take(ticket)? {
            (ClientTask::Request(request), _) => return Ok(request),
            job => self.insert(ticket, job),
        }
        Err(ClientError::TicketIsForJob(ticket))
    }

    /// A request's ticket stays open.
    pub fn take_job(&mut self, ticket: u64) -> Result<Message, ClientError> {
        match self.take(ticket)? {
            (ClientTask::Job(job), _) => return Ok(job),
            request => self.insert(ticket, request),
        }
        Err(ClientError::TicketIsForRequest(ticket))
    }

    pub fn take(&mut self, ticket: u64) -> Result<(ClientTask, WorkGuard), ClientError> {
        let entry = self.open.remove(&ticket).ok_or(ClientError::NoSuchTicket(ticket))?;
        self.bytes -= entry.0.cost();
        Ok(entry)
    }

    fn insert(&mut self, ticket: u64, entry: (ClientTask, WorkGuard)) {
        self.bytes += entry.0.cost();
        self.open.insert(ticket, entry);
    }
}
