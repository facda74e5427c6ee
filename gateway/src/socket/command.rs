//! The commands that a client may send. A field that is not known is an error, so a misspelt filter
//! is never ignored.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytesize::ByteSize;
use rootcast::{Content, Headers, NodeId};
use rootcast_base::excerpt;
use rootcast_filter::json::read_headers;
use rootcast_formats::{json::AsString, metadata::empty_content};
use serde_json::value::RawValue;

use super::{
    edit::{self, ClientEditStep},
    fields::{Fields, bad, missing},
    frame::Reference,
};
use crate::{
    Problem, SessionContext,
    http::query::DurationParam,
    session::{SubscriptionParams, Work},
};

/// A `ref` is kept in memory until its command is answered, so its size is limited.
const MAX_REF: usize = 256;
/// A list in a command may always have this many items, however low the settings are.
const MIN_ITEMS: usize = 1 << 16;

const OPS: &str = "`subscribe`, `unsubscribe`, `filter`, `publish`, `request`, `respond`, `withdraw`, \
                   `reply`, `fail`, `confirm`, `send`, `inbox`";

pub(super) enum ClientCommand<'a> {
    Subscribe {
        patterns: Vec<String>,
        params: SubscriptionParams,
        since: Option<Duration>,
    },
    Unsubscribe {
        patterns: Option<Vec<String>>,
    },
    Filter {
        pattern: String,
        responder: bool,
        steps: Vec<ClientEditStep<'a>>,
    },
    Publish {
        topic: String,
        receipt: bool,
        must_store: bool,
        key: Option<String>,
        content: Content,
    },
    Request {
        topic: String,
        all: bool,
        timeout: Option<Duration>,
        content: Content,
    },
    Respond {
        pattern: String,
        params: SubscriptionParams,
    },
    Withdraw {
        pattern: String,
    },
    // Refused content is kept as an error, because the requester must be told too.
    Reply {
        ticket: u64,
        content: Result<Content, Problem>,
    },
    Fail {
        ticket: u64,
        message: String,
    },
    Confirm {
        ticket: u64,
    },
    Send {
        to: NodeId,
        payload: Vec<u8>,
    },
    Inbox,
}

impl ClientCommand<'_> {
    pub fn work(&self) -> Work {
        match self {
            Self::Subscribe { .. } | Self::Respond { .. } => Work::Subscribe,
            Self::Publish { .. } | Self::Request { .. } | Self::Send { .. } => Work::Send,
            _ => Work::Other,
        }
    }
}

/// Reads commands within the limits of one node.
pub(super) struct CommandParser {
    max_payload: usize,
    max_filter_bytes: usize,
    max_items: usize,
}

impl CommandParser {
    pub fn new(context: &SessionContext) -> Self {
        let size = context.settings.get("max_filter_bytes").and_then(|it| it.parse().ok());
        let max_filter_bytes = size.map_or(0, |ByteSize(bytes)| bytes as usize);
        let max_items = (max_filter_bytes / edit::OVERHEAD)
            .max(context.limits.max_client_subscriptions)
            .max(MIN_ITEMS);
        Self { max_payload: context.settings.get_max_payload(), max_filter_bytes, max_items }
    }

