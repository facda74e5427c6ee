//! The questions that this node has out, and the pieces of their answers so far.

use std::collections::HashMap;

use rootcast_engine::Finding;
use tokio::sync::mpsc::UnboundedSender;

/// Twice the longest that a node writes.
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// What has come of the question with a tag.
pub(super) enum Outcome {
    Answer(u64, Vec<u8>),
    Absent(u64),
    ShutDown,
}

#[derive(Default)]
pub(crate) struct Inquiries {
    last_tag: u64,
    /// Each sends once, which bounds the channels.
    open: HashMap<u64, (Vec<u8>, UnboundedSender<Outcome>)>,
}

impl Inquiries {
    /// Returns the tag for a new question.
    pub(super) fn open(&mut self, asker: UnboundedSender<Outcome>) -> u64 {
        self.last_tag += 1;
        self.open.insert(self.last_tag, (Vec::new(), asker));
        self.last_tag
    }

    pub(super) fn close(&mut self, tag: u64) {
        self.open.remove(&tag);
    }

    /// An answer with a piece missing is dropped, and so is asked for again.
    pub(crate) fn handle(&mut self, tag: u64, finding: Finding) {
        let Some((mut answer, asker)) = self.open.remove(&tag) else { return };
        match finding {
            Finding::Absent => drop(asker.send(Outcome::Absent(tag))),
            Finding::Piece { offset, .. }
                if offset != answer.len() || offset > MAX_ANSWER_BYTES => {}
            Finding::Piece { is_last, bytes, .. } => {
                answer.extend_from_slice(&bytes);
                match is_last {
                    true => drop(asker.send(Outcome::Answer(tag, answer))),
                    false => drop(self.open.insert(tag, (answer, asker))),
                }
            }
        }
    }

    pub(crate) fn end(&mut self) {
        self.open.drain().for_each(|(_, (_, asker))| drop(asker.send(Outcome::ShutDown)));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[test]
    fn pieces_are_joined_unless_one_is_missing() {
        let (mut inquiries, (asker, mut outcomes)) = (Inquiries::default(), unbounded_channel());
        let piece = |offset, is_last| Finding::Piece { offset, is_last, bytes: "ab".into() };
        for last in [4, 2] {
            let tag = inquiries.open(asker.clone());
            inquiries.handle(tag, piece(0, false));
            inquiries.handle(tag, piece(last, true));
        }
        assert!(matches!(outcomes.try_recv(), Ok(Outcome::Answer(2, bytes)) if bytes == b"abab"));
        assert!(outcomes.is_empty() && inquiries.open.is_empty());
    }
}
