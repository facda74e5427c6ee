//! The protocol as it can be read: every frame of a few small scenes, kept in `snapshots/`.
//!
//! A line has the milliseconds since the scene began, the sender and the receiver, and the frame.
//! `#3` numbers a segment of control messages, `ack<3` acknowledges those before it, and `hello`
//! opens a session. Lines with `*` are what applications saw, or what was done to them.

use std::fmt::Write;

use rootcast_engine::{PeerChange, Scope, Time};
use rootcast_sim::{Node, Seen};

use crate::stage::*;

struct Scene {
    stage: Stage,
    began: Time,
    first_line: usize,
}

fn name(node: Node) -> char {
    char::from(b'A' + node.0 as u8)
}

impl Scene {
    /// Begins once the stage has come to rest.
    fn on(mut stage: Stage) -> Self {
        stage.run_for(secs(2));
        stage.tap();
        Self { began: stage.now(), first_line: stage.trace().len(), stage }
    }

    fn tell(&self, seen: &Seen) -> Option<String> {
        let node_of = |reader| name(self.stage.node_of(reader));
        Some(match *seen {
            Seen::Started(node) => format!("{} starts", name(node)),
            Seen::Joined(node, _) => format!("{} has joined", name(node)),
            Seen::Crashed(node) => format!("{} crashes", name(node)),
            Seen::Frozen(node) => format!("{} is frozen", name(node)),
            Seen::Thawed(node) => format!("{} is thawed", name(node)),
            Seen::Peer(_, _, PeerChange::Joined) => return None,
            Seen::Peer(node, peer, change) => {
                format!("{} sees {} {change:?}", name(node), name(peer))
            }
            Seen::Published(message, node, ..) => {
                format!("{} publishes m{}", name(node), message.0)
            }
            Seen::Delivered(reader, message, _) => {
                format!("{} gets m{}", node_of(reader), message.0)
            }
            Seen::Receipt(message, outcome, count) => {
                format!("m{} is {outcome:?}, with {count}", message.0)
            }
            Seen::Subscribing(..) | Seen::Subscribed(_) => return None,
            ref other => format!("{other:?}"),
        })
    }

    /// With `is_quiet`, heartbeats, resends and frames with no message are left out.
    fn transcript(mut self, is_quiet: bool) -> String {
        let mut lines = Vec::new();
        for frame in self.stage.tap() {
            let (text, to) = (frame.transmit.to_string(), self.stage.node(frame.transmit.to.id));
            if !is_quiet || (text.contains(char::is_uppercase) && !text.contains("again")) {
                lines.push((
                    2 * frame.line,
                    frame.at,
                    format!("{}>{} {text}", name(frame.from), name(to)),
                ));
            }
        }
        for (line, record) in self.stage.trace().iter().enumerate().skip(self.first_line) {
            lines.extend(
                self.tell(&record.seen)
                    .map(|text| (2 * line + 1, record.at, format!(" *  {text}"))),
            );
        }
        lines.sort_by_key(|line| line.0);
        let mut text = String::new();
        for (_, at, line) in lines {
            writeln!(text, "{:>5} {line}", (at - self.began).as_millis()).unwrap();
        }
        let nodes =
            self.stage.nodes().map(|it| (Scope::Inbox(self.stage.id(it)), name(it).to_string()));
        let trees = [(topic("t"), "t".into()), (Scope::Under("".into()), "**".into())];
        nodes
            .chain(trees)
            .fold(text, |text, (scope, name)| text.replace(&format!("{:?}", scope.key()), &name))
    }
}

#[test]
fn a_join() {
    let mut scene = Scene::on(Stage::new(1, 3));
    scene.stage.add_member(&[Node(0)]);
    scene.stage.run_for(ms(100));
    insta::assert_snapshot!(scene.transcript(false));
}

#[test]
fn a_roots_crash_and_the_repair() {
    let (mut stage, scope) = (Stage::new(3, 4), topic("t"));
    let (root, others) = (stage.root_of(&scope).unwrap(), stage.others(&scope));
    let (publisher, subscriber) = (others[0], others[1]);
    stage.reader(subscriber, &scope);
    stage.round_trip(publisher, &scope);

    let mut scene = Scene::on(stage);
    scene.stage.round_trip(publisher, &scope);
    scene.stage.crash(root);
    scene.stage.round_trip(publisher, &scope);
    scene.stage.round_trip(publisher, &scope);
    insta::assert_snapshot!(scene.transcript(true));
}

#[test]
fn doom_and_pardon() {
    let mut scene = Scene::on(Stage::new(1, 2));
    scene.stage.freeze(Node(1));
    scene.stage.sees(Node(0), Node(1), PeerChange::Doomed);
    scene.stage.run_for(ms(100));
    scene.stage.thaw(Node(1));
    scene.stage.run_for(ms(100));
    insta::assert_snapshot!(scene.transcript(false));
}
