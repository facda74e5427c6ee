//! An error on the wire: a code for programs, a message for people, and an HTTP status.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use rootcast::Error;
use rootcast_base::excerpt;
use serde::Serialize;

use crate::ClientError;

/// An error, as HTTP and the WebSocket both give it.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// Whether the same call may succeed later.
    #[serde(skip)]
    pub(super) is_temporary: bool,
    pub(super) error: &'static str,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    responder: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<String>,
}

impl Problem {
    /// Clients match on `error`, so a code keeps its name and meaning.
    pub fn new(status: StatusCode, error: &'static str, message: impl Display) -> Self {
        // Messages that other nodes wrote may have any length.
        let message = format!("{:.2000}", message.to_string());
        let is_temporary =
            matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT);
        Self { status, is_temporary, error, message, responder: None, causes: Vec::new() }
    }

    /// The client sent something malformed.
    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub(crate) fn too_many(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many", message)
    }

    /// A limit that all clients share is reached, and other clients may yet release their share.
    fn full(message: impl Display) -> Self {
        Self { is_temporary: true, ..Self::too_many(message) }
    }

    pub(crate) fn payload_too_large(limit: usize) -> Self {
        Self::too_large(format_args!("a payload is at most {limit} bytes (max_payload)"))
    }

    pub(crate) fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }

    pub(crate) fn timeout(message: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "timeout", message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    pub(crate) fn outcome_unknown(message: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "outcome_unknown", message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }
}

impl From<ClientError> for Problem {
    fn from(error: ClientError) -> Self {
        use ClientError::*;
        match error {
            Forbidden(_) => Self::forbidden(error),
            NotJoined | Leaving | NoRandomSource(_) => Self::unavailable(error),
            TimeoutTooLong | BadSubscription => Self::bad_request(error),
            TicketIsForJob(_) | TicketIsForRequest(_) => Self::bad_request(error),
            NotInForce(_) => Self::timeout(error),
            ClientPatternLimit(_) | RequestLimit { .. } => Self::too_many(error),
            GatewayPatternLimit(_) | JobLimit { .. } => Self::full(error),
            AlreadySubscribed(_) => Self::new(StatusCode::CONFLICT, "already_subscribed", error),
            NotSubscribed(_) | NotResponding(_) | NoSuchTicket(_) => Self::not_found(error),
            JobNotHeld(_) => Self::new(StatusCode::GONE, "ticket_closed", error),
            BadFilter(_) => Self::new(StatusCode::BAD_REQUEST, "bad_filter", error),
            OutcomeUnknown(_) | StoreOutcomeUnknown(_) => Self::outcome_unknown(error),
            Store(error) => error.into(),
            Node(error) => error.into(),
        }
    }
}

impl From<rootcast_store::Error> for Problem {
    fn from(error: rootcast_store::Error) -> Self {
        use rootcast_store::ErrorKind::*;
        match error.kind() {
            Invalid => Self::bad_request(error),
            NoStore => Self::new(StatusCode::NOT_FOUND, "no_store", error),
            NotFound => Self::not_found(error),
            Conflict => Self::new(StatusCode::CONFLICT, "conflict", error),
            Limit => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "limit", error),
            Timeout => Self::timeout(error),
            Full | Damaged | Storage => {
                Self::new(StatusCode::INSUFFICIENT_STORAGE, "storage", error)
            }
            ShutDown => Self::unavailable(error),
            _ => Self::internal(error),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let of = |status, code| Self::new(status, code, &error);
        match &error {
            Error::BadTopic { .. } => of(StatusCode::BAD_REQUEST, "bad_topic"),
            Error::BadConstraint { .. } => of(StatusCode::BAD_REQUEST, "bad_filter"),
            Error::BadHeaders { .. }
            | Error::BadKey { .. }
            | Error::BadInterest { .. }
            | Error::BadSettings { .. } => Self::bad_request(&error),
            Error::PayloadTooLarge { .. } | Error::FilterTooLarge { .. } => Self::too_large(&error),
            Error::TooManyTopics { .. } | Error::TooManyNamed { .. } => Self::full(&error),
            Error::NoSuchConstraint { .. } | Error::Unsubscribed => Self::not_found(&error),
            Error::NoResponder => of(StatusCode::NOT_FOUND, "no_responder"),
            Error::NoSuchNode { .. } | Error::PeerKilled { .. } => {
                of(StatusCode::NOT_FOUND, "no_such_node")
            }
            Error::SeveralResponders { .. } => of(StatusCode::CONFLICT, "several_responders"),
            Error::ResponderFailed { responder, causes, .. } => Self {
                responder: Some(responder.to_string()),
                causes: causes.clone(),
                ..of(StatusCode::BAD_GATEWAY, "responder_failed")
            },
            Error::ResponderLost { responder, .. } => Self {
                responder: Some(responder.to_string()),
                ..of(StatusCode::BAD_GATEWAY, "responder_lost")
            },
            Error::Unconfirmed { .. } => Self::outcome_unknown(&error),
            Error::Timeout { .. } => Self::timeout(&error),
            Error::ShutDown => Self::unavailable(&error),
            _ => Self::internal(&error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self);
        response
    }
}

/// Says what serde found wrong and where. serde quotes the bad input whole, so that part is cut.
pub(crate) fn describe(error: &serde_path_to_error::Error<impl Display>) -> String {
    let (path, message) = (error.path().to_string(), error.inner().to_string());
    let quotes = ["unknown ", "invalid type", "invalid value"];
    let quotes_input = quotes.iter().any(|start| message.starts_with(start));
    let end = message.rfind(", expected ").max(message.rfind(", there are no "));
    let message = match end.filter(|_| quotes_input) {
        Some(end) => format!("{}{}", excerpt(&message[..end]), &message[end..]),
        None => message,
    };
    if path == "." { message } else { format!("{}: {message}", excerpt(&path)) }
}
