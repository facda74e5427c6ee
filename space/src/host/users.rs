//! A host's users: registering, listing and removing them, and replacing their passwords.

use super::state::State;
use crate::{
    ErrorKind, Right,
    limits::{MAX_USERS, past},
    store::{Change, HOST, Outcome},
    wire::{Answer, User},
};

impl State {
    /// Also gives a known user a new password.
    pub fn register(&mut self, name: String, password_hash: String) -> Outcome<()> {
        if self.store.user_count()? >= MAX_USERS && !self.rules.admins.contains(&name) {
            return Err(past("the host's users would be", MAX_USERS).into());
        }
        self.store.apply(&Change::User { name: name.clone(), password_hash })?;
        self.grant(HOST.into(), name, Right::Create, true).map(drop)
    }

    pub fn users(&self) -> Outcome<Answer> {
        let describe = |name: String| {
            Ok(User {
                is_admin: self.holds(HOST, &name, Right::Admin)?,
                is_configured: self.rules.admins.contains(&name),
                is_spectator: self.is_spectator(&name)?,
                name,
            })
        };
        self.store.users()?.into_iter().map(describe).collect::<Outcome<_>>().map(Answer::Users)
    }

    pub fn remove_user(&mut self, name: String, by: Option<&str>) -> Outcome<Answer> {
        self.require_known(&name)?;
        self.refuse_configured(&name, "start it without that")?;
        // So an admin is always left, and a repeat of the call can still log in.
        if by == Some(&name) {
            return Err(ErrorKind::Invalid.because("a user cannot remove itself").into());
        }
        self.end_leases_of(&name)?;
        self.recent.forget_user(&name);
        self.store.apply(&Change::RemoveUser(name)).map(|()| Answer::Done)
    }

    pub fn set_password(&mut self, name: String, password_hash: String) -> Outcome<Answer> {
        self.require_known(&name)?;
        // The next start would bring the old password back.
        self.refuse_configured(&name, "change its password there")?;
        self.end_leases_of(&name)?;
        self.store.apply(&Change::User { name, password_hash }).map(|()| Answer::Done)
    }

    /// Ends a user's waits, watches, iterators and transactions, and has their clients find that out.
    fn end_leases_of(&mut self, user: &str) -> Outcome<()> {
        let waiting = Vec::from_iter(self.waiters.held_by(user));
        let others =
            Vec::from_iter(self.transactions.held_by(user).chain(self.iterators.held_by(user)));
        waiting.iter().for_each(|handle| self.waiters.ring(*handle));
        waiting.into_iter().chain(others).try_for_each(|handle| self.release(handle))
    }

    pub fn require_known(&self, user: &str) -> Outcome<()> {
        if self.store.password_hash(user)?.is_none() {
            let why = format!(
                "the host has no user {user:?}; a user is registered when it first opens a space"
            );
            return Err(ErrorKind::NotFound.because(why).into());
        }
        Ok(())
    }

    pub fn refuse_configured(&self, user: &str, advice: &str) -> Outcome<()> {
        if self.rules.admins.contains(user) {
            let why = format!("{user:?} was named an admin when the host was started; {advice}");
            return Err(ErrorKind::Invalid.because(why).into());
        }
        Ok(())
    }
}
