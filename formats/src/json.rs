//! The JSON of messages, other events and receipts.

use std::{fmt::Display, str::FromStr, time::SystemTime};

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use rootcast::{
    Content, DirectMessage, Gap, Headers, IncompleteReason, Message, MessageId, Node, NodeId,
    Receipt, ReceiptStatus, Reply,
};
use rootcast_stream::{Job, StoredMessage};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeMap};

/// A message, request, reply or subscription event that a node has received.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[expect(missing_docs, reason = "docs/cli.md describes each")]
pub enum EventJson<'a> {
    Message(MessageJson<'a>),
    Request(MessageJson<'a>),
    Gap {
        publisher: Option<AsString<NodeId>>,
        missed: Option<u64>,
    },
    Detached,
    Attached,
    Reply(ReplyJson<'a>),
    Direct {
        from: AsString<NodeId>,
        #[serde(flatten)]
        payload: PayloadJson<'a>,
    },
}

impl From<&Gap> for EventJson<'_> {
    fn from(gap: &Gap) -> Self {
        Self::Gap { publisher: gap.publisher().map(AsString), missed: gap.missed() }
    }
}

impl<'a> From<&'a DirectMessage> for EventJson<'a> {
    fn from(direct: &'a DirectMessage) -> Self {
        Self::Direct { from: AsString(direct.sender()), payload: PayloadJson(direct.payload()) }
    }
}

/// A message or a request.
#[derive(Serialize)]
pub struct MessageJson<'a> {
    topic: &'a str,
    publisher: AsString<NodeId>,
    id: AsString<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<TimeJson>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    redelivered: bool,
    #[serde(flatten)]
    content: ContentJson<'a>,
}

impl<'a> From<&'a Message> for MessageJson<'a> {
    fn from(message: &'a Message) -> Self {
        Self {
            topic: message.topic(),
            publisher: AsString(message.publisher()),
            id: AsString(message.id()),
            sequence: None,
            time: None,
            redelivered: message.is_redelivered(),
            content: message.content().into(),
        }
    }
}

impl MessageJson<'_> {
    /// Says whether a worker had it before.
    pub fn redelivered(self, redelivered: bool) -> Self {
        Self { redelivered, ..self }
    }
}

/// A time, written as RFC 3339 in UTC with milliseconds.
#[derive(Clone, Copy)]
pub struct TimeJson(pub SystemTime);

impl Serialize for TimeJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_rfc3339_millis(self.0))
    }
}

impl<'a> From<&'a StoredMessage> for MessageJson<'a> {
    fn from(stored: &'a StoredMessage) -> Self {
        Self {
            sequence: Some(stored.sequence()),
            time: Some(TimeJson(stored.time())),
            ..(&**stored).into()
        }
    }
}

impl<'a> From<&'a Job> for MessageJson<'a> {
    fn from(job: &'a Job) -> Self {
        Self::from(&**job).redelivered(job.is_redelivered())
    }
}

/// A responder's reply.
#[derive(Serialize)]
pub struct ReplyJson<'a> {
    responder: AsString<NodeId>,
    #[serde(flatten)]
    content: ContentJson<'a>,
}

impl<'a> From<&'a Reply> for ReplyJson<'a> {
    fn from(reply: &'a Reply) -> Self {
        Self { responder: AsString(reply.responder()), content: reply.content().into() }
    }
}

/// A receipt.
#[derive(Serialize)]
pub struct ReceiptJson {
    status: &'static str,
    subscribers: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stored: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<ReasonJson>,
}

#[derive(Serialize)]
struct ReasonJson {
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<AsString<NodeId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<String>,
    message: String,
}

impl ReceiptJson {
    /// One of the node's receipts. If its reason is about another node, it may have to ask for the name.
    pub async fn of(receipt: Receipt, node: &Node) -> Self {
        let status = match receipt.status() {
            ReceiptStatus::Complete => "complete",
            ReceiptStatus::NoSubscribers => "no_subscribers",
            _ => "incomplete",
        };
        let name = match receipt.reason().and_then(|reason| reason.node()) {
            Some(id) => node.name_of(id).await,
            None => None,
        };
        let reason = receipt.reason().map(|reason| ReasonJson::new(reason, name));
        let (stored, repeat) = (receipt.is_stored(), receipt.is_repeat());
        Self { status, subscribers: receipt.subscribers(), stored, repeat, reason }
    }

