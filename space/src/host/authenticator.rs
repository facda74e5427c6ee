//! Password checks. Argon2 is slow on purpose, so it runs off the store thread, one hash at a time,
//! and a verified password is cached as a fast keyed hash. The queue for Argon2 is short, because
//! each queued call occupies an in-flight slot that the calls of verified users need too.

use std::{collections::HashMap, sync::Mutex};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier},
};
use tokio::sync::{MutexGuard, Semaphore, SemaphorePermit};

use super::store_thread::StoreThread;
use crate::{
    Error, ErrorKind,
    error::invalid,
    lock,
    wire::{Login, random_id},
};

/// How many calls may wait for Argon2. Any more are told to retry. It is half the default
/// `max_in_flight`, since all the users of a gateway share that many calls.
const MAX_QUEUED: usize = 32;

pub(super) struct Authenticator {
    key: [u8; 32],
    /// By user: the fast hash, and the stored hash that the password was checked against.
    verified: Mutex<HashMap<String, (blake3::Hash, String)>>,
    queue: Semaphore,
    hashing: tokio::sync::Mutex<()>,
}

impl Default for Authenticator {
    fn default() -> Self {
        let (verified, hashing) = Default::default();
        Self {
            key: blake3::hash(&random_id()).into(),
            verified,
            queue: Semaphore::new(MAX_QUEUED),
            hashing,
        }
    }
}

impl Authenticator {
    /// Returns the stored hash that the password matches. The store thread later checks that this
    /// hash is still current. An unknown user is registered if `may_register`, and otherwise gives
    /// `None`.
    pub async fn check(
        &self,
        login: &Login,
        may_register: bool,
        store_thread: &StoreThread,
    ) -> Result<Option<String>, Error> {
        login.check()?;
        let (user, fast_hash) =
            (&login.user, blake3::keyed_hash(&self.key, login.password.as_bytes()));
        let verified =
            || lock(&self.verified).get(user).filter(|it| it.0 == fast_hash).map(|it| it.1.clone());
        if let Some(hash) = verified() {
            return Ok(Some(hash));
        }
        // Even a password that is known to be wrong waits in the queue, which slows guessing.
        let _permit = self.acquire().await?;
        let hash = match (verified(), stored_hash(user, store_thread).await?) {
            (Some(hash), _) => hash,
            (_, Some(hash)) if verify(login.password.clone(), hash.clone()).await? => hash,
            (_, Some(_)) => {
                return Err(ErrorKind::Unauthorized.because(format!("wrong password for {user:?}")));
            }
            (_, None) if may_register => register(login.clone(), store_thread).await?,
            (_, None) => return Ok(None),
        };
        lock(&self.verified).insert(user.clone(), (fast_hash, hash.clone()));
        Ok(Some(hash))
    }

    /// The user's next call has its password checked against the store.
    pub fn forget(&self, user: &str) {
        lock(&self.verified).remove(user);
    }

    pub async fn hash(&self, password: String) -> Result<String, Error> {
        let _permit = self.acquire().await?;
        hash(password).await
    }

    async fn acquire(&self) -> Result<(SemaphorePermit<'_>, MutexGuard<'_, ()>), Error> {
        let busy = |_| ErrorKind::Timeout.because("the host is busy checking passwords");
        Ok((self.queue.try_acquire().map_err(busy)?, self.hashing.lock().await))
    }

    /// Sets a configured admin's password. It is called before any client is served.
    pub async fn set(&self, login: Login, store_thread: &StoreThread) -> Result<(), Error> {
        match stored_hash(&login.user, store_thread).await? {
            Some(hash) if verify(login.password.clone(), hash.clone()).await? => Ok(()),
            _ => register(login, store_thread).await.map(drop),
        }
    }
}

async fn stored_hash(user: &str, store_thread: &StoreThread) -> Result<Option<String>, Error> {
    let user = user.to_owned();
    store_thread.run(move |state| state.store.password_hash(&user)).await
}

async fn verify(password: String, hash: String) -> Result<bool, Error> {
    run_blocking(move || Argon2::default().verify_password(password.as_bytes(), &*hash).is_ok())
        .await
}

async fn hash(password: String) -> Result<String, Error> {
    let hash = run_blocking(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hash.map_err(invalid)?.to_string())
}

/// Returns the hash that it has stored.
async fn register(
    Login { user, password }: Login,
    store_thread: &StoreThread,
) -> Result<String, Error> {
    let hash = hash(password).await?;
    store_thread.run(move |state| state.register(user, hash.clone()).map(|()| hash)).await
}

pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| super::store_thread::stopping())
}
