//! Notices when the command should leave: SIGINT, SIGTERM, or a standard output that nobody reads.
//!
//! A second signal does not hurry the leave, because `timeout` and some supervisors send each
//! signal twice: to the process and to its group.

use std::{io, thread};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The request to leave. Once made, it stays made.
#[derive(Clone)]
pub struct Stop(CancellationToken);

impl Stop {
    /// Takes over the two signals, and starts to watch standard output.
    pub fn watch() -> io::Result<Self> {
        let stop = Self(CancellationToken::new());
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signal, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signal.recv().await;
                stop.request();
            });
        }
        let watcher = stop.clone();
        thread::Builder::new().spawn(move || watcher.request_when_output_closes())?;
        Ok(stop)
    }

    pub fn request(&self) {
        self.0.cancel();
    }

    pub fn is_requested(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn requested(&self) {
        self.0.cancelled().await;
    }

    /// Runs `work` to its end, unless the request comes first.
    pub async fn interrupts<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.run_until_cancelled(work).await
    }

    /// A failed write would tell as much, but `rootcast sub t | head -1` must end on a quiet topic.
    fn request_when_output_closes(&self) {
        let stdout = io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        if retry_on_intr(|| poll(&mut watched, None)).is_ok()
            && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
        {
            self.request();
        }
    }
}
