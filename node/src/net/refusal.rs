//! Why one node refuses another, how that crosses the wire, and how it is logged.
//!
//! A refusal is the code and the reason of a QUIC close. Each side words it for itself, and takes
//! text from the other only where the code alone would say too little.

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    net::SocketAddr,
    time::Duration,
};

use quinn::{ApplicationClose, VarInt};
use rootcast_engine::PROTOCOL_VERSION;
use tokio::time::Instant;

use super::ClusterName;

/// The most that is kept of a text from the network, in bytes.
const MAX_REASON: usize = 300;
/// How often one kind of refusal is logged.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// It is displayed for the node that is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub(super) enum AdmissionRefusal {
    /// With the version of the other side.
    #[error("it speaks version {0} of the protocol, and this node version {PROTOCOL_VERSION}")]
    Version(u32),
    #[error("the secret is wrong: this node and that one have none in common")]
    WrongSecret,
    #[error("the cluster needs a secret, and this node has none")]
    MissingSecret,
    #[error("this node has a secret, and the cluster has none")]
    UnwantedSecret,
    #[error("{0}")]
    IncompatibleSettings(String),
    #[error("another live node has this node's key")]
    KeyInUse,
    #[error("its application has killed this node's id, which is barred there until pardoned")]
    Barred,
    #[error("it is full: {0}")]
    Full(String),
    #[error("it did not understand this node")]
    Malformed,
    #[error("it belongs to {refuser}, and this node to {refused}")]
    OtherCluster { refuser: ClusterName, refused: ClusterName },
}

impl AdmissionRefusal {
    /// Whether it fails a start even if another member has admitted the node. Both such refusals
    /// come only from a peer that has seen the secret proved, and say that the node would harm the
    /// cluster.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self, Self::KeyInUse | Self::IncompatibleSettings(_))
    }

    pub(super) fn close(&self, quic: &quinn::Connection) {
        let ApplicationClose { error_code, reason } = self.to_close();
        quic.close(error_code, &reason);
    }

    /// Codes 0 and 1 end a connection that was in use. Code 2 and its reason never change.
    pub(super) fn to_close(&self) -> ApplicationClose {
        let (code, reason): (_, &str) = match self {
            Self::Version(_) => (2, &PROTOCOL_VERSION.to_string()),
            Self::WrongSecret => (3, "wrong secret"),
            Self::MissingSecret => (4, "secret needed"),
            Self::UnwantedSecret => (5, "no secret here"),
            Self::IncompatibleSettings(why) => (6, why.as_str()),
            Self::KeyInUse => (7, "key in use"),
            Self::Barred => (8, "barred"),
            Self::Full(why) => (9, why.as_str()),
            Self::Malformed => (10, "not understood"),
            Self::OtherCluster { refuser, refused } => {
                (11, &format!("{}\n{}", refuser.as_str(), refused.as_str()))
            }
        };
        ApplicationClose { error_code: VarInt::from_u32(code), reason: reason.to_owned().into() }
    }

    pub(super) fn from_close(close: &ApplicationClose) -> Option<Self> {
        let reason = printable(&String::from_utf8_lossy(&close.reason));
        Some(match close.error_code.into_inner() {
            2 => Self::Version(reason.parse().ok()?),
            3 => Self::WrongSecret,
            4 => Self::MissingSecret,
            5 => Self::UnwantedSecret,
            6 => Self::IncompatibleSettings(reason),
            7 => Self::KeyInUse,
            8 => Self::Barred,
            9 => Self::Full(reason),
            10 => Self::Malformed,
            11 => {
                let mut names =
                    close.reason.split(|byte| *byte == b'\n').map(ClusterName::from_peer);
                Self::OtherCluster { refuser: names.next()?, refused: names.next()? }
            }
            _ => return None,
        })
    }

    /// In the words of the node that refuses.
    pub(super) fn describe_for_refuser(&self) -> String {
        match self {
            Self::Version(_) | Self::WrongSecret => self.to_string(),
            Self::MissingSecret => "it has no secret".into(),
            Self::UnwantedSecret => "it has a secret, and this node has none".into(),
            Self::IncompatibleSettings(why) => format!("it is told that {why}"),
            Self::KeyInUse => "another live node has its key".into(),
            Self::Barred => "its id is barred".into(),
            Self::Full(why) => format!("this node is full: {why}"),
            Self::Malformed => "it does not follow the protocol".into(),
            Self::OtherCluster { refuser, refused } => {
                format!("it belongs to {refused}, and this node to {refuser}")
            }
        }
    }
}

/// Text from the network, made safe for a terminal or a log.
pub(super) fn printable(text: &str) -> String {
    let safe = |letter: char| if letter.is_ascii_graphic() || letter == ' ' { letter } else { '?' };
    text.chars().take(MAX_REASON).map(safe).collect()
}

/// Warns of refusals, at a limited rate for each kind, so that an unauthenticated peer can neither
/// fill the log nor hide another kind.
#[derive(Default)]
pub(super) struct RefusalLog {
    /// For each kind and direction, when it was last logged and how many were left out since.
    kinds: HashMap<(Discriminant<AdmissionRefusal>, bool), (Instant, u64)>,
}

impl RefusalLog {
    pub(super) fn given(&mut self, address: SocketAddr, refusal: &AdmissionRefusal) {
        if let Some(unlogged_repeats) = self.rate_limit(refusal, true) {
            tracing::warn!(
                unlogged_repeats,
                "refused {address}: {}",
                refusal.describe_for_refuser()
            );
        }
    }

    pub(super) fn received(&mut self, address: SocketAddr, refusal: &AdmissionRefusal) {
        if let Some(unlogged_repeats) = self.rate_limit(refusal, false) {
            tracing::warn!(unlogged_repeats, "{address} refused this node: {refusal}");
        }
    }

    fn rate_limit(&mut self, refusal: &AdmissionRefusal, is_given: bool) -> Option<u64> {
        let (kind, now) = ((discriminant(refusal), is_given), Instant::now());
        match self.kinds.get_mut(&kind) {
            Some((at, left_out)) if now - *at < LOG_INTERVAL => {
                *left_out += 1;
                None
            }
            _ => Some(self.kinds.insert(kind, (now, 0)).map_or(0, |(_, left_out)| left_out)),
        }
    }
}
