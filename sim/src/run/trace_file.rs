//! The trace as JSON lines, so that anyone can check a run.

use std::io::{self, BufWriter, Write};

use rootcast_engine::{Outcome, Scope, Selection, Time};
use serde::Serialize;

use super::{Run, figures::seconds};
use crate::{Cluster, Message, Node, Reader, Seen, trace::Ordinals};

#[derive(Default, Serialize)]
struct Line {
    t: f64,
    event: &'static str,
    node: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    publisher: Option<Option<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    n: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscribers: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cut: Option<usize>,
}

impl Line {
    fn of(event: &'static str, node: Node) -> Self {
        Self { event, node: node.0, ..Self::default() }
    }
}

/// What later lines refer to, by its number.
struct Names<'a> {
    cluster: &'a Cluster,
    scopes: Vec<&'a Selection>,
    messages: Vec<(Node, &'a Scope, u64)>,
    sides: Vec<&'a [Node]>,
    ordinals: Ordinals,
}

impl Run {
    /// Writes what applications saw, in time order.
    pub fn write_trace(&self, out: impl Write) -> io::Result<()> {
        let (scopes, messages, sides, ordinals) = Default::default();
        let mut names = Names { cluster: &self.cluster, scopes, messages, sides, ordinals };
        let mut out = BufWriter::new(out);
        for record in self.cluster.trace() {
            for line in names.lines(&record.seen) {
                serde_json::to_writer(
                    &mut out,
                    &Line { t: seconds(record.at - Time::ZERO), ..line },
                )?;
                out.write_all(b"\n")?;
            }
        }
        out.flush()
    }
}

impl<'a> Names<'a> {
    fn lines(&mut self, seen: &'a Seen) -> Vec<Line> {
        let (event, cut) = match seen {
            Seen::Split(cut, side) => {
                self.sides.push(side);
                ("cut_off", cut.0)
            }
            Seen::Healed(cut) => ("reconnected", cut.0),
            _ => return self.line(seen).into_iter().collect(),
        };
        self.sides[cut]
            .iter()
            .map(|node| Line { cut: Some(cut), ..Line::of(event, *node) })
            .collect()
    }

    fn line(&mut self, seen: &'a Seen) -> Option<Line> {
        match *seen {
            Seen::Started(node) => Some(Line::of("started", node)),
            Seen::Joined(node, _) => Some(Line::of("joined", node)),
            Seen::Leaving(node) => Some(Line::of("leaving", node)),
            Seen::Stopped(node) => Some(Line::of("left", node)),
            Seen::Crashed(node) => Some(Line::of("crashed", node)),
            Seen::Frozen(node) => Some(Line::of("frozen", node)),
            Seen::Thawed(node) => Some(Line::of("thawed", node)),
            Seen::Subscribing(_, _, ref scope) => {
                self.scopes.push(scope);
                None
            }
            Seen::Subscribed(reader) => self.of_reader("subscribed", reader),
            Seen::Unsubscribed(reader) => self.of_reader("unsubscribed", reader),
            Seen::Reading(reader, false) => self.of_reader("stalled", reader),
            Seen::Reading(reader, true) => self.of_reader("resumed", reader),
            Seen::Detached(reader) => self.of_reader("detached", reader),
            Seen::Attached(reader) => self.of_reader("attached", reader),
            Seen::Gap(reader, publisher, missed) => {
                let publisher = Some(publisher.map(|node| node.0));
                Some(Line { publisher, missed, ..self.of_reader("gap", reader)? })
            }
            Seen::Published(message, node, ref scope, _) => {
                self.messages.push((node, scope, self.ordinals.next(node, scope)));
                Some(self.of_message(["published", "sent"], message))
            }
            Seen::Delivered(reader, message, publisher) => Some(Line {
                node: self.cluster.node_of(reader).0,
                publisher: Some(Some(publisher.0)),
                ..self.of_message(["delivered", "received"], message)
            }),
            Seen::Receipt(message, outcome, count) => Some(Line {
                status: Some(match outcome {
                    Outcome::Complete => "complete",
                    Outcome::Incomplete => "incomplete",
                    Outcome::NoSubscribers => "no_subscribers",
                }),
                subscribers: Some(count),
                ..self.of_message(["receipt", "send_result"], message)
            }),
            Seen::Edited(reader, _) => self.of_reader("edited", reader),
            _ => None,
        }
    }

    /// An inbox is no subscription that its application knows of.
    fn of_reader(&self, event: &'static str, reader: Reader) -> Option<Line> {
        let scope =
            Some(self.scopes[reader.0]).filter(|it| !matches!(it.scope(), Scope::Inbox(_)))?;
        Some(Line {
            topic: Some(scope.to_string()),
            ..Line::of(event, self.cluster.node_of(reader))
        })
    }

    /// The event has one name for a message on a topic, and another for a direct one.
    fn of_message(&self, [on_topic, direct]: [&'static str; 2], message: Message) -> Line {
        let (node, scope, n) = self.messages[message.0];
        match scope {
            Scope::Inbox(to) => {
                Line { to: Some(self.cluster.node(*to).0), n: Some(n), ..Line::of(direct, node) }
            }
            _ => Line { topic: Some(scope.to_string()), n: Some(n), ..Line::of(on_topic, node) },
        }
    }
}
