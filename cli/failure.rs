//! Why a command failed: one line for a person, and an exit code for a script.

use std::{fmt, process::ExitCode};

use humantime::format_duration;
use rootcast::Error;
use rootcast_sim::Mistake;

#[derive(Debug)]
pub enum Failure {
    Other(String),
    /// Bad usage, file or input, or a limit passed.
    Usage(String),
    /// Nobody answered, or the node was refused.
    NotJoined(String),
    /// No subscriber, no responder, or no such node.
    Nobody(String),
    /// The message may have arrived, or a subscriber has missed some.
    Unconfirmed(String),
    /// The responder answered with an error, or there are several.
    Responder(String),
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Other(_) => 1,
            Self::Usage(_) => 2,
            Self::NotJoined(_) => 3,
            Self::Nobody(_) => 4,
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
                Self::Nobody(text)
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

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Self::Usage(mistake.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Other(text)
        | Self::Usage(text)
        | Self::NotJoined(text)
        | Self::Nobody(text)
        | Self::Unconfirmed(text)
        | Self::Responder(text)) = self;
        write!(f, "error: {text}")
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
