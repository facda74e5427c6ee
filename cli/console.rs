//! Standard output and standard error, written in order by a thread of their own.
//!
//! Printing never blocks. A command that prints without end awaits [`Console::room`] as it goes,
//! so a slow reader slows the command, and never the node's acks and heartbeats.

use std::{
    fmt::Display,
    future::poll_fn,
    io::{self, ErrorKind, Write},
    mem,
    sync::mpsc,
    thread,
    time::Duration,
};

use futures_util::{Stream, StreamExt};
use tokio::{sync::watch, time::sleep};

use crate::{failure::Failure, records::Record, stop::Stop};

/// Small enough that a subscription sees a slow reader's progress well within the stall timeout.
const BATCH_BYTES: usize = 16 * 1024;
/// How many writes may wait for the thread before there is no more room.
const BACKLOG: u64 = 16;
/// How long a command that was told to stop waits for its reader.
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct Console {
    json: bool,
    batch: Vec<u8>,
    writer: mpsc::Sender<Piece>,
    queued: u64,
    progress: watch::Receiver<Progress>,
    stop: Stop,
}

enum Piece {
    Data(Vec<u8>),
    Note(String),
}

#[derive(Default)]
struct Progress {
    pieces: u64,
    error: Option<io::Error>,
}

impl Console {
    pub fn open(json: bool, stop: Stop) -> io::Result<Self> {
        let (writer, pieces) = mpsc::channel();
        let (report, progress) = watch::channel(Progress::default());
        let on_error = stop.clone();
        thread::Builder::new().spawn(move || write_pieces(pieces, report, on_error))?;
        Ok(Self { json, batch: Vec::new(), writer, queued: 0, progress, stop })
    }

    /// Adds a record to the batch, which is written when it is full or flushed.
    pub fn print(&mut self, record: &Record) {
        if self.json {
            record.write_json(&mut self.batch);
        } else if let Some(note) = record.write_plain(&mut self.batch) {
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

    /// Writes a line on standard error, after all that was printed before it.
    pub fn note(&mut self, line: impl Display) {
        self.flush();
        self.queue(Piece::Note(format!("{line}\n")));
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            let batch = mem::take(&mut self.batch);
            self.queue(Piece::Data(batch));
        }
    }

    /// Waits until the reader has caught up enough. Cancel-safe.
    pub async fn room(&mut self) {
        self.backlog_at_most(BACKLOG).await;
    }

    /// Takes the next item once there is room to print it. What was printed is flushed as soon as
    /// no item is waiting, so a lone one shows at once and a flood goes in batches. Cancel-safe.
    pub async fn next_to_print<S: Stream + Unpin>(&mut self, items: &mut S) -> Option<S::Item> {
        self.room().await;
        poll_fn(|context| {
            let next = items.poll_next_unpin(context);
            if next.is_pending() {
                self.flush();
            }
            next
        })
        .await
    }

    /// Waits as [`finish`](Self::finish) does, and tells whether standard output has taken it all.
    pub async fn is_written(&mut self) -> bool {
        self.drain().await;
        let progress = self.progress.borrow();
        progress.pieces == self.queued && progress.error.is_none()
    }

    /// Waits until all is written or, once a stop is requested, for a last moment.
    pub async fn finish(&mut self) -> Result<(), Failure> {
        self.drain().await;
        match &self.progress.borrow().error {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Failure::Other(format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }

    async fn drain(&mut self) {
        self.flush();
        let stop = self.stop.clone();
        tokio::select! {
            () = self.backlog_at_most(0) => {}
            () = async { stop.requested().await; sleep(LAST_WAIT).await } => {}
        }
    }

    async fn backlog_at_most(&mut self, limit: u64) {
        let needed = self.queued.saturating_sub(limit);
        // Looking first spares each message the cost of setting up a wait.
        if self.progress.borrow().pieces < needed {
            let _ = self.progress.wait_for(|progress| progress.pieces >= needed).await;
        }
    }

    fn queue(&mut self, piece: Piece) {
        self.queued += u64::from(self.writer.send(piece).is_ok());
    }
}

fn write_pieces(pieces: mpsc::Receiver<Piece>, report: watch::Sender<Progress>, stop: Stop) {
    let mut stdout = io::stdout();
    for piece in pieces {
        match piece {
            // Whatever followed a failed write would hide the hole that it left.
            Piece::Data(_) if report.borrow().error.is_some() => {}
            Piece::Data(bytes) => {
                if let Err(error) = stdout.write_all(&bytes).and_then(|()| stdout.flush()) {
                    report.send_modify(|progress| progress.error = Some(error));
                    stop.request();
                }
            }
            // The data matters more than the notes, so a closed standard error stops nothing.
            Piece::Note(line) => drop(io::stderr().write_all(line.as_bytes())),
        }
        report.send_modify(|progress| progress.pieces += 1);
    }
}
