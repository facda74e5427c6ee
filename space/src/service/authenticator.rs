//! Hashing and checking passwords. Argon2 is slow on purpose, so it runs on another thread, one hash at a
//! time, behind a short queue.

use std::sync::Arc;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier},
};
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};

use crate::{
    Error, ErrorKind,
    error::invalid,
    leader::VerifiedPasswords,
    wire::{Login, random_id},
};

/// How many calls may wait for Argon2. Any more are told to retry.
const MAX_QUEUED: usize = 32;

pub(super) struct Authenticator {
    pub verified: Arc<VerifiedPasswords>,
    queue: Semaphore,
    hashing: Mutex<()>,
}

impl Default for Authenticator {
    fn default() -> Self {
        let verified = VerifiedPasswords::new(&random_id()).into();
        Self { verified, queue: Semaphore::new(MAX_QUEUED), hashing: Mutex::default() }
    }
}

impl Authenticator {
    /// A password that matches is remembered.
    pub async fn check(&self, login: &Login, stored_hash: &str) -> Result<bool, Error> {
        let _turn = self.acquire().await?;
        // An earlier call in the queue may have had the same password.
        if self.verified.matches(login, stored_hash) {
            return Ok(true);
        }
        let (password, hash) = (login.password.clone(), stored_hash.to_owned());
        let verify = move || Argon2::default().verify_password(password.as_bytes(), &*hash).is_ok();
        let is_right = run_blocking(verify).await?;
        is_right.then(|| self.verified.remember(login, stored_hash));
        Ok(is_right)
    }

    pub async fn hash(&self, password: String) -> Result<String, Error> {
        let _turn = self.acquire().await?;
        hash(password).await
    }

    async fn acquire(&self) -> Result<(SemaphorePermit<'_>, MutexGuard<'_, ()>), Error> {
        let busy = |_| ErrorKind::Timeout.because("the host is busy checking passwords");
        Ok((self.queue.try_acquire().map_err(busy)?, self.hashing.lock().await))
    }
}

pub(super) async fn hash(password: String) -> Result<String, Error> {
    let hash = run_blocking(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(hash.map_err(invalid)?.to_string())
}

pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| stopping())
}

pub(super) fn stopping() -> Error {
    ErrorKind::Timeout.because("the host is stopping")
}
