//! What a host keeps for a client only for as long as that renews it.

use std::{collections::BTreeMap, time::Duration};

use rootcast_clock::Instant;

use crate::wire::Handle;

/// Whom something is kept for.
#[derive(Clone)]
pub(super) struct Holder {
    pub user: Option<String>,
    /// Whether it named no version, and so moves to each new latest one.
    pub follows: bool,
}

pub(super) struct Leases<T> {
    length: Duration,
    held: BTreeMap<Handle, Lease<T>>,
}

struct Lease<T> {
    value: T,
    holder: Holder,
    until: Instant,
}

impl<T> Leases<T> {
    pub fn new(length: Duration) -> Self {
        Self { length, held: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn insert(&mut self, handle: Handle, holder: Holder, value: T) {
        self.held.insert(handle, Lease { value, holder, until: Instant::now() + self.length });
    }

    pub fn get(&self, handle: Handle) -> Option<&T> {
        self.held.get(&handle).map(|lease| &lease.value)
    }

    pub fn holder(&self, handle: Handle) -> Option<&Holder> {
        self.held.get(&handle).map(|lease| &lease.holder)
    }

    pub fn renew(&mut self, handle: Handle) -> Option<&mut T> {
        let lease = self.held.get_mut(&handle)?;
        lease.until = Instant::now() + self.length;
        Some(&mut lease.value)
    }

    pub fn remove(&mut self, handle: Handle) -> Option<T> {
        self.held.remove(&handle).map(|lease| lease.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.held.iter().map(|(handle, lease)| (*handle, &lease.value))
    }

    /// Those that follow the latest version. This renews none.
    pub fn following(&mut self) -> impl Iterator<Item = (Handle, &mut T)> {
        let following = self.held.iter_mut().filter(|(_, lease)| lease.holder.follows);
        following.map(|(handle, lease)| (*handle, &mut lease.value))
    }

    pub fn held_by(&self, user: &str) -> impl Iterator<Item = Handle> {
        let own = self.held.iter().filter(move |(_, it)| it.holder.user.as_deref() == Some(user));
        own.map(|(handle, _)| *handle)
    }

    /// Those that had run out by then.
    pub fn lapsed(&self, by: Instant) -> impl Iterator<Item = Handle> {
        self.held.iter().filter(move |(_, lease)| lease.until < by).map(|(handle, _)| *handle)
    }
}
