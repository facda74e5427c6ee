//! Creating a version. If it is the new latest, the clients that follow the latest move to it in
//! the round in which it appears, so that no two of them ever work on different copies of a tuple.

use super::{
    call::{CallContext, CallResult, Need},
    jobs::{Copying, Work},
    round::Round,
    state::SpaceLeader,
};
use crate::{
    ErrorKind, Version,
    error::invalid,
    limits::{MAX_VERSIONS, check_count},
    rows::{
        RowResult,
        catalogue::{SpaceRecord, VersionRecord},
        keys::VersionId,
        log::{CHANGE_OVERHEAD, LogEntry},
    },
    wire::{SpaceAnswer, VersionNumber},
};

impl SpaceLeader {
    pub(super) fn create_version(
        &mut self,
        round: &dyn Round,
        number: Option<VersionNumber>,
        description: &str,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let CallContext { name, space, .. } = cx;
        let (major, minor) = space.latest.0;
        let number = number.unwrap_or((major, minor.saturating_add(1)));
        if self.jobs.is_busy(space.id) {
            return Err(Need::Turn.into());
        } else if VersionRecord::load(round, space.id, number)?.is_some() {
            let why = format!("the space {name:?} has a version {} already", Version(number));
            return Err(ErrorKind::Exists.because(why).into());
        } else if number.0 == 0 {
            return Err(invalid("versions begin at 1.0").into());
        }
        check_count("the space's versions would be", space.versions.into(), MAX_VERSIONS)?;
        let (serial, author) = (space.versions, cx.caller.user.as_ref().map(|it| it.record.id));
        let record = VersionRecord {
            number,
            serial,
            author,
            description: description.into(),
            created: cx.now,
        };
        let work = Work::Copying(Copying::new(name, space.version_id(serial), record).into());
        self.jobs.start(cx.version_id, cx.call_id, cx.reply(&SpaceAnswer::Version(number)), work);
        Err(Need::Turn.into())
    }

    /// The copy of `source` is complete.
    pub(super) fn add_version(
        &mut self,
        round: &mut dyn Round,
        source: VersionId,
        Copying { name, target, record, .. }: Copying,
    ) -> RowResult<()> {
        let Some(space) = SpaceRecord::load(round, &name)? else { return Ok(()) };
        space.add_version(round, &name, &record);
        self.pages.record(target, self.pages.reached(source));
        self.expiry.note(target, 0);
        if record.number < space.latest.0 {
            return Ok(());
        }
        let entry = LogEntry::NewLatest { serial: target.serial, copy_of: source.serial };
        self.log.append(round, space.id, CHANGE_OVERHEAD, |_| entry);
        match space.version_id(space.latest.1) {
            old if old == source => self.move_followers(round, old, target),
            old => self.restart_followers(round, old),
        }
    }

    /// Moves the leases that follow the latest version to its copy. The copy has the same tuples
    /// under the same ids, so they keep their locks and reservations.
    fn move_followers(
        &mut self,
        round: &dyn Round,
        from: VersionId,
        to: VersionId,
    ) -> RowResult<()> {
        let held = self.transactions.locked_ids(from).chain(self.waiters.reserved_ids(from));
        let mut held = Vec::from_iter(held);
        held.sort_unstable();
        self.transactions.move_to_copy(from, to);
        self.waiters.move_to_copy(from, to);
        // Each of those is held in one of the two versions, and is free in the other.
        self.offer_again(round, from, &held)?;
        self.offer_again(round, to, &held)
    }

    /// Ends the leases that follow the latest version, when the new latest is a copy of another
    /// version, which may lack the tuples that they saw or took. Transactions are aborted, and
    /// waits and watches look again.
    fn restart_followers(&mut self, round: &dyn Round, version_id: VersionId) -> RowResult<()> {
        let (waiting, open) =
            (self.waiters.following(version_id), self.transactions.following(version_id));
        waiting.iter().for_each(|lease_id| self.waiters.wake(*lease_id));
        waiting.into_iter().chain(open).try_for_each(|lease_id| self.end_lease(round, lease_id))
    }
}

pub(super) fn describe(
    round: &mut dyn Round,
    text: &str,
    cx: CallContext,
) -> CallResult<SpaceAnswer> {
    if let Some(record) = VersionRecord::load(round, cx.space.id, cx.version)? {
        VersionRecord { description: text.into(), ..record }.save(round, cx.space.id);
    }
    Ok(SpaceAnswer::Done)
}
