//! The frames that the gateway sends on a WebSocket.

use rootcast::NodeId;
use rootcast_formats::json::{AsString, EventJson};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Problem, http::json, session::SessionEvent};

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

    pub fn ok(&self, fields: impl Serialize) -> String {
        self.frame("ok", fields)
    }

    pub fn error(&self, problem: Problem) -> String {
        self.frame("error", problem)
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

pub(super) fn event(event: &SessionEvent) -> String {
    use SessionEvent::*;
    let (pattern, patterns, ticket) = match event {
        Message { pattern, ticket, .. } => (Some(&**pattern), None, *ticket),
        Request { message, ticket } => (Some(message.pattern()), None, Some(*ticket)),
        Gap(_, all) | Detached(all) | Attached(all) => {
            (None, Some(all.iter().map(|pattern| &**pattern).collect()), None)
        }
        Direct(_) => (None, None, None),
        // A gap with an empty list of patterns stands for missed direct messages.
        MissedDirect(_) => (None, Some(Vec::new()), None),
    };
    let delivery = DeliveryJson { event_json: json::of_event(event), pattern, patterns, ticket };
    json::write(&delivery, event.message().map_or(0, |message| message.payload().len()))
}
