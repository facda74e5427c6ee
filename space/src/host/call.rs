//! Who makes a call, and what it applies to.

use rootcast::NodeId;

use super::leases::LeaseHolder;
use crate::{
    store::SpaceVersionId,
    wire::{ClientId, LeaseId, VersionNumber},
};

#[derive(Clone)]
pub(super) struct Caller {
    /// The user, whose password has been verified.
    pub user: Option<String>,
    /// The stored hash that the password was verified against.
    pub password_hash: Option<String>,
    pub node: NodeId,
    pub client: ClientId,
}

impl Caller {
    pub fn lease_id(&self, number: u64) -> LeaseId {
        LeaseId(self.client, number)
    }
}

/// The space version, caller, transaction and time of one call.
#[derive(Clone, Copy)]
pub(super) struct CallContext<'a> {
    pub space: &'a str,
    /// The version that the call named. `None` follows the latest.
    pub version: Option<VersionNumber>,
    pub version_id: SpaceVersionId,
    pub caller: &'a Caller,
    pub transaction: Option<LeaseId>,
    pub now: i64,
}

impl CallContext<'_> {
    pub fn holder(&self) -> LeaseHolder {
        LeaseHolder { user: self.caller.user.clone(), follows: self.version.is_none() }
    }

    pub fn expiry(&self, ttl: Option<u64>) -> Option<i64> {
        ttl.map(|ttl| self.now.saturating_add_unsigned(ttl))
    }
}
