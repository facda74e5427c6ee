//! The protocol as it can be read: every frame of a few small scenarios, kept in `snapshots/`.
//!
//! A line has the milliseconds since the recording began, the sender and the receiver, and the frame.
//! `#3` numbers a segment of control messages, `ack<3` acknowledges those before it, and `hello`
//! opens a session. Lines with `*` are what applications saw, or what was done to them.

use std::fmt::Write;

use rootcast_engine::{PeerChange, Scope, Time};
use rootcast_sim::{SimNode, TraceEvent};

use crate::harness::*;

struct TranscriptRecorder {
    harness: Harness,
    began: Time,
    first_line: usize,
}

fn name(node: SimNode) -> char {
    char::from(b'A' + node.0 as u8)
}

impl TranscriptRecorder {
    /// Begins once the cluster is idle.
    fn on(mut harness: Harness) -> Self {
        harness.run_for(secs(2));
        harness.tap();
        Self { began: harness.now(), first_line: harness.trace().len(), harness }
    }

    fn describe(&self, event: &TraceEvent) -> Option<String> {
        let node_of = |subscription| name(self.harness.node_of(subscription));
        Some(match *event {
            TraceEvent::Started(node) => format!("{} starts", name(node)),
            TraceEvent::Joined(node, _) => format!("{} has joined", name(node)),
            TraceEvent::Crashed(node) => format!("{} crashes", name(node)),
            TraceEvent::Frozen(node) => format!("{} is frozen", name(node)),
            TraceEvent::Thawed(node) => format!("{} is thawed", name(node)),
            TraceEvent::Peer(_, _, PeerChange::Joined) => return None,
            TraceEvent::Peer(node, peer, change) => {
                format!("{} sees {} {change:?}", name(node), name(peer))
            }
            TraceEvent::Published(message, node, ..) => {
                format!("{} publishes m{}", name(node), message.0)
            }
            TraceEvent::Delivered(subscription, message, _) => {
                format!("{} gets m{}", node_of(subscription), message.0)
            }
            TraceEvent::Receipt(message, outcome, count) => {
                format!("m{} is {outcome:?}, with {count}", message.0)
            }
            TraceEvent::Subscribing(..) | TraceEvent::Subscribed(_) => return None,
            ref other => format!("{other:?}"),
        })
    }

    /// With `is_quiet`, heartbeats, resends and frames with no message are left out.
    fn transcript(mut self, is_quiet: bool) -> String {
        let mut lines = Vec::new();
        for frame in self.harness.tap() {
            let (text, to) = (frame.transmit.to_string(), self.harness.node(frame.transmit.to.id));
            if !is_quiet || (text.contains(char::is_uppercase) && !text.contains("again")) {
                lines.push((
                    2 * frame.line,
                    frame.at,
                    format!("{}>{} {text}", name(frame.from), name(to)),
                ));
            }
        }
        for (line, record) in self.harness.trace().iter().enumerate().skip(self.first_line) {
            lines.extend(
                self.describe(&record.event)
                    .map(|text| (2 * line + 1, record.at, format!(" *  {text}"))),
            );
        }
        lines.sort_by_key(|line| line.0);
        let mut text = String::new();
        for (_, at, line) in lines {
            writeln!(text, "{:>5} {line}", (at - self.began).as_millis()).unwrap();
        }
        let nodes = self
            .harness
            .nodes()
            .map(|it| (Scope::Inbox(self.harness.id(it)), name(it).to_string()));
        let trees = [(topic("t"), "t".into()), (Scope::Under("".into()), "**".into())];
        nodes
            .chain(trees)
            .fold(text, |text, (scope, name)| text.replace(&format!("{:?}", scope.key()), &name))
    }
}

#[test]
fn a_join() {
    let mut recorder = TranscriptRecorder::on(Harness::new(1, 3));
    recorder.harness.add_member(&[SimNode(0)]);
    recorder.harness.run_for(ms(100));
    insta::assert_snapshot!(recorder.transcript(false));
}

#[test]
fn a_roots_crash_and_the_repair() {
    let (mut harness, scope) = (Harness::new(3, 4), topic("t"));
    let (root, others) = (harness.root_of(&scope).unwrap(), harness.others(&scope));
    let (publisher, subscriber) = (others[0], others[1]);
    harness.subscription(subscriber, &scope);
    harness.round_trip(publisher, &scope);

    let mut recorder = TranscriptRecorder::on(harness);
    recorder.harness.round_trip(publisher, &scope);
    recorder.harness.crash(root);
    recorder.harness.round_trip(publisher, &scope);
    recorder.harness.round_trip(publisher, &scope);
    insta::assert_snapshot!(recorder.transcript(true));
}

#[test]
fn doom_and_pardon() {
    let mut recorder = TranscriptRecorder::on(Harness::new(1, 2));
    recorder.harness.freeze(SimNode(1));
    recorder.harness.sees(SimNode(0), SimNode(1), PeerChange::Doomed);
    recorder.harness.run_for(ms(100));
    recorder.harness.thaw(SimNode(1));
    recorder.harness.run_for(ms(100));
    insta::assert_snapshot!(recorder.transcript(false));
}
