//! A node's times and limits, with presets for a local network and for a wide one.

use std::time::Duration;

use rootcast_overlay::OverlaySettings;
use rootcast_reliability::{
    link::LinkSettings, publisher::RetentionSettings, stream::StreamSettings,
};

const MIB: usize = 1 << 20;
const MAX_BUNDLE: usize = 8 * MIB;

/// What can be set on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How long a link that matters may be silent before a heartbeat is sent.
    pub heartbeat: Duration,
    /// The shortest wait for an ack.
    pub min_resend_timeout: Duration,
    /// The longest wait for an ack.
    pub max_resend_timeout: Duration,
    /// How often a frame is sent before it is lost, and its peer doomed.
    pub max_tries: u32,
    /// How many frames in a row are lost before the peer is killed.
    pub fatal_lost_messages: u32,
    /// How long an unused link is kept.
    pub idle_timeout: Duration,
    /// How long orphans have to attach elsewhere.
    pub grace: Duration,
    /// How long a subscription that does not read may hold its publishers back.
    pub stall_timeout: Duration,
    /// How long a publisher keeps its messages, while the budget lasts.
    pub retention_age: Duration,
    /// The budget for a node's own messages.
    pub retention_bytes: usize,
    /// The budget for others' messages on their way through a node.
    pub cache_bytes: usize,
    /// What may be in flight for one stream on one edge.
    pub window_bytes: usize,
    /// What may wait for the application in one subscription.
    pub queue_bytes: usize,
    /// How many sections of a node's bundles may lack their receipts before the next bundle lingers.
    pub free_backlog: usize,
    /// How long it lingers for each section beyond those.
    pub linger: Duration,
    /// A publisher is busy while its bundles are less than this far apart.
    pub busy_gap: Duration,
    /// How many members may hang off one node in one tree.
    pub max_fan_out: usize,
    /// The largest payload.
    pub max_payload: usize,
    /// How many subscriptions a node may have, and how many topics it may publish on.
    pub max_topics: usize,
    /// Whether what is lost on the way is fetched again. Without that, trees are plain Scribe's and
    /// P1 does not hold, so only the simulator offers it.
    pub replay: bool,
}

impl Settings {
    /// For round trips of up to some tens of milliseconds.
    pub fn lan() -> Self {
        Self {
            heartbeat: Duration::from_millis(780),
            min_resend_timeout: Duration::from_millis(50),
            max_resend_timeout: Duration::from_millis(85),
            max_tries: 8,
            fatal_lost_messages: 14,
            idle_timeout: Duration::from_secs(30),
            grace: Duration::from_secs(3),
            stall_timeout: Duration::from_secs(5),
            retention_age: Duration::from_secs(120),
            retention_bytes: 64 * MIB,
            cache_bytes: 32 * MIB,
            window_bytes: 2 * MIB,
            queue_bytes: 2 * MIB,
            free_backlog: 512,
            linger: Duration::from_micros(100),
            busy_gap: Duration::from_millis(20),
            max_fan_out: 16,
            max_payload: 8 * MIB,
            max_topics: 100_000,
            replay: true,
        }
    }

    /// For round trips of hundreds of milliseconds, and paths that drop out for seconds.
    pub fn wan() -> Self {
        Self {
            heartbeat: Duration::from_secs(5),
            min_resend_timeout: Duration::from_millis(200),
            max_resend_timeout: Duration::from_millis(600),
            fatal_lost_messages: 12,
            idle_timeout: Duration::from_secs(120),
            grace: Duration::from_secs(20),
            stall_timeout: Duration::from_secs(30),
            free_backlog: 8192,
            ..Self::lan()
        }
    }

    /// The longest that a silent peer goes undoomed.
    pub fn doom_time(&self) -> Duration {
        self.heartbeat + self.link().loss_time()
    }

    /// About how long a silent peer goes unkilled.
    pub fn kill_time(&self) -> Duration {
        self.heartbeat + self.link().loss_time() * self.fatal_lost_messages
    }

    /// The longest frame that a peer may send: the largest payload, a bundle or a full control
    /// frame, and their headers.
    pub fn max_frame(&self) -> usize {
        self.max_payload.max(MAX_BUNDLE).saturating_add(MIB)
    }

    /// A bundle is retained and evicted whole, so it is a small part of the budget.
    pub(crate) fn max_bundle(&self) -> usize {
        MAX_BUNDLE.min(self.retention_bytes / 8)
    }

    pub(crate) fn link(&self) -> LinkSettings {
        LinkSettings {
            min_resend_timeout: self.min_resend_timeout,
            max_resend_timeout: self.max_resend_timeout,
            max_tries: self.max_tries,
            fatal_lost_messages: self.fatal_lost_messages,
            heartbeat: self.heartbeat,
            idle_timeout: self.idle_timeout,
        }
    }

    pub(crate) fn overlay(&self) -> OverlaySettings {
        OverlaySettings {
            repair_pace: self.heartbeat / 3,
            grace: self.grace,
            // A doomed node counts as alive until it is killed.
            inbox_grace: self.kill_time().saturating_sub(self.doom_time()).max(self.grace),
            max_fan_out: self.max_fan_out,
        }
    }

    pub(crate) fn stream(&self) -> StreamSettings {
        let Self { window_bytes: window, cache_bytes, queue_bytes, replay, .. } = *self;
        StreamSettings {
            window,
            cache_bytes,
            queue_bytes,
            oldest_start: self.retention_age * 3 / 2,
            replay,
        }
    }

    /// How long the cursors of an abandoned stream are kept. By then all that they have passed is
    /// older than a new cursor's `oldest_start`, by a margin for delay in transit.
    pub(crate) fn cursor_memory(&self) -> Duration {
        self.retention_age * 2
    }

    pub(crate) fn retention(&self) -> RetentionSettings {
        RetentionSettings { bytes: self.retention_bytes, age: self.retention_age }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::lan()
    }
}
