//! One node asks another about itself, and that one's driver answers.
//!
//! An inquiry travels on links alone: straight to a member, or through one peer of the node that is
//! asked. So it leaves nothing behind in any tree, and needs no route or root to be in good health,
//! which is when it is wanted most. Nothing is kept for it here. It is lost if a link breaks, and the
//! asker asks again.

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time, bounded};
use rootcast_overlay::Key;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::{Event, frame::Control};

/// A full segment of these must fit a frame.
const PIECE_BYTES: usize = 12 << 10;
/// As many trees as the deepest topic has.
const MAX_KEYS: usize = 129;

/// A question or its answer on the way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Inquiry {
    asker: NodeId,
    subject: NodeId,
    tag: u64,
    content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Content {
    Question(#[serde(deserialize_with = "bounded::list::<MAX_KEYS, _, _>")] Vec<Key>),
    Finding(Finding),
}

/// What comes back for an inquiry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Finding {
    /// A part of the answer. Parts come in order, but any may be lost.
    Piece {
        /// How many bytes come before it.
        offset: usize,
        /// Whether the answer ends here.
        is_last: bool,
        /// What the other's driver has written.
        #[serde(deserialize_with = "bounded::bytes::<PIECE_BYTES, _, _>")]
        bytes: Bytes,
    },
    /// The node that was to pass the question on has seen the subject leave, has killed it, or never knew it.
    Absent,
}

/// What a node is asked, for [`Engine::answer`].
#[derive(Debug)]
pub struct Question {
    /// The trees that the asker wants to know the node's place in.
    pub keys: Vec<Key>,
    asker: NodeId,
    tag: u64,
    came_by: Contact,
}

impl Engine {
    /// Asks `subject` about itself, by way of `to`: itself, or a node that has a link with it. Either
    /// may be this node. What comes of it is [`Event::Found`] with the tag, or nothing.
    pub fn inquire(&mut self, now: Time, to: Contact, subject: NodeId, tag: u64, keys: Vec<Key>) {
        self.observe(now);
        let (asker, content) = (self.cx.me.id, Content::Question(keys));
        self.cx.send(to, Control::Inquiry(Inquiry { asker, subject, tag, content }.into()));
    }

    /// Answers an [`Event::Asked`].
    pub fn answer(&mut self, now: Time, question: &Question, mut answer: Bytes) {
        self.observe(now);
        let (&Question { asker, tag, came_by, .. }, subject) = (question, self.cx.me.id);
        let mut offset = 0;
        while !answer.is_empty() {
            let bytes = answer.split_to(answer.len().min(PIECE_BYTES));
            let next = offset + bytes.len();
            let piece = Finding::Piece { offset, is_last: answer.is_empty(), bytes };
            let inquiry = Inquiry { asker, subject, tag, content: Content::Finding(piece) };
            self.cx.send(came_by, Control::Inquiry(inquiry.into()));
            offset = next;
        }
    }

    pub(super) fn handle_inquiry(&mut self, from: Contact, inquiry: Box<Inquiry>) {
        let (&Inquiry { asker, subject, tag, .. }, cx) = (&*inquiry, &mut self.cx);
        match inquiry.content {
            Content::Question(keys) if subject == cx.me.id => {
                cx.events.push_back(Event::Asked(Question { keys, asker, tag, came_by: from }));
            }
            Content::Finding(finding) if asker == cx.me.id => {
                cx.events.push_back(Event::Found(tag, finding));
            }
            // Either is passed on once at most.
            Content::Question(_) if from.id == asker && cx.links.knows(subject) => {
                cx.tell(subject, Control::Inquiry(inquiry));
            }
            Content::Question(_) if from.id == asker => {
                let content = Content::Finding(Finding::Absent);
                cx.send(from, Control::Inquiry(Inquiry { asker, subject, tag, content }.into()));
            }
            Content::Finding(_) if from.id == subject && cx.links.knows(asker) => {
                cx.tell(asker, Control::Inquiry(inquiry));
            }
            Content::Question(_) | Content::Finding(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rootcast_base::Incarnation;

    use super::*;
    use crate::{Settings, Start};

    #[test]
    fn a_long_answer_comes_in_pieces_and_a_stranger_is_absent() {
        let me = Contact { id: NodeId::new(1), addr: "127.0.0.1:1".parse().ok() };
        let now = Time::ZERO;
        let mut engine = Engine::new(now, me, Incarnation(1), Settings::lan(), Start::Alone);
        let long = Bytes::from_iter((0..PIECE_BYTES * 2 + 1).map(|n| (n % 251) as u8));
        engine.inquire(now, me, me.id, 1, Vec::new());
        engine.inquire(now, me, NodeId::new(2), 2, Vec::new());

        let (mut answer, mut endings) = (Vec::new(), Vec::new());
        while let Some(event) = engine.poll_event(now) {
            match event {
                Event::Asked(question) => engine.answer(now, &question, long.clone()),
                Event::Found(tag, Finding::Piece { offset, is_last, bytes }) => {
                    assert_eq!((tag, offset), (1, answer.len()));
                    answer.extend(bytes);
                    endings.push(Some(is_last));
                }
                Event::Found(2, Finding::Absent) => endings.push(None),
                _ => {}
            }
        }
        assert_eq!(endings, [None, Some(false), Some(false), Some(true)]);
        assert!(answer == long);
    }
}
