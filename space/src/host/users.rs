//! A host's users: registering, listing and removing them, and replacing their passwords.

use super::state::HostState;
use crate::{
    ErrorKind, Right,
    limits::{MAX_USERS, check_count},
    store::{HOST, StoreChange, StoreResult},
    wire::{SpaceAnswer, User},
};

impl HostState {
    /// Also gives a known user a new password.
    pub fn register(&mut self, name: String, password_hash: String) -> StoreResult<()> {
        if !self.config.admins.contains(&name) {
            check_count("the host's users would be", self.store.user_count()?, MAX_USERS)?;
        }
        self.store.apply(&StoreChange::User { name: name.clone(), password_hash })?;
        self.grant(HOST.into(), name, Right::Create, true).map(drop)
    }

    pub fn users(&self) -> StoreResult<SpaceAnswer> {
        let describe = |name: String| {
            Ok(User {
                is_admin: self.holds(HOST, &name, Right::Admin)?,
                is_configured: self.config.admins.contains(&name),
                is_spectator: self.is_spectator(&name)?,
                name,
            })
        };
        self.store
            .users()?
            .into_iter()
            .map(describe)
            .collect::<StoreResult<_>>()
            .map(SpaceAnswer::Users)
    }

    pub fn remove_user(&mut self, name: String, by: Option<&str>) -> StoreResult<SpaceAnswer> {
        self.require_known(&name)?;
        self.refuse_configured(&name, "start it without that")?;
        // This ensures that an admin is always left, and that a repeat of the call can still log
        // in.
        if by == Some(&name) {
            return Err(ErrorKind::Invalid.because("a user cannot remove itself").into());
        }
        self.end_leases_of(&name)?;
        self.activity.forget_user(&name);
        self.apply(StoreChange::RemoveUser(name))
    }

    pub fn set_password(
        &mut self,
        name: String,
        password_hash: String,
    ) -> StoreResult<SpaceAnswer> {
        self.require_known(&name)?;
        // The next start would bring the old password back.
        self.refuse_configured(&name, "change its password there")?;
        self.end_leases_of(&name)?;
        self.apply(StoreChange::User { name, password_hash })
    }

    /// Ends a user's waits, watches, iterators and transactions, and wakes the clients that are
    /// waiting.
    fn end_leases_of(&mut self, user: &str) -> StoreResult<()> {
        let waiting = Vec::from_iter(self.waiters.held_by(user));
        let others =
            Vec::from_iter(self.transactions.held_by(user).chain(self.iterators.held_by(user)));
        waiting.iter().for_each(|lease_id| self.waiters.wake(*lease_id));
        waiting.into_iter().chain(others).try_for_each(|lease_id| self.end_lease(lease_id))
    }

    pub fn require_known(&self, user: &str) -> StoreResult<()> {
        if self.store.password_hash(user)?.is_none() {
            let why = format!(
                "the host has no user {user:?}; a user is registered when it first opens a space"
            );
            return Err(ErrorKind::NotFound.because(why).into());
        }
        Ok(())
    }

    pub fn refuse_configured(&self, user: &str, advice: &str) -> StoreResult<()> {
        if self.config.admins.contains(user) {
            let why = format!("{user:?} was named an admin when the host was started; {advice}");
            return Err(ErrorKind::Invalid.because(why).into());
        }
        Ok(())
    }
}
