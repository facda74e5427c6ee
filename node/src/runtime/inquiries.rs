//! This node's outstanding inquiries, and the chunks of their answers that have arrived.

use std::collections::HashMap;

use rootcast_engine::InquiryReply;
use tokio::sync::mpsc::UnboundedSender;

/// Twice the longest answer that a node writes.
const MAX_ANSWER_BYTES: usize = 4 << 20;

/// The result of an inquiry, with its tag.
pub(crate) enum InquiryResult {
    Answer(u64, Vec<u8>),
    Absent(u64),
    ShutDown,
}

#[derive(Default)]
pub(crate) struct Inquiries {
    last_tag: u64,
    /// Each inquiry sends one result, which bounds the channels.
    open: HashMap<u64, (Vec<u8>, UnboundedSender<InquiryResult>)>,
}

impl Inquiries {
    /// Returns the tag for a new inquiry.
    pub(crate) fn open(&mut self, results_to: UnboundedSender<InquiryResult>) -> u64 {
        self.last_tag += 1;
        self.open.insert(self.last_tag, (Vec::new(), results_to));
        self.last_tag
    }

    pub(crate) fn close(&mut self, tag: u64) {
        self.open.remove(&tag);
    }

    /// An answer with a chunk missing is dropped, and so is asked for again.
    pub(crate) fn handle(&mut self, tag: u64, reply: InquiryReply) {
        let Some((mut answer, results_to)) = self.open.remove(&tag) else { return };
        match reply {
            InquiryReply::Absent => drop(results_to.send(InquiryResult::Absent(tag))),
            InquiryReply::Chunk { offset, .. }
                if offset != answer.len() || offset > MAX_ANSWER_BYTES => {}
            InquiryReply::Chunk { is_last, bytes, .. } => {
                answer.extend_from_slice(&bytes);
                match is_last {
                    true => drop(results_to.send(InquiryResult::Answer(tag, answer))),
                    false => drop(self.open.insert(tag, (answer, results_to))),
                }
            }
        }
    }

    pub(crate) fn end(&mut self) {
        self.open
            .drain()
            .for_each(|(_, (_, results_to))| drop(results_to.send(InquiryResult::ShutDown)));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[test]
    fn chunks_are_joined_unless_one_is_missing() {
        let (mut inquiries, (results_to, mut results)) =
            (Inquiries::default(), unbounded_channel());
        let chunk = |offset, is_last| InquiryReply::Chunk { offset, is_last, bytes: "ab".into() };
        for last in [4, 2] {
            let tag = inquiries.open(results_to.clone());
            inquiries.handle(tag, chunk(0, false));
            inquiries.handle(tag, chunk(last, true));
        }
        assert!(
            matches!(results.try_recv(), Ok(InquiryResult::Answer(2, bytes)) if bytes == b"abab")
        );
        assert!(results.is_empty() && inquiries.open.is_empty());
    }
}
