//! Listing and creating spaces.

use super::state::{Caller, State};
use crate::{
    ErrorKind, Right,
    limits::{MAX_SPACES, check_name_of, past},
    store::{self, Change, HOST, Outcome},
    wire::{Answer, VersionInfo},
};

impl State {
    pub fn list(&self, caller: &Caller) -> Outcome<Answer> {
        let mut names = Vec::new();
        for space in self.store.spaces()? {
            if self.may(&space, caller, Right::Read)? || self.may(&space, caller, Right::Write)? {
                names.push(space);
            }
        }
        Ok(Answer::Names(names))
    }

    /// Fails unless the caller may create that space. Returns whether the name is new here.
    pub fn may_create(&self, space: &str, caller: &Caller) -> Outcome<bool> {
        check_name_of("space", space)?;
        self.refuse_spectator(caller)?;
        self.require(HOST, caller, Right::Create)?;
        Ok(self.store.shelf(space, None)?.is_none())
    }

    pub fn create(&mut self, space: String, caller: &Caller) -> Outcome<Answer> {
        if !self.may_create(&space, caller)? {
            return Err(ErrorKind::Exists
                .because(format!("the host has {space:?} already"))
                .into());
        }
        self.store.require_room(1, 0)?;
        self.add_space(&space, caller.user.clone())?;
        match caller.user.clone() {
            // Not a user who could create it only because rights are off.
            Some(user)
                if self.holds(HOST, &user, Right::Create)? && !self.is_spectator(&user)? =>
            {
                self.grant(space, user, Right::Manage, true)
            }
            _ => Ok(Answer::Done),
        }
    }

    pub fn ensure_space(&mut self, space: &str) -> Outcome<()> {
        if self.store.shelf(space, None)?.is_none() { self.add_space(space, None) } else { Ok(()) }
    }

    fn add_space(&mut self, space: &str, author: Option<String>) -> Outcome<()> {
        if self.store.spaces()?.len() as u64 >= MAX_SPACES {
            return Err(past("the host's spaces would be", MAX_SPACES).into());
        }
        let (description, created) = (String::new(), store::now());
        let info = VersionInfo { number: (1, 0), author, description, created };
        self.store.apply(&Change::Shelf { space: space.into(), info, copy_of: None })
    }
}
