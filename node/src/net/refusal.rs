//! How a handshake fails: how a refusal crosses the wire, and how it is worded and logged.
//!
//! A refusal is the code and the reason of a QUIC close. Each side words it for itself, and takes
//! text from the other only where the code alone would say too little.

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    net::SocketAddr,
    time::Duration,
};

use quinn::{ApplicationClose, Connection, ConnectionError, VarInt};
use rootcast_engine::{
    PROTOCOL_VERSION,
    admission::{
        AdmissionRefusal::{self, *},
        ClusterName, JoinFailure,
    },
};
use tokio::time::Instant;

use super::names::NameKind;
use crate::{Error, NodeId};

/// The most that is kept of a text from the network, in bytes.
const MAX_REASON: usize = 300;
/// How often one kind of refusal is logged.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error("no answer")]
    Silent,
    #[error("this node's socket is of the other IP version")]
    OtherFamily,
    #[error("the peer proved no id")]
    Anonymous,
    #[error(transparent)]
    Undiallable(#[from] quinn::ConnectError),
    #[error("{}", printable(&.0.to_string()))]
    Failed(ConnectionError),
    /// The peer has refused this node.
    #[error("{}", describe_for_refused(.0))]
    Refused(AdmissionRefusal),
    /// This node refuses the peer.
    #[error("{}", describe_for_refuser(.0))]
    Refusing(AdmissionRefusal),
    #[error("it cannot reach this node at {0}")]
    Unreachable(SocketAddr),
}

impl HandshakeError {
    /// For a failed read or write: the reason why the connection closed, or else a malformed message.
    pub(super) fn broken(quic: &Connection) -> Self {
        quic.close_reason().map_or(Self::Refusing(Malformed), Self::from)
    }

    /// What it means for a start, if it came of dialling a seed.
    pub(super) fn join_failure(&self) -> Option<JoinFailure> {
        match self {
            Self::Refused(refusal) => Some(JoinFailure::Refused(refusal.clone())),
            Self::Unreachable(address) => Some(JoinFailure::Unreachable(*address)),
            _ => None,
        }
    }
}

impl From<ConnectionError> for HandshakeError {
    fn from(error: ConnectionError) -> Self {
        match &error {
            ConnectionError::ApplicationClosed(close) => from_close(close),
            _ => None,
        }
        .map_or(Self::Failed(error), Self::Refused)
    }
}

/// Closes a connection with a refusal.
pub(super) fn refuse(quic: &Connection, refusal: &AdmissionRefusal) {
    let ApplicationClose { error_code, reason } = to_close(refusal);
    quic.close(error_code, &reason);
}

/// Codes 0 and 1 end a connection that was in use. Code 2 and its reason never change.
pub(super) fn to_close(refusal: &AdmissionRefusal) -> ApplicationClose {
    let (code, reason): (_, &str) = match refusal {
        Version(_) => (2, &PROTOCOL_VERSION.to_string()),
        WrongSecret => (3, "wrong secret"),
        MissingSecret => (4, "secret needed"),
        UnwantedSecret => (5, "no secret here"),
        IncompatibleSettings(why) => (6, why.as_str()),
        KeyInUse => (7, "key in use"),
        Barred => (8, "barred"),
        Full(why) => (9, why.as_str()),
        Malformed => (10, "not understood"),
        OtherCluster { refuser, refused } => (11, &format!("{}\n{}", refuser.0, refused.0)),
    };
    ApplicationClose { error_code: VarInt::from_u32(code), reason: reason.to_owned().into() }
}

pub(super) fn from_close(close: &ApplicationClose) -> Option<AdmissionRefusal> {
    let reason = printable(&String::from_utf8_lossy(&close.reason));
    Some(match close.error_code.into_inner() {
        2 => Version(reason.parse().ok()?),
        3 => WrongSecret,
        4 => MissingSecret,
        5 => UnwantedSecret,
        6 => IncompatibleSettings(reason),
        7 => KeyInUse,
        8 => Barred,
        9 => Full(reason),
        10 => Malformed,
        11 => {
            let mut names = close
                .reason
                .split(|byte| *byte == b'\n')
                .map(|bytes| ClusterName(NameKind::Cluster.read(bytes)));
            OtherCluster { refuser: names.next()?, refused: names.next()? }
        }
        _ => return None,
    })
}

/// The error of a start that the node `id` has failed, because of what `address` told it.
pub(crate) fn join_error(id: NodeId, (address, failure): (String, JoinFailure)) -> Error {
    match failure {
        JoinFailure::Refused(KeyInUse) => {
            let evidence =
                format!("the node at {address} has it, or is in touch with one that has");
            Error::KeyInUse { id, evidence }
        }
        JoinFailure::Refused(it) => Error::Refused { address, reason: describe_for_refused(&it) },
        JoinFailure::Unreachable(own) => Error::Unreachable { address: own, tried_by: address },
    }
}

/// In the words of the node that is refused.
pub(super) fn describe_for_refused(refusal: &AdmissionRefusal) -> String {
    match refusal {
        Version(theirs) => format!(
            "it speaks version {theirs} of the protocol, and this node version {PROTOCOL_VERSION}"
        ),
        WrongSecret => "the secret is wrong: this node and that one have none in common".into(),
        MissingSecret => "the cluster needs a secret, and this node has none".into(),
        UnwantedSecret => "this node has a secret, and the cluster has none".into(),
        IncompatibleSettings(why) => why.clone(),
        KeyInUse => "another live node has this node's key".into(),
        Barred => {
            "its application has killed this node's id, which is barred there until pardoned".into()
        }
        Full(why) => format!("it is full: {why}"),
        Malformed => "it did not understand this node".into(),
        OtherCluster { refuser, refused } => describe_clusters(refuser, refused),
    }
}

/// In the words of the node that refuses.
fn describe_for_refuser(refusal: &AdmissionRefusal) -> String {
    match refusal {
        Version(_) | WrongSecret => describe_for_refused(refusal),
        MissingSecret => "it has no secret".into(),
        UnwantedSecret => "it has a secret, and this node has none".into(),
        IncompatibleSettings(why) => format!("it is told that {why}"),
        KeyInUse => "another live node has its key".into(),
        Barred => "its id is barred".into(),
        Full(why) => format!("this node is full: {why}"),
        Malformed => "it does not follow the protocol".into(),
        OtherCluster { refuser, refused } => describe_clusters(refused, refuser),
    }
}

/// A name may come from the network, so it is quoted and escaped.
fn describe_clusters(theirs: &ClusterName, ours: &ClusterName) -> String {
    let [theirs, ours] = [theirs, ours].map(|ClusterName(name)| match name.is_empty() {
        true => "a cluster with no name".into(),
        false => format!("the cluster {name:?}"),
    });
    format!("it belongs to {theirs}, and this node to {ours}")
}

/// Text from the network, made safe for a terminal or a log.
fn printable(text: &str) -> String {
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
            let reason = describe_for_refuser(refusal);
            tracing::warn!(unlogged_repeats, "refused {address}: {reason}");
        }
    }

    pub(super) fn received(&mut self, address: SocketAddr, refusal: &AdmissionRefusal) {
        if let Some(unlogged_repeats) = self.rate_limit(refusal, false) {
            let reason = describe_for_refused(refusal);
            tracing::warn!(unlogged_repeats, "{address} refused this node: {reason}");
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
