//! The way to a peer by a third member, for two nodes that are both up but cannot reach each other.
//!
//! Some probes of a doomed peer also go through other members. An end that gets a hello that way
//! answers that way. Each end takes the direct path again only when a path probe on it has been
//! answered.

use rootcast_base::{Contact, Time};

use super::LinkSettings;

/// How many members the probe after `lost` losses goes through.
///
/// Nearly every doomed peer is dead, so under churn these indirect probes are pure upkeep. An
/// unwatched peer gets only one. It goes late, when the members that have doomed the peer too would
/// no longer forward it.
pub(super) fn indirect_probes(lost: u32, is_watched: bool) -> usize {
    match (lost, is_watched) {
        (1, true) => 2,
        (2 | 4 | 8, true) | (4, false) => 1,
        _ => 0,
    }
}

/// The longest pause between two path probes, in multiples of the loss time. The link to the third
/// member is checked as often, which must be within its idle timeout.
const LONGEST_PAUSE: u32 = 8;

#[derive(Debug)]
pub(super) struct Detour {
    pub via: Contact,
    since: Time,
    probed_at: Option<Time>,
}

/// The direct path is due to be tried.
#[derive(Debug)]
pub struct PathProbe {
    /// The other end.
    pub peer: Contact,
    /// The member that frames go through meanwhile.
    pub via: Contact,
    /// Whether an earlier one went unanswered.
    pub is_repeat: bool,
}

impl Detour {
    pub fn new(now: Time, via: Contact) -> Self {
        Self { via, since: now, probed_at: None }
    }

    /// Called whenever the peer is heard, so an unused link gets no path probes.
    pub fn poll(&mut self, now: Time, peer: Contact, settings: &LinkSettings) -> Option<PathProbe> {
        let unit = settings.loss_time();
        let pause = ((now - self.since) / 4).clamp(unit / 2, unit * LONGEST_PAUSE);
        self.probed_at.is_none_or(|at| at + pause <= now).then(|| PathProbe {
            peer,
            via: self.via,
            is_repeat: self.probed_at.replace(now).is_some(),
        })
    }
}
