//! A host's metadata: spaces, versions, users, rights, signatures and activity.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use rootcast::{NodeId, internal};

use crate::{Error, Operation, Right, Template, Tuple, Type, error::invalid, wire};

/// A version of a space, displayed and parsed as `major.minor`. The first is 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub(crate) wire::VersionNumber);

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self((major, minor))
    }

    /// The number before the dot.
    pub fn major(self) -> u32 {
        self.0.0
    }

    /// The number after the dot.
    pub fn minor(self) -> u32 {
        self.0.1
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major(), self.minor()))
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (major, minor) = text.trim().split_once('.').unwrap_or_default();
        let number = major.parse().ok().zip(minor.parse().ok());
        number.map(Self).ok_or_else(|| invalid("a version is MAJOR.MINOR, such as 1.0"))
    }
}

/// One of a space's versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionInfo(pub(crate) wire::VersionInfo);

impl VersionInfo {
    /// Its number.
    pub fn version(&self) -> Version {
        Version(self.0.number)
    }

    /// The user who created it, if that had a name.
    pub fn author(&self) -> Option<&str> {
        self.0.author.as_deref()
    }

    /// Its description.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// When it was created, by the host's clock.
    pub fn created(&self) -> SystemTime {
        // The end of 9999, past which a time cannot be printed as a date.
        const LATEST: i64 = 253_402_300_799_999;
        SystemTime::UNIX_EPOCH
            + Duration::from_millis(self.0.created.clamp(0, LATEST).unsigned_abs())
    }
}

/// A right that a user has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub(crate) user: String,
    pub(crate) right: Right,
}

impl Grant {
    /// Who has it.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// What that user may do.
    pub fn right(&self) -> Right {
        self.right
    }
}

/// A user of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User(pub(crate) wire::User);

impl User {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it has [`Right::Admin`], by a grant or by the host's configuration.
    pub fn is_admin(&self) -> bool {
        self.0.is_admin
    }

    /// Whether the host's configuration [names it an admin](crate::HostBuilder::admin). Only there
    /// can such a user be removed or given another password.
    pub fn is_configured(&self) -> bool {
        self.0.is_configured
    }

    /// Whether the host's configuration [names it a spectator](crate::HostBuilder::spectator).
    pub fn is_spectator(&self) -> bool {
        self.0.is_spectator
    }
}

/// A host that would not list its spaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub(crate) host: NodeId,
    pub(crate) error: Error,
}

impl Refusal {
    /// The node of its leader.
    pub fn host(&self) -> NodeId {
        self.host
    }

    /// Why: [`Unauthorized`](crate::ErrorKind::Unauthorized) for a wrong password, and
    /// [`NotFound`](crate::ErrorKind::NotFound) if it has rights on and does not know the user.
    pub fn error(&self) -> &Error {
        &self.error
    }
}

/// A space, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing {
    pub(crate) name: String,
    pub(crate) store: String,
    pub(crate) host: NodeId,
}

impl Listing {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of the store that has it.
    pub fn store(&self) -> &str {
        &self.store
    }

    /// The node of that store's leader.
    pub fn host(&self) -> NodeId {
        self.host
    }
}

/// The figures of one space, for monitoring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpaceStats(pub(crate) wire::SpaceStats);

impl SpaceStats {
    /// Its name. A store that has rights on tells no names, and gives the sums over all its spaces.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// How many tuples its latest version has.
    pub fn tuples(&self) -> u64 {
        self.0.tuples
    }

    /// How many calls wait for a tuple.
    pub fn waits(&self) -> u64 {
        self.0.waits
    }

    /// How many watches have caught up, and wait for a change.
    pub fn watches(&self) -> u64 {
        self.0.watches
    }

    /// How many transactions are open.
    pub fn transactions(&self) -> u64 {
        self.0.transactions
    }

    /// To how many tuples this was done under the store's present leader.
    pub fn operations(&self, operation: Operation) -> u64 {
        self.0.operations[operation as usize]
    }
}

/// The tuples that have the same types of field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(pub(crate) wire::Signature);

impl Signature {
    /// Those types, in order.
    pub fn types(&self) -> &[Type] {
        &self.0.0
    }

    /// How many tuples have them.
    pub fn count(&self) -> u64 {
        self.0.1
    }

    /// The template that matches just those.
    pub fn template(&self) -> Template {
        Template::new(self.types().iter().map(|kind| (*kind).into()))
    }
}

/// One recent call that read or changed tuples. A transaction's calls show once it has committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity(pub(crate) wire::Activity);

impl Activity {
    /// Later ones have higher numbers.
    pub fn number(&self) -> u64 {
        self.0.number
    }

    /// The node that the client is on.
    pub fn node(&self) -> NodeId {
        internal::node_id(self.0.node)
    }

    /// The client's user, if it has one.
    pub fn user(&self) -> Option<&str> {
        self.0.user.as_deref()
    }

    /// What it did.
    pub fn operation(&self) -> Operation {
        self.0.operation
    }

    /// To how many tuples.
    pub fn count(&self) -> u64 {
        self.0.count
    }

    /// The first of those, unless it is large.
    pub fn tuple(&self) -> Option<Tuple> {
        Some(Tuple { bytes: self.0.sample.clone()?, ttl: None })
    }
}
