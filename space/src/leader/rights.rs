//! Who may do what.
//!
//! While rights are off, anyone may use any space. Calls that change who has which right are still
//! checked, so nothing that is done while they are off gives anyone more once they are on.

use crate::{
    Error, ErrorKind, Right,
    rows::{
        catalogue::{Settings, UserRecord, WHOLE_STORE},
        keys::SpaceId,
    },
    wire::{Op, TupleOp},
};

pub(super) struct KnownUser {
    pub name: String,
    pub record: UserRecord,
}

/// The rights of one user, or of a caller that has none.
#[derive(Clone, Copy)]
pub(super) struct Rights<'a> {
    pub settings: &'a Settings,
    pub user: Option<&'a KnownUser>,
}

/// Where a right that is given for a space is kept.
pub(super) fn scope_of(space: SpaceId, right: Right) -> SpaceId {
    if matches!(right, Right::Create | Right::Admin) { WHOLE_STORE } else { space }
}

impl Rights<'_> {
    /// Every call on a space comes through here. `commits_changes` is for a commit.
    pub fn authorize(
        self,
        space: (SpaceId, &str),
        op: &Op,
        commits_changes: bool,
    ) -> Result<(), Error> {
        let right = match op {
            Op::Commit(_) if commits_changes => Right::Write,
            // These show no tuple, and a user with either right needs them.
            Op::Open { .. } | Op::Begin(_) | Op::Versions | Op::Commit(_)
                if self.may(space.0, Right::Write) =>
            {
                return Ok(());
            }
            Op::Tuples(_, TupleOp::Read(..) | TupleOp::Count(_)) => Right::Read,
            Op::Tuples(..) | Op::Prepare(_) | Op::Describe(_) => Right::Write,
            Op::UndoTake(_) | Op::ForgetTake => Right::Write,
            Op::CreateVersion(..) => {
                self.refuse_spectator()?;
                Right::Write
            }
            Op::SetPassword(login) if self.user.is_some_and(|it| it.name == login.user) => {
                return Ok(());
            }
            Op::Users | Op::RemoveUser(_) | Op::SetPassword(_) => {
                return self.require_held(space, Right::Admin);
            }
            Op::Grant { right: Right::Create | Right::Admin, .. } => {
                return self.require_held(space, Right::Admin);
            }
            Op::Grant { .. } => return self.require_held(space, Right::Manage),
            Op::Grants => Right::Manage,
            _ => Right::Read,
        };
        self.require(space, right)
    }

    /// Whether the user has a right, whether rights are on or off.
    pub fn holds(self, space: SpaceId, right: Right) -> bool {
        let Some(KnownUser { name, record }) = self.user else { return false };
        let scope = scope_of(space, right);
        self.settings.admins.contains(name)
            || [(scope, right), (scope, Right::Manage), (WHOLE_STORE, Right::Admin)]
                .iter()
                .any(|it| record.rights.contains(it))
    }

    pub fn may(self, space: SpaceId, right: Right) -> bool {
        !self.settings.has_rights || self.holds(space, right)
    }

    pub fn require(self, space: (SpaceId, &str), right: Right) -> Result<(), Error> {
        if self.settings.has_rights { self.require_held(space, right) } else { Ok(()) }
    }

    fn require_held(self, (space, name): (SpaceId, &str), right: Right) -> Result<(), Error> {
        if self.holds(space, right) {
            return Ok(());
        }
        let is_for_store = scope_of(space, right) == WHOLE_STORE;
        let scope = if is_for_store { "at this host".into() } else { format!("for {name:?}") };
        Err(match (self.user.map(|it| &it.name), self.settings.has_rights) {
            (None, true) => ErrorKind::Unauthorized
                .because("the host has rights on, and needs a user and a password"),
            (None, false) => ErrorKind::Unauthorized.because(format_args!(
                "this needs a user with the right `{right}` {scope}, even while rights are off"
            )),
            (Some(user), true) => ErrorKind::Forbidden
                .because(format_args!("{user:?} lacks the right `{right}` {scope}")),
            (Some(user), false) => ErrorKind::Forbidden.because(format_args!(
                "{user:?} lacks the right `{right}` {scope}, which this needs even while rights are off"
            )),
        })
    }

    /// An admin is never a spectator, whatever the configuration says.
    pub fn is_spectator(self) -> bool {
        self.user.is_some_and(|it| self.settings.spectators.contains(&it.name))
            && !self.holds(WHOLE_STORE, Right::Admin)
    }

    pub fn refuse_spectator(self) -> Result<(), Error> {
        match self.user {
            Some(KnownUser { name, .. }) if self.settings.has_rights && self.is_spectator() => {
                let why = format!("{name:?} is a spectator, and cannot create");
                Err(ErrorKind::Forbidden.because(why))
            }
            _ => Ok(()),
        }
    }
}
