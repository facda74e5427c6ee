//! An inquiry asks another node about itself, and that node's driver answers.
//!
//! An inquiry travels only on links: straight to a member, or through one peer of the node that is
//! asked. So it leaves no state in any tree, and works while routes or roots are broken, which is
//! when it is needed most. The engine keeps no state for it. It is lost if a link breaks, and the
//! asker then asks again.

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time, bounded};
use rootcast_overlay::Key;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::{Event, frame::Control};

/// A full segment of chunks must fit in a frame.
const CHUNK_BYTES: usize = 12 << 10;
/// As many trees as the deepest topic has.
const MAX_KEYS: usize = 129;

/// An inquiry's request or reply, as it travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Inquiry {
    asker: NodeId,
    subject: NodeId,
    tag: u64,
    body: InquiryBody,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum InquiryBody {
    Request(#[serde(deserialize_with = "bounded::list::<MAX_KEYS, _, _>")] Vec<Key>),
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

/// What a node is asked, for [`Engine::answer`].
#[derive(Debug)]
pub struct InquiryRequest {
    /// The trees in which the asker wants to know the node's position.
    pub keys: Vec<Key>,
    asker: NodeId,
    tag: u64,
    came_by: Contact,
}

impl Engine {
    /// Asks `subject` about itself. `to` is the subject, or a node that has a link with it. Either
    /// may be this node. The result is [`Event::InquiryReplied`] with the tag, or nothing.
    pub fn inquire(&mut self, now: Time, to: Contact, subject: NodeId, tag: u64, keys: Vec<Key>) {
        self.observe(now);
        let (asker, body) = (self.cx.me.id, InquiryBody::Request(keys));
        self.cx.send(to, Control::Inquiry(Inquiry { asker, subject, tag, body }.into()));
    }

    /// Answers an [`Event::InquiryReceived`].
    pub fn answer(&mut self, now: Time, request: &InquiryRequest, mut answer: Bytes) {
        self.observe(now);
        let (&InquiryRequest { asker, tag, came_by, .. }, subject) = (request, self.cx.me.id);
        let mut offset = 0;
        while !answer.is_empty() {
            let bytes = answer.split_to(answer.len().min(CHUNK_BYTES));
            let next = offset + bytes.len();
            let chunk = InquiryReply::Chunk { offset, is_last: answer.is_empty(), bytes };
            let inquiry = Inquiry { asker, subject, tag, body: InquiryBody::Reply(chunk) };
            self.cx.send(came_by, Control::Inquiry(inquiry.into()));
            offset = next;
        }
    }

    pub(super) fn handle_inquiry(&mut self, from: Contact, inquiry: Box<Inquiry>) {
        let (&Inquiry { asker, subject, tag, .. }, cx) = (&*inquiry, &mut self.cx);
        match inquiry.body {
            InquiryBody::Request(keys) if subject == cx.me.id => {
                cx.events.push_back(Event::InquiryReceived(InquiryRequest {
                    keys,
                    asker,
                    tag,
                    came_by: from,
                }));
            }
            InquiryBody::Reply(reply) if asker == cx.me.id => {
                cx.events.push_back(Event::InquiryReplied(tag, reply));
            }
            // A request or a reply is forwarded once at most.
            InquiryBody::Request(_) if from.id == asker && cx.links.knows(subject) => {
                cx.tell(subject, Control::Inquiry(inquiry));
            }
            InquiryBody::Request(_) if from.id == asker => {
                let body = InquiryBody::Reply(InquiryReply::Absent);
                cx.send(from, Control::Inquiry(Inquiry { asker, subject, tag, body }.into()));
            }
            InquiryBody::Reply(_) if from.id == subject && cx.links.knows(asker) => {
                cx.tell(asker, Control::Inquiry(inquiry));
            }
            InquiryBody::Request(_) | InquiryBody::Reply(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rootcast_base::Incarnation;

    use super::*;
    use crate::{Settings, StartMode};

    #[test]
    fn a_long_answer_comes_in_chunks_and_an_unknown_node_is_absent() {
        let me = Contact { id: NodeId::new(1), addr: "127.0.0.1:1".parse().ok() };
        let now = Time::ZERO;
        let mut engine = Engine::new(now, me, Incarnation(1), Settings::lan(), StartMode::Alone);
        let long = Bytes::from_iter((0..CHUNK_BYTES * 2 + 1).map(|n| (n % 251) as u8));
        engine.inquire(now, me, me.id, 1, Vec::new());
        engine.inquire(now, me, NodeId::new(2), 2, Vec::new());

        let (mut answer, mut endings) = (Vec::new(), Vec::new());
        while let Some(event) = engine.poll_event(now) {
            match event {
                Event::InquiryReceived(request) => engine.answer(now, &request, long.clone()),
                Event::InquiryReplied(tag, InquiryReply::Chunk { offset, is_last, bytes }) => {
                    assert_eq!((tag, offset), (1, answer.len()));
                    answer.extend(bytes);
                    endings.push(Some(is_last));
                }
                Event::InquiryReplied(2, InquiryReply::Absent) => endings.push(None),
                _ => {}
            }
        }
        assert_eq!(endings, [None, Some(false), Some(false), Some(true)]);
        assert!(answer == long);
    }
}
