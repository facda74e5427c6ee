//! A message as a store is sent it.

use rootcast_reliability::MessageNumber;
use serde::{Serialize, Serializer};

use crate::{message::OutgoingMessage, topic::Topic};

/// Its encoding is that of `AppendedMessage` in `rootcast-store-client`, so a batch goes out as it
/// was queued.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub number: MessageNumber,
    pub topic: &'a Topic,
    pub key: Option<&'a str>,
    pub message: OutgoingMessage<'a>,
}

/// serde would take a slice byte by byte.
struct Raw<'a>(&'a [u8]);

impl Serialize for Raw<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0)
    }
}

impl Record<'_> {
    /// The most that its number and its lengths take.
    const FRAMING: usize = 24;

    /// The most that it takes when it is written.
    pub fn size(&self) -> usize {
        let texts = self.topic.as_str().len() + self.key.map_or(0, str::len);
        Self::FRAMING + texts + self.message.size()
    }

    pub fn write(&self, to: &mut Vec<u8>) {
        let (envelope, payload) = (Raw(self.message.envelope), Raw(self.message.payload));
        let fields = (self.number.0, self.topic.as_str(), self.key, envelope, payload);
        *to = crate::wire::encode(&fields, std::mem::take(to));
    }
}
