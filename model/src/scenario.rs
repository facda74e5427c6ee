//! What one run of the checker is given.

use crate::wire::Rank;

#[derive(Clone, Copy, Debug, Default)]
pub struct Scenario {
    /// By rank. The first member is the root, and the second its heir.
    pub nodes: &'static [Role],
    pub publisher: Rank,
    /// Whether a parent takes only one member as a child, and pushes the others down.
    pub is_chain: bool,
    /// These happen in order before the search begins, and each is given time to take effect.
    pub setup: &'static [Event],
    /// Each of these happens at most once, at any moment and in any order.
    pub events: &'static [Event],
    /// With `None`, packets are delivered and peers doomed in every order. Otherwise they are in one
    /// fixed order, from which this many can each be delayed for any length of time.
    pub max_delays: Option<u8>,
    /// Whether every receipt must be complete, with the exact count.
    pub spoils_no_receipt: bool,
    /// What the search must come across.
    pub reaches: &'static [Witness],
    pub planted: Option<PlantedFault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It routes to the closest member.
    Member,
    /// It routes through this member while it can.
    MemberVia(Rank),
    /// This member is its host while it can be.
    GuestOf(Rank),
    /// A member that starts at its `Event::Join`. There is one at most.
    Joiner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Publish,
    Subscribe(Rank),
    Join(Rank),
    Leave(Rank),
    Crash(Rank),
    /// The node stops running, and may resume at any later moment.
    Pause(Rank),
    /// The node runs, but no packet passes. The cut may heal at any later moment.
    Cut(Rank),
    /// The first node dooms the second, rightly or not.
    Doom(Rank, Rank),
    /// The first node suspects the second, rightly or not.
    Suspect(Rank, Rank),
}

/// A state which shows that a scenario tests what it is meant to.
#[derive(Clone, Copy, Debug)]
pub enum Witness {
    /// The last message is complete.
    Complete,
    Incomplete,
    NoSubscribers,
    Hold,
    Absent,
    Inherited,
    TwoRoots,
    Recount,
    /// The root is not the one that the search began with.
    NewRoot,
}

/// A mistake in the code that connects the real state machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedFault {
    HoldForgottenAtGrace,
    HeirTakesOverWithoutCopy,
    ConfirmedBeforeHeirHasCopy,
    ConfirmedBeforeParentHasCopy,
    RejoinedCountsUnderAnyRoot,
    OrphansNotAskedToRelease,
    AckCountedTwice,
    RecountNeverBegun,
    LostFlowForgotten,
    NewChildNotOffered,
}
