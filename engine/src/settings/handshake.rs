//! What must fit between the settings of two nodes. All else may differ.
//!
//! Each rule sets what one node tolerates against what the other does. So a running cluster changes
//! in two passes: first every node tolerates more, and then each does more.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    SettingValue::{Bytes, Time},
    Settings, grace_for,
};

/// What a node tells a peer of its settings. It is part of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandshakeSettings {
    grace: Duration,
    doom_time: Duration,
    max_frame: u64,
    longest_frame: u64,
    idle_timeout: Duration,
    heartbeat: Duration,
    loss_time: Duration,
    /// Acks are delayed by a fraction of this.
    min_resend_timeout: Duration,
}

/// Why two nodes cannot work together, as the one that checked says it: both values, and the
/// setting to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the settings do not fit: {0}")]
pub struct SettingsMismatch(String);

impl Settings {
    /// What peers need to know of these.
    pub fn for_handshake(&self) -> HandshakeSettings {
        HandshakeSettings {
            grace: self.grace,
            doom_time: self.doom_time(),
            max_frame: self.max_frame as u64,
            longest_frame: self.longest_frame() as u64,
            idle_timeout: self.idle_timeout,
            heartbeat: self.heartbeat,
            loss_time: self.loss_time(),
            min_resend_timeout: self.min_resend_timeout,
        }
    }
}

impl HandshakeSettings {
    /// Whether this node can work with a peer. The peer comes to the same verdict.
    pub fn check(&self, theirs: &Self) -> Result<(), SettingsMismatch> {
        let conflict = self.conflict(theirs, ["this node", "the peer"]);
        let conflict = conflict.or_else(|| theirs.conflict(self, ["the peer", "this node"]));
        conflict.map_or(Ok(()), |reason| Err(SettingsMismatch(reason)))
    }

    /// Why the other's settings do not fit these, if they do not. Either may have come from the
    /// network.
    fn conflict(&self, other: &Self, [one, another]: [&str; 2]) -> Option<String> {
        let size = |bytes: u64| Bytes(bytes.try_into().unwrap_or(usize::MAX));
        let (name, value, least, because) = if self.grace < grace_for(other.doom_time) {
            let because = format!("takes {} to doom a silent node", Time(other.doom_time));
            ("`grace`", Time(self.grace), Time(grace_for(other.doom_time)), because)
        } else if self.max_frame < other.longest_frame {
            let longest = size(other.longest_frame);
            let because = format!("sends frames of up to {longest} (see its `max_payload`)");
            ("`max_frame`", size(self.max_frame), longest, because)
        } else if self.idle_timeout < other.heartbeat {
            let because = format!("has a `heartbeat` of {}", Time(other.heartbeat));
            ("`idle_timeout`", Time(self.idle_timeout), Time(other.heartbeat), because)
        } else if self.loss_time < other.min_resend_timeout {
            let least = Time(other.min_resend_timeout);
            let because = format!("delays its acks by a `min_resend_timeout` of {least}");
            ("`max_resend_timeout` x `max_tries`", Time(self.loss_time), least, because)
        } else {
            return None;
        };
        Some(format!(
            "{name} is {value} on {one}, and {another} {because}; raise it to at least {least} \
             on {one}, or give both the same settings"
        ))
    }
}
