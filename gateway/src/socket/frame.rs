//! What the gateway says on a WebSocket.

use rootcast::{Event, Message, NodeId, Request};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Problem,
    json::{self, Arrival, Text},
};

/// What a command was marked with, and all its answers are. It is kept as text, so no number is rounded.
#[derive(Clone)]
pub(super) struct Reference(pub Option<Box<RawValue>>);

#[derive(Serialize)]
struct Frame<'a, T> {
    r#type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#ref: Option<&'a RawValue>,
    #[serde(flatten)]
    fields: T,
}

impl Reference {
    pub fn frame(&self, r#type: &str, fields: impl Serialize) -> String {
        json::write(&Frame { r#type, r#ref: self.0.as_deref(), fields }, 0)
    }

    /// A command's last answer.
    pub fn answer(&self, outcome: Result<impl Serialize, Problem>) -> String {
        match outcome {
            Ok(fields) => self.frame("ok", fields),
            Err(problem) => self.frame("error", problem),
        }
    }
}

/// What the command line would print, and whose it is.
#[derive(Serialize)]
struct Placed<'a> {
    #[serde(flatten)]
    arrival: Arrival<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patterns: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ticket: Option<u64>,
}

pub(super) fn hello(node: NodeId) -> String {
    Reference(None).frame("hello", serde_json::json!({ "node": Text(node) }))
}

pub(super) fn message(message: &Message, pattern: &str, ticket: Option<u64>) -> String {
    let arrival = Arrival::Message(message.into());
    let placed = Placed { arrival, pattern: Some(pattern), patterns: None, ticket };
    json::write(&placed, message.payload().len())
}

pub(super) fn request(request: &Request, ticket: u64) -> String {
    let (arrival, pattern) = (Arrival::Request((&**request).into()), Some(request.pattern()));
    let placed = Placed { arrival, pattern, patterns: None, ticket: Some(ticket) };
    json::write(&placed, request.payload().len())
}

/// An event that is about a whole subscription.
pub(super) fn notice(event: &Event, patterns: Vec<&str>) -> Option<String> {
    Some(about(Arrival::of(event)?, patterns))
}

/// A gap that is in no subscription is among the direct messages.
pub(super) fn missed_direct(count: u64) -> String {
    about(Arrival::Gap { publisher: None, missed: Some(count) }, Vec::new())
}

fn about(arrival: Arrival<'_>, patterns: Vec<&str>) -> String {
    json::write(&Placed { arrival, pattern: None, patterns: Some(patterns), ticket: None }, 0)
}
