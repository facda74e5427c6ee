//! A frame is a `postcard` header and, for payload, a body that follows it as raw bytes, so that a
//! relay passes the body on without copying or reading it.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time, bounded};
use rootcast_reliability::{
    FeedId,
    flow::DataHeader,
    link::{LinkSession, Packet},
    publisher::MessageRange,
};
use serde::{Deserialize, Serialize};

use super::control::Control;
use crate::{settings::MAX_BUNDLE, topic::TopicLimits};

/// No bundle has more sections, since each counts toward the bundle's size with at least one
/// `MessageRange`.
const MAX_SECTIONS: usize = MAX_BUNDLE / size_of::<MessageRange>();

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Header {
    Control(Packet<Control>),
    Payload(
        LinkSession,
        DataHeader,
        #[serde(deserialize_with = "bounded::list::<MAX_SECTIONS, _, _>")] Vec<TopicAlias>,
    ),
    /// Asks the receiver to forward the frame that follows to this node.
    Forward(Contact),
    /// The frame that follows is another node's.
    Forwarded {
        from: NodeId,
        /// Where the sender of this frame saw it come from.
        seen_at: SocketAddr,
        /// Where the sender of this frame listens.
        by: Option<SocketAddr>,
    },
    /// Asks whether the peer and the direct path to it work, and is answered on that path at once.
    PathProbe,
    PathProbeAck,
}

/// A topic as a frame carries it: an alias alone, or an alias with the name that it stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum TopicAlias {
    Number(u64),
    Definition(
        u64,
        #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")] Arc<str>,
    ),
}

impl TopicAlias {
    /// The approximate size of a definition in memory, besides its topic name.
    pub const OVERHEAD: usize = 64;

    /// Its approximate size in memory.
    pub fn size(&self) -> usize {
        match self {
            Self::Number(_) => size_of::<Self>(),
            Self::Definition(_, name) => Self::OVERHEAD + name.len(),
        }
    }
}

/// A frame to send: `head`, and then `body`.
#[derive(Clone, Debug)]
pub struct Transmit {
    /// The receiver. If it has no address, only an existing connection can carry the frame.
    pub to: Contact,
    /// Which queue it takes.
    pub class: TrafficClass,
    /// The feed of a payload frame. Feeds share a path in turns, and each one's frames keep their
    /// order.
    pub feed: Option<FeedId>,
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

impl Transmit {
    /// A frame of no feed, which is sent for the first time.
    pub fn new(to: Contact, class: TrafficClass, head: Vec<u8>, body: Bytes) -> Self {
        Self { to, class, feed: None, head, body, copy_of: None, is_replay: false }
    }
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
