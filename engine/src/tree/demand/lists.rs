//! The wishes of a tree that has choosy subscriptions: whose they are, their union, and what of that has
//! gone up. Readers' wishes widen to everything past a limit. Those with a seat never do.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rootcast_base::{NodeId, Rare};
use rootcast_overlay::HoldId;
use rootcast_reliability::Revision;

use super::Holder;
use crate::{
    Seat,
    context::Context,
    wish::{Change, Piece, Pieces, Want, Wants, Wish},
};

#[derive(Debug, Default)]
pub(super) struct Lists {
    pub wants: Wants<Holder>,
    children: BTreeMap<NodeId, (Revision, BTreeSet<Wish>)>,
    arriving: BTreeMap<NodeId, Pieces>,
    holds: BTreeMap<HoldId, BTreeSet<Wish>>,
    union: Union,
    sent: BTreeSet<Wish>,
}

#[derive(Debug, Default)]
struct Union {
    /// How many hold each wish, and how many wishes each seat has.
    holders: BTreeMap<Wish, usize>,
    seats: BTreeMap<Seat, usize>,
    /// The size of the wishes with no seat.
    size: usize,
    /// Those that have come or gone since the last flush.
    touched: BTreeSet<Wish>,
}

/// Counts a key up or down, and returns whether it has come or gone by that.
fn step<K: Ord + Clone>(counts: &mut BTreeMap<K, usize>, key: &K, is_up: bool) -> bool {
    let count = counts.entry(key.clone()).or_default();
    let before = *count;
    *count = if is_up { before + 1 } else { before.saturating_sub(1) };
    if *count == 0 {
        counts.remove(key);
    }
    before == usize::from(!is_up)
}

impl Union {
    fn set(&mut self, wish: &Wish, is_in: bool) {
        if !step(&mut self.holders, wish, is_in) {
            return;
        }
        self.touched.insert(wish.clone());
        let Wish::Some(want) = wish else { return };
        match (want.seat, is_in) {
            (Some(seat), _) => _ = step(&mut self.seats, &seat, is_in),
            (None, true) => self.size += want.size(),
            (None, false) => self.size -= want.size(),
        }
    }
}

fn is_wide(list: &BTreeSet<Wish>) -> bool {
    matches!(list.first(), Some(Wish::Everything | Wish::TooMany))
}

impl Lists {
    pub fn is_empty(&self) -> bool {
        self.union.holders.is_empty()
            && self.children.is_empty()
            && self.arriving.is_empty()
            && self.holds.is_empty()
    }

    pub fn named(&self) -> usize {
        self.union.seats.len()
    }

    pub fn width_of(&self, child: NodeId) -> Option<(Revision, bool)> {
        self.children.get(&child).map(|(revision, list)| (*revision, is_wide(list)))
    }

    pub fn set(&mut self, holder: Holder, want: &Arc<Want>, is_in: bool) {
        self.wants.set(holder, want, is_in);
        self.union.set(&Wish::Some(want.clone()), is_in);
    }

    /// Returns the change that the piece completes.
    pub fn handle_piece(&mut self, child: NodeId, piece: &Piece) -> Option<Change> {
        let change = self.arriving.entry(child).or_default().add(piece)?;
        self.arriving.remove(&child);
        let (revision, list) = self.children.entry(child).or_default();
        *revision = change.revision;
        change.apply(list, |wish, is_in| {
            self.union.set(wish, is_in);
            if let Wish::Some(want) = wish {
                self.wants.set(Holder::Child(child), want, is_in);
            }
        });
        Some(change)
    }

    /// Returns whether the child had a list. That stays in the union while its place is held.
    pub fn remove_child(&mut self, child: NodeId, hold: Option<HoldId>) -> bool {
        self.arriving.remove(&child);
        let Some((_, list)) = self.children.remove(&child) else { return false };
        for wish in &list {
            if let Wish::Some(want) = wish {
                self.wants.set(Holder::Child(child), want, false);
            }
        }
        match hold {
            Some(hold) => _ = self.holds.insert(hold, list),
            None => list.iter().for_each(|wish| self.union.set(wish, false)),
        }
        true
    }

    /// Whether all that were behind a held place are workers and responders.
    pub fn is_unread(&self, hold: HoldId) -> bool {
        let is_asked = |wish: &Wish| matches!(wish, Wish::Some(want) if !want.role.reads());
        self.holds.get(&hold).is_some_and(|list| !list.is_empty() && list.iter().all(is_asked))
    }

    /// Returns whether the place had a list.
    pub fn end_hold(&mut self, hold: HoldId) -> bool {
        let list = self.holds.remove(&hold);
        list.iter().flatten().for_each(|wish| self.union.set(wish, false));
        list.is_some()
    }

    /// All that has gone up, unless no list is needed to say that.
    pub fn whole(&self) -> Option<Vec<Wish>> {
        self.sent.iter().ne([&Wish::Everything]).then(|| self.sent.iter().cloned().collect())
    }

    /// What is to go up, and whether every message is then wanted. `is_plain` says that somebody with no
    /// list wants everything.
    pub fn flush(&mut self, is_plain: bool, cx: &mut Context) -> (Change, bool) {
        let Union { holders, size, touched, .. } = &mut self.union;
        // Some slack, so that a list at the limit is not sent again with every edit.
        let limit = cx.settings.max_interest_bytes;
        let limit = if self.sent.contains(&Wish::TooMany) { limit / 4 * 3 } else { limit };
        let is_too_many = holders.contains_key(&Wish::TooMany) || *size > limit;
        let width = match is_plain || holders.contains_key(&Wish::Everything) {
            true => Some(Wish::Everything),
            false => is_too_many.then_some(Wish::TooMany),
        };
        cx.rare.note_if(width == Some(Wish::TooMany), Rare::WishesWidened);
        let mut touched = std::mem::take(touched);
        if is_wide(&self.sent) != width.is_some() {
            touched.extend(holders.keys().cloned());
        }
        touched.extend([Wish::Everything, Wish::TooMany]);
        let mut change = Change::default();
        for wish in touched {
            let is_due = match &wish {
                Wish::Some(want) => {
                    (width.is_none() || want.seat.is_some()) && holders.contains_key(&wish)
                }
                wide => width.as_ref() == Some(wide),
            };
            if is_due && self.sent.insert(wish.clone()) {
                change.added.push(wish);
            } else if !is_due && self.sent.remove(&wish) {
                change.removed.push(wish);
            }
        }
        (change, width.is_some())
    }
}
