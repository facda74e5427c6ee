//! Creating a version. If it is the new latest, the clients that follow the latest move to it in
//! the same step, so that no two of them ever work on different copies of a tuple.

use super::{call::CallContext, state::HostState};
use crate::{
    ErrorKind, Version,
    limits::{MAX_VERSIONS, check_count},
    store::{SpaceVersionId, StoreChange, StoreResult},
    wire::{SpaceAnswer, VersionInfo, VersionNumber},
};

impl HostState {
    pub fn create_version(
        &mut self,
        number: Option<VersionNumber>,
        description: String,
        cx: CallContext,
    ) -> StoreResult<SpaceAnswer> {
        let space = cx.space;
        let (old, latest) = self.find_version(space, None)?;
        let number = number.unwrap_or((latest.0, latest.1.saturating_add(1)));
        if self.store.find_version(space, Some(number))?.is_some() {
            let why = format!("the space {space:?} has a version {} already", Version(number));
            return Err(ErrorKind::Exists.because(why).into());
        } else if number.0 == 0 {
            return Err(ErrorKind::Invalid.because("versions begin at 1.0").into());
        }
        check_count(
            "the space's versions would be",
            self.store.versions(space)?.len(),
            MAX_VERSIONS,
        )?;
        let (count, bytes) = self.store.version_size(cx.version_id)?;
        self.store.require_room(count, bytes)?;
        let (author, created) = (cx.caller.user.clone(), cx.now);
        let info = VersionInfo { number, author, description, created };
        self.store.apply(&StoreChange::CreateVersion {
            space: space.into(),
            info,
            copy_of: Some(cx.version_id),
        })?;
        if number > latest && cx.version_id == old {
            self.move_followers(old, self.find_version(space, None)?.0)?;
        } else if number > latest {
            self.restart_followers(old)?;
        }
        Ok(SpaceAnswer::Version(number))
    }

    /// That version of a space, or with `None` its latest.
    pub fn find_version(
        &self,
        space: &str,
        version: Option<VersionNumber>,
    ) -> StoreResult<(SpaceVersionId, VersionNumber)> {
        if let Some(found) = self.store.find_version(space, version)? {
            return Ok(found);
        }
        let error = match (version, self.store.find_version(space, None)?) {
            (Some(number), Some(_)) => ErrorKind::NotFound
                .because(format_args!("the space {space:?} has no version {}", Version(number))),
            _ => ErrorKind::NoHost.because(format_args!("the host has no space {space:?}")),
        };
        Err(error.into())
    }

    /// Moves the leases that follow the latest version to its copy. The copy has the same tuples
    /// under the same ids, so they keep their locks and reservations.
    fn move_followers(&mut self, from: SpaceVersionId, to: SpaceVersionId) -> StoreResult<()> {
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

    /// Ends the leases that follow the latest version, when the new latest is a copy of another
    /// version, which may lack the tuples that they saw or took. Transactions are aborted, and
    /// waits and watches poll again.
    fn restart_followers(&mut self, version_id: SpaceVersionId) -> StoreResult<()> {
        let (waiting, open) =
            (self.waiters.following(version_id), self.transactions.following(version_id));
        waiting.iter().for_each(|lease_id| self.waiters.wake(*lease_id));
        waiting.into_iter().chain(open).try_for_each(|lease_id| self.end_lease(lease_id))
    }
}
