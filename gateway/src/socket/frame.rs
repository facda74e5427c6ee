//! The frames that the gateway sends on a WebSocket.

use rootcast::{Event, Message, NodeId, Request};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Problem,
    json::{self, AsString, EventJson},
};

/// A command's `ref`, which all its answers repeat. It is kept as text, so no number is rounded.
#[derive(Clone)]
pub(super) struct Reference(pub Option<Box<RawValue>>);

#[derive(Serialize)]
struct FrameJson<'a, T> {
    r#type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#ref: Option<&'a RawValue>,
    #[serde(flatten)]
    fields: T,
}

impl Reference {
    pub fn frame(&self, r#type: &str, fields: impl Serialize) -> String {
        json::write(&FrameJson { r#type, r#ref: self.0.as_deref(), fields }, 0)
    }

    /// A command's last answer.
    pub fn answer(&self, outcome: Result<impl Serialize, Problem>) -> String {
        match outcome {
            Ok(fields) => self.frame("ok", fields),
            Err(problem) => self.frame("error", problem),
        }
    }
}

/// The JSON that the command line would print, with the client's patterns and ticket for it.
#[derive(Serialize)]
struct DeliveryJson<'a> {
    #[serde(flatten)]
    event_json: EventJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patterns: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ticket: Option<u64>,
}

pub(super) fn hello(node: NodeId) -> String {
    Reference(None).frame("hello", serde_json::json!({ "node": AsString(node) }))
}

pub(super) fn message(message: &Message, pattern: &str, ticket: Option<u64>) -> String {
    let event_json = EventJson::Message(message.into());
    let delivery = DeliveryJson { event_json, pattern: Some(pattern), patterns: None, ticket };
    json::write(&delivery, message.payload().len())
}

pub(super) fn request(request: &Request, ticket: u64) -> String {
    let (event_json, pattern) = (EventJson::Request((&**request).into()), Some(request.pattern()));
    let delivery = DeliveryJson { event_json, pattern, patterns: None, ticket: Some(ticket) };
    json::write(&delivery, request.payload().len())
}

/// An event that is about a whole subscription.
pub(super) fn notice(event: &Event, patterns: Vec<&str>) -> Option<String> {
    Some(for_patterns(EventJson::of(event)?, patterns))
}

/// A gap with an empty list of patterns stands for missed direct messages.
pub(super) fn missed_direct(count: u64) -> String {
    for_patterns(EventJson::Gap { publisher: None, missed: Some(count) }, Vec::new())
}

fn for_patterns(event_json: EventJson<'_>, patterns: Vec<&str>) -> String {
    json::write(
        &DeliveryJson { event_json, pattern: None, patterns: Some(patterns), ticket: None },
        0,
    )
}
