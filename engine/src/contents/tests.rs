use rootcast_base::{Incarnation, NodeId, Time};
use rootcast_reliability::{Epoch, Revision, StreamId, publisher::Share};

use super::*;
use crate::{Delivery, Post, Scope, Topic, bundle::Bundle};

const STREAM: StreamId =
    StreamId { publisher: NodeId::new(1), incarnation: Incarnation(2), epoch: Epoch(3) };

const MESSAGES: [(&str, &[u8], &[u8]); 7] = [
    ("a/b", b"", b"one"),
    ("b", b"wrapped", b"two"),
    ("a/a/c", b"", b""),
    ("a/b", &[0; 200], &[0xff; 300]),
    ("a.", b"", &[0]),
    ("a/b", b"alone", b""),
    ("a/a/c", b"", b"last"),
];

fn topic(name: &str) -> Scope {
    Scope::Topic(Topic::new(name).unwrap())
}

fn under(prefix: &str) -> Scope {
    Scope::Under(prefix.into())
}

fn share(scope: &Scope) -> Share {
    let mut bundle = Bundle::new(Time::ZERO, false);
    for (number, (name, envelope, payload)) in (0..).zip(MESSAGES) {
        let section = bundle.find(&topic(name));
        let section = section.unwrap_or_else(|| bundle.add_section(topic(name)));
        bundle.push(section, MessageNumber(number), Post { envelope, payload, screening: None });
    }
    let mut own = bundle.seal().shares.into_iter().filter(|(key, ..)| *key == scope.key());
    let (share, second) = (own.next().unwrap().2, own.next());
    assert!(second.is_none());
    share
}

fn open(content: Content, count: u64) -> Option<Contents> {
    Contents::of(&Batch { range: Seq(0)..Seq(count), published: Time::ZERO, content })
}

/// The numbers of the messages, which must be unchanged.
fn read(contents: &Contents, scope: &Scope) -> Vec<u64> {
    let picks = contents.sections.iter().map(|slots| (slots.clone(), None));
    let mut delivery = Delivery::new(STREAM, (contents, &contents.cargo.body), scope, picks);
    let numbers = std::iter::from_fn(|| {
        let (topic, record) = (delivery.topic().cloned(), delivery.next()?);
        let message = (topic.as_ref()?.as_str(), &record.envelope[..], &record.payload[..]);
        assert_eq!(message, MESSAGES[record.id.number.0 as usize]);
        Some(record.id.number.0)
    });
    numbers.collect()
}

#[test]
fn each_tree_gets_its_messages_unchanged_and_in_the_order_published() {
    for (scope, numbers) in [
        (topic("a/b"), &[0, 3, 5][..]),
        (topic("b"), &[1]),
        (under("a/a/"), &[2, 6]),
        (under("a/"), &[0, 2, 3, 5, 6]),
        (under(""), &[0, 1, 2, 3, 4, 5, 6]),
    ] {
        let Share { cargo, count, .. } = share(&scope);
        assert_eq!(read(&open(Content::Messages(cargo), count.into()).unwrap(), &scope), numbers);
    }
}

#[test]
fn a_thinned_batch_has_any_choice_of_the_messages_at_their_positions() {
    let whole = open(Content::Messages(share(&under("")).cargo), 7).unwrap();
    for choice in 0..1 << 7 {
        let (mut picks, chosen) = (Vec::new(), (0..7).filter(|slot| choice >> slot & 1 == 1));
        chosen.clone().for_each(|slot| whole.pick(&mut picks, slot));
        let cargo = whole.thinned(&picks, vec![(Shape(9), 2)]);
        let part = open(Content::Part(Revision(1), cargo), 7).unwrap();
        let place = |slot: &Slot| (slot.seq, slot.number.0);
        let expected = Vec::from_iter(chosen.map(|slot| place(&whole.slots[slot])));
        assert_eq!(Vec::from_iter(part.slots.iter().map(place)), expected);
        let mut numbers = Vec::from_iter(expected.iter().map(|(_, number)| *number));
        numbers.sort_unstable();
        assert_eq!((read(&part, &under("")), part.misses), (numbers, vec![(Shape(9), 2)]));
    }
}

#[test]
fn a_body_that_is_cut_or_miscounted_does_not_open() {
    let cargo = share(&topic("a/b")).cargo;
    let cut = |end| Content::Messages(Cargo { body: cargo.body.slice(..end), ..cargo.clone() });
    assert!(open(cut(cargo.body.len()), 3).is_some());
    assert!((0..cargo.body.len()).all(|end| open(cut(end), 3).is_none()));
    assert!([2, 4, u64::MAX].iter().all(|count| open(cut(cargo.body.len()), *count).is_none()));
}
