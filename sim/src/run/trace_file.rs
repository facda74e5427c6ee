//! The trace as JSON lines, so that anyone can check a run.

use std::io::{self, BufWriter, Write};

use rootcast_engine::{ReceiptOutcome, Scope, Selection, Time};
use serde::Serialize;

use super::{SimRun, summary::seconds};
use crate::{SimCluster, SimMessage, SimNode, SimSubscription, TraceEvent, trace::Ordinals};

#[derive(Default, Serialize)]
struct JsonTraceLine {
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

impl JsonTraceLine {
    fn of(event: &'static str, node: SimNode) -> Self {
        Self { event, node: node.0, ..Self::default() }
    }
}

/// The subscriptions, messages and cuts so far, which later events refer to by number.
struct TraceTables<'a> {
    cluster: &'a SimCluster,
    scopes: Vec<&'a Selection>,
    messages: Vec<(SimNode, &'a Scope, u64)>,
    sides: Vec<&'a [SimNode]>,
    ordinals: Ordinals,
}

impl SimRun {
    /// Writes what applications saw, in time order.
    pub fn write_trace(&self, out: impl Write) -> io::Result<()> {
        let (scopes, messages, sides, ordinals) = Default::default();
        let mut tables = TraceTables { cluster: &self.cluster, scopes, messages, sides, ordinals };
        let mut out = BufWriter::new(out);
        for record in self.cluster.trace() {
            for line in tables.lines(&record.event) {
                serde_json::to_writer(
                    &mut out,
                    &JsonTraceLine { t: seconds(record.at - Time::ZERO), ..line },
                )?;
                out.write_all(b"\n")?;
            }
        }
        out.flush()
    }
}

impl<'a> TraceTables<'a> {
    fn lines(&mut self, traced: &'a TraceEvent) -> Vec<JsonTraceLine> {
        let (event, cut) = match traced {
            TraceEvent::Split(cut, side) => {
                self.sides.push(side);
                ("cut_off", cut.0)
            }
            TraceEvent::Healed(cut) => ("reconnected", cut.0),
            _ => return self.line(traced).into_iter().collect(),
        };
        self.sides[cut]
            .iter()
            .map(|node| JsonTraceLine { cut: Some(cut), ..JsonTraceLine::of(event, *node) })
            .collect()
    }

    fn line(&mut self, traced: &'a TraceEvent) -> Option<JsonTraceLine> {
        match *traced {
            TraceEvent::Started(node) => Some(JsonTraceLine::of("started", node)),
            TraceEvent::Joined(node, _) => Some(JsonTraceLine::of("joined", node)),
            TraceEvent::Leaving(node) => Some(JsonTraceLine::of("leaving", node)),
            TraceEvent::Stopped(node) => Some(JsonTraceLine::of("left", node)),
            TraceEvent::Crashed(node) => Some(JsonTraceLine::of("crashed", node)),
            TraceEvent::Frozen(node) => Some(JsonTraceLine::of("frozen", node)),
            TraceEvent::Thawed(node) => Some(JsonTraceLine::of("thawed", node)),
            TraceEvent::Subscribing(_, _, ref scope) => {
                self.scopes.push(scope);
                None
            }
            TraceEvent::Subscribed(subscription) => {
                self.of_subscription("subscribed", subscription)
            }
            TraceEvent::Unsubscribed(subscription) => {
                self.of_subscription("unsubscribed", subscription)
            }
            TraceEvent::Reading(subscription, false) => {
                self.of_subscription("stalled", subscription)
            }
            TraceEvent::Reading(subscription, true) => {
                self.of_subscription("resumed", subscription)
            }
            TraceEvent::Detached(subscription) => self.of_subscription("detached", subscription),
            TraceEvent::Attached(subscription) => self.of_subscription("attached", subscription),
            TraceEvent::Gap(subscription, publisher, missed) => {
                let publisher = Some(publisher.map(|node| node.0));
                Some(JsonTraceLine {
                    publisher,
                    missed,
                    ..self.of_subscription("gap", subscription)?
                })
            }
            TraceEvent::Published(message, node, ref scope, _) => {
                self.messages.push((node, scope, self.ordinals.next(node, scope)));
                Some(self.of_message(["published", "sent"], message))
            }
            TraceEvent::Delivered(subscription, message, publisher) => Some(JsonTraceLine {
                node: self.cluster.node_of(subscription).0,
                publisher: Some(Some(publisher.0)),
                ..self.of_message(["delivered", "received"], message)
            }),
            TraceEvent::Receipt(message, outcome, count) => Some(JsonTraceLine {
                status: Some(match outcome {
                    ReceiptOutcome::Complete => "complete",
                    ReceiptOutcome::Incomplete => "incomplete",
                    ReceiptOutcome::NoSubscribers => "no_subscribers",
                }),
                subscribers: Some(count),
                ..self.of_message(["receipt", "send_result"], message)
            }),
            TraceEvent::Edited(subscription, _) => self.of_subscription("edited", subscription),
            _ => None,
        }
    }

    /// An inbox is left out, since its application does not see it as a subscription.
    fn of_subscription(
        &self,
        event: &'static str,
        subscription: SimSubscription,
    ) -> Option<JsonTraceLine> {
        let scope = Some(self.scopes[subscription.0])
            .filter(|it| !matches!(it.scope(), Scope::Inbox(_)))?;
        Some(JsonTraceLine {
            topic: Some(scope.to_string()),
            ..JsonTraceLine::of(event, self.cluster.node_of(subscription))
        })
    }

    /// The event has one name for a message on a topic, and another for a direct one.
    fn of_message(
        &self,
        [on_topic, direct]: [&'static str; 2],
        message: SimMessage,
    ) -> JsonTraceLine {
        let (node, scope, n) = self.messages[message.0];
        match scope {
            Scope::Inbox(to) => JsonTraceLine {
                to: Some(self.cluster.node(*to).0),
                n: Some(n),
                ..JsonTraceLine::of(direct, node)
            },
            _ => JsonTraceLine {
                topic: Some(scope.to_string()),
                n: Some(n),
                ..JsonTraceLine::of(on_topic, node)
            },
        }
    }
}
