//! Passwords. Argon2 is slow on purpose, so it runs off the store's thread and one at a time, and a
//! password that has passed is remembered as a quick keyed hash. The line for it is short, since a
//! call in that line has one of the places that the calls of users who have passed need too.

use std::{collections::HashMap, sync::Mutex};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier},
};
use tokio::sync::Semaphore;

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
    passed: Mutex<HashMap<String, blake3::Hash>>,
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
    /// The user that it proves. A new one is registered if that is allowed, and is otherwise nobody.
    pub async fn check(
        &self,
        login: Option<Login>,
        may_register: bool,
        keeper: &Keeper,
    ) -> Result<Option<String>, Error> {
        let Some(login) = login else { return Ok(None) };
        login.check()?;
        let (user, quick) =
            (login.user.clone(), blake3::keyed_hash(&self.key, login.password.as_bytes()));
        let has_passed = || lock(&self.passed).get(&user).map(|known| *known == quick);
        let is_right = match has_passed() {
            Some(true) => true,
            // Even a password that is known to be wrong waits its turn, which slows guessing.
            _ => {
                let busy = |_| ErrorKind::Timeout.because("the host is busy checking passwords");
                let _place = self.line.try_acquire().map_err(busy)?;
                let _turn = self.turn.lock().await;
                let is_right = match (has_passed(), stored_hash(&user, keeper).await?) {
                    (Some(true), _) => true,
                    (_, Some(hash)) => verify(login.password, hash).await?,
                    (_, None) if may_register => register(login, keeper).await.map(|()| true)?,
                    (_, None) => return Ok(None),
                };
                lock(&self.passed).extend(is_right.then(|| (user.clone(), quick)));
                is_right
            }
        };
        match is_right {
            true => Ok(Some(user)),
            false => Err(ErrorKind::Unauthorized.because(format!("wrong password for {user:?}"))),
        }
    }

    /// Before any client is served.
    pub async fn set(&self, login: Login, keeper: &Keeper) -> Result<(), Error> {
        match stored_hash(&login.user, keeper).await? {
            Some(hash) if verify(login.password.clone(), hash.clone()).await? => Ok(()),
            _ => register(login, keeper).await,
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

async fn register(Login { user, password }: Login, keeper: &Keeper) -> Result<(), Error> {
    let hash = slowly(move || Argon2::default().hash_password(password.as_bytes())).await?;
    let hash = hash.map_err(invalid)?.to_string();
    keeper.run(move |state| state.register(user, hash)).await
}

pub(super) async fn slowly<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| super::keeper::stopping())
}
