//! Listing and creating spaces.

use super::{call::Caller, state::HostState};
use crate::{
    ErrorKind, Right,
    limits::{MAX_SPACES, check_count, check_name_of},
    store::{self, HOST, StoreChange, StoreResult},
    wire::{SpaceAnswer, VersionInfo},
};

impl HostState {
    pub fn list(&self, caller: &Caller) -> StoreResult<SpaceAnswer> {
        let mut names = Vec::new();
        for space in self.store.spaces()? {
            if self.may(&space, caller, Right::Read)? || self.may(&space, caller, Right::Write)? {
                names.push(space);
            }
        }
        Ok(SpaceAnswer::Names(names))
    }

    /// Fails unless the caller may create that space. Returns whether the name is new here.
    pub fn may_create(&self, space: &str, caller: &Caller) -> StoreResult<bool> {
        check_name_of("space", space)?;
        self.refuse_spectator(caller)?;
        self.require(HOST, caller, Right::Create)?;
        Ok(self.store.find_version(space, None)?.is_none())
    }

    pub fn create(&mut self, space: String, caller: &Caller) -> StoreResult<SpaceAnswer> {
        if !self.may_create(&space, caller)? {
            return Err(ErrorKind::Exists
                .because(format!("the host has {space:?} already"))
                .into());
        }
        self.store.require_room(1, 0)?;
        self.add_space(&space, caller.user.clone())?;
        match caller.user.clone() {
            // The creator gets `Manage` only if it could also have created the space with rights
            // on.
            Some(user)
                if self.holds(HOST, &user, Right::Create)? && !self.is_spectator(&user)? =>
            {
                self.grant(space, user, Right::Manage, true)
            }
            _ => Ok(SpaceAnswer::Done),
        }
    }

    pub fn ensure_space(&mut self, space: &str) -> StoreResult<()> {
        if self.store.find_version(space, None)?.is_none() {
            self.add_space(space, None)
        } else {
            Ok(())
        }
    }

    fn add_space(&mut self, space: &str, author: Option<String>) -> StoreResult<()> {
        check_count("the host's spaces would be", self.store.spaces()?.len(), MAX_SPACES)?;
        let (description, created) = (String::new(), store::now());
        let info = VersionInfo { number: (1, 0), author, description, created };
        self.store.apply(&StoreChange::CreateVersion { space: space.into(), info, copy_of: None })
    }
}
