//! What a client may say. A field that is not known is an error, so a misspelt filter is never ignored.

use std::fmt::Display;

use base64::{Engine, prelude::BASE64_STANDARD};
use rootcast::{Content, Headers, NodeId};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::edit::Step;
use crate::{Problem, json::Text, labels::labelled, query::Span};

/// A `ref` is kept until its answer, so it cannot be of any size.
const MAX_REF: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Command {
    Subscribe(Subscribe),
    Unsubscribe {
        /// All of them, if left out.
        patterns: Option<Vec<String>>,
    },
    Filter {
        pattern: String,
        #[serde(default)]
        responder: bool,
        #[serde(default)]
        edit: Vec<Step>,
    },
    Publish {
        topic: String,
        receipt: Option<bool>,
        #[serde(flatten)]
        load: Load,
    },
    Request {
        topic: String,
        #[serde(default)]
        all: bool,
        timeout: Option<Span>,
        #[serde(flatten)]
        load: Load,
    },
    Respond {
        pattern: String,
        filter: Option<String>,
        queue: Option<String>,
    },
    Withdraw {
        pattern: String,
    },
    Reply {
        ticket: u64,
        #[serde(flatten)]
        load: Load,
    },
    Fail {
        ticket: u64,
        message: String,
    },
    Confirm {
        ticket: u64,
    },
    Send {
        to: Text<NodeId>,
        text: Option<String>,
        base64: Option<String>,
    },
    Inbox {},
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Subscribe {
    pub patterns: Vec<String>,
    pub filter: Option<String>,
    pub since: Option<Span>,
    pub from: Option<Text<NodeId>>,
    pub queue: Option<String>,
}

/// A payload and its labels.
#[derive(Deserialize)]
pub(super) struct Load {
    text: Option<String>,
    base64: Option<String>,
    #[serde(default)]
    headers: Headers,
    subject: Option<String>,
    target: Option<String>,
}

impl Load {
    pub fn into_content(self) -> Result<Content, Problem> {
        let content = labelled(self.headers, self.subject, self.target);
        Ok(content.with_payload(payload(self.text, self.base64)?))
    }
}

pub(super) fn payload(text: Option<String>, base64: Option<String>) -> Result<Vec<u8>, Problem> {
    match (text, base64) {
        (Some(_), Some(_)) => Err(Problem::bad_request("give `text` or `base64`, not both")),
        (_, Some(base64)) => BASE64_STANDARD
            .decode(base64)
            .map_err(|error| Problem::bad_request(format_args!("bad base64: {error}"))),
        (text, None) => Ok(text.unwrap_or_default().into()),
    }
}

/// The `ref` is read apart, so that even a malformed command is answered under it.
pub(super) fn parse(frame: &[u8]) -> (Option<Value>, Result<Command, Problem>) {
    let mut fields = match serde_json::from_slice::<Map<_, _>>(frame) {
        Ok(fields) => fields,
        Err(error) => return (None, Err(bad(error))),
    };
    let reference = fields.remove("ref");
    match &reference {
        None | Some(Value::Number(_) | Value::Null) => {}
        Some(Value::String(text)) if text.len() <= MAX_REF => {}
        Some(_) => {
            let why = format!("a `ref` is a number, or a string of at most {MAX_REF} bytes");
            return (None, Err(Problem::bad_request(why)));
        }
    }
    (reference, command(fields, frame))
}

/// An error names its field. serde loses that name behind a tag, so `op` becomes an outer key, and
/// in a flattened load, so that is read again by itself.
fn command(mut fields: Map<String, Value>, frame: &[u8]) -> Result<Command, Problem> {
    let Some(Value::String(op)) = fields.remove("op") else {
        return Err(bad("it needs an `op`, as a string"));
    };
    let tagged = Value::from_iter([(op, fields)]);
    serde_path_to_error::deserialize(tagged).map_err(|error| {
        let mut again = serde_json::Deserializer::from_slice(frame);
        bad(serde_path_to_error::deserialize::<_, Load>(&mut again).err().unwrap_or(error))
    })
}

fn bad(why: impl Display) -> Problem {
    Problem::bad_request(format_args!("bad command: {why}"))
}
