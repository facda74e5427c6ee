//! A batch as a subscription reads it: sections of a [bundle](crate::bundle), merged into the order
//! in which their messages were published.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
    ops::Range,
};

use bytes::{Buf, Bytes};
use rootcast_base::NodeId;
use rootcast_reliability::{
    MessageId, MessageNumber, Seq, StreamId,
    stream::{Batch, Content},
};

use crate::{Scope, Selection, Topic};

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
    pattern: usize,
    /// One more than the next message's number.
    position: u64,
    /// From the length of the next payload on. It is empty when all is read.
    records: Bytes,
}

/// What is told of each section as a batch is opened.
pub(crate) struct Heading<'a> {
    pub topic: Option<&'a Topic>,
    /// It tells the section from all others of its publisher's run, and rises from bundle to bundle.
    pub number: u64,
    /// The positions that it fills in the stream.
    pub range: Range<Seq>,
    pub is_selected: bool,
}

impl Delivery {
    /// Takes what is selected of a batch, unless that is malformed or does not belong in the scope.
    pub(crate) fn open(
        stream: StreamId,
        batch: &Batch,
        selection: &Selection,
        mut see: impl FnMut(Heading<'_>),
    ) -> Option<Self> {
        let Content::Messages(body) = &batch.content else { return None };
        let (first, others) = Default::default();
        let mut delivery = Self { stream, first, others, count: 0, cost: batch.cost() };
        let (mut rest, mut start) = (&body[..], batch.range.start);
        while !rest.is_empty() {
            let (section, count) = Section::open(body, &mut rest, selection.scope())?;
            let end =
                Seq(start.0.checked_add(count as u64).filter(|end| *end <= batch.range.end.0)?);
            let (topic, range) = (section.topic.as_ref(), std::mem::replace(&mut start, end)..end);
            let pattern = topic.map_or(Some(0), |topic| selection.find(topic));
            see(Heading { topic, number: section.position, range, is_selected: pattern.is_some() });
            if let Some(pattern) = pattern {
                delivery.add(Section { pattern, ..section }, count);
            }
        }
        delivery.choose_first();
        (start == batch.range.end).then_some(delivery)
    }

    fn add(&mut self, section: Section, count: usize) {
        match self.count {
            0 => self.first = section,
            _ => self.others.push(Reverse(section)),
        }
        self.count += count;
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

    /// Which of the [selection's patterns](Selection::patterns) that topic matches.
    #[inline]
    pub fn pattern(&self) -> usize {
        self.first.pattern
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
    /// Takes a section off `rest`, which is the end of `body`, and counts its messages.
    fn open(body: &Bytes, rest: &mut &[u8], scope: &Scope) -> Option<(Self, usize)> {
        let topic = match (scope, take::<Option<&str>>(rest)?) {
            (Scope::Topic(topic), Some(name)) if topic.as_str() == name => Some(topic.clone()),
            (Scope::Under(prefix), Some(name)) if name.starts_with(&**prefix) => {
                Some(Topic::new(name).ok()?)
            }
            (Scope::Inbox(_), None) => None,
            _ => return None,
        };
        let (position, records) = (take::<u64>(rest)?, *rest);
        let mut count = 0;
        loop {
            take::<&[u8]>(rest)?;
            count += 1;
            if take::<u64>(rest)? == 0 {
                let records = body.slice_ref(&records[..records.len() - rest.len()]);
                return Some((Self { topic, pattern: 0, position, records }, count));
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
    use rootcast_reliability::{Epoch, publisher::Share};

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
        Delivery::open(STREAM, &batch, &scope.into(), |_| ())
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
