//! The control messages, which travel on links.

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, bounded};
use rootcast_overlay::{Edge, Key, RingMessage, Side, TreeMessage};
use rootcast_reliability::{
    FeedId, IncompleteCause, Revision,
    flow::{Ack, FeedOffer},
};
use serde::{Deserialize, Serialize};

use super::departure::DepartureMessage;

/// Longer data is sent in chunks of this size. A full packet of them fits any node's `max_frame`.
pub(crate) const CHUNK_BYTES: usize = 12 << 10;
/// The longest question of an inquiry. It has room for the longest topic, and a full packet of them
/// fits any node's `max_frame` too.
pub const MAX_QUESTION_BYTES: usize = (16 << 10) + 256;

/// A message that travels on the link: once and in order, or not at all once the link breaks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Control {
    Ring(RingMessage),
    /// About an edge of a key's subscribers or of its advertisers.
    Tree(Key, Side, Edge, TreeMessage),
    /// Down an advertisers' edge: what the tree wants, and a version to acknowledge.
    Notice(Key, Edge, NoticeVersion, Notice),
    /// Up an advertisers' edge: every publisher below has received that notice.
    NoticeAck(Key, Edge, NoticeVersion),
    /// Opens a feed: down a subscribers' edge or, with none, from a publisher to the root.
    Offer(Key, Option<Edge>, FeedOffer),
    Ack(Ack),
    /// The sender ends a feed.
    Withdraw(FeedId),
    /// The receiver of a publisher's feed is not the root.
    Decline(FeedId),
    /// A chunk of an interest change: up a subscribers' edge, or down an advertisers' edge.
    InterestChange(Key, Side, Edge, ChangeChunk),
    /// In the opposite direction: every publisher beyond this edge has received that revision. Down
    /// a subscribers' edge, it also carries the number of named subscriptions in the tree.
    Granted(Key, Side, Edge, Revision, usize),
    Inquiry(Box<Inquiry>),
    /// Some queue groups, for the sender's parent or successor to take over. The revision names
    /// this handover.
    Groups(Key, Revision, EncodedGroups),
    /// The answer to each: they have been taken over.
    GroupsAck(Key, Revision),
    /// From a root to its heir, about the standby copy of a subscribers' tree.
    Standby(Key, Edge, TreeMessage),
    /// From a root to its heir: more of a tree's queue groups or, with none, that it is to forget them.
    StandbyGroups(Key, Option<EncodedGroups>),
    /// Whether the receiver has a copy of every tree of the sender's that it is the heir of. If so,
    /// it names the heir of the other trees, and holds only while that one is there.
    StandbyComplete(Option<NodeId>),
    Departures(Key, Box<DepartureMessage>),
}

/// What a root tells its publishers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// No root has sent a notice.
    #[default]
    Unknown,
    /// The root is in grace, and knows of no subscriber yet. It confirms none meanwhile.
    Undecided,
    /// The tree has no subscriber.
    Nothing,
    /// Send the messages to this root: all of them, unless there is an interest list.
    Wanted(Contact),
    /// The same from a root in grace, whose interest list may be incomplete.
    Provisional(Contact),
    /// The root knows of no subscriber, but there may be some.
    InDoubt(IncompleteCause),
}

/// Counts the changes of notice that one node has passed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NoticeVersion(pub u64);

/// A part of an encoded change to an interest list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChangeChunk {
    #[serde(deserialize_with = "bounded::bytes::<CHUNK_BYTES, _, _>")]
    pub bytes: Bytes,
    pub is_last: bool,
}

/// A part of a snapshot of a tree's queue groups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EncodedGroups(
    #[serde(deserialize_with = "bounded::bytes::<CHUNK_BYTES, _, _>")] pub Bytes,
);

/// An inquiry's request or reply, as it travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Inquiry {
    pub asker: NodeId,
    pub subject: NodeId,
    pub tag: u64,
    pub body: InquiryBody,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum InquiryBody {
    Request(#[serde(deserialize_with = "bounded::bytes::<MAX_QUESTION_BYTES, _, _>")] Bytes),
    Reply(InquiryReply),
}

/// What comes back for an inquiry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum InquiryReply {
    /// A chunk of the answer. Chunks come in order, but any may be lost.
    Chunk {
        /// How many bytes come before it.
        offset: usize,
        /// Whether the answer ends here.
        is_last: bool,
        /// What the other node's driver has written.
        #[serde(deserialize_with = "bounded::bytes::<CHUNK_BYTES, _, _>")]
        bytes: Bytes,
    },
    /// The node that was to forward the request has seen the subject leave, has killed it, or never
    /// knew it.
    Absent,
}
