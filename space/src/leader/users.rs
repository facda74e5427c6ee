//! A store's users: logging in, registering and removing them, and their passwords and grants.

use super::{
    call::{CallContext, CallResult, Caller, Need, PendingCall},
    rights::{KnownUser, Rights, scope_of},
    round::Round,
    state::SpaceLeader,
};
use crate::{
    Error, ErrorKind, Right,
    error::invalid,
    limits::{MAX_USERS, check_count},
    rows::{
        RowResult,
        catalogue::{Counters, UserRecord, WHOLE_STORE},
        keys::SpaceId,
    },
    wire::{Login, Op, SpaceAnswer, User},
};

impl SpaceLeader {
    pub(super) fn log_in(&self, round: &mut dyn Round, call: &PendingCall) -> CallResult<Caller> {
        let request = &call.request;
        let anonymous = Caller { user: None, node: request.node, client: request.client };
        let Some(login @ Login { user: name, password }) = &request.login else {
            return Ok(anonymous);
        };
        let unknown = || format!("the host has no user {name:?}");
        let record = match (UserRecord::load(round, name)?, &request.op) {
            (Some(record), _) if self.passwords.matches(login, &record.password_hash) => record,
            (Some(record), _) if call.rejected_hash.as_ref() == Some(&record.password_hash) => {
                let why = format!("wrong password for {name:?}");
                return Err(ErrorKind::Unauthorized.because(why).into());
            }
            (Some(record), _) => {
                return Err(Need::PasswordCheck(login.clone(), record.password_hash).into());
            }
            // No other call registers, so a removed user's waits and watches do not bring it back.
            (None, Op::Open { registers: true } | Op::Create { registers: true }) => {
                check_count("the host's users would be", Counters::load(round)?.users, MAX_USERS)?;
                let hash =
                    call.new_hash.clone().ok_or_else(|| Need::PasswordHash(password.clone()))?;
                self.passwords.remember(login, &hash);
                register(round, name, hash)?
            }
            // A list goes to every store, also to those where the user has never been.
            (None, Op::List) if !self.settings.has_rights => return Ok(anonymous),
            (None, Op::List) => return Err(ErrorKind::NotFound.because(unknown()).into()),
            (None, _) => return Err(ErrorKind::Unauthorized.because(unknown()).into()),
        };
        Ok(Caller { user: Some(KnownUser { name: name.clone(), record }), ..anonymous })
    }

    pub(super) fn users(&self, round: &dyn Round) -> CallResult<SpaceAnswer> {
        let describe = |(name, record)| {
            let user = KnownUser { name, record };
            let rights = Rights { settings: &self.settings, user: Some(&user) };
            User {
                is_admin: rights.holds(WHOLE_STORE, Right::Admin),
                is_configured: self.settings.admins.contains(&user.name),
                is_spectator: rights.is_spectator(),
                name: user.name,
            }
        };
        Ok(SpaceAnswer::Users(UserRecord::all(round)?.into_iter().map(describe).collect()))
    }

    pub(super) fn remove_user(
        &mut self,
        round: &mut dyn Round,
        name: &str,
        by: Option<&str>,
    ) -> CallResult<SpaceAnswer> {
        let record = known(round, name)?;
        self.refuse_configured(name, "start it without that")?;
        // This ensures that an admin is always left.
        if by == Some(name) {
            return Err(invalid("a user cannot remove itself").into());
        }
        self.end_leases_of(round, name)?;
        self.activity.forget_user(name);
        self.passwords.forget(name);
        record.remove(round, name)?;
        Ok(SpaceAnswer::Done)
    }

    pub(super) fn set_password(
        &mut self,
        round: &mut dyn Round,
        Login { user: name, password }: &Login,
        hash: Option<&str>,
    ) -> CallResult<SpaceAnswer> {
        let record = known(round, name)?;
        // The next start would bring the old password back.
        self.refuse_configured(name, "change its password there")?;
        let password_hash = hash.ok_or_else(|| Need::PasswordHash(password.clone()))?.into();
        self.end_leases_of(round, name)?;
        UserRecord { password_hash, ..record }.save(round, name);
        Ok(SpaceAnswer::Done)
    }

    pub(super) fn grant(
        &self,
        round: &mut dyn Round,
        name: &str,
        (space, right): (SpaceId, Right),
        is_given: bool,
    ) -> CallResult<SpaceAnswer> {
        // Otherwise the right would go to whoever registered the name first.
        let mut record = known(round, name)?;
        if !is_given && right == Right::Admin {
            self.refuse_configured(name, "start it without that")?;
        }
        let grant = (scope_of(space, right), right);
        _ = if is_given { record.rights.insert(grant) } else { record.rights.remove(&grant) };
        record.save(round, name);
        Ok(SpaceAnswer::Done)
    }

    /// An admin also sees the grants for the whole store.
    pub(super) fn grants(&self, round: &dyn Round, cx: CallContext) -> CallResult<SpaceAnswer> {
        let is_admin = self.rights_of(cx.caller).may(WHOLE_STORE, Right::Admin);
        let is_shown = |scope| scope == cx.space.id || is_admin && scope == WHOLE_STORE;
        let configured = self.settings.admins.iter().filter(|_| is_admin);
        let mut grants = Vec::from_iter(configured.map(|user| (user.clone(), Right::Admin)));
        for (name, record) in UserRecord::all(round)? {
            let shown = record.rights.into_iter().filter(|(scope, _)| is_shown(*scope));
            grants.extend(shown.map(|(_, right)| (name.clone(), right)));
        }
        grants.sort();
        grants.dedup();
        Ok(SpaceAnswer::Grants(grants))
    }

    /// Ends a user's waits, watches, iterators and transactions, and wakes the clients that are
    /// waiting.
    fn end_leases_of(&mut self, round: &mut dyn Round, user: &str) -> RowResult<()> {
        let waiting = Vec::from_iter(self.waiters.held_by(user));
        let others =
            Vec::from_iter(self.transactions.held_by(user).chain(self.iterators.held_by(user)));
        waiting.iter().for_each(|lease_id| self.waiters.wake(*lease_id));
        waiting.into_iter().chain(others).try_for_each(|lease_id| self.end_lease(round, lease_id))
    }

    fn refuse_configured(&self, user: &str, advice: &str) -> Result<(), Error> {
        match self.settings.admins.contains(user) {
            true => Err(invalid(format_args!(
                "{user:?} was named an admin when the host was started; {advice}"
            ))),
            false => Ok(()),
        }
    }
}

/// Also gives a known user a new password.
pub(super) fn register(
    round: &mut dyn Round,
    name: &str,
    password_hash: String,
) -> RowResult<UserRecord> {
    let mut record = match UserRecord::load(round, name)? {
        Some(known) => UserRecord { password_hash, ..known },
        None => UserRecord::add(round, name, password_hash)?,
    };
    record.rights.insert((WHOLE_STORE, Right::Create));
    record.save(round, name);
    Ok(record)
}

fn known(round: &dyn Round, name: &str) -> CallResult<UserRecord> {
    let why = || {
        format!("the host has no user {name:?}; a user is registered when it first opens a space")
    };
    Ok(UserRecord::load(round, name)?.ok_or_else(|| ErrorKind::NotFound.because(why()))?)
}
