//! The wire format. A frame is a `postcard` header and, for payload, a body that follows it as raw
//! bytes, so that a relay passes the body on without copying or reading it.
//!
//! `postcard` does not describe itself, and a frame that does not decode costs its connection. So a
//! new variant goes last, and only to a peer that is known to read it. Any other change needs a new
//! [`PROTOCOL_VERSION`].

mod describe;
#[cfg(test)]
mod limits;
#[cfg(test)]
mod recorded;

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time, bounded};
use rootcast_overlay::{Edge, Key, RingMessage, TreeMessage};
use rootcast_reliability::{
    FeedId, Revision,
    flow::{Ack, DataHeader, FeedOffer},
    link::{LinkSession, Packet},
};
use serde::{Deserialize, Serialize};

use crate::{aliases::TopicAlias, bundle::MAX_SECTIONS, engine::Inquiry, interest::ChangeChunk};

/// The version of the wire format.
pub const PROTOCOL_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Header {
    Control(Packet<Control>),
    Payload(
        LinkSession,
        DataHeader,
        #[serde(deserialize_with = "bounded::list::<MAX_SECTIONS, _, _>")] Vec<TopicAlias>,
    ),
    /// "Pass the frame that follows on to this node."
    Forward(Contact),
    /// The frame that follows is another node's.
    Forwarded {
        from: NodeId,
        /// Where the sender of this frame saw it come from.
        seen_at: SocketAddr,
        /// Where the sender of this frame listens.
        by: Option<SocketAddr>,
    },
    /// Asks whether the direct path works, and is answered on it.
    PathProbe,
    PathProbeAck,
}

/// A message that travels on the link: once and in order, or not at all once the link breaks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Control {
    Ring(RingMessage),
    /// About an edge of a key's subscribers or of its advertisers.
    Tree(Key, Side, Edge, TreeMessage),
    /// Down an advertisers' edge: what the tree wants, and a version to acknowledge.
    Notice(Key, Edge, NoticeVersion, RootInterest),
    /// Up an advertisers' edge: every publisher below has received that notice.
    NoticeAck(Key, Edge, NoticeVersion),
    /// Opens a feed: down a subscribers' edge or, with none, from a publisher to the root.
    Offer(Key, Option<Edge>, FeedOffer),
    Ack(Ack),
    /// The sender ends a feed.
    Withdraw(FeedId),
    /// The receiver of a publisher's feed is not the root, or has released a withdrawn feed.
    Decline(FeedId),
    /// A chunk of an interest change: up a subscribers' edge, or down an advertisers' edge.
    InterestChange(Key, Side, Edge, ChangeChunk),
    /// In the opposite direction: every publisher beyond this edge has received that revision. Down
    /// a subscribers' edge, it also carries the number of named subscriptions in the tree.
    Granted(Key, Side, Edge, Revision, usize),
    Inquiry(Box<Inquiry>),
}

/// Each key has two trees with one root: messages go down the first, and interest down the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Side {
    Subscribers,
    Advertisers,
}

/// What a root tells its publishers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RootInterest {
    /// No root has sent a notice.
    Unknown,
    /// The root is in grace, and knows of no subscriber yet. It confirms none meanwhile.
    Undecided,
    Nothing,
    /// Send the messages to this root: all of them, unless there is an interest list.
    Everything(Contact),
    /// The same from a root in grace, whose interest list may be incomplete.
    Provisional(Contact),
}

/// Counts the changes of root interest that one node has passed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NoticeVersion(pub u64);

/// A frame to send: `head`, and then `body`.
#[derive(Clone, Debug)]
pub struct Transmit {
    /// The receiver. If it has no address, only an existing connection can carry the frame.
    pub to: Contact,
    /// Which queue it takes.
    pub class: TrafficClass,
    /// Its first part.
    pub head: Vec<u8>,
    /// The rest, which is shared with other frames.
    pub body: Bytes,
    /// Set on a resend that is needless if the original arrives: the time when the original was
    /// sent.
    pub copy_of: Option<Time>,
    /// Whether it carries a batch that its receiver lacked and asked for.
    pub is_replay: bool,
}

/// The queue that a frame takes. Control frames must not queue behind payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrafficClass {
    /// Small and urgent.
    Control,
    /// Payload, and the probes that must stay behind it.
    Bulk,
}

/// The bytes are not a frame.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The header is malformed.
    #[error("the frame does not decode: {0}")]
    Malformed(postcard::Error),
    /// The header has an unknown variant, or a list or a text that is longer than any node sends.
    #[error(
        "the frame does not decode: it has an unknown variant, or a list or text past its limit"
    )]
    OutOfRange,
    /// A control frame has a body.
    #[error("a control frame is followed by {0} trailing bytes")]
    TrailingBytes(usize),
}

pub(crate) fn decode(frame: &Bytes) -> Result<(Header, Bytes), FrameError> {
    let explain = |error| match error {
        // `postcard` drops the message of such an error.
        postcard::Error::SerdeDeCustom => FrameError::OutOfRange,
        error => FrameError::Malformed(error),
    };
    match postcard::take_from_bytes(frame).map_err(explain)? {
        (Header::Control(_) | Header::PathProbe | Header::PathProbeAck, rest @ [_, ..]) => {
            Err(FrameError::TrailingBytes(rest.len()))
        }
        (header, rest) => Ok((header, frame.slice_ref(rest))),
    }
}

pub(crate) fn encode(value: &impl Serialize, buffer: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, buffer).expect("the wire types encode into a vector")
}
