//! A node's times and limits, with presets for a local network and for a wide one.

mod check;
mod handshake;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::time::Duration;

use rootcast_filter::Pattern;
use rootcast_overlay::OverlaySettings;
use rootcast_reliability::{flow::FlowSettings, link::LinkSettings, publisher::RetentionSettings};

pub use self::{
    check::BadSettings,
    handshake::{HandshakeSettings, SettingsMismatch},
    table::{Setting, SettingRange},
    value::{SettingValue, parse_time},
};
use crate::{
    topic::{Topic, TopicError, TopicLimits},
    with_settings,
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
pub(crate) const MAX_BUNDLE: usize = 8 * MIB;
/// The highest `max_interest_bytes`.
pub(crate) const MAX_INTEREST: usize = 64 * MIB;

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $range:expr,)*) => {
        /// What can be set on a node: the rows of [`Setting::ALL`], and a few that are internal.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $($(#[$doc])* pub $name: $type,)*
            /// How many sections of a node's bundles may lack their receipts before the next bundle
            /// lingers.
            pub free_backlog: usize,
            /// How long it lingers for each section beyond those.
            pub linger: Duration,
            /// A publisher is busy while its bundles are less than this far apart.
            pub busy_gap: Duration,
        }
    };
}

with_settings!(fields);

/// The least grace for orphans that take `doom_time` to miss their parent, and must then move.
fn grace_for(doom_time: Duration) -> Duration {
    doom_time.saturating_add(doom_time / 2)
}

impl Settings {
    /// For any path that does not drop out for seconds.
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
            max_frame: 9 * MIB,
            max_topics: 100_000,
            max_topic_bytes: KIB,
            max_topic_levels: 32,
            max_filter_bytes: 8 * MIB,
            max_interest_bytes: MIB,
            max_named: 1024,
            max_in_flight: 64,
            max_guests: 1024,
            max_connections: 4096,
            max_handshakes: 256,
        }
    }

    /// For paths that drop out for seconds.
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
        self.heartbeat.saturating_add(self.loss_time())
    }

    /// About how long a silent peer goes unkilled.
    pub fn kill_time(&self) -> Duration {
        self.heartbeat.saturating_add(self.loss_time().saturating_mul(self.fatal_lost_messages))
    }

    /// As the links reckon it, but also for values that have not been checked.
    fn loss_time(&self) -> Duration {
        self.max_resend_timeout.saturating_mul(self.max_tries)
    }

    /// The topic of this name, if this node may use it.
    pub fn topic(&self, name: &str) -> Result<Topic, TopicError> {
        Topic::within(name, self.topic_limits())
    }

    /// The pattern with this text, if this node may use it.
    pub fn pattern(&self, text: &str) -> Result<Pattern, TopicError> {
        self.topic_limits().pattern(text)
    }

    fn topic_limits(&self) -> TopicLimits {
        TopicLimits {
            bytes: self.max_topic_bytes,
            levels: self.max_topic_levels,
            has_reserved: false,
        }
    }

    /// The longest frame that this node makes: the largest payload, a bundle or a full control
    /// frame, and their headers.
    fn longest_frame(&self) -> usize {
        self.max_payload.max(self.max_bundle()).saturating_add(MIB)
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
            doom_to_kill: self.kill_time().saturating_sub(self.doom_time()).max(self.grace),
            retention_age: self.retention_age,
            max_fan_out: self.max_fan_out,
            max_guests: self.max_guests,
        }
    }

    pub(crate) fn flow(&self) -> FlowSettings {
        let Self { window_bytes: window, cache_bytes, queue_bytes, .. } = *self;
        let (oldest_start, count_memory) = (self.retention_age * 3 / 2, self.kill_time());
        FlowSettings { window, cache_bytes, queue_bytes, oldest_start, count_memory }
    }

    /// How long the cursors of an abandoned flow are kept. By then all that they have passed is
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
