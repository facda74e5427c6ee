//! The requests and the jobs that a client has been given and has yet to answer.

use std::collections::BTreeMap;

use rootcast::{Message, Request};

use crate::{Problem, drain::WorkGuard, footprint};

/// Past this the oldest is dropped: it goes to another of its group, or its requester is told.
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

    /// Gives the task a ticket, and returns what `describe` makes of that.
    pub fn issue(
        &mut self,
        work: WorkGuard,
        describe: impl FnOnce(u64) -> (String, ClientTask),
    ) -> String {
        while self.bytes > MAX_BYTES
            && let Some((_, (oldest, _))) = self.open.pop_first()
        {
            self.bytes -= oldest.cost();
        }
        self.last += 1;
        let (frame, task) = describe(self.last);
        self.bytes += task.cost();
        self.open.insert(self.last, (task, work));
        frame
    }

    /// A ticket of the other kind stays open.
    pub fn take_request(&mut self, ticket: u64) -> Result<Request, Problem> {
        match self.take_with_work(ticket)? {
            (ClientTask::Request(request), _) => Ok(request),
            job => Err(self.put_back(ticket, job, "a job, which takes `confirm` or `fail`")),
        }
    }

    pub fn take_job(&mut self, ticket: u64) -> Result<Message, Problem> {
        match self.take_with_work(ticket)? {
            (ClientTask::Job(job), _) => Ok(job),
            other => Err(self.put_back(ticket, other, "a request, which takes `reply` or `fail`")),
        }
    }

    fn put_back(&mut self, ticket: u64, entry: (ClientTask, WorkGuard), kind: &str) -> Problem {
        self.bytes += entry.0.cost();
        self.open.insert(ticket, entry);
        Problem::bad_request(format_args!("ticket {ticket} is for {kind}"))
    }

    pub fn take(&mut self, ticket: u64) -> Result<ClientTask, Problem> {
        self.take_with_work(ticket).map(|(task, _)| task)
    }

    fn take_with_work(&mut self, ticket: u64) -> Result<(ClientTask, WorkGuard), Problem> {
        let entry = self.open.remove(&ticket);
        let entry =
            entry.ok_or_else(|| Problem::not_found(format_args!("ticket {ticket} is not open")))?;
        self.bytes -= entry.0.cost();
        Ok(entry)
    }
}
