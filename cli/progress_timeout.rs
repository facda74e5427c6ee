//! `--timeout` for a transfer, which counts only time without progress.

use std::{pin::pin, time::Duration};

use rootcast::Node;
use rootcast_clock::{Instant, timeout_at};

/// How often a transfer that is slow to end is looked at.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// More bytes than heartbeats and acks take between two looks, so that they are a reply.
const INCOMING_STEP: u64 = 4 << 10;

pub struct ProgressTimeout<'a> {
    node: &'a Node,
    limit: Duration,
    /// The node's progress when it was last looked at, and since when it has been that.
    seen: u64,
    since: Instant,
    /// The bytes that it had received by then, if those count too.
    received: Option<u64>,
}

impl<'a> ProgressTimeout<'a> {
    pub fn start(node: &'a Node, limit: Duration) -> Self {
        Self { node, limit, seen: node.progress(), since: Instant::now(), received: None }
    }

    /// Also counts a large reply that is arriving. A member's bytes may be others', so they do not count.
    pub fn awaiting_reply(self) -> Self {
        let received = self.node.local_addr().is_none().then(|| self.node.stats().bytes_received());
        Self { received, ..self }
    }

    pub fn next_check(&self) -> Instant {
        (self.since + self.limit).min(Instant::now() + CHECK_INTERVAL)
    }

    pub fn has_expired(&mut self) -> bool {
        let progress = self.node.progress();
        let is_arriving = self.received.as_mut().is_some_and(|earlier| {
            let received = self.node.stats().bytes_received();
            received - std::mem::replace(earlier, received) >= INCOMING_STEP
        });
        if std::mem::replace(&mut self.seen, progress) != progress || is_arriving {
            self.since = Instant::now();
        }
        self.since + self.limit <= Instant::now()
    }

    /// Runs `work` until it ends, or the time has expired.
    pub async fn run<T>(mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            match timeout_at(self.next_check(), &mut work).await {
                Ok(result) => return Some(result),
                Err(_) if self.has_expired() => return None,
                Err(_) => {}
            }
        }
    }
}
