//! Everything that a command reports, in its two forms: a JSON object, and a plain line.
//!
//! Scripts are written against both, so a field or a leading word keeps its name and meaning.

use std::{fmt::Display, net::SocketAddr};

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use rootcast::{
    Content, DirectMessage, Gap, Headers, Message, MessageId, NodeId, PeerEvent, PeerEventKind,
    Reply, Secret,
};
use serde::{Serialize, Serializer, ser::SerializeMap};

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
    pub fn write_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, &Json::from(self)).expect("every key is a string");
        out.push(b'\n');
    }

    /// Appends data to `out`. What is not data is returned instead, as a line for standard error.
    pub fn write_plain(&self, out: &mut Vec<u8>) -> Option<String> {
        match self {
            Self::Message(message) => out.extend_from_slice(message.payload()),
            Self::Reply(reply) => out.extend_from_slice(reply.payload()),
            Self::Direct(direct) => {
                out.extend(format!("direct {} ", direct.from()).bytes());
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
    Message {
        topic: &'a str,
        publisher: Text<NodeId>,
        id: Text<MessageId>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        redelivered: bool,
        #[serde(flatten)]
        content: Labelled<'a>,
    },
    Gap {
        publisher: Option<Text<NodeId>>,
        missed: Option<u64>,
    },
    Detached,
    Attached,
    Reply {
        responder: Text<NodeId>,
        #[serde(flatten)]
        content: Labelled<'a>,
    },
    Failed {
        responder: Text<NodeId>,
        causes: &'a [String],
    },
    Lost {
        responder: Text<NodeId>,
    },
    Direct {
        from: Text<NodeId>,
        #[serde(flatten)]
        payload: Payload<'a>,
    },
    Member {
        id: Text<NodeId>,
        addr: SocketAddr,
    },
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
            Record::Message(message) => Self::Message {
                topic: message.topic(),
                publisher: Text(message.publisher()),
                id: Text(message.id()),
                redelivered: message.is_redelivered(),
                content: message.content().into(),
            },
            Record::Gap(gap) => {
                Self::Gap { publisher: gap.publisher().map(Text), missed: gap.missed() }
            }
            Record::Detached => Self::Detached,
            Record::Attached => Self::Attached,
            Record::Reply(reply) => {
                Self::Reply { responder: Text(reply.responder()), content: reply.content().into() }
            }
            Record::Failed(responder, causes) => {
                Self::Failed { responder: Text(responder), causes }
            }
            Record::Lost(responder) => Self::Lost { responder: Text(responder) },
            Record::Direct(direct) => {
                Self::Direct { from: Text(direct.from()), payload: Payload(direct.payload()) }
            }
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

#[derive(Serialize)]
struct Labelled<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a str>,
    headers: &'a Headers,
    #[serde(flatten)]
    payload: Payload<'a>,
}

impl<'a> From<&'a Content> for Labelled<'a> {
    fn from(content: &'a Content) -> Self {
        Self {
            subject: content.subject(),
            target: content.target(),
            headers: content.headers(),
            payload: Payload(content.payload()),
        }
    }
}

/// A value that is written as the string it displays as.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// The field `text` if the bytes are UTF-8, and `base64` if not.
struct Payload<'a>(&'a [u8]);

impl Serialize for Payload<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        match str::from_utf8(self.0) {
            Ok(text) => map.serialize_entry("text", text)?,
            Err(_) => {
                map.serialize_entry("base64", &Text(Base64Display::new(self.0, &BASE64_STANDARD)))?
            }
        }
        map.end()
    }
}

fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}
