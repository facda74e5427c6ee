//! Listing and creating spaces, and their figures.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    call::{CallResult, Caller, Need, PendingCall},
    round::Round,
    state::SpaceLeader,
};
use crate::{
    ErrorKind, Right,
    limits::{MAX_SPACES, check_count},
    rows::{
        RowResult,
        catalogue::{Counters, SpaceRecord, VersionRecord, WHOLE_STORE},
        counts,
        keys::SpaceId,
        version::VersionRows,
    },
    wire::{SpaceAnswer, SpaceStats},
};

impl SpaceLeader {
    pub(super) fn list(&self, round: &dyn Round, caller: &Caller) -> CallResult<SpaceAnswer> {
        let rights = self.rights_of(caller);
        let mut spaces = SpaceRecord::all(round)?;
        spaces.retain(|(_, it)| rights.may(it.id, Right::Read) || rights.may(it.id, Right::Write));
        Ok(SpaceAnswer::Names(self.node, spaces.into_iter().map(|(name, _)| name).collect()))
    }

    pub(super) fn create(
        &self,
        round: &mut dyn Round,
        call: &PendingCall,
        caller: &Caller,
    ) -> CallResult<SpaceAnswer> {
        let (name, rights) = (&call.request.space, self.rights_of(caller));
        rights.refuse_spectator()?;
        rights.require((WHOLE_STORE, name), Right::Create)?;
        if SpaceRecord::load(round, name)?.is_some() {
            return Err(ErrorKind::Exists.because(format!("the host has {name:?} already")).into());
        }
        check_count("the host's spaces would be", Counters::load(round)?.space.into(), MAX_SPACES)?;
        call.name_check.clone().ok_or(Need::NameCheck)??;
        round.require_room(1, 0)?;
        let space = add_space(round, name, caller.user.as_ref().map(|it| it.record.id))?;
        // The creator gets `Manage` only if it could also have created the space with rights on.
        if let Some(user) = &caller.user
            && rights.holds(WHOLE_STORE, Right::Create)
            && !rights.is_spectator()
        {
            self.grant(round, &user.name, (space, Right::Manage), true)?;
        }
        Ok(SpaceAnswer::Done)
    }

    /// It needs no login, so with rights on it tells no names.
    pub(super) fn stats(&self, round: &dyn Round) -> CallResult<SpaceAnswer> {
        let key = |space: SpaceId| if self.settings.has_rights { WHOLE_STORE } else { space };
        let mut all = BTreeMap::<SpaceId, SpaceStats>::new();
        for (name, space) in SpaceRecord::all(round)? {
            let stats = all.entry(key(space.id)).or_default();
            stats.name = (!self.settings.has_rights).then_some(name);
            let latest = VersionRows::open(round, space.version_id(space.latest.1))?;
            stats.tuples += counts::total(round, &latest)?;
            let totals = stats.operations.iter_mut().zip(self.activity.totals(space.id));
            totals.for_each(|(sum, count)| *sum += count);
        }
        let [waits, watches] = self.waiters.versions();
        waits.iter().for_each(|it| all.entry(key(it.space)).or_default().waits += 1);
        watches.iter().for_each(|it| all.entry(key(it.space)).or_default().watches += 1);
        for version_id in self.transactions.versions() {
            all.entry(key(version_id.space)).or_default().transactions += 1;
        }
        Ok(SpaceAnswer::Stats(all.into_values().collect()))
    }
}

/// Returns those that it has created. It stops at the limit of spaces.
pub(super) fn ensure_spaces(
    round: &mut dyn Round,
    names: &BTreeSet<String>,
) -> RowResult<Vec<String>> {
    let mut created = Vec::new();
    for name in names {
        let has_room = usize::from(Counters::load(round)?.space) < MAX_SPACES;
        if has_room && SpaceRecord::load(round, name)?.is_none() {
            add_space(round, name, None)?;
            created.push(name.clone());
        }
    }
    Ok(created)
}

fn add_space(round: &mut dyn Round, name: &str, author: Option<u64>) -> RowResult<SpaceId> {
    let id = Counters::take_space_id(round)?;
    let (description, created) = (String::new(), round.time());
    let first = VersionRecord { number: (1, 0), serial: 0, author, description, created };
    SpaceRecord::empty(id).add_version(round, name, &first);
    Ok(id)
}
