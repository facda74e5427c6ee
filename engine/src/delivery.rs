//! A batch as a subscription reads it: sections of a [bundle](crate::bundle), merged into the order
//! in which their messages were published.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
};

use bytes::{Buf, Bytes};
use rootcast_base::NodeId;
use rootcast_reliability::{
    MessageId, MessageNumber, StreamId,
    stream::{Batch, Content},
};

use crate::{Scope, Topic};

/// Messages for one subscription. Their payloads are slices of the frame that brought them.
#[derive(Debug)]
pub struct Delivery {
    stream: StreamId,
    /// The section of the next message.
    first: Section,
    others: BinaryHeap<Reverse<Section>>,
    count: usize,
    cost: usize,
}

/// What is unread of a section. Sections are ordered by their next messages.
#[derive(Debug, Default)]
struct Section {
    topic: Option<Topic>,
    /// One more than the next message's number.
    position: u64,
    /// From the length of the next payload on. It is empty when all is read.
    records: Bytes,
}

impl Delivery {
    /// A delivery of nothing, which only gives its cost back when it is consumed.
    pub(crate) fn empty(stream: StreamId, batch: &Batch) -> Self {
        let (first, others) = Default::default();
        Self { stream, first, others, count: 0, cost: batch.cost() }
    }

    /// Opens a batch, unless it is malformed or does not belong in the scope.
    pub(crate) fn open(stream: StreamId, batch: &Batch, scope: &Scope) -> Option<Self> {
        let Content::Messages(body) = &batch.content else { return None };
        let (mut delivery, mut rest) = (Self::empty(stream, batch), &body[..]);
        delivery.first = Section::open(body, &mut rest, scope, &mut delivery.count)?;
        while !rest.is_empty() {
            let section = Section::open(body, &mut rest, scope, &mut delivery.count)?;
            delivery.others.push(Reverse(section));
        }
        delivery.choose_first();
        (delivery.count as u64 == batch.count()).then_some(delivery)
    }

    fn choose_first(&mut self) {
        if let Some(mut other) = self.others.peek_mut().filter(|other| other.0 < self.first) {
            std::mem::swap(&mut other.0, &mut self.first);
        }
    }

    /// Whether it holds more than one topic.
    pub(crate) fn is_mixed(&self) -> bool {
        !self.others.is_empty()
    }

    /// What to report as consumed once all of it is taken.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Who published the messages.
    pub fn publisher(&self) -> NodeId {
        self.stream.publisher
    }

    /// The topic of the next message. Direct messages have none.
    #[inline]
    pub fn topic(&self) -> Option<&Topic> {
        self.first.topic.as_ref()
    }
}

impl Iterator for Delivery {
    type Item = (MessageId, Bytes);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (number, payload) = self.first.next()?;
        self.choose_first();
        self.count -= 1;
        let StreamId { publisher, incarnation, .. } = self.stream;
        Some((MessageId { publisher, incarnation, number }, payload))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Delivery {}

/// Takes a value off the front of `bytes`.
#[inline]
fn take<'a, T: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

impl Section {
    /// Takes a section off `rest`, which is the end of `body`, and adds its messages to `count`.
    fn open(body: &Bytes, rest: &mut &[u8], scope: &Scope, count: &mut usize) -> Option<Self> {
        let topic = match (scope, take::<Option<&str>>(rest)?) {
            (Scope::Topic(topic), Some(name)) if topic.as_str() == name => Some(topic.clone()),
            (Scope::Under(prefix), Some(name)) if name.starts_with(&**prefix) => {
                Some(Topic::new(name).ok()?)
            }
            (Scope::Inbox(_), None) => None,
            _ => return None,
        };
        let (position, records) = (take::<u64>(rest)?, *rest);
        loop {
            take::<&[u8]>(rest)?;
            *count += 1;
            if take::<u64>(rest)? == 0 {
                let records = body.slice_ref(&records[..records.len() - rest.len()]);
                return Some(Self { topic, position, records });
            }
        }
    }

    #[inline]
    fn next(&mut self) -> Option<(MessageNumber, Bytes)> {
        let mut rest = &self.records[..];
        let payload = self.records.slice_ref(take(&mut rest)?);
        let number = MessageNumber(self.position.wrapping_sub(1));
        self.position = self.position.wrapping_add(take(&mut rest)?);
        self.records.advance(self.records.len() - rest.len());
        Some((number, payload))
    }
}

impl Ord for Section {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |section: &Self| (section.records.is_empty(), section.position);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Section {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Section {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Section {}

#[cfg(test)]
mod tests {
    use rootcast_base::{Incarnation, Time};
    use rootcast_reliability::{Epoch, Seq, publisher::Share};

    use super::*;
    use crate::bundle::Bundle;

    const STREAM: StreamId =
        StreamId { publisher: NodeId::new(1), incarnation: Incarnation(2), epoch: Epoch(3) };

    const MESSAGES: [(&str, &[u8]); 7] = [
        ("a/b", b"one"),
        ("b", b"two"),
        ("a/a/c", b""),
        ("a/b", &[0xff; 300]),
        ("a.", &[0]),
        ("a/b", b""),
        ("a/a/c", b"last"),
    ];

    fn topic(name: &str) -> Scope {
        Scope::Topic(Topic::new(name).unwrap())
    }

    fn share(scope: &Scope) -> Share {
        let mut bundle = Bundle::new(Time::ZERO);
        for (number, (name, payload)) in (0..).zip(MESSAGES) {
            let section = bundle.find(&topic(name));
            let section = section.unwrap_or_else(|| bundle.add_section(topic(name)));
            bundle.push(section, MessageNumber(number), payload);
        }
        let mut own = bundle.seal().shares.into_iter().filter(|(key, ..)| *key == scope.key());
        let (share, second) = (own.next().unwrap().2, own.next());
        assert!(second.is_none());
        share
    }

    fn open(body: Bytes, count: u64, scope: &Scope) -> Option<Delivery> {
        let content = Content::Messages(body);
        let batch = Batch { range: Seq(0)..Seq(count), published: Time::ZERO, content };
        Delivery::open(STREAM, &batch, scope)
    }

    #[test]
    fn each_tree_gets_its_messages_unchanged_and_in_the_order_published() {
        let under = |prefix: &str| Scope::Under(prefix.into());
        for (scope, numbers) in [
            (topic("a/b"), &[0, 3, 5][..]),
            (topic("b"), &[1]),
            (under("a/a/"), &[2, 6]),
            (under("a/"), &[0, 2, 3, 5, 6]),
            (under(""), &[0, 1, 2, 3, 4, 5, 6]),
        ] {
            let Share { body, count, .. } = share(&scope);
            let mut delivery = open(body, count.into(), &scope).unwrap();
            for number in numbers {
                let topic = delivery.topic().unwrap().clone();
                let (id, payload) = delivery.next().unwrap();
                assert_eq!(id.number.0, *number);
                assert_eq!((topic.as_str(), &payload[..]), MESSAGES[*number as usize]);
            }
            assert_eq!((delivery.len(), delivery.next()), (0, None));
        }
    }

    #[test]
    fn a_body_that_is_cut_miscounted_or_for_another_topic_does_not_open() {
        let (scope, body) = (topic("a/b"), share(&topic("a/b")).body);
        assert!(open(body.clone(), 3, &scope).is_some());
        assert!((0..body.len()).all(|end| open(body.slice(..end), 3, &scope).is_none()));
        assert!([2, 4, u64::MAX].iter().all(|count| open(body.clone(), *count, &scope).is_none()));
        assert!(open(body, 3, &topic("a/c")).is_none());
    }
}
