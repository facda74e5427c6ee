//! Everything that a command reports, in its two forms: a JSON object, and a plain line.
//!
//! Scripts are written against both, so a field or a leading word keeps its name and meaning.

use std::{fmt::Display, net::SocketAddr};

use rootcast::{DirectMessage, Gap, Message, NodeId, PeerEvent, PeerEventKind, Reply, Secret};
use rootcast_gateway::json::{Arrival, Text};
use serde::Serialize;

use crate::{
    commands::{Totals, Verdict, bench::Figures},
    failure::printable,
};

pub enum Record<'a> {
    Message(&'a Message),
    Gap(&'a Gap),
    Detached,
    Attached,
    Reply(&'a Reply),
    /// A responder that answered `request --all` with an error, and its causes.
    Failed(NodeId, &'a [String]),
    /// A responder that went before it had answered `request --all`.
    Lost(NodeId),
    Direct(&'a DirectMessage),
    Peer(&'a PeerEvent),
    /// One of the members that `cluster` runs.
    Member(NodeId, SocketAddr),
    /// The receipts of `pub`.
    Published(&'a Totals),
    /// How many messages of `send` were confirmed.
    Sent(u64),
    /// What `demo` counted.
    Demo(&'a Verdict),
    /// What `bench` measured.
    Bench(&'a Figures),
    /// What `secret` drew.
    Secret(&'a Secret),
}

impl Record<'_> {
    /// Appends data to `out`. What is not data is returned instead, as a line for standard error.
    pub fn write(&self, json: bool, out: &mut Vec<u8>) -> Option<String> {
        match self {
            _ if json => {
                serde_json::to_writer(&mut *out, &Json::from(self)).expect("every key is a string");
            }
            Self::Message(message) => out.extend_from_slice(message.payload()),
            Self::Reply(reply) => out.extend_from_slice(reply.payload()),
            Self::Direct(direct) => {
                out.extend(format!("direct {} ", direct.sender()).bytes());
                out.extend_from_slice(direct.payload());
            }
            Self::Peer(event) => out.extend(format!("{} {}", event.kind(), event.peer()).bytes()),
            Self::Member(id, addr) => out.extend(format!("member id={id} addr={addr}").bytes()),
            Self::Demo(verdict) => out.extend(verdict.to_string().bytes()),
            Self::Bench(figures) => out.extend(figures.to_string().bytes()),
            Self::Secret(secret) => out.extend(secret.reveal().bytes()),
            Self::Gap(gap) => {
                let (publisher, missed) = (or_unknown(gap.publisher()), or_unknown(gap.missed()));
                return Some(format!("gap publisher={publisher} missed={missed}"));
            }
            Self::Detached => return Some("detached".into()),
            Self::Attached => return Some("attached".into()),
            Self::Failed(responder, causes) => {
                let causes = printable(&causes.join(": "));
                return Some(format!("failed responder={responder}: {causes}"));
            }
            Self::Lost(responder) => return Some(format!("lost responder={responder}")),
            Self::Published(totals) => return Some(totals.to_string()),
            Self::Sent(count) => return Some(format!("sent={count}")),
        }
        out.push(b'\n');
        None
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Json<'a> {
    Failed {
        responder: Text<NodeId>,
        causes: &'a [String],
    },
    Lost {
        responder: Text<NodeId>,
    },
    Member {
        id: Text<NodeId>,
        addr: SocketAddr,
    },
    #[serde(untagged)]
    Arrival(Arrival<'a>),
    #[serde(untagged)]
    Peer {
        r#type: Text<PeerEventKind>,
        peer: Text<NodeId>,
    },
    #[serde(untagged)]
    Published(&'a Totals),
    #[serde(untagged)]
    Sent {
        sent: u64,
    },
    #[serde(untagged)]
    Demo(&'a Verdict),
    #[serde(untagged)]
    Bench(&'a Figures),
    #[serde(untagged)]
    Secret {
        secret: String,
    },
}

impl<'a> From<&Record<'a>> for Json<'a> {
    fn from(record: &Record<'a>) -> Self {
        match *record {
            Record::Message(message) => Self::Arrival(Arrival::Message(message.into())),
            Record::Gap(gap) => Self::Arrival(gap.into()),
            Record::Detached => Self::Arrival(Arrival::Detached),
            Record::Attached => Self::Arrival(Arrival::Attached),
            Record::Reply(reply) => Self::Arrival(Arrival::Reply(reply.into())),
            Record::Failed(responder, causes) => {
                Self::Failed { responder: Text(responder), causes }
            }
            Record::Lost(responder) => Self::Lost { responder: Text(responder) },
            Record::Direct(direct) => Self::Arrival(direct.into()),
            Record::Member(id, addr) => Self::Member { id: Text(id), addr },
            Record::Peer(event) => {
                Self::Peer { r#type: Text(event.kind()), peer: Text(event.peer()) }
            }
            Record::Published(totals) => Self::Published(totals),
            Record::Sent(sent) => Self::Sent { sent },
            Record::Demo(verdict) => Self::Demo(verdict),
            Record::Bench(figures) => Self::Bench(figures),
            Record::Secret(secret) => Self::Secret { secret: secret.reveal() },
        }
    }
}

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}
