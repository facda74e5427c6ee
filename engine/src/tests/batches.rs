//! Tests that a bundle's shares parse, filter and deliver as the messages that went in.

use rootcast_base::{Incarnation, NodeId, Time};
use rootcast_filter::ConstraintShape;
use rootcast_reliability::{
    Epoch, FlowId, MessageNumber, Revision, Seq,
    flow::{Batch, BatchContent, BatchPayload},
    publisher::FlowShare,
};

use crate::{Delivery, OutgoingMessage, Scope, Topic, multicast::OpenBundle, wire::batch::*};

const FLOW: FlowId =
    FlowId { publisher: NodeId::new(1), incarnation: Incarnation(2), epoch: Epoch(3) };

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

fn share(scope: &Scope) -> FlowShare {
    let mut bundle = OpenBundle::new(Time::ZERO, false);
    for (number, (name, envelope, payload)) in (0..).zip(MESSAGES) {
        let section = bundle.find(&topic(name));
        let section = section.unwrap_or_else(|| bundle.add_section(topic(name)));
        bundle.push(
            section,
            MessageNumber(number),
            OutgoingMessage { envelope, payload, verdicts: None },
        );
    }
    let mut own = bundle.seal().shares.into_iter().filter(|(key, ..)| *key == scope.key());
    let (share, second) = (own.next().unwrap().2, own.next());
    assert!(second.is_none());
    share
}

fn open(content: BatchContent, count: u64) -> Option<ParsedBatch> {
    ParsedBatch::of(&Batch { range: Seq(0)..Seq(count), published: Time::ZERO, content })
}

/// The numbers of the messages, which must be unchanged.
fn read(contents: &ParsedBatch, scope: &Scope) -> Vec<u64> {
    let picks = contents.sections.iter().map(|slots| (slots.clone(), None));
    let mut delivery =
        Delivery::new((FLOW, Time::ZERO), (contents, &contents.payload.body), scope, picks);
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
        let FlowShare { payload, count, .. } = share(&scope);
        assert_eq!(
            read(&open(BatchContent::Messages(payload), count.into()).unwrap(), &scope),
            numbers
        );
    }
}

#[test]
fn a_filtered_batch_has_any_choice_of_the_messages_at_their_positions() {
    let whole = open(BatchContent::Messages(share(&under("")).payload), 7).unwrap();
    for choice in 0..1 << 7 {
        let (mut picks, chosen) = (Vec::new(), (0..7).filter(|slot| choice >> slot & 1 == 1));
        chosen.clone().for_each(|slot| whole.pick(&mut picks, slot));
        let payload = whole.filtered(&picks, vec![(ConstraintShape(9), 2)]);
        let filtered = open(BatchContent::Filtered(Revision(1), payload), 7).unwrap();
        let position = |slot: &MessageSlot| (slot.seq, slot.number.0);
        let expected = Vec::from_iter(chosen.map(|slot| position(&whole.slots[slot])));
        assert_eq!(Vec::from_iter(filtered.slots.iter().map(position)), expected);
        let mut numbers = Vec::from_iter(expected.iter().map(|(_, number)| *number));
        numbers.sort_unstable();
        assert_eq!(
            (read(&filtered, &under("")), filtered.misses),
            (numbers, vec![(ConstraintShape(9), 2)])
        );
    }
}

#[test]
fn a_body_that_is_cut_or_miscounted_does_not_open() {
    let payload = share(&topic("a/b")).payload;
    let cut = |end| {
        BatchContent::Messages(BatchPayload { body: payload.body.slice(..end), ..payload.clone() })
    };
    assert!(open(cut(payload.body.len()), 3).is_some());
    assert!((0..payload.body.len()).all(|end| open(cut(end), 3).is_none()));
    assert!([2, 4, u64::MAX].iter().all(|count| open(cut(payload.body.len()), *count).is_none()));
}
