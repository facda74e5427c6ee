//! Tests that the engine's part of the wire format matches its recording.

use rootcast_base::{NodeId, Time};
use rootcast_filter::ConstraintShape;
use rootcast_recorder::Recording;
use rootcast_reliability::{
    MessageNumber, Revision, Seq,
    flow::{Batch, BatchContent},
};

use crate::{
    Envelope, OutgoingMessage, Scope, Topic,
    interest::{ChangeAssembler, GroupSnapshot, InterestChange},
    multicast::OpenBundle,
    services::ServiceMessage,
    wire::{batch::ParsedBatch, *},
};

fn topic(name: &str) -> Scope {
    Scope::Topic(Topic::new(name).unwrap())
}

#[test]
fn frames_are_as_recorded() {
    let mut recording = Recording::default();
    recording.add_type::<Control>().add_type::<Header>();
    // These travel as bytes within a frame.
    recording.add_type::<InterestChange>().add_type::<ServiceMessage>().add_type::<Envelope>();
    recording.add_type::<GroupSnapshot<std::time::Duration>>();
    insta::assert_snapshot!("frames", recording);
}

/// A batch of three messages, of which the second is for the second scope.
fn batch(scopes: [Scope; 2], is_service: bool) -> Batch {
    let mut bundle = OpenBundle::new(Time::ZERO, is_service);
    let messages = [(7, 0, "", "one"), (8, 1, "envelope", "two"), (300, 0, "", "")];
    for (number, scope, envelope, payload) in messages {
        let scope = &scopes[scope];
        let section = bundle.find(scope).unwrap_or_else(|| bundle.add_section(scope.clone()));
        let message =
            OutgoingMessage { envelope: envelope.as_bytes(), ..payload.as_bytes().into() };
        bundle.push(section, MessageNumber(number), message);
    }
    let (.., share) = bundle.seal().shares.into_iter().find(|it| it.2.count == 3).unwrap();
    Batch {
        range: Seq(0)..Seq(3),
        published: Time::ZERO,
        content: BatchContent::Messages(share.payload),
    }
}

#[test]
fn keys_and_batches_are_as_recorded() {
    let (mut recording, inbox) = (Recording::default(), Scope::Inbox(NodeId::new(1)));
    for scope in [topic("a/b"), Scope::Under("a/".into()), Scope::Under("".into()), inbox.clone()] {
        recording.add(format!("the key of {scope}"), scope.key().bits().to_be_bytes());
    }
    let open = |scopes, is_service| ParsedBatch::of(&batch(scopes, is_service)).unwrap();
    let whole = open([topic("b"), topic("a")], false);
    for (kind, payload) in [
        ("filtered", whole.filtered(&[0..1, 2..3], vec![(ConstraintShape(9), 1)])),
        ("skipped", whole.filtered(&[], Vec::new())),
        ("whole", whole.payload),
        ("direct", open([inbox.clone(), inbox.clone()], false).payload),
        ("calls", open([inbox.clone(), inbox], true).payload),
    ] {
        recording.add(format!("a batch, {kind}, with topics {:?}", payload.topics), payload.body);
    }
    insta::assert_snapshot!("keys_and_batches", recording);
}

#[test]
fn what_a_later_release_appends_to_an_envelope_is_ignored() {
    let envelope = Envelope { subject: Some("orc".into()), ..Envelope::default() };
    assert_eq!(Envelope::decode(&[&envelope.encode()[..], b"more"].concat()), Some(envelope));
}

#[test]
fn an_interest_entry_of_a_later_release_asks_for_everything() {
    let (revision, added, removed) = (Revision(5), [99_u8].as_slice(), [0_u8; 0].as_slice());
    let change = encode(&(revision, true, false, added, removed), Vec::new());
    let chunk = postcard::from_bytes(&encode(&(change, true), Vec::new())).unwrap();
    assert!(ChangeAssembler::default().add(&chunk).unwrap().is_to_plain());
}
