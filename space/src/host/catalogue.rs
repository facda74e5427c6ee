//! Spaces, versions and users, and who may do what.

use super::{
    state::{Caller, State},
    tuples::Place,
};
use crate::{
    ErrorKind, Right, Version,
    limits::{MAX_SPACES, MAX_USERS, MAX_VERSIONS, check_name_of, past},
    store::{self, Change, HOST, Outcome},
    wire::{Answer, Number, Op, TupleOp, VersionInfo},
};

fn is_for_host(right: Right) -> bool {
    matches!(right, Right::Create | Right::Admin)
}

impl State {
    /// Every call on a space comes through here.
    pub fn authorize(&self, space: &str, op: &Op, caller: &Caller) -> Outcome<()> {
        let right = match op {
            // These show no tuple, and a user with either right needs them.
            Op::Open | Op::Begin(_) | Op::Versions | Op::Commit(_)
                if !self.commits_changes(op, caller)
                    && self.has(space, caller, Right::Write)? =>
            {
                return Ok(());
            }
            Op::Commit(_) if self.commits_changes(op, caller) => Right::Write,
            Op::Tuples(_, TupleOp::Read(..) | TupleOp::Count(_)) => Right::Read,
            Op::Tuples(..) | Op::Describe(_) => Right::Write,
            Op::CreateVersion(..) => {
                return self
                    .refuse_spectator(caller)
                    .and_then(|()| self.require(space, caller, Right::Write));
            }
            Op::Grant { right, .. } if is_for_host(*right) => Right::Admin,
            Op::Grant { .. } | Op::Grants => Right::Manage,
            _ => Right::Read,
        };
        self.require(space, caller, right)
    }

    fn commits_changes(&self, op: &Op, caller: &Caller) -> bool {
        matches!(op, Op::Commit(number) if self.transactions.has_changes(caller.handle(*number)))
    }

    fn has(&self, space: &str, caller: &Caller, right: Right) -> Outcome<bool> {
        let Some(user) = caller.user.as_ref().filter(|_| self.rules.has_rights) else {
            return Ok(!self.rules.has_rights);
        };
        let is_stored = |space, right| self.store.has_right(space, user, right);
        Ok(self.rules.admins.contains(user)
            || match is_for_host(right) {
                true => is_stored(HOST, right)?,
                false => is_stored(space, right)? || is_stored(space, Right::Manage)?,
            }
            || is_stored(HOST, Right::Admin)?)
    }

    fn require(&self, space: &str, caller: &Caller, right: Right) -> Outcome<()> {
        let refusal = match &caller.user {
            _ if self.has(space, caller, right)? => return Ok(()),
            None => ErrorKind::Unauthorized
                .because("the host has rights on, and needs a user and a password"),
            Some(user) if is_for_host(right) => ErrorKind::Forbidden
                .because(format!("{user:?} lacks the right `{right}` at this host")),
            Some(user) => ErrorKind::Forbidden
                .because(format!("{user:?} lacks the right `{right}` for {space:?}")),
        };
        Err(refusal.into())
    }

    fn refuse_spectator(&self, caller: &Caller) -> Outcome<()> {
        match caller.user.as_ref().filter(|user| self.rules.spectators.contains(*user)) {
            Some(user) if !self.has(HOST, caller, Right::Admin)? => Err(ErrorKind::Forbidden
                .because(format!("{user:?} is a spectator, and cannot create"))
                .into()),
            _ => Ok(()),
        }
    }

    /// Also gives a known user a new password.
    pub fn register(&mut self, name: String, password_hash: String) -> Outcome<()> {
        if self.store.user_count()? >= MAX_USERS && !self.rules.admins.contains(&name) {
            return Err(past("the host's users would be", MAX_USERS).into());
        }
        self.store.apply(&Change::User { name: name.clone(), password_hash })?;
        self.grant(HOST.into(), name, Right::Create, true).map(drop)
    }

    pub fn grant(
        &mut self,
        space: String,
        user: String,
        right: Right,
        is_given: bool,
    ) -> Outcome<Answer> {
        // Or the right would go to whoever took the name first.
        if self.store.password_hash(&user)?.is_none() {
            let why = format!("the host has no user {user:?}; a user's first call registers it");
            return Err(ErrorKind::NotFound.because(why).into());
        } else if !is_given && right == Right::Admin && self.rules.admins.contains(&user) {
            let why = format!(
                "{user:?} was named an admin when the host was started; start it without that"
            );
            return Err(ErrorKind::Invalid.because(why).into());
        }
        let space = if is_for_host(right) { HOST.into() } else { space };
        self.store.apply(&Change::Grant { space, user, right, is_given }).map(|()| Answer::Done)
    }

    /// An admin sees those of the host too.
    pub fn grants(&self, space: &str, caller: &Caller) -> Outcome<Answer> {
        let mut grants = self.store.grants(space)?;
        if self.has(HOST, caller, Right::Admin)? {
            grants.extend(self.store.grants(HOST)?);
            grants.extend(self.rules.admins.iter().map(|user| (user.clone(), Right::Admin)));
        }
        grants.sort();
        grants.dedup();
        Ok(Answer::Grants(grants))
    }

    pub fn list(&self, caller: &Caller) -> Outcome<Answer> {
        let mut names = Vec::new();
        for space in self.store.spaces()? {
            if self.has(&space, caller, Right::Read)? || self.has(&space, caller, Right::Write)? {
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
        self.add_space(&space, caller.user.clone())?;
        let manage = caller.user.clone().map(|user| self.grant(space, user, Right::Manage, true));
        manage.unwrap_or(Ok(Answer::Done))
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

    pub fn create_version(
        &mut self,
        space: String,
        number: Option<Number>,
        description: String,
        place: Place,
    ) -> Outcome<Answer> {
        let versions = self.store.versions(&space)?;
        let latest = versions.last().map_or((1, 0), |info| info.number);
        let number = number.unwrap_or((latest.0, latest.1.saturating_add(1)));
        if versions.iter().any(|info| info.number == number) {
            let why = format!("the space {space:?} has a version {} already", Version(number));
            return Err(ErrorKind::Exists.because(why).into());
        } else if number.0 == 0 {
            return Err(ErrorKind::Invalid.because("versions begin at 1.0").into());
        } else if versions.len() >= MAX_VERSIONS {
            return Err(past("the space's versions would be", MAX_VERSIONS).into());
        }
        let (author, created) = (place.caller.user.clone(), place.now);
        let info = VersionInfo { number, author, description, created };
        self.store.apply(&Change::Shelf { space, info, copy_of: Some(place.shelf) })?;
        Ok(Answer::Version(number))
    }
}
