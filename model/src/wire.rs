//! The nodes' names, and what they send each other.

use std::{fmt, time::Duration};

use rootcast_base::{Age, Contact, NodeId};
use rootcast_overlay::{Edge, Key, Side, TreeMessage};
use rootcast_reliability::{
    FeedId, IncompleteCause,
    flow::{Ack, BatchPayload, DataHeader, FeedOffer},
};

pub const KEY: Key = Key::new(0);
pub const REPAIR_PACE: Duration = Duration::from_millis(250);
pub const GRACE: Duration = Duration::from_secs(3);
pub const DOOM_TO_KILL: Duration = Duration::from_secs(9);
/// For the timers that never fire in the model: retention, and the probes for lost payload.
pub const NEVER: Duration = Duration::from_secs(1_000_000);

/// A node's place in its scenario. Node 0 is the closest to the key, node 1 the next, and so on.
pub type Rank = usize;

pub fn id(rank: Rank) -> NodeId {
    NodeId::new((rank as u128 + 1) << 96)
}

pub fn rank(id: NodeId) -> Rank {
    (id.bits() >> 96) as Rank - 1
}

pub fn member(rank: Rank) -> Contact {
    Contact { id: id(rank), addr: Some(([127, 0, 0, 1], 1).into()) }
}

#[derive(Clone, Debug)]
pub enum Message {
    /// The sender has doomed the receiver, whose end of the link breaks too.
    Probe,
    /// Answers a probe, and so pardons the sender.
    Answer,
    Ping,
    Pong,
    Greet,
    Welcome(Unknowns<Age>),
    Leaving,
    Left(bool, Unknowns<Age>),
    Tree(Side, Edge, TreeMessage),
    Standby(Edge, TreeMessage),
    StandbyComplete(bool),
    Notice(Edge, u64, Notice),
    NoticeAck(Edge, u64),
    Offer(Option<Edge>, FeedOffer),
    Data(DataHeader, BatchPayload),
    Ack(Ack),
    Withdraw(FeedId),
    Decline(FeedId),
}

/// What a root tells the publisher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notice {
    #[default]
    Unknown,
    Undecided,
    Nothing,
    InDoubt(IncompleteCause),
    Wanted(Rank),
}

/// Since when a member has not known these parties to its tree.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unknowns<T> {
    pub publishers: Option<T>,
    pub subscribers: Option<T>,
    pub absent: Option<T>,
}

impl<T: Copy> Unknowns<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Unknowns<U> {
        Unknowns {
            publishers: self.publishers.map(&convert),
            subscribers: self.subscribers.map(&convert),
            absent: self.absent.map(&convert),
        }
    }
}

/// As people read it in a trace.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tree(Side::Subscribers, _, message) => write!(f, "{message}"),
            Self::Tree(Side::Advertisers, _, message) => write!(f, "advertisers' {message}"),
            Self::Standby(_, message) => write!(f, "standby {message}"),
            Self::Notice(.., notice) => write!(f, "Notice({notice:?})"),
            Self::Offer(_, offer) => write!(f, "Offer {offer}"),
            Self::Data(header, _) => write!(f, "Data {header}"),
            Self::Ack(ack) => write!(f, "Ack {ack}"),
            plain => write!(f, "{plain:?}"),
        }
    }
}
