//! What a message carries besides its payload.

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_filter::MessageFields;
use rootcast_reliability::MessageId;
use serde::{Deserialize, Serialize};

use crate::wire::encode;

/// All that filters see of a message, but for its topic, its publisher and its payload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    /// Whom it is about.
    pub subject: Option<String>,
    /// Whom it is for.
    pub target: Option<String>,
    /// As [`rootcast_filter::encode_headers`] makes them.
    pub headers: Bytes,
    /// Whether it is also tested by a filter that does not care about its topic.
    pub is_universal: bool,
    /// Whether its empty payload stands for none.
    pub has_no_body: bool,
    /// Subscriptions of the publisher with this session do not get it. Zero is no session.
    pub session: u64,
    /// Data of the library's, which the engine does not read.
    pub extra: Bytes,
}

impl Envelope {
    /// The largest encoded size.
    pub const MAX_BYTES: usize = 256 << 10;

    /// The wire form. A default envelope encodes to no bytes.
    pub fn encode(&self) -> Bytes {
        if *self == Self::default() { Bytes::new() } else { encode(self, Vec::new()).into() }
    }

    /// `None` if the bytes are malformed, or too many.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        match bytes.len() {
            0 => Some(Self::default()),
            1..=Self::MAX_BYTES => postcard::from_bytes(bytes).ok(),
            _ => None,
        }
    }

    /// The message as constraints see it.
    pub fn fields<'a>(
        &'a self,
        topic: &'a str,
        publisher: NodeId,
        payload: &'a [u8],
    ) -> MessageFields<'a> {
        let (subject, target) = (self.subject.as_deref(), self.target.as_deref());
        let body = (!self.has_no_body).then_some(payload);
        MessageFields::new(topic, publisher.bits(), subject, target, &self.headers, body)
    }
}

/// A message as it is handed to the engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutgoingMessage<'a> {
    /// An encoded [`Envelope`].
    pub envelope: &'a [u8],
    /// Its bytes.
    pub payload: &'a [u8],
    /// The results of the filters that the engine cannot run.
    pub verdicts: Option<&'a FilterVerdicts>,
}

impl<'a> From<&'a [u8]> for OutgoingMessage<'a> {
    fn from(payload: &'a [u8]) -> Self {
        Self { payload, ..Self::default() }
    }
}

impl OutgoingMessage<'_> {
    pub(crate) fn size(&self) -> usize {
        self.envelope.len() + self.payload.len()
    }
}

/// Names an [`OpaqueRule`](crate::OpaqueRule) at one node. A later rule has a higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpaqueRuleId(pub u64);

/// The results of running the opaque rules on one message.
#[derive(Clone, Debug, Default)]
pub struct FilterVerdicts {
    /// The last rule that was run. Later ones were not.
    pub latest: OpaqueRuleId,
    /// The rules that did not reject the message, in ascending order.
    pub passed: Vec<OpaqueRuleId>,
}

impl FilterVerdicts {
    pub(crate) fn rejects(&self, id: OpaqueRuleId) -> bool {
        id <= self.latest && self.passed.binary_search(&id).is_err()
    }
}

/// A message as it is delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveredMessage {
    /// Its cluster-wide id.
    pub id: MessageId,
    /// An encoded [`Envelope`].
    pub envelope: Bytes,
    /// Its bytes.
    pub payload: Bytes,
}

/// Whether a message with this encoded envelope was published through that session.
pub(crate) fn has_session(envelope: &[u8], session: u64) -> bool {
    Envelope::decode(envelope).is_some_and(|it| it.session == session)
}
