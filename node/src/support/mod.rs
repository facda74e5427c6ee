//! Small helpers that every layer uses.

pub(crate) mod clock;
pub(crate) mod panics;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a task panicked with it, so that one panic does not become one in every
/// handle's `drop`.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
