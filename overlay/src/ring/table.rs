//! The routing table. Row `r` holds, for each hexadecimal digit, one member whose id shares `r`
//! digits with this node's and goes on with that digit: the one with the shortest round trip.

use rootcast_base::{Contact, NodeId, invariant};

use crate::{Key, Peers};

pub(super) const COLUMNS: usize = 16;

#[derive(Debug)]
pub(super) struct RoutingTable {
    me: NodeId,
    rows: Vec<[Option<Contact>; COLUMNS]>,
}

impl RoutingTable {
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
        self.get(row, column)
    }

    pub fn get(&self, row: usize, column: usize) -> Option<Contact> {
        *self.rows.get(row)?.get(column)?
    }

    /// The columns of a row that can hold a member, and what they hold.
    pub fn slots(&self, row: usize) -> impl Iterator<Item = (u8, Option<Contact>)> {
        let own = (self.me.bits() << (4 * row) >> 124) as u8;
        let columns = (0..COLUMNS as u8).filter(move |column| *column != own);
        columns.map(move |column| (column, self.get(row, column.into())))
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.towards(id.into()).is_some_and(|entry| entry.id == id)
    }

    /// Takes a member that has just been heard from, unless its slot holds a nearer one, and returns
    /// the one that it replaces. The newcomer wins a tie: joiners copy these rows, and where all are
    /// equally near, the first members would otherwise be in every table.
    pub fn offer(&mut self, member: Contact, peers: &dyn Peers) -> Option<Contact> {
        let (row, column) = self.slot(member.id.into())?;
        if self.rows.len() <= row {
            self.rows.reserve_exact(row + 1 - self.rows.len());
            self.rows.resize(row + 1, [None; COLUMNS]);
        }
        let is_as_good_as = |held: Contact| {
            let is_as_near = |new| peers.round_trip(held.id).is_none_or(|old| new <= old);
            held.id == member.id || peers.round_trip(member.id).is_some_and(is_as_near)
        };
        let slot = &mut self.rows[row][column];
        if slot.is_none_or(is_as_good_as) { slot.replace(member) } else { None }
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

    pub fn check_invariants(&self) -> Result<(), String> {
        for (row, entries) in self.rows.iter().enumerate() {
            for (column, entry) in entries.iter().enumerate() {
                let fits =
                    |it: Contact| it.is_member() && self.slot(it.id.into()) == Some((row, column));
                invariant!(entry.is_none_or(fits), entry, row, column);
            }
        }
        Ok(())
    }
}