    /// The `ref` is read first, so that even a malformed command is answered under it.
    pub fn parse<'a>(&self, frame: &'a [u8]) -> (Reference, Result<ClientCommand<'a>, Problem>) {
        let mut fields = match Fields::new(frame, self.max_items) {
            Ok(fields) => fields,
            Err(problem) => return (Reference(None), Err(problem)),
        };
        let reference = fields.raw("ref");
        if reference.is_some_and(|it| !is_reference(it)) {
            let why = format!("a `ref` is a number or a string, of at most {MAX_REF} bytes");
            return (Reference(None), Err(Problem::bad_request(why)));
        }
        let command =
            self.command(&mut fields).and_then(|command| match (command, fields.finish()) {
                // Its request must fail too, or the requester would wait for nothing.
                (ClientCommand::Reply { ticket, .. }, Err(problem)) => {
                    Ok(ClientCommand::Reply { ticket, content: Err(problem) })
                }
                (command, known) => known.map(|()| command),
            });
        (Reference(reference.map(ToOwned::to_owned)), command)
    }

    fn command<'a>(&self, fields: &mut Fields<'a>) -> Result<ClientCommand<'a>, Problem> {
        let op = fields.text("op").ok().flatten();
        Ok(match &*op.ok_or_else(|| bad("it needs an `op`, as a string"))? {
            "subscribe" => {
                let (patterns, filter) = (fields.required("patterns")?, fields.optional("filter")?);
                let since = fields.optional::<DurationParam>("since")?.map(Duration::from);
                let from = fields.optional("from")?.map(|AsString(node)| node);
                let params = SubscriptionParams { filter, from, queue: fields.optional("queue")? };
                ClientCommand::Subscribe { patterns, params, since }
            }
            "unsubscribe" => ClientCommand::Unsubscribe { patterns: fields.optional("patterns")? },
            "filter" => {
                let steps: Vec<_> = fields.optional("edit")?.unwrap_or_default();
                edit::check_size(&steps, self.max_filter_bytes)?;
                let responder = fields.optional("responder")?.unwrap_or(false);
                ClientCommand::Filter { pattern: fields.required("pattern")?, responder, steps }
            }
            "publish" => {
                let (topic, receipt) =
                    (fields.required("topic")?, fields.optional("receipt")?.unwrap_or(true));
                let key: Option<String> = fields.optional("id")?;
                let must_store = fields.optional("stored")?.unwrap_or(false) || key.is_some();
                if must_store && !receipt {
                    return Err(bad("`stored` and `id` need a receipt"));
                }
                ClientCommand::Publish {
                    topic,
                    receipt,
                    must_store,
                    key,
                    content: self.content(fields)?,
                }
            }
            "request" => ClientCommand::Request {
                topic: fields.required("topic")?,
                all: fields.optional("all")?.unwrap_or(false),
                timeout: fields.optional::<DurationParam>("timeout")?.map(Duration::from),
                content: self.content(fields)?,
            },
            "respond" => {
                let (pattern, filter) = (fields.required("pattern")?, fields.optional("filter")?);
                let params =
                    SubscriptionParams { filter, from: None, queue: fields.optional("queue")? };
                ClientCommand::Respond { pattern, params }
            }
            "withdraw" => ClientCommand::Withdraw { pattern: fields.required("pattern")? },
            "reply" => ClientCommand::Reply {
                ticket: fields.required("ticket")?,
                content: self.content(fields),
            },
            "fail" => ClientCommand::Fail {
                ticket: fields.required("ticket")?,
                message: fields.text("message")?.ok_or_else(|| missing("message"))?.into(),
            },
            "confirm" => ClientCommand::Confirm { ticket: fields.required("ticket")? },
            "send" => {
                let AsString(to) = fields.required("to")?;
                ClientCommand::Send { to, payload: self.payload(fields)? }
            }
            "inbox" => ClientCommand::Inbox,
            op => {
                let op = excerpt(op);
                return Err(bad(format_args!("unknown op `{op}`, expected one of {OPS}")));
            }
        })
    }

    /// It takes all its fields even if one is bad, so that the others are not reported as unknown.
    fn content(&self, fields: &mut Fields<'_>) -> Result<Content, Problem> {
        let headers = fields.raw("headers").map_or(Ok(Headers::new()), |it| read_headers(it.get()));
        let (subject, target) = (fields.optional("subject"), fields.optional("target"));
        let payload = self.payload(fields);
        let headers =
            headers.map_err(|why| Problem::bad_request(format_args!("bad headers: {why}")));
        Ok(empty_content(headers?, subject?, target?).with_payload(payload?))
    }

    fn payload(&self, fields: &mut Fields<'_>) -> Result<Vec<u8>, Problem> {
        let limit = self.max_payload;
        let check =
            |size| if size <= limit { Ok(()) } else { Err(Problem::payload_too_large(limit)) };
        let (text, base64) = (fields.text("text"), fields.text("base64"));
        match (text?, base64?) {
            (Some(_), Some(_)) => Err(Problem::bad_request("give `text` or `base64`, not both")),
            (Some(text), None) => check(text.len()).map(|()| text.into_owned().into()),
            (None, Some(base64)) => {
                check(base64.trim_end_matches('=').len() * 3 / 4)?;
                BASE64_STANDARD
                    .decode(&*base64)
                    .map_err(|error| Problem::bad_request(format_args!("bad base64: {error}")))
            }
            (None, None) => Ok(Vec::new()),
        }
    }
}

fn is_reference(json: &RawValue) -> bool {
    let text = json.get();
    match text.as_bytes().first() {
        // An escape takes up to six bytes for one.
        Some(b'"') if text.len() <= 6 * MAX_REF + 2 => {
            serde_json::from_str::<String>(text).is_ok_and(|text| text.len() <= MAX_REF)
        }
        Some(b'-' | b'0'..=b'9' | b'n') => text.len() <= MAX_REF,
        _ => false,
    }
}
