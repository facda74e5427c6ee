//! The public enums that are also part of the wire format: rights, operations and kinds of change.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, error::invalid, limits::parse_name};

/// What a user may do at a host that has rights switched on. It is displayed and parsed as its name
/// in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Right {
    // Variants are encoded by index, so a new one goes last.
    /// To read, count and watch one space.
    Read,
    /// To write, take, update and delete in one space, and create versions of it.
    Write,
    /// Both of those, and to grant and revoke these three.
    Manage,
    /// To create spaces at the host. A new user has it.
    Create,
    /// To do everything at the host.
    Admin,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Right {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        parse_name(name).ok_or_else(|| invalid("a right is read, write, manage, create or admin"))
    }
}

/// What a client did to tuples. It is displayed as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Operation {
    // Variants are encoded by index, so a new one goes last.
    /// It added them.
    Write,
    /// It replaced the fields of one.
    Update,
    /// It got them, and left them there.
    Read,
    /// It got them, and removed them.
    Take,
    /// It removed them.
    Delete,
}

impl Operation {
    /// Every operation.
    pub const ALL: &[Self] = &[Self::Write, Self::Update, Self::Read, Self::Take, Self::Delete];
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What was done to a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    // Variants are encoded by index, so a new one goes last.
    /// It was written.
    Write,
    /// Its fields were replaced.
    Update,
    /// It was deleted or taken, or it [expired](crate::Change::is_expiry).
    Delete,
}

impl ChangeKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Write, Self::Update, Self::Delete];

    pub(crate) fn of<T>(before: &Option<T>, after: &Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Write,
            (_, None) => Self::Delete,
            _ => Self::Update,
        }
    }
}
