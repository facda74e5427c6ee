//! A frame in flight, and where its link's header ends and its messages begin.

use rootcast_reliability::link::Packet;

use crate::world::FuzzNode;

#[derive(Clone)]
pub struct FuzzFrame {
    pub from: FuzzNode,
    pub to: FuzzNode,
    pub bytes: Vec<u8>,
    /// Where its messages begin, if it has any. The byte before counts them.
    pub content: Option<usize>,
}

/// Encoded messages.
pub struct EncodedMessages {
    count: u8,
    pub bytes: Vec<u8>,
}

/// The first byte of a link's packet that goes directly.
const CONTROL: u8 = 0;

/// For the [`content`](FuzzFrame::content) of a frame as an engine has made it. Read as a packet of
/// messages that take no bytes, it leaves the real ones over.
pub fn find_content(bytes: &[u8]) -> Option<usize> {
    let packet = bytes.strip_prefix(&[CONTROL])?;
    let (_, rest) = postcard::take_from_bytes::<Packet<()>>(packet).expect("it is a packet");
    (!rest.is_empty()).then(|| bytes.len() - rest.len())
}

impl FuzzFrame {
    pub fn messages(&self) -> Option<EncodedMessages> {
        self.content
            .map(|at| EncodedMessages { count: self.bytes[at - 1], bytes: self.bytes[at..].into() })
    }

    pub fn append(&mut self, messages: EncodedMessages) {
        if let Some(at) = self.content {
            self.bytes[at - 1] = self.bytes[at - 1].saturating_add(messages.count);
            self.bytes.extend(messages.bytes);
        }
    }
}
