//! What a gateway is started with, and why it may refuse to start.

use std::{io, path::PathBuf, time::Duration};

use rootcast::Settings;

use crate::Token;

/// How a gateway listens, and whom it serves.
#[derive(Clone, Debug)]
pub struct Options {
    /// Allows an address other than loopback without a token.
    pub open: bool,
    /// With none, every client may do everything.
    pub tokens: Vec<Token>,
    /// The other sites whose pages may call it, such as `https://example.org`.
    pub origins: Vec<String>,
    /// Further names that `Host` may have, while there are no tokens.
    pub hosts: Vec<String>,
    /// The PEM files of a certificate chain and of its key, for HTTPS.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// How long to wait for a receipt, a reply or a subscription, unless the client says.
    pub timeout: Duration,
    /// The settings of its node.
    pub settings: Settings,
    /// The limits on its clients.
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            open: false,
            tokens: Vec::new(),
            origins: Vec::new(),
            hosts: Vec::new(),
            tls: None,
            timeout: Duration::from_secs(10),
            settings: Settings::lan(),
            limits: Limits::default(),
        }
    }
}

/// The limits on a gateway's clients.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open connections of all kinds.
    pub max_connections: usize,
    /// Patterns that are subscribed to or responded on, by all clients together.
    pub max_subscriptions: usize,
    /// The same, for one client.
    pub max_client_subscriptions: usize,
    /// Open transactions on tuple spaces, of all clients together.
    pub max_transactions: usize,
    /// How long a client may take to send a request's head, or to make any progress after that.
    pub client_timeout: Duration,
    /// How long an event stream can be resumed after it has dropped.
    pub resume_time: Duration,
    /// The bytes of sent events that all event streams together keep, in order to be resumed.
    pub resume_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 4096,
            max_subscriptions: 50_000,
            max_client_subscriptions: 1000,
            max_transactions: 1000,
            client_timeout: Duration::from_secs(30),
            resume_time: Duration::from_secs(30),
            resume_bytes: 256 << 20,
        }
    }
}

/// Why a gateway did not start.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The address cannot be read or resolved.
    #[error("the HTTP address {0:?} cannot be used: {1}; it must be HOST:PORT")]
    BadAddress(String, io::Error),
    /// The address is not loopback, and there is neither a token nor `open`.
    #[error(
        "the HTTP address {0} is not loopback, and anyone who can reach it could publish and \
         subscribe; give it [[gateway.tokens]] in the config file, or pass --open to allow that"
    )]
    NeedsOpen(String),
    /// A reload has no tokens, and the gateway has some.
    #[error(
        "with no [[gateway.tokens]] every client could do everything, so removing the last one takes a restart"
    )]
    LastTokenRemoved,
    /// The socket cannot be bound, for example because the port is in use.
    #[error("cannot serve HTTP on {0}: {1}")]
    Bind(String, io::Error),
    /// A certificate or a key cannot be used.
    #[error("cannot use {} for HTTPS: {}", .0.display(), .1)]
    BadFile(PathBuf, String),
    /// An entry of `origins` or `hosts` is malformed.
    #[error("{0}")]
    BadName(String),
}
