//! A call on its way through the state machine.

use std::sync::Arc;

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_store::service::OpenSnapshot;
use rootcast_store_client::wire::CallId;
use tokio::sync::OnceCell;

use super::{activity::Actor, leases::LeaseHolder, rights::KnownUser, scans::ScanTicket};
use crate::{
    Error,
    rows::{catalogue::SpaceRecord, keys::VersionId, scan::Scan},
    wire::{self, ClientId, LeaseId, Login, SpaceAnswer, SpaceRequest, VersionNumber},
};

/// A request, and what has been done for its [needs](Need).
pub(crate) struct PendingCall {
    pub request: SpaceRequest,
    /// A stored hash that its password does not match.
    pub rejected_hash: Option<String>,
    /// The hash of the password that it is to store.
    pub new_hash: Option<String>,
    /// Whether no other store has the name that it creates.
    pub name_check: Option<Result<(), Error>>,
    pub scan: Option<Box<Scan>>,
    pub(super) ticket: Option<ScanTicket>,
}

pub(crate) enum Step {
    Answer(Bytes),
    /// The call is to be handled again once this is met.
    Needs(Need),
}

/// An iterator's snapshot, with its version and time. Its first scan fills it.
pub(crate) type IteratorSnapshot = Arc<OnceCell<(OpenSnapshot, VersionId, i64)>>;

pub(crate) enum Need {
    /// To check the password of this login against a stored hash.
    PasswordCheck(Login, String),
    PasswordHash(String),
    NameCheck,
    /// To run this scan to its end, on a new snapshot or on that of an iterator.
    Scan(Box<Scan>, Option<IteratorSnapshot>),
    /// To answer with the signatures of this version, from a snapshot.
    Signatures(VersionId),
    /// To wait until a job has got further.
    Turn,
    /// To be answered when this lease is woken.
    Wakeup(LeaseId),
}

/// Why a call has no ordinary answer. It has changed nothing.
pub(super) enum Interruption {
    Refused(Error),
    Needs(Need),
    /// The replica stops.
    Failed(rootcast_store::Error),
}

pub(super) type CallResult<T> = Result<T, Interruption>;

pub(super) struct Caller {
    /// Its password has been verified.
    pub user: Option<KnownUser>,
    pub node: NodeId,
    pub client: ClientId,
}

/// The space version, caller, transaction and time of one call.
#[derive(Clone, Copy)]
pub(super) struct CallContext<'a> {
    pub call_id: CallId,
    pub name: &'a str,
    pub space: SpaceRecord,
    /// Whether the call named no version, and so follows the latest.
    pub follows: bool,
    pub version_id: VersionId,
    pub version: VersionNumber,
    pub caller: &'a Caller,
    pub transaction: Option<LeaseId>,
    pub now: i64,
    /// What a time to live counts from.
    pub latest_time: i64,
    /// The scan that has been run for it.
    pub scanned: Option<(&'a Scan, &'a ScanTicket)>,
}

impl PendingCall {
    pub fn new(request: SpaceRequest) -> Self {
        let (rejected_hash, new_hash, name_check, scan, ticket) = Default::default();
        Self { request, rejected_hash, new_hash, name_check, scan, ticket }
    }
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Need> for Interruption {
    fn from(need: Need) -> Self {
        Self::Needs(need)
    }
}

impl From<rootcast_store::Error> for Interruption {
    fn from(error: rootcast_store::Error) -> Self {
        Self::Failed(error)
    }
}

impl Caller {
    pub fn lease_id(&self, number: u64) -> LeaseId {
        LeaseId(self.client, number)
    }

    pub fn name(&self) -> Option<&str> {
        self.user.as_ref().map(|user| &*user.name)
    }

    pub fn actor(&self) -> Actor {
        Actor { node: self.node, user: self.name().map(Into::into) }
    }
}

impl CallContext<'_> {
    pub fn holder(&self) -> LeaseHolder {
        LeaseHolder { user: self.caller.name().map(Into::into), follows: self.follows }
    }

    pub fn expiry(&self, ttl: Option<u64>) -> Option<i64> {
        ttl.map(|ttl| self.latest_time.saturating_add_unsigned(ttl))
    }

    pub fn reply(&self, answer: &SpaceAnswer) -> Bytes {
        wire::encode_reply(answer, self.follows.then_some(self.version)).into()
    }
}
