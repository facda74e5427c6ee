//! Passwords. Argon2 is slow on purpose, so it runs off the store's thread and one at a time, and a
//! password that has passed is remembered as a quick keyed hash. The line for it is short, since a
//! call in that line has one of the places that the calls of users who have passed need too.

use std::{collections::HashMap, sync::Mutex};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier},
};
use tokio::sync::{MutexGuard, Semaphore, SemaphorePermit};

use super::keeper::Keeper;
use crate::{
    Error, ErrorKind,
    client::lock,
    error::invalid,
    limits::{MAX_TEXT, check_name_of},
    wire::{Login, random_id},
};

/// How many calls may wait for Argon2. Any more are told to come again. It is half the default
/// `max_in_flight`, since all the users of a gateway share that many calls.
const LINE: usize = 32;

pub(super) struct Logins {
    key: [u8; 32],
    /// By user: the quick hash, and the stored hash that the password was checked against.
    passed: Mutex<HashMap<String, (blake3::Hash, String)>>,
    line: Semaphore,
    turn: tokio::sync::Mutex<()>,
}

impl Default for Logins {
    fn default() -> Self {
        let (passed, turn) = Default::default();
        Self { key: blake3::hash(&random_id()).into(), passed, line: Semaphore::new(LINE), turn }
    }
}

impl Login {
    pub fn check(&self) -> Result<(), Error> {
        check_name_of("user", &self.user)?;
        match self.password.len() {
            1..=MAX_TEXT => Ok(()),
            _ => Err(invalid(format_args!("a password has 1 to {MAX_TEXT} bytes"))),
        }
    }
}

impl Logins {
    /// The stored hash that the password fits, which the store's thread compares with the present
    /// one. A new user is registered if that is allowed, and otherwise has none.
    pub async fn check(
        &self,
        login: &Login,
        may_register: bool,
        keeper: &Keeper,
    ) -> Result<Option<String>, Error> {
        login.check()?;
        let (user, quick) = (&login.user, blake3::keyed_hash(&self.key, login.password.as_bytes()));
        let passed =
            || lock(&self.passed).get(user).filter(|it| it.0 == quick).map(|it| it.1.clone());
        if let Some(hash) = passed() {
            return Ok(Some(hash));
        }
        // Even a password that is known to be wrong waits its turn, which slows guessing.
        let _turn = self.wait_for_turn().await?;
        let hash = match (passed(), stored_hash(user, keeper).await?) {
            (Some(hash), _) => hash,
            (_, Some(hash)) if verify(login.password.clone(), hash.clone()).await? => hash,
            (_, Some(_)) => {
                return Err(ErrorKind::Unauthorized.because(format!("wrong password for {user:?}")));
            }
            (_, None) if may_register => register(login.clone(), keeper).await?,
            (_, None) => return Ok(None),
        };
        lock(&self.passed).insert(user.clone(), (quick, hash.clone()));
        Ok(Some(hash))
    }

    /// The user's next call has its password checked against the store.
    pub fn forget(&self, user: &str) {
        lock(&self.passed).remove(user);
    }

    pub async fn hash(&self, password: String) -> Result<String, Error> {
        let _turn = self.wait_for_turn().await?;
        hash(password).await
    }

    async fn wait_for_turn(&self) -> Result<(SemaphorePermit<'_>, MutexGuard<'_, ()>), Error> {
        let busy = |_| ErrorKind::Timeout.because("the host is busy checking passwords");
        Ok((self.line.try_acquire().map_err(busy)?, self.turn.lock().await))
    }

    /// Before any client is served.
    pub async fn set(&self, login: Login, keeper: &Keeper) -> Result<(), Error> {
        match stored_hash(&login.user, keeper).await? {
            Some(hash) if verify(login.password.clone(), hash.clone()).await? => Ok(()),
            _ => register(login, keeper).await.map(drop),
        }
    }
}

async fn stored_hash(user: &str, keeper: &Keeper) -> Result<Option<String>, Error> {
    let user = user.to_owned();
    keeper.run(move |state| state.store.password_hash(&user)).await
}

async fn verify(password: String, hash: String) -> Result<bool, Error> {
    slowly(move || Argon2::default().verify_password(password.as_bytes(), &*hash).is_ok()).await
}

async fn hash(password: String) -> Result<String, Error> {
    let hash = slowly(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hash.map_err(invalid)?.to_string())
}

/// Returns the hash that it has stored.
async fn register(Login { user, password }: Login, keeper: &Keeper) -> Result<String, Error> {
    let hash = hash(password).await?;
    keeper.run(move |state| state.register(user, hash.clone()).map(|()| hash)).await
}

pub(super) async fn slowly<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| super::keeper::stopping())
}
