//! The body of a payload frame: a run of one publisher's messages on one topic. Only the publisher
//! and the subscriber's own node look into it.
//!
//! It holds the first message's number and the topic, and then each payload after its length.

use bytes::{Buf, Bytes};
use rootcast_base::NodeId;
use rootcast_overlay::Key;
use rootcast_reliability::{
    MessageId, MessageNumber, StreamId,
    stream::{Batch, Content},
};

use crate::{Scope, Topic, frame::encode};

/// A batch is sealed before it would pass this size. Only a single large message makes a longer one.
const BATCH_BYTES: usize = 64 << 10;

/// The messages published since the engine was last polled, or the topic last changed.
#[derive(Debug)]
pub(crate) struct OpenBatch {
    pub scope: Scope,
    /// The trees that it goes to.
    pub keys: Vec<Key>,
    first: MessageNumber,
    count: u32,
    body: Vec<u8>,
}

impl OpenBatch {
    pub fn new(scope: Scope, keys: Vec<Key>, first: MessageNumber) -> Self {
        let topic = match &scope {
            Scope::Topic(topic) => Some(topic.as_str()),
            Scope::Under(_) | Scope::Inbox(_) => None,
        };
        let body = encode(&(first, topic), Vec::new());
        Self { scope, keys, first, count: 0, body }
    }

    pub fn len(&self) -> usize {
        self.body.len()
    }

    pub fn has_room_for(&self, payload: &[u8]) -> bool {
        self.body.len() + payload.len() <= BATCH_BYTES
    }

    pub fn push(&mut self, payload: &[u8]) {
        self.body = encode(&payload.len(), std::mem::take(&mut self.body));
        self.body.extend_from_slice(payload);
        self.count += 1;
    }

    pub fn seal(self) -> ((MessageNumber, u32), Bytes) {
        ((self.first, self.count), self.body.into_boxed_slice().into())
    }
}

/// Messages for one subscription. Their payloads are slices of the frame that brought them.
#[derive(Debug)]
pub struct Delivery {
    next: MessageId,
    topic: Option<Topic>,
    count: usize,
    records: Bytes,
    cost: usize,
}

impl Delivery {
    /// A delivery of nothing, which only gives its cost back when it is consumed.
    pub(crate) fn empty(stream: StreamId, batch: &Batch) -> Self {
        let StreamId { publisher, incarnation, .. } = stream;
        let next = MessageId { publisher, incarnation, number: MessageNumber(0) };
        Self { next, topic: None, count: 0, records: Bytes::new(), cost: batch.cost() }
    }

    /// Opens a batch, unless it is malformed or does not belong in the scope.
    pub(crate) fn open(stream: StreamId, batch: &Batch, scope: &Scope) -> Option<Self> {
        let Content::Messages(body) = &batch.content else { return None };
        let ((number, name), records): ((_, Option<&str>), _) =
            postcard::take_from_bytes(body).ok()?;
        let topic = match (scope, name) {
            (Scope::Topic(topic), Some(name)) if topic.as_str() == name => Some(topic.clone()),
            (Scope::Under(prefix), Some(name)) if name.starts_with(&**prefix) => {
                Some(Topic::new(name).ok()?)
            }
            (Scope::Inbox(_), None) => None,
            _ => return None,
        };
        let count = batch.count().try_into().ok()?;
        let rest = (0..count).try_fold(records, |rest, _| Some(split_record(rest)?.1))?;
        let empty = Self::empty(stream, batch);
        rest.is_empty().then(|| Self {
            next: MessageId { number, ..empty.next },
            topic,
            count,
            records: body.slice_ref(records),
            ..empty
        })
    }

    /// What to report as consumed once all of it is taken.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Who published the messages.
    pub fn publisher(&self) -> NodeId {
        self.next.publisher
    }

    /// Their topic. Direct messages have none.
    pub fn topic(&self) -> Option<&Topic> {
        self.topic.as_ref()
    }
}

/// The first payload, and what follows it.
fn split_record(records: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = postcard::take_from_bytes(records).ok()?;
    rest.split_at_checked(length)
}

impl Iterator for Delivery {
    type Item = (MessageId, Bytes);

    fn next(&mut self) -> Option<Self::Item> {
        let (payload, rest) = split_record(&self.records)?;
        let (length, skipped) = (payload.len(), self.records.len() - payload.len() - rest.len());
        self.records.advance(skipped);
        let id = self.next;
        self.next.number.0 = id.number.0.wrapping_add(1);
        self.count -= 1;
        Some((id, self.records.split_to(length)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Delivery {}

#[cfg(test)]
mod tests {
    use rootcast_base::{Incarnation, Time};
    use rootcast_reliability::{Epoch, Seq};

    use super::*;

    const STREAM: StreamId =
        StreamId { publisher: NodeId::new(1), incarnation: Incarnation(2), epoch: Epoch(3) };

    fn scope(name: &str) -> Scope {
        Scope::Topic(Topic::new(name).unwrap())
    }

    fn body() -> Bytes {
        let mut open = OpenBatch::new(scope("a/b"), vec![], MessageNumber(7));
        [&b"one"[..], b"", &[0xff; 300]].into_iter().for_each(|payload| open.push(payload));
        open.seal().1
    }

    fn open(body: Bytes, count: u64, scope: &Scope) -> Option<Delivery> {
        let content = Content::Messages(body);
        let batch = Batch { range: Seq(0)..Seq(count), published: Time::ZERO, content };
        Delivery::open(STREAM, &batch, scope)
    }

    #[test]
    fn payloads_come_out_as_they_went_in_with_their_numbers() {
        let messages = open(body(), 3, &Scope::Under("a/".into())).unwrap();
        let messages = Vec::from_iter(messages.map(|(id, bytes)| (id.number.0, bytes.to_vec())));
        assert_eq!(messages, [(7, b"one".to_vec()), (8, vec![]), (9, vec![0xff; 300])]);
    }

    #[test]
    fn a_body_that_is_cut_miscounted_or_for_another_topic_does_not_open() {
        assert!((0..body().len()).all(|end| open(body().slice(..end), 3, &scope("a/b")).is_none()));
        assert!([2, 4, u64::MAX].iter().all(|count| open(body(), *count, &scope("a/b")).is_none()));
        assert!(open(body(), 3, &scope("a/c")).is_none());
    }
}
