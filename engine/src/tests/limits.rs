//! Tests that each list and text from a peer is read up to its limit, and refused past it.

use rootcast_base::{Contact, NodeId};
use rootcast_overlay::RingMessage;
use rootcast_reliability::flow::{Ack, FeedOffer};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Envelope, Rule,
    interest::{InterestChange, InterestEntry},
    services::ServiceMessage,
    wire::*,
};

/// Checks the `T` that is `before`, a list of copies of `item`, and `after`.
#[track_caller]
fn has_limit<T: DeserializeOwned>(limit: usize, before: &[u8], item: &[u8], after: &[u8]) {
    let read = |count: usize| {
        let bytes = [before, &encode(&count, Vec::new()), &item.repeat(count), after].concat();
        postcard::take_from_bytes::<T>(&bytes).map(|(_, rest)| rest.len())
    };
    assert_eq!([read(limit), read(limit + 1)], [Ok(0), Err(postcard::Error::SerdeDeCustom)]);
}

fn bytes(value: impl Serialize) -> Vec<u8> {
    encode(&value, Vec::new())
}

#[test]
fn a_frame_has_limits_on_its_messages_and_topic_aliases() {
    let (control, payload) = ([0, 0, 0, 0, 0, 1, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    has_limit::<Header>(64, &control, &bytes(Control::Ring(RingMessage::ReleaseHost)), &[]);
    has_limit::<Header>(1 << 19, &payload, &bytes(TopicAlias::Number(1)), &[]);
    has_limit::<TopicAlias>(16 << 10, &[1, 0], b"a", &[]);
}

#[test]
fn ring_messages_have_limits() {
    let member = bytes(Contact { id: NodeId::new(1), addr: None });
    let variant = |message: RingMessage| bytes(message)[0];
    for list in [
        RingMessage::Leaves,
        RingMessage::TableReply,
        RingMessage::FallbackPeers,
        RingMessage::HostFull,
    ] {
        has_limit::<RingMessage>(256, &[variant(list(Vec::new()))], &member, &[]);
    }
    let (find, found, greet, meet) = (0, 1, 3, variant(RingMessage::TableProbe(None)));
    has_limit::<RingMessage>(256, &[&[find], &member[..], &[1]].concat(), &member, &[0]);
    has_limit::<RingMessage>(256, &[found], &member, &[0]);
    has_limit::<RingMessage>(256, &[found, 0], &member, &[]);
    has_limit::<RingMessage>(16, &[greet, 0, 1], &[0; 6], &[0; 3]);
    has_limit::<RingMessage>(256, &[greet, 0, 0], &member, &[0; 2]);
    has_limit::<RingMessage>(16, &[meet, 1, 0], &[0; 2], &[]);
}

#[test]
fn offers_acks_and_inquiries_have_limits() {
    let id = bytes(NodeId::new(1));
    has_limit::<FeedOffer>(12, &[&[0], &id[..], &[0; 7]].concat(), &[0; 2], &[]);
    has_limit::<Ack>(64, &[0; 11], &[0; 3], &[0; 2]);
    has_limit::<Ack>(32, &[&[0; 12][..], &[1, 0]].concat(), &[0; 2], &[0]);
    let inquiry = |content: &[u8]| [&id, &id, &[0][..], content].concat();
    has_limit::<Inquiry>(16_640, &inquiry(&[0]), &[0], &[]);
    has_limit::<Inquiry>(12 << 10, &inquiry(&[1, 0, 0, 0]), &[0], &[]);
}

#[test]
fn interest_changes_have_limits() {
    has_limit::<EncodedGroups>(12 << 10, &[], &[0], &[]);
    has_limit::<ChangeChunk>(12 << 10, &[], &[0], &[0]);
    has_limit::<InterestChange>(2, &[0; 3], &bytes(InterestEntry::Everything), &[0]);
    has_limit::<InterestChange>(2, &[0; 4], &bytes(InterestEntry::TooMany), &[]);
    // The pattern, the pattern that the predicate cares about, the opaque rule, and the two kinds
    // of group.
    has_limit::<InterestEntry>(16 << 10, &[2], b"a", &[0; 4]);
    has_limit::<InterestEntry>(127, &[2], b"/", &[0; 4]);
    has_limit::<InterestEntry>(16 << 10, &[2, 1, b'a', 1], b"a", &[0; 3]);
    has_limit::<InterestEntry>(96 << 10, &[2, 1, b'a', 0, 2], &[0], &[0; 2]);
    has_limit::<InterestEntry>(256, &[2, 1, b'a', 0, 0, 2], b"a", &[0]);
    has_limit::<InterestEntry>(256, &[2, 1, b'a', 0, 0, 3, 1], b"a", &[0]);

    // Each of these counts for 64 KiB, and readers' entries may take 64 MiB.
    let rule = Rule::Opaque(vec![0; (64 << 10) - 33].into());
    has_limit::<InterestChange>(1024, &[0; 3], &bytes((2_u8, "a", 0_u8, rule, [0_u8; 2])), &[0]);
}

#[test]
fn service_messages_and_envelopes_have_limits() {
    has_limit::<ServiceMessage>(16 << 10, &[0; 4], b"a", &[0; 3]);
    has_limit::<ServiceMessage>(16 << 10, &[3, 0], b"a", &[]);
    has_limit::<ServiceMessage>(16, &[2, 0, 0, 1], &[0], &[]);
    has_limit::<ServiceMessage>(4 << 10, &[2, 0, 0, 1, 1], b"a", &[]);

    let long = Envelope { extra: vec![0; Envelope::MAX_BYTES].into(), ..Envelope::default() };
    assert_eq!(Envelope::decode(&long.encode()), None);
}
