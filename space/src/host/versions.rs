//! Creating a version. If it is the new latest, the clients that follow the latest move to it in
//! the same step, so that no two of them ever work on different copies of a tuple.

use super::{state::State, tuples::Place};
use crate::{
    ErrorKind, Version,
    limits::{MAX_VERSIONS, past},
    store::{Change, Outcome, Shelf},
    wire::{Answer, Number, VersionInfo},
};

impl State {
    pub fn create_version(
        &mut self,
        number: Option<Number>,
        description: String,
        place: Place,
    ) -> Outcome<Answer> {
        let space = place.space;
        let (old, latest) = self.find_version(space, None)?;
        let number = number.unwrap_or((latest.0, latest.1.saturating_add(1)));
        if self.store.shelf(space, Some(number))?.is_some() {
            let why = format!("the space {space:?} has a version {} already", Version(number));
            return Err(ErrorKind::Exists.because(why).into());
        } else if number.0 == 0 {
            return Err(ErrorKind::Invalid.because("versions begin at 1.0").into());
        } else if self.store.versions(space)?.len() >= MAX_VERSIONS {
            return Err(past("the space's versions would be", MAX_VERSIONS).into());
        }
        let (count, bytes) = self.store.shelf_size(place.shelf)?;
        self.store.require_room(count, bytes)?;
        let (author, created) = (place.caller.user.clone(), place.now);
        let info = VersionInfo { number, author, description, created };
        self.store.apply(&Change::Shelf {
            space: space.into(),
            info,
            copy_of: Some(place.shelf),
        })?;
        if number > latest && place.shelf == old {
            self.move_followers(old, self.find_version(space, None)?.0)?;
        } else if number > latest {
            self.restart_followers(old)?;
        }
        Ok(Answer::Version(number))
    }

    /// That version of a space, or with `None` its latest.
    pub fn find_version(&self, space: &str, version: Option<Number>) -> Outcome<(Shelf, Number)> {
        if let Some(found) = self.store.shelf(space, version)? {
            return Ok(found);
        }
        let error = match (version, self.store.shelf(space, None)?) {
            (Some(number), Some(_)) => ErrorKind::NotFound
                .because(format_args!("the space {space:?} has no version {}", Version(number))),
            _ => ErrorKind::NoHost.because(format_args!("the host has no space {space:?}")),
        };
        Err(error.into())
    }

    /// The copy has the same tuples under the same ids, so they keep all that they hold.
    fn move_followers(&mut self, from: Shelf, to: Shelf) -> Outcome<()> {
        let held = self.transactions.locked_ids(from).chain(self.waiters.reserved_ids(from));
        let mut held = Vec::from_iter(held);
        held.sort_unstable();
        self.transactions.move_to_copy(from, to);
        self.waiters.move_to_copy(from, to);
        // Each of those is held in one of the two versions, and is free in the other.
        for id in held {
            self.offer_again(from, id)?;
            self.offer_again(to, id)?;
        }
        Ok(())
    }

    /// The new latest is a copy of another version, where what they have seen and taken may not be.
    /// Their transactions are aborted, and their waits and watches ask again.
    fn restart_followers(&mut self, shelf: Shelf) -> Outcome<()> {
        let (waiting, open) = (self.waiters.following(shelf), self.transactions.following(shelf));
        waiting.iter().for_each(|handle| self.waiters.ring(*handle));
        waiting.into_iter().chain(open).try_for_each(|handle| self.release(handle))
    }
}
