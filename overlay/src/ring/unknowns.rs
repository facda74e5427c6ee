//! What a member does not know of a tree, because it became the root without a full handover.

use rootcast_base::Time;
use serde::{Deserialize, Serialize};

use super::RingContext;
use crate::OverlaySettings;

/// Each field is the time since which something is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unknowns<T> {
    /// The publishers. They attach within the grace.
    pub(super) publishers: Option<T>,
    /// The subscribers. Those that are in reach attach within the grace.
    pub(super) subscribers: Option<T>,
    /// The subscribers that are out of reach. They count as alive until they would be killed.
    pub(super) absent: Option<T>,
    /// The publishers that had departed by then. Those are never learnt.
    pub(super) departures: Option<T>,
    /// Whether the former root is alive in another ring. Only its return can tell.
    pub(super) other_root: Option<T>,
}

impl<T> Default for Unknowns<T> {
    fn default() -> Self {
        Self {
            publishers: None,
            subscribers: None,
            absent: None,
            departures: None,
            other_root: None,
        }
    }
}

impl<T: Copy> Unknowns<T> {
    /// Everything, as after the crash of a root that had no standby.
    pub(super) fn all(since: T) -> Self {
        let [absent, departures, other_root] = [Some(since); 3];
        Self { absent, departures, other_root, ..Self::of_live_nodes(since) }
    }

    /// Only which publishers have departed.
    pub(super) fn of_departures(before: T) -> Self {
        Self { departures: Some(before), ..Self::default() }
    }

    /// What stays unknown of a root that has left in good order, and has passed its records on.
    pub(super) fn after_leave(self) -> Self {
        Self { departures: None, other_root: None, ..self }
    }

    /// Who is attached to another root that is alive, and will hand its tree over.
    pub(super) fn of_live_nodes(since: T) -> Self {
        Self { publishers: Some(since), subscribers: Some(since), ..Self::default() }
    }

    pub(super) fn map<U>(self, convert: impl Fn(T) -> U) -> Unknowns<U> {
        Unknowns {
            publishers: self.publishers.map(&convert),
            subscribers: self.subscribers.map(&convert),
            absent: self.absent.map(&convert),
            departures: self.departures.map(&convert),
            other_root: self.other_root.map(&convert),
        }
    }
}

impl Unknowns<Time> {
    /// What is unknown in either.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            publishers: self.publishers.max(other.publishers),
            subscribers: self.subscribers.max(other.subscribers),
            absent: self.absent.max(other.absent),
            departures: self.departures.max(other.departures),
            other_root: self.other_root.max(other.other_root),
        }
    }

    pub(super) fn latest(self) -> Option<Time> {
        self.publishers.max(self.subscribers).max(self.absent).max(self.departures)
    }

    /// Leaves out what has become known by now.
    pub(super) fn current(self, cx: &RingContext<'_>) -> Self {
        let OverlaySettings { grace, doom_to_kill, retention_age, .. } = *cx.settings;
        let within = |since: Option<Time>, span| since.filter(|since| cx.now < *since + span);
        Self {
            publishers: within(self.publishers, grace),
            subscribers: within(self.subscribers, grace),
            absent: within(self.absent, doom_to_kill),
            // A subscription that was absent for the retention age gets a gap in any case.
            departures: within(self.departures, retention_age + doom_to_kill * 2),
            other_root: self.other_root,
        }
    }

    pub(super) fn doubts(self, cx: &RingContext<'_>) -> RootDoubts {
        let (current, grace) = (self.current(cx), cx.settings.grace);
        RootDoubts {
            publishers_until: current.publishers.map(|since| since + grace),
            subscribers_until: current.subscribers.map(|since| since + grace),
            absent_until: current.absent.map(|since| since + cx.settings.doom_to_kill),
            lone_until: None,
            departures_lost_at: current.departures,
        }
    }
}

/// How long a root must allow for what it does not know of its tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RootDoubts {
    /// Until then publishers may be on their way to it, so it confirms no subscription.
    pub publishers_until: Option<Time>,
    /// Until then subscribers may be on their way to it, so it raises no floor.
    pub subscribers_until: Option<Time>,
    /// Until then a subscriber that it never knew may count as alive.
    pub absent_until: Option<Time>,
    /// Until then the rest of the cluster may be running without it.
    pub lone_until: Option<Time>,
    /// It may not know of publishers that departed before this time.
    pub departures_lost_at: Option<Time>,
}

impl RootDoubts {
    /// When the next of them ends.
    pub fn deadline(self) -> Option<Time> {
        let Self { publishers_until, subscribers_until, absent_until, lone_until, .. } = self;
        rootcast_base::earliest([publishers_until, subscribers_until, absent_until, lone_until])
    }
}
