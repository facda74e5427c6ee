//! Why a call failed: a code for a program, a sentence for a person, and the status that fits.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use rootcast::Error;
use rootcast_base::excerpt;
use serde::Serialize;

/// An error, as HTTP and the WebSocket both give it.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// Whether the same call may succeed later.
    #[serde(skip)]
    is_temporary: bool,
    error: &'static str,
    message: String,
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

    pub(crate) fn code(&self) -> &'static str {
        self.error
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn is_temporary(&self) -> bool {
        self.is_temporary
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
    pub(crate) fn full(message: impl Display) -> Self {
        Self { is_temporary: true, ..Self::too_many(message) }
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

    pub(crate) fn leaving() -> Self {
        Self::unavailable("the node is leaving")
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    /// For a call that may have gone out. `unavailable` would invite the client to repeat it.
    pub(crate) fn after_sending(error: Error) -> Self {
        match error {
            Error::ShutDown => Self::outcome_unknown(format_args!(
                "{error}; what was sent may have arrived, and been acted on"
            )),
            error => error.into(),
        }
    }

    fn outcome_unknown(message: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "outcome_unknown", message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let of = |status, code| Self::new(status, code, &error);
        match &error {
            Error::BadTopic { .. } => of(StatusCode::BAD_REQUEST, "bad_topic"),
            Error::BadConstraint { .. } => of(StatusCode::BAD_REQUEST, "bad_filter"),
            Error::BadHeaders { .. } | Error::BadInterest { .. } => Self::bad_request(&error),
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
