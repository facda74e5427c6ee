//! Why a command failed: one line for a person, and an exit code for a script.

use std::{fmt, io, process::ExitCode};

use humantime::format_duration;
use rootcast::Error;
use rootcast_base::abridge;
use rootcast_sim::ScenarioError;

/// How much of each end of a long usage error is shown.
const START_BYTES: usize = 500;
const END_BYTES: usize = 300;

#[derive(Debug)]
pub enum Failure {
    Other(String),
    /// Bad usage, file or input, or a limit passed.
    Usage(String),
    /// Nobody answered, the node was refused, or no live host or store has the space or the stream.
    NotJoined(String),
    /// No subscriber, responder, such node, stream for the topic, consumer or matching tuple.
    NotFound(String),
    /// The message may have arrived, or a subscriber has missed some.
    Unconfirmed(String),
    /// The other side or a job's command has failed, or there are several where one was wanted.
    Responder(String),
}

impl Failure {
    /// The system has refused a thread or a runtime.
    pub fn cannot_start(error: io::Error) -> Self {
        Self::Other(format!("cannot start: {error}"))
    }

    /// For `space serve` and `backup`. A bad store is a usage error, like any bad file, and a conflict
    /// with another host is a failure to join.
    pub fn of_space_host(error: rootcast_space::Error) -> Self {
        use rootcast_space::ErrorKind::*;
        let text = printable(&error.to_string());
        match error.kind() {
            Storage => Self::Usage(text),
            InUse | SeveralHosts | Timeout => Self::NotJoined(text),
            _ => error.into(),
        }
    }

    /// The same for a replica and its folder.
    pub fn of_replica(error: rootcast_store::Error) -> Self {
        use rootcast_store::ErrorKind::*;
        let text = printable(&error.to_string());
        match error.kind() {
            Storage | Damaged | Full => Self::Usage(text),
            InUse => Self::NotJoined(text),
            _ => error.into(),
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Other(_) => 1,
            Self::Usage(_) => 2,
            Self::NotJoined(_) => 3,
            Self::NotFound(_) => 4,
            Self::Unconfirmed(_) => 5,
            Self::Responder(_) => 6,
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match error {
            Error::NeedsOpen { address, .. } => Self::Usage(format!(
                "{address} is not a loopback address, and anyone who can reach it could join the \
                 cluster; give the cluster a secret with --secret-file, or pass --open to allow that"
            )),
            Error::BadAddress { .. }
            | Error::BadFile { .. }
            | Error::BadSettings { .. }
            | Error::BadTopic { .. }
            | Error::PayloadTooLarge { .. }
            | Error::TooManyTopics { .. }
            | Error::BadHeaders { .. }
            | Error::BadKey { .. }
            | Error::BadPayload { .. }
            | Error::BadConstraint { .. }
            | Error::BadInterest { .. }
            | Error::NoSuchConstraint { .. }
            | Error::FilterTooLarge { .. }
            | Error::TooManyNamed { .. }
            | Error::AlreadySubscribed { .. } => Self::Usage(text),
            Error::JoinFailed { .. }
            | Error::Refused { .. }
            | Error::KeyInUse { .. }
            | Error::Unreachable { .. } => Self::NotJoined(text),
            Error::NoSuchNode { .. } | Error::PeerKilled { .. } | Error::NoResponder => {
                Self::NotFound(text)
            }
            Error::Unconfirmed { .. } | Error::ResponderLost { .. } => Self::Unconfirmed(text),
            Error::Timeout { timeout, .. } => Self::Unconfirmed(format!(
                "no reply came within {}; a responder may have acted on the request",
                format_duration(timeout)
            )),
            Error::ResponderFailed { .. } => Self::Responder(printable(&text)),
            Error::SeveralResponders { count, .. } => Self::Responder(format!(
                "{count} responders match the request; pass --all, or start them with one --queue"
            )),
            _ => Self::Other(text),
        }
    }
}

impl From<rootcast_space::Error> for Failure {
    /// Maps an error to the exit code of a client command.
    fn from(error: rootcast_space::Error) -> Self {
        use rootcast_space::ErrorKind::*;
        let text = printable(&error.to_string());
        match error.kind() {
            Invalid | Limit => Self::Usage(text),
            NoHost => Self::NotJoined(text),
            NotFound => Self::NotFound(text),
            SeveralMatches => Self::Responder(format!("{text}; pass --all to remove them all")),
            Timeout | OutcomeUnknown | Locked | Aborted => Self::Unconfirmed(text),
            SeveralHosts | Exists | Unauthorized | Forbidden | Storage => Self::Responder(text),
            _ => Self::Other(text),
        }
    }
}

impl From<rootcast_store::Error> for Failure {
    /// Maps an error to the exit code of a client command.
    fn from(error: rootcast_store::Error) -> Self {
        use rootcast_store::ErrorKind::*;
        let text = printable(&error.to_string());
        match error.kind() {
            Invalid => Self::Usage(text),
            NoStore => Self::NotJoined(text),
            NotFound => Self::NotFound(text),
            Timeout => Self::Unconfirmed(text),
            Conflict | Limit | Full | Storage | Damaged => Self::Responder(text),
            _ => Self::Other(text),
        }
    }
}

impl From<ScenarioError> for Failure {
    fn from(error: ScenarioError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // The text may quote a long path before its cause, so the middle is cut and not the end.
            Self::Usage(text) => write!(f, "error: {}", abridge(text, START_BYTES, END_BYTES)),
            Self::Other(text)
            | Self::NotJoined(text)
            | Self::NotFound(text)
            | Self::Unconfirmed(text)
            | Self::Responder(text) => write!(f, "error: {text}"),
        }
    }
}

/// Escapes the control characters of another program's text, which would break the line or drive
/// the terminal.
pub fn printable(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line
}
