//! Who may do what.
//!
//! While rights are off, anyone may use any space. Calls that change who has which right are still
//! checked, so nothing that is done while they are off gives anyone more once they are on.

use super::{call::Caller, state::HostState};
use crate::{
    ErrorKind, Right,
    store::{HOST, StoreChange, StoreResult},
    wire::{Op, SpaceAnswer, TupleOp},
};

fn is_for_host(right: Right) -> bool {
    matches!(right, Right::Create | Right::Admin)
}

impl HostState {
    /// Every call on a space comes through here.
    pub fn authorize(&self, space: &str, op: &Op, caller: &Caller) -> StoreResult<()> {
        let right = match op {
            // These show no tuple, and a user with either right needs them.
            Op::Open | Op::OpenAsKnownUser | Op::Begin(_) | Op::Versions | Op::Commit(_)
                if !self.commits_changes(op, caller)
                    && self.may(space, caller, Right::Write)? =>
            {
                return Ok(());
            }
            Op::Commit(_) if self.commits_changes(op, caller) => Right::Write,
            Op::Tuples(_, TupleOp::Read(..) | TupleOp::Count(_)) => Right::Read,
            Op::Tuples(..) | Op::Prepare(_) | Op::Describe(_) => Right::Write,
            Op::UndoTake(_) | Op::ForgetTake(_) => Right::Write,
            Op::CreateVersion(..) => {
                self.refuse_spectator(caller)?;
                Right::Write
            }
            Op::SetPassword(login) if caller.user.as_ref() == Some(&login.user) => return Ok(()),
            Op::Users | Op::RemoveUser(_) | Op::SetPassword(_) => {
                return self.require_held(HOST, caller, Right::Admin);
            }
            Op::Grant { right, .. } if is_for_host(*right) => {
                return self.require_held(HOST, caller, Right::Admin);
            }
            Op::Grant { .. } => return self.require_held(space, caller, Right::Manage),
            Op::Grants => Right::Manage,
            _ => Right::Read,
        };
        self.require(space, caller, right)
    }

    fn commits_changes(&self, op: &Op, caller: &Caller) -> bool {
        matches!(op, Op::Commit(number) if self.transactions.has_changes(caller.lease_id(*number)))
    }

    /// Whether a user has a right, whether rights are on or off.
    pub fn holds(&self, space: &str, user: &str, right: Right) -> StoreResult<bool> {
        let is_stored = |space, right| self.store.has_right(space, user, right);
        Ok(self.config.admins.contains(user)
            || match is_for_host(right) {
                true => is_stored(HOST, right)?,
                false => is_stored(space, right)? || is_stored(space, Right::Manage)?,
            }
            || is_stored(HOST, Right::Admin)?)
    }

    pub fn may(&self, space: &str, caller: &Caller, right: Right) -> StoreResult<bool> {
        match &caller.user {
            Some(user) if self.config.has_rights => self.holds(space, user, right),
            _ => Ok(!self.config.has_rights),
        }
    }

    pub fn require(&self, space: &str, caller: &Caller, right: Right) -> StoreResult<()> {
        if self.config.has_rights { self.require_held(space, caller, right) } else { Ok(()) }
    }

    fn require_held(&self, space: &str, caller: &Caller, right: Right) -> StoreResult<()> {
        let scope =
            if is_for_host(right) { "at this host".into() } else { format!("for {space:?}") };
        let refusal = match &caller.user {
            Some(user) if self.holds(space, user, right)? => return Ok(()),
            None if self.config.has_rights => ErrorKind::Unauthorized
                .because("the host has rights on, and needs a user and a password"),
            None => ErrorKind::Unauthorized.because(format_args!(
                "this needs a user with the right `{right}` {scope}, even while rights are off"
            )),
            Some(user) if self.config.has_rights => ErrorKind::Forbidden
                .because(format_args!("{user:?} lacks the right `{right}` {scope}")),
            Some(user) => ErrorKind::Forbidden.because(format_args!(
                "{user:?} lacks the right `{right}` {scope}, which this needs even while rights are off"
            )),
        };
        Err(refusal.into())
    }

    /// An admin is never a spectator, whatever the configuration says.
    pub fn is_spectator(&self, user: &str) -> StoreResult<bool> {
        Ok(self.config.spectators.contains(user) && !self.holds(HOST, user, Right::Admin)?)
    }

    pub fn refuse_spectator(&self, caller: &Caller) -> StoreResult<()> {
        match &caller.user {
            Some(user) if self.config.has_rights && self.is_spectator(user)? => {
                let why = format!("{user:?} is a spectator, and cannot create");
                Err(ErrorKind::Forbidden.because(why).into())
            }
            _ => Ok(()),
        }
    }

    pub fn grant(
        &mut self,
        space: String,
        user: String,
        right: Right,
        is_given: bool,
    ) -> StoreResult<SpaceAnswer> {
        // Otherwise the right would go to whoever registered the name first.
        self.require_known(&user)?;
        if !is_given && right == Right::Admin {
            self.refuse_configured(&user, "start it without that")?;
        }
        let space = if is_for_host(right) { HOST.into() } else { space };
        self.apply(StoreChange::Grant { space, user, right, is_given })
    }

    /// An admin also sees the grants for the whole host.
    pub fn grants(&self, space: &str, caller: &Caller) -> StoreResult<SpaceAnswer> {
        let mut grants = self.store.grants(space)?;
        if self.may(HOST, caller, Right::Admin)? {
            grants.extend(self.store.grants(HOST)?);
            grants.extend(self.config.admins.iter().map(|user| (user.clone(), Right::Admin)));
        }
        grants.sort();
        grants.dedup();
        Ok(SpaceAnswer::Grants(grants))
    }
}
