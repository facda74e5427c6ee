//! The messages and events that commands print, in their two forms: a JSON object, and a plain line.
//!
//! Scripts are written against both, so a field or a leading word keeps its name and meaning.

use std::{fmt::Display, net::SocketAddr};

use rootcast::{DirectMessage, Gap, Message, Node, NodeId, PeerEvent, PeerEventKind, Reply};
use rootcast_formats::json::{AsString, EventJson};
use rootcast_stream::{Job, StoredMessage};
use serde::Serialize;

use crate::failure::printable;

pub enum OutputRecord<'a> {
    Message(&'a Message),
    Stored(&'a StoredMessage),
    /// A stream's message that a consumer has given to this worker.
    Job(&'a Job),
    Gap(&'a Gap),
    Detached,
    Attached,
    Reply(&'a Reply),
    /// A responder that answered `request --all` with an error, and its causes.
    Failed(NodeId, &'a [String]),
    /// A responder that was lost before it had answered `request --all`.
    Lost(NodeId),
    Direct(&'a DirectMessage),
    Peer(&'a PeerEvent),
    /// The same for a person, with the peer's name in the plain line too.
    NamedPeer(&'a PeerEvent),
    /// One of the members that `cluster` runs.
    Member(&'a Node, SocketAddr),
}

impl OutputRecord<'_> {
    /// The line for standard output.
    pub fn to_line(&self, json: bool) -> Vec<u8> {
        let mut line = Vec::new();
        self.write(json, &mut line);
        line
    }

    /// Appends the line for standard output to `out`, or returns a line for standard error.
    pub fn write(&self, json: bool, out: &mut Vec<u8>) -> Option<String> {
        match self {
            _ if json => {
                serde_json::to_writer(&mut *out, &RecordJson::from(self))
                    .expect("every key is a string");
            }
            Self::Message(message) => out.extend_from_slice(message.payload()),
            Self::Stored(message) => out.extend_from_slice(message.payload()),
            Self::Job(job) => out.extend_from_slice(job.payload()),
            Self::Reply(reply) => out.extend_from_slice(reply.payload()),
            Self::Direct(direct) => {
                out.extend(format!("direct {} ", direct.sender()).bytes());
                out.extend_from_slice(direct.payload());
            }
            Self::Peer(event) => out.extend(format!("{} {}", event.kind(), event.peer()).bytes()),
            Self::NamedPeer(event) => {
                let name = event.name().unwrap_or_default();
                out.extend(format!("{} {} {name}", event.kind(), event.peer()).bytes());
            }
            Self::Member(node, addr) => {
                out.extend(format!("member id={} addr={addr}", node.id()).bytes())
            }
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
        }
        out.push(b'\n');
        None
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum RecordJson<'a> {
    Failed {
        responder: AsString<NodeId>,
        causes: &'a [String],
    },
    Lost {
        responder: AsString<NodeId>,
    },
    Member {
        id: AsString<NodeId>,
        name: &'a str,
        addr: SocketAddr,
    },
    #[serde(untagged)]
    Event(EventJson<'a>),
    #[serde(untagged)]
    Peer {
        r#type: AsString<PeerEventKind>,
        peer: AsString<NodeId>,
        name: Option<&'a str>,
    },
}

impl<'a> From<&OutputRecord<'a>> for RecordJson<'a> {
    fn from(record: &OutputRecord<'a>) -> Self {
        match *record {
            OutputRecord::Message(message) => Self::Event(EventJson::Message(message.into())),
            OutputRecord::Stored(message) => Self::Event(EventJson::Message(message.into())),
            OutputRecord::Job(job) => Self::Event(EventJson::Message(job.into())),
            OutputRecord::Gap(gap) => Self::Event(gap.into()),
            OutputRecord::Detached => Self::Event(EventJson::Detached),
            OutputRecord::Attached => Self::Event(EventJson::Attached),
            OutputRecord::Reply(reply) => Self::Event(EventJson::Reply(reply.into())),
            OutputRecord::Failed(responder, causes) => {
                Self::Failed { responder: AsString(responder), causes }
            }
            OutputRecord::Lost(responder) => Self::Lost { responder: AsString(responder) },
            OutputRecord::Direct(direct) => Self::Event(direct.into()),
            OutputRecord::Member(node, addr) => {
                Self::Member { id: AsString(node.id()), name: node.name(), addr }
            }
            OutputRecord::Peer(event) | OutputRecord::NamedPeer(event) => Self::Peer {
                r#type: AsString(event.kind()),
                peer: AsString(event.peer()),
                name: event.name(),
            },
        }
    }
}

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}
