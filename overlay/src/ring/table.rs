//! The routing table. Row `r` holds, for each hexadecimal digit, one member whose id shares `r`
//! digits with this node's and goes on with that digit: the one with the shortest round trip.

use rootcast_base::{Contact, NodeId};

use crate::{Key, Peers};

const COLUMNS: usize = 16;

#[derive(Debug)]
pub(super) struct Table {
    me: NodeId,
    rows: Vec<[Option<Contact>; COLUMNS]>,
}

impl Table {
    pub fn new(me: NodeId) -> Self {
        Self { me, rows: Vec::new() }
    }

    /// This node's own id has no slot.
    fn slot(&self, key: Key) -> Option<(usize, usize)> {
        let row = key.shared_digits(self.me);
        let rest = key.bits().checked_shl(4 * row as u32)?;
        Some((row, (rest >> 124) as usize))
    }

    /// The member that shares one more digit with the key than this node does.
    pub fn towards(&self, key: Key) -> Option<Contact> {
        let (row, column) = self.slot(key)?;
        self.rows.get(row)?[column]
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.towards(id.into()).is_some_and(|entry| entry.id == id)
    }

    /// Takes a member that has just been heard from, if its slot is free or it is clearly nearer.
    pub fn offer(&mut self, member: Contact, peers: &dyn Peers) {
        let Some((row, column)) = self.slot(member.id.into()) else { return };
        if self.rows.len() <= row {
            self.rows.resize(row + 1, [None; COLUMNS]);
        }
        let is_better_than = |held: Contact| {
            let (new, old) = (peers.round_trip(member.id), peers.round_trip(held.id));
            held.id == member.id || new.is_some_and(|new| old.is_none_or(|old| new < old * 9 / 10))
        };
        let slot = &mut self.rows[row][column];
        if slot.is_none_or(is_better_than) {
            *slot = Some(member);
        }
    }

    /// Returns the row that now has a hole.
    pub fn remove(&mut self, id: NodeId) -> Option<usize> {
        let (row, column) = self.slot(id.into())?;
        self.rows.get_mut(row)?[column].take_if(|entry| entry.id == id).map(|_| row)
    }

    pub fn depth(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Contact> {
        self.rows.get(row).into_iter().flatten().flatten().copied()
    }

    pub fn all(&self) -> impl Iterator<Item = Contact> {
        self.rows.iter().flatten().flatten().copied()
    }
}
