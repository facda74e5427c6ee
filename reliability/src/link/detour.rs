//! The way to a peer by a third member, for two nodes that are both up but cannot reach each other.
//!
//! Some probes of a doomed peer also go through other members. An end that is greeted that way answers
//! that way, and each end takes the direct path again only when it has sounded that both ways.

use rootcast_base::{Contact, Time};

use super::LinkSettings;

/// How many members the probe after `lost` losses goes through.
///
/// Nearly every doomed peer is dead, so under churn these are pure upkeep. One that nothing watched
/// gets a single try, once the members that share its doom would no longer pass that on.
pub(super) fn scouts(lost: u32, is_missed: bool) -> usize {
    match (lost, is_missed) {
        (1, true) => 2,
        (2 | 4 | 8, true) | (4, false) => 1,
        _ => 0,
    }
}

/// The longest pause between two soundings, in the times that it takes to lose a frame. The link to
/// the third member is checked as often, which must be within its idle timeout.
const LONGEST_PAUSE: u32 = 8;

#[derive(Debug)]
pub(super) struct Detour {
    pub via: Contact,
    since: Time,
    sounded_at: Option<Time>,
}

/// The direct path is due to be tried.
#[derive(Debug)]
pub struct Sounding {
    /// The other end.
    pub peer: Contact,
    /// The member that frames go through meanwhile.
    pub via: Contact,
    /// Whether an earlier one went unanswered.
    pub is_repeat: bool,
}

impl Detour {
    pub fn new(now: Time, via: Contact) -> Self {
        Self { via, since: now, sounded_at: None }
    }

    /// Asked whenever the peer is heard, so a link that is not used is not sounded.
    pub fn poll(&mut self, now: Time, peer: Contact, settings: &LinkSettings) -> Option<Sounding> {
        let unit = settings.loss_time();
        let pause = ((now - self.since) / 4).clamp(unit / 2, unit * LONGEST_PAUSE);
        self.sounded_at.is_none_or(|at| at + pause <= now).then(|| Sounding {
            peer,
            via: self.via,
            is_repeat: self.sounded_at.replace(now).is_some(),
        })
    }
}