    /// For a publisher that cannot wait for the next worker of a queue group. It counts no node.
    pub fn awaiting(group: &str) -> Self {
        let reason = Some(ReasonJson::new(IncompleteReason::Group(group), None));
        Self { status: "incomplete", subscribers: 0, stored: false, repeat: false, reason }
    }

    /// Makes it incomplete if it counts fewer than `expected` nodes.
    pub fn expecting(self, expected: u32) -> Self {
        if self.subscribers >= expected {
            return self;
        }
        let message = format!("it reached {} of {expected} expected nodes", self.subscribers);
        self.or_incomplete("too_few", message)
    }

    /// If `must_store`, makes it incomplete unless streams have stored the message.
    pub fn expecting_storage(self, must_store: bool) -> Self {
        if self.stored || !must_store {
            return self;
        }
        // A stream that has not confirmed, and any doubt that there is one, give a reason of their own.
        self.or_incomplete("no_stream", "no stream takes the topic".into())
    }

    /// A reason that it has already is kept.
    fn or_incomplete(self, kind: &'static str, message: String) -> Self {
        let reason =
            ReasonJson { kind, node: None, name: None, group: None, stream: None, message };
        Self { status: "incomplete", reason: self.reason.or(Some(reason)), ..self }
    }
}

impl ReasonJson {
    fn new(reason: IncompleteReason<'_>, name: Option<String>) -> Self {
        let (kind, group) = match reason {
            IncompleteReason::NotReading(_) => ("not_reading", None),
            IncompleteReason::Unreachable(_) => ("unreachable", None),
            IncompleteReason::Group(name) => ("group", Some(name.into())),
            IncompleteReason::NoRoot => ("no_root", None),
            IncompleteReason::CutOff => ("cut_off", None),
            IncompleteReason::ShutDown => ("shut_down", None),
            IncompleteReason::RootChanged => ("root_changed", None),
            IncompleteReason::Stream(_) => ("stream", None),
            IncompleteReason::KeyReused(_) => ("key_reused", None),
            IncompleteReason::StoreFull(_) => ("store_full", None),
            IncompleteReason::TooManyCopies(_) => ("too_many_copies", None),
            _ => ("other", None),
        };
        let stream = match reason {
            IncompleteReason::Stream(name)
            | IncompleteReason::KeyReused(name)
            | IncompleteReason::StoreFull(name)
            | IncompleteReason::TooManyCopies(name) => Some(name.into()),
            _ => None,
        };
        let message = reason.naming(name.as_deref());
        Self { kind, node: reason.node().map(AsString), name, group, stream, message }
    }
}

#[derive(Serialize)]
struct ContentJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a str>,
    headers: &'a Headers,
    #[serde(flatten)]
    payload: PayloadJson<'a>,
}

impl<'a> From<&'a Content> for ContentJson<'a> {
    fn from(content: &'a Content) -> Self {
        Self {
            subject: content.subject(),
            target: content.target(),
            headers: content.headers(),
            payload: PayloadJson(content.payload()),
        }
    }
}

/// A value that is written as the string it displays as, and read by parsing one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AsString<T>(pub T);

impl<T: Display> Serialize for AsString<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for AsString<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

/// The field `text` if the bytes are UTF-8, and `base64` if not.
pub struct PayloadJson<'a>(&'a [u8]);

impl Serialize for PayloadJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        match str::from_utf8(self.0) {
            Ok(text) => map.serialize_entry("text", text)?,
            Err(_) => map.serialize_entry(
                "base64",
                &AsString(Base64Display::new(self.0, &BASE64_STANDARD)),
            )?,
        }
        map.end()
    }
}
