//! Leases: state that a leader keeps for a client only while the client renews it.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::wire::LeaseId;

/// The owner of a lease.
#[derive(Clone)]
pub(super) struct LeaseHolder {
    pub user: Option<String>,
    /// Whether the call named no version, so that the lease moves to each new latest one.
    pub follows: bool,
}

pub(super) struct Leases<T> {
    length: Duration,
    now: Instant,
    held: BTreeMap<LeaseId, LeaseEntry<T>>,
}

struct LeaseEntry<T> {
    value: T,
    holder: LeaseHolder,
    until: Instant,
}

impl<T> Leases<T> {
    pub fn new(length: Duration, now: Instant) -> Self {
        Self { length, now, held: BTreeMap::new() }
    }

    /// Leases are granted and renewed from this time on.
    pub fn set_time(&mut self, now: Instant) {
        self.now = now;
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn insert(&mut self, lease_id: LeaseId, holder: LeaseHolder, value: T) {
        self.held.insert(lease_id, LeaseEntry { value, holder, until: self.now + self.length });
    }

    pub fn get(&self, lease_id: LeaseId) -> Option<&T> {
        self.held.get(&lease_id).map(|lease| &lease.value)
    }

    pub fn holder(&self, lease_id: LeaseId) -> Option<&LeaseHolder> {
        self.held.get(&lease_id).map(|lease| &lease.holder)
    }

    pub fn renew(&mut self, lease_id: LeaseId) -> Option<&mut T> {
        let lease = self.held.get_mut(&lease_id)?;
        lease.until = self.now + self.length;
        Some(&mut lease.value)
    }

    pub fn remove(&mut self, lease_id: LeaseId) -> Option<T> {
        self.held.remove(&lease_id).map(|lease| lease.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (LeaseId, &T)> {
        self.held.iter().map(|(lease_id, lease)| (*lease_id, &lease.value))
    }

    /// The leases that follow the latest version. This renews none.
    pub fn following(&mut self) -> impl Iterator<Item = (LeaseId, &mut T)> {
        let following = self.held.iter_mut().filter(|(_, lease)| lease.holder.follows);
        following.map(|(lease_id, lease)| (*lease_id, &mut lease.value))
    }

    pub fn held_by(&self, user: &str) -> impl Iterator<Item = LeaseId> {
        let own = self.held.iter().filter(move |(_, it)| it.holder.user.as_deref() == Some(user));
        own.map(|(lease_id, _)| *lease_id)
    }

    pub fn expired(&self) -> impl Iterator<Item = LeaseId> {
        self.held.iter().filter(|(_, lease)| lease.until < self.now).map(|(lease_id, _)| *lease_id)
    }
}
