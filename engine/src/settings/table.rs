//! The one list of what can be set on a node. The fields of [`Settings`], the library's methods,
//! and the keys of config and scenario files are all made from it.
//!
//! Within the ranges no sum of times or sizes overflows, and no timer is so short that a node
//! spins.

use std::{ops::RangeInclusive, time::Duration};

use super::{KIB, MAX_INTEREST, MIB, SettingValue, Settings};
use crate::topic::TopicLimits;

/// Calls a macro with every setting, as `/// docs` and `name: Type = Kind(least..=most),`.
/// The docs are those of the library's methods.
#[macro_export]
macro_rules! with_settings {
    ($then:ident) => {
        $then! {
            /// How long a link that matters may be silent before a heartbeat is sent.
            heartbeat: Duration = Time(ms(10)..=HOUR),
            /// The shortest wait for an ack. The wait follows the measured round trip.
            min_resend_timeout: Duration = Time(ms(1)..=HOUR),
            /// The longest wait for an ack.
            max_resend_timeout: Duration = Time(ms(1)..=HOUR),
            /// How often a frame is sent before it is lost, and its peer doomed.
            max_tries: u32 = Count(1..=1_000),
            /// How many frames in a row are lost before the peer is killed.
            fatal_lost_messages: u32 = Count(1..=1_000),
            /// How long an unused link is kept.
            idle_timeout: Duration = Time(SECOND..=DAY),
            /// How long the orphans of a doomed node have to attach elsewhere.
            grace: Duration = Time(ms(1)..=HOUR),
            /// How long a subscription that does not read may hold its publishers back.
            stall_timeout: Duration = Time(ms(1)..=HOUR),
            /// How long a node keeps its own messages for replay, while their budget lasts.
            retention_age: Duration = Time(SECOND..=DAY),
            /// The budget for a node's own messages. Publishing waits while unacknowledged ones
            /// fill it.
            retention_bytes: usize = Bytes(1..=BUDGET),
            /// The budget for others' messages on their way through a node.
            cache_bytes: usize = Bytes(1..=BUDGET),
            /// What may be in flight for one flow to one peer.
            window_bytes: usize = Bytes(1..=BUDGET),
            /// What may wait for the application in one subscription.
            queue_bytes: usize = Bytes(1..=BUDGET),
            /// How many members may hang off one node in one tree.
            max_fan_out: usize = Count(1..=200_000),
            /// The largest payload that this node publishes or sends.
            max_payload: usize = Bytes(64..=1024 * MIB),
            /// The longest frame that this node takes from a peer.
            max_frame: usize = Bytes(MIB + 64 * KIB..=2048 * MIB),
            /// How many subscriptions a node may have, and how many topics it may publish on.
            max_topics: usize = Count(1..=10_000_000),
            /// The longest topic that this node subscribes to or publishes on.
            max_topic_bytes: usize = Bytes(1..=TopicLimits::WIRE.bytes),
            /// The most levels in a topic that this node subscribes to or publishes on.
            max_topic_levels: usize = Count(1..=TopicLimits::WIRE.levels),
            /// How large one subscription's filter may be, counted once for each of its patterns.
            max_filter_bytes: usize = Bytes(1..=64 * MIB),
            /// How much of subscriptions' patterns and filters a node passes up one tree. Past that
            /// it asks for every message, and does the filtering itself.
            max_interest_bytes: usize = Bytes(1..=MAX_INTEREST),
            /// How many triggers, workers and responders one tree may have.
            max_named: usize = Count(1..=1_000_000),
            /// How many tasks this node may have out with one worker or responder.
            max_in_flight: usize = Count(1..=1_000_000),
            /// How many guests may hang off a member.
            max_guests: usize = Count(0..=1_000_000),
            /// How many connections a node may have, to members and guests together.
            max_connections: usize = Count(1..=1_000_000),
            /// How many incoming handshakes may be under way at once.
            max_handshakes: usize = Count(1..=1_000_000),
        }
    };
}

const SECOND: Duration = Duration::from_secs(1);
pub(super) const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const BUDGET: usize = u32::MAX as usize;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// The kind of a setting's values, and their bounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettingRange {
    /// A time.
    Time(RangeInclusive<Duration>),
    /// A size in bytes.
    Bytes(RangeInclusive<usize>),
    /// A whole number.
    Count(RangeInclusive<usize>),
}

/// One row of the list.
#[derive(Debug)]
pub struct Setting {
    /// The name of its field, its method and its key.
    pub name: &'static str,
    /// What it may be.
    pub range: SettingRange,
    get: fn(&Settings) -> SettingValue,
    put: fn(&mut Settings, SettingValue),
}

macro_rules! rows {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $kind:ident($range:expr),)*) => {
        impl Setting {
            /// Every setting.
            pub const ALL: &[Self] = &[$(Self {
                name: stringify!($name),
                range: SettingRange::$kind($range),
                get: |settings| SettingValue::$kind(settings.$name as _),
                put: |settings, value| {
                    if let SettingValue::$kind(value) = value {
                        settings.$name = value as $type;
                    }
                },
            }),*];

            /// Their names, in the same order.
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        }
    };
}

with_settings!(rows);

impl Setting {
    /// The setting of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|setting| setting.name == name)
    }

    /// Its value in `settings`.
    pub fn get(&self, settings: &Settings) -> SettingValue {
        (self.get)(settings)
    }

    /// Gives it a value that is in its range.
    pub fn put(&self, settings: &mut Settings, value: SettingValue) {
        debug_assert!(self.range.contains(value));
        (self.put)(settings, value);
    }
}
