//! The engine's part of the wire format, held to its recording.

use rootcast_base::{NodeId, Time};
use rootcast_filter::Shape;
use rootcast_recorder::Recording;
use rootcast_reliability::{
    MessageNumber, Seq,
    stream::{Batch, Content},
};

use super::*;
use crate::{
    Envelope, Post, Scope, Topic,
    bundle::Bundle,
    calls::Call,
    contents::Contents,
    wish::{Change, Pieces},
};

fn topic(name: &str) -> Scope {
    Scope::Topic(Topic::new(name).unwrap())
}

#[test]
fn frames_are_as_recorded() {
    let mut recording = Recording::default();
    recording.add_type::<Control>().add_type::<Header>();
    // These travel as bytes within a frame.
    recording.add_type::<Change>().add_type::<Call>().add_type::<Envelope>();
    insta::assert_snapshot!("frames", recording);
}

/// A batch of three messages, of which the second is for the second scope.
fn batch(scopes: [Scope; 2], is_calls: bool) -> Batch {
    let mut bundle = Bundle::new(Time::ZERO, is_calls);
    let messages = [(7, 0, "", "one"), (8, 1, "envelope", "two"), (300, 0, "", "")];
    for (number, scope, envelope, payload) in messages {
        let scope = &scopes[scope];
        let section = bundle.find(scope).unwrap_or_else(|| bundle.add_section(scope.clone()));
        let post = Post { envelope: envelope.as_bytes(), ..payload.as_bytes().into() };
        bundle.push(section, MessageNumber(number), post);
    }
    let (.., share) = bundle.seal().shares.into_iter().find(|it| it.2.count == 3).unwrap();
    Batch { range: Seq(0)..Seq(3), published: Time::ZERO, content: Content::Messages(share.cargo) }
}

#[test]
fn keys_and_batches_are_as_recorded() {
    let (mut recording, inbox) = (Recording::default(), Scope::Inbox(NodeId::new(1)));
    for scope in [topic("a/b"), Scope::Under("a/".into()), Scope::Under("".into()), inbox.clone()] {
        recording.add(format!("the key of {scope}"), scope.key().bits().to_be_bytes());
    }
    let open = |scopes, is_calls| Contents::of(&batch(scopes, is_calls)).unwrap();
    let whole = open([topic("b"), topic("a")], false);
    for (kind, cargo) in [
        ("thinned", whole.thinned(&[0..1, 2..3], vec![(Shape(9), 1)])),
        ("skipped", whole.thinned(&[], Vec::new())),
        ("whole", whole.cargo),
        ("direct", open([inbox.clone(), inbox.clone()], false).cargo),
        ("calls", open([inbox.clone(), inbox], true).cargo),
    ] {
        recording.add(format!("a batch, {kind}, labelled {:?}", cargo.labels), cargo.body);
    }
    insta::assert_snapshot!("keys_and_batches", recording);
}

#[test]
fn what_a_later_release_appends_to_an_envelope_is_ignored() {
    let envelope = Envelope { subject: Some("orc".into()), ..Envelope::default() };
    assert_eq!(Envelope::decode(&[&envelope.encode()[..], b"more"].concat()), Some(envelope));
}

#[test]
fn a_wish_of_a_later_release_asks_for_everything() {
    let (revision, added, removed) = (Revision(5), [99_u8].as_slice(), [0_u8; 0].as_slice());
    let change = encode(&(revision, true, false, added, removed), Vec::new());
    let piece = postcard::from_bytes(&encode(&(change, true), Vec::new())).unwrap();
    assert!(Pieces::default().add(&piece).unwrap().is_to_plain());
}
