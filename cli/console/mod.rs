//! Standard output and standard error, written in order by a thread of their own.
//!
//! Printing never blocks. A command that prints without end awaits [`Console::wait_for_capacity`] as it goes,
//! so a slow reader slows the command, and never the node's acks and heartbeats.

mod pipe;
mod writer;

use std::{
    fmt::Display,
    future::poll_fn,
    io::{self, ErrorKind},
    mem, thread,
    time::Duration,
};

use futures_util::{Stream, StreamExt};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use self::{
    pipe::Pipe,
    writer::{ConsoleWriter, WriteRequest},
};
use crate::{failure::Failure, records::OutputRecord, stop::Stop};

/// Small enough that a subscription sees a slow reader's progress well within the stall timeout.
const BATCH_BYTES: usize = 16 * 1024;
/// How many writes may wait for the thread before [`Console::wait_for_capacity`] waits.
const BACKLOG: u64 = 16;
/// After a stop, a reader that takes nothing for this long is given up on.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Console {
    json: bool,
    batch: Vec<u8>,
    writer: ConsoleWriter,
    stop: Stop,
    /// The longest that a reader is waited for after a stop, even while it reads.
    drain_timeout: Duration,
    has_given_up: bool,
}

/// Whether the reader of standard output has gone.
pub fn is_output_closed() -> bool {
    pipe::closes_within(Some(Duration::ZERO))
}

impl Console {
    pub fn open(json: bool, drain_timeout: Duration, stop: Stop) -> io::Result<Self> {
        let writer = ConsoleWriter::start(stop.clone())?;
        Ok(Self { json, batch: Vec::new(), writer, stop, drain_timeout, has_given_up: false })
    }

    /// For a command whose job is to print: requests a stop when standard output fails or closes.
    pub fn stop_with_output(&self) -> Result<(), Failure> {
        let (mut progress, stop) = (self.writer.progress.clone(), self.stop.clone());
        tokio::spawn(async move {
            if progress.wait_for(|progress| progress.error.is_some()).await.is_ok() {
                stop.request();
            }
        });
        // `rootcast sub t | head -1` must end even on a quiet topic, where no write would fail.
        let stop = self.stop.clone();
        let watching = move || pipe::closes_within(None).then(|| stop.request());
        thread::Builder::new().spawn(watching).map(drop).map_err(Failure::cannot_start)
    }

    /// Adds a record to the batch, which is written when it is full or flushed.
    pub fn print(&mut self, record: &OutputRecord) {
        if let Some(note) = record.write(self.json, &mut self.batch) {
            self.note(note);
        }
        if self.batch.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    /// Adds whole lines that are in their final form already.
    pub fn print_text(&mut self, text: &str) {
        self.batch.extend_from_slice(text.as_bytes());
        if self.batch.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    pub fn print_line(&mut self, line: impl Display) {
        self.print_text(&format!("{line}\n"));
    }

    pub fn print_json(&mut self, value: impl Serialize) {
        self.print_line(serde_json::to_string(&value).expect("every key is a string"));
    }

    /// Prints a command's result on standard output, in the form that `--json` selects.
    pub fn print_result(&mut self, json: impl Serialize, plain: impl Display) {
        if self.json { self.print_json(json) } else { self.print_line(plain) }
    }

    /// Like [`print_result`](Self::print_result), but the plain form goes to standard error.
    pub fn report(&mut self, json: impl Serialize, plain: impl Display) {
        if self.json { self.print_json(json) } else { self.note(plain) }
    }

    /// Reports one number, as `{"key":7}` or as `key=7`.
    pub fn report_number(&mut self, key: &str, number: impl Display) {
        match self.json {
            true => self.print_line(format_args!(r#"{{"{key}":{number}}}"#)),
            false => self.note(format_args!("{key}={number}")),
        }
    }

    /// Writes a job, and returns whether it was delivered: read from a pipe, or accepted by any other
    /// output. After one that was not, a stop has been requested and nothing more is written.
    pub async fn deliver(&mut self, job: Vec<u8>) -> bool {
        if self.stop.is_requested() {
            return false;
        }
        self.flush();
        self.writer.queue(WriteRequest::Job(job));
        self.drain().await;
        let is_delivered = !self.has_given_up && self.check().is_ok();
        if !is_delivered {
            self.stop.request();
        }
        is_delivered
    }

    /// Writes a line on standard error, after all that was printed before it.
    pub fn note(&mut self, line: impl Display) {
        self.flush();
        self.writer.queue(WriteRequest::Note(format!("{line}\n")));
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            self.writer.queue(WriteRequest::Data(mem::take(&mut self.batch)));
        }
    }

    /// Waits until the reader has caught up enough. Cancel-safe.
    pub async fn wait_for_capacity(&mut self) {
        self.writer.backlog_at_most(BACKLOG).await;
    }

    /// Takes the next item once there is capacity to print it. What was printed is flushed as soon as
    /// no item is waiting, so a lone one shows at once and a flood goes in batches. Cancel-safe.
    pub async fn next_to_print<S: Stream + Unpin>(&mut self, items: &mut S) -> Option<S::Item> {
        self.wait_for_capacity().await;
        poll_fn(|context| {
            let next = items.poll_next_unpin(context);
            if next.is_pending() {
                self.flush();
            }
            next
        })
        .await
    }

    /// Returns an error if any write to standard output has failed.
    pub fn check(&self) -> Result<(), Failure> {
        match &self.writer.progress.borrow().error {
            Some(error) => Err(Failure::Other(format!("cannot write to standard output: {error}"))),
            None => Ok(()),
        }
    }

    /// Waits until all output is written or abandoned. A closed pipe is not a failure.
    pub async fn finish(&mut self) -> Result<(), Failure> {
        self.drain().await;
        let kind = self.writer.progress.borrow().error.as_ref().map(io::Error::kind);
        if kind == Some(ErrorKind::BrokenPipe) { Ok(()) } else { self.check() }
    }

    /// Waits until all that was printed is written.
    pub async fn drain(&mut self) {
        self.flush();
        if self.is_drained_in_time().await || mem::replace(&mut self.has_given_up, true) {
            return;
        }
        // The writer thread is blocked on standard output, so the last notes need a new one.
        if let Ok(writer) = ConsoleWriter::for_notes(self.stop.clone()) {
            self.writer = writer;
            self.note("warning: stopped before standard output had taken all that was printed");
            self.is_drained_in_time().await;
        }
    }

    async fn is_drained_in_time(&mut self) -> bool {
        let progress = self.writer.progress.clone();
        let position = || (progress.borrow().bytes, Pipe::of_stdout().map(Pipe::unread));
        let stalled = async {
            let mut last = None;
            while last.replace(position()) != last {
                sleep(STALL_TIMEOUT).await;
            }
        };
        tokio::select! {
            biased;
            () = self.writer.backlog_at_most(0) => true,
            _ = async { self.stop.requested().await; timeout(self.drain_timeout, stalled).await } => false,
        }
    }
}
