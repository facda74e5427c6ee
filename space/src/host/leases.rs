//! What a host keeps for a client only for as long as that renews it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::wire::Handle;

pub(super) struct Leases<T> {
    length: Duration,
    held: BTreeMap<Handle, (T, Instant)>,
}

impl<T> Leases<T> {
    pub fn new(length: Duration) -> Self {
        Self { length, held: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn insert(&mut self, handle: Handle, value: T) {
        self.held.insert(handle, (value, Instant::now() + self.length));
    }

    pub fn get(&self, handle: Handle) -> Option<&T> {
        self.held.get(&handle).map(|(value, _)| value)
    }

    pub fn renew(&mut self, handle: Handle) -> Option<&mut T> {
        let (value, until) = self.held.get_mut(&handle)?;
        *until = Instant::now() + self.length;
        Some(value)
    }

    pub fn remove(&mut self, handle: Handle) -> Option<T> {
        self.held.remove(&handle).map(|(value, _)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.held.iter().map(|(handle, (value, _))| (*handle, value))
    }

    /// Those that had run out by then.
    pub fn lapsed(&self, by: Instant) -> impl Iterator<Item = Handle> {
        self.held.iter().filter(move |(_, (_, until))| *until < by).map(|(handle, _)| *handle)
    }
}
