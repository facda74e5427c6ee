//! What one end of a link sends to the other.

use std::{fmt, net::SocketAddr};

use rootcast_base::{Age, Incarnation, bounded};
use serde::{Deserialize, Serialize};

/// Names one end's state of a link. An end that discards its state takes a higher number, which is
/// how the other end learns of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkSession(pub(super) u64);

/// A control frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packet<M> {
    pub(super) from: LinkSession,
    /// The receiver's session, as far as the sender knows.
    pub(super) to: Option<LinkSession>,
    /// Sent until the receiver has echoed `from`, and always answered.
    pub(super) hello: Option<LinkHello>,
    pub(super) ack: Option<SegmentAck>,
    pub(super) segment: Option<Segment<M>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct LinkHello {
    pub incarnation: Incarnation,
    pub addr: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct SegmentAck {
    /// All segments before this one have arrived.
    pub next: u64,
    /// The receiver's ack delay for the last of those segments. `None` if the ack is no valid
    /// round-trip sample.
    pub held: Option<Age>,
}

/// Messages that are numbered, acknowledged and resent together. With none, it is a heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Segment<M> {
    pub number: u64,
    /// The segments before this one are acknowledged or cancelled.
    pub oldest: u64,
    pub is_copy: bool,
    #[serde(deserialize_with = "bounded::list::<MESSAGES_PER_SEGMENT, _, _>")]
    #[serde(bound(deserialize = "M: Deserialize<'de>"))]
    pub messages: Vec<M>,
}

pub(super) const MESSAGES_PER_SEGMENT: usize = 64;

/// How many segments may be unacknowledged at once.
pub(super) const WINDOW: usize = 32;

/// As people read it in a transcript.
impl<M: fmt::Display> fmt::Display for Packet<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::from_iter(self.hello.map(|_| "hello".to_owned()));
        words.extend(self.ack.map(|ack| format!("ack<{}", ack.next)));
        if let Some(Segment { number, is_copy, messages, .. }) = &self.segment {
            let messages = Vec::from_iter(messages.iter().map(M::to_string)).join("; ");
            let content = if messages.is_empty() { "heartbeat" } else { &messages };
            words.push(format!("#{number}{} {content}", if *is_copy { " again" } else { "" }));
        }
        f.write_str(&if words.is_empty() { "echo".into() } else { words.join(" ") })
    }
}
