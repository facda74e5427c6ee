//! Why a client's command failed. Each protocol maps these to its own codes.

use std::time::Duration;

use humantime::format_duration;
use rootcast_base::excerpt;
use rootcast_store::ErrorKind;

/// An error of a client's session. It displays as the sentence that the client is given.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum ClientError {
    #[error("this token may not {0}")]
    Forbidden(String),
    #[error("the node has not joined yet")]
    NotJoined,
    #[error("the node is leaving")]
    Leaving,
    #[error("a timeout is at most 1h")]
    TimeoutTooLong,
    #[error("the tree did not answer within {}", format_duration(*.0))]
    NotInForce(Duration),
    #[error("one client may have {0} patterns (gateway.max_client_subscriptions)")]
    ClientPatternLimit(usize),
    #[error("the gateway has its {0} patterns (gateway.max_subscriptions)")]
    GatewayPatternLimit(usize),
    #[error("a client may await {count} requests or {mib} MiB")]
    RequestLimit { count: u32, mib: u32 },
    #[error("a subscription has at least one pattern, and not both `from` and `queue`")]
    BadSubscription,
    #[error("\"{}\" is held with another filter, `from` or queue; drop it first", excerpt(.0))]
    AlreadySubscribed(String),
    #[error("this client does not subscribe to \"{}\"", excerpt(.0))]
    NotSubscribed(String),
    #[error("this client does not respond on \"{}\"", excerpt(.0))]
    NotResponding(String),
    #[error("ticket {0} is not open")]
    NoSuchTicket(u64),
    #[error("ticket {0} is for a job, which takes `confirm` or `fail`")]
    TicketIsForJob(u64),
    #[error("ticket {0} is for a request, which takes `reply` or `fail`")]
    TicketIsForRequest(u64),
    #[error("{0}; what was sent may have arrived, and been acted on")]
    OutcomeUnknown(rootcast::Error),
    #[error(
        "ticket {0} is not open: its job was settled or its lease ran out, or it is from another \
         gateway or for another token"
    )]
    JobNotHeld(String),
    #[error("the gateway's clients hold more than {mib} MiB of consumers' jobs")]
    JobLimit { mib: usize },
    #[error("no ticket can be made: {0}")]
    NoRandomSource(getrandom::Error),
    #[error(transparent)]
    BadFilter(rootcast_store::Error),
    #[error("{0}; the call may have taken effect")]
    StoreOutcomeUnknown(rootcast_store::Error),
    #[error(transparent)]
    Store(#[from] rootcast_store::Error),
    #[error(transparent)]
    Node(#[from] rootcast::Error),
}

impl ClientError {
    /// For the error of a message that has been sent. A plain `ShutDown` would tell the client that
    /// nothing was sent, and invite it to repeat the command.
    pub(crate) fn after_sending(error: rootcast::Error) -> Self {
        match error {
            rootcast::Error::ShutDown => Self::OutcomeUnknown(error),
            error => Self::Node(error),
        }
    }

    /// The same, for the error of a call that changes a store.
    pub(crate) fn after_changing(error: rootcast_store::Error) -> Self {
        match error.kind() {
            ErrorKind::Timeout | ErrorKind::ShutDown => Self::StoreOutcomeUnknown(error),
            _ => Self::Store(error),
        }
    }
}
