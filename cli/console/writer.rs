//! The thread that writes to standard output and standard error, in the order given.

use std::{
    io::{self, ErrorKind, Write},
    sync::mpsc,
    thread,
};

use tokio::sync::watch;

use super::pipe::Pipe;
use crate::stop::Stop;

/// A long write is made in parts of this size, so that a slow reader's progress shows.
const PART_BYTES: usize = 64 * 1024;

pub enum WriteRequest {
    Data(Vec<u8>),
    /// Data that counts as written only once the reader of a pipe has read it.
    Job(Vec<u8>),
    /// A line for standard error.
    Note(String),
}

#[derive(Default)]
pub struct WriterProgress {
    /// How many requests the thread has finished, successfully or not.
    pub requests: u64,
    /// How many bytes standard output has accepted.
    pub bytes: u64,
    /// The first error of standard output. Nothing is written after it, since that would hide the
    /// missing data.
    pub error: Option<io::Error>,
}

pub struct ConsoleWriter {
    requests: mpsc::Sender<WriteRequest>,
    /// How many requests it has been given.
    pub queued: u64,
    pub progress: watch::Receiver<WriterProgress>,
}

impl ConsoleWriter {
    pub fn start(stop: Stop) -> io::Result<Self> {
        Self::start_from(WriterProgress::default(), stop)
    }

    /// A writer for standard error only. It treats standard output as closed.
    pub fn for_notes(stop: Stop) -> io::Result<Self> {
        let error = Some(ErrorKind::BrokenPipe.into());
        Self::start_from(WriterProgress { error, ..WriterProgress::default() }, stop)
    }

    fn start_from(progress: WriterProgress, stop: Stop) -> io::Result<Self> {
        let (requests, queue) = mpsc::channel();
        let (report, progress) = watch::channel(progress);
        thread::Builder::new().spawn(move || write_all(queue, &report, &stop))?;
        Ok(Self { requests, queued: 0, progress })
    }

    pub fn queue(&mut self, request: WriteRequest) {
        self.queued += u64::from(self.requests.send(request).is_ok());
    }

    /// Cancel-safe.
    pub async fn backlog_at_most(&mut self, limit: u64) {
        let needed = self.queued.saturating_sub(limit);
        // Looking first spares each message the cost of setting up a wait.
        if self.progress.borrow().requests < needed {
            let _ = self.progress.wait_for(|progress| progress.requests >= needed).await;
        }
    }
}

fn write_all(
    queue: mpsc::Receiver<WriteRequest>,
    report: &watch::Sender<WriterProgress>,
    stop: &Stop,
) {
    let pipe = Pipe::of_stdout();
    // Waiters are woken once for each request, and not for each write.
    let count = |size: usize| {
        report.send_if_modified(|progress| {
            progress.bytes += size as u64;
            false
        });
    };
    for request in queue {
        let outcome = match (request, pipe) {
            // The data matters more than the notes, so a closed standard error stops nothing.
            (WriteRequest::Note(line), _) => io::stderr().write_all(line.as_bytes()).or(Ok(())),
            _ if report.borrow().error.is_some() => Ok(()),
            (WriteRequest::Job(job), Some(pipe)) => {
                pipe.deliver(&job, || stop.is_requested(), count)
            }
            (WriteRequest::Job(bytes) | WriteRequest::Data(bytes), _) => bytes
                .chunks(PART_BYTES)
                .try_for_each(|part| RawStdout.write_all(part).map(|()| count(part.len()))),
        };
        report.send_modify(|progress| {
            progress.requests += 1;
            progress.error = progress.error.take().or(outcome.err());
        });
    }
}

/// Standard output with no buffer. Unlike `io::Stdout`, it reports a descriptor that cannot be written.
struct RawStdout;

impl Write for RawStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
