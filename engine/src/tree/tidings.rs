//! What the whole of a tree wants, as it comes down the advertisers' edges, and word that all have heard
//! as it goes back up. With no list, everything is wanted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rootcast_base::{Contact, NodeId};
use rootcast_overlay::{Branch, BranchOutput, Edge, HoldId, Key};
use rootcast_reliability::Revision;

use super::Holder;
use crate::{
    HookId, Screening,
    context::Context,
    frame::{Control, Side},
    wish::{Change, Piece, Pieces, Want, Wants, Wish},
};

#[derive(Debug, Default)]
pub(crate) struct Tidings {
    list: Option<Box<List>>,
    arriving: Pieces,
}

#[derive(Debug, Default)]
struct List {
    wishes: BTreeSet<Wish>,
    wants: Wants<Holder>,
    hooks: BTreeMap<Arc<Want>, HookId>,
    workers: usize,
    /// The root's revision when the list began, and now.
    base: Revision,
    revision: Revision,
    /// The edge that it came down, and what was last answered there.
    source: Option<Edge>,
    answered: Revision,
    /// The children that have been sent it.
    briefed: BTreeSet<NodeId>,
    /// Those that may still go by an earlier revision, and which. A newcomer knows no better.
    behind: BTreeMap<Listener, Revision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Listener {
    Child(NodeId),
    Hold(HoldId),
}

fn send(key: Key, pieces: &[Piece], (child, edge): (Contact, Edge), cx: &mut Context) {
    for piece in pieces {
        cx.send(child, Control::Wishes(key, Side::Advertisers, edge, piece.clone()));
    }
}

impl Tidings {
    pub fn wants(&self) -> Option<&Wants<Holder>> {
        self.list.as_ref().map(|list| &list.wants)
    }

    pub(super) fn has_workers(&self) -> bool {
        self.list.as_ref().is_some_and(|list| list.workers > 0)
    }

    /// The wish that stands for every message, if there is one.
    pub fn wide_wish(&self) -> Option<&Wish> {
        let first = self.list.as_ref().map_or(Some(&Wish::Everything), |list| list.wishes.first());
        first.filter(|wish| !matches!(wish, Wish::Some(_)))
    }

    /// The root's revision, and whether every message is wanted.
    pub fn width(&self) -> (Revision, bool) {
        let revision = self.list.as_ref().map_or(Revision::default(), |list| list.revision);
        (revision, self.wide_wish().is_some())
    }

    /// Whether the library has run this wish's rule, and that has rejected the message.
    pub fn is_screened(&self, want: &Want, screening: Option<&Screening>) -> bool {
        let hook = screening.and_then(|_| self.list.as_ref()?.hooks.get(want));
        screening.zip(hook).is_some_and(|(screening, hook)| screening.rejects(*hook))
    }

    /// The last revision that every publisher at and below this node has heard.
    pub(super) fn heard(&self) -> Revision {
        let heard = |list: &List| list.behind.values().copied().fold(list.revision, Revision::min);
        self.list.as_deref().map_or(Revision::default(), heard)
    }

    pub(super) fn follow(&mut self, change: &BranchOutput) {
        match (change, &mut self.list) {
            (BranchOutput::ParentRemoved(_), _) => self.arriving = Pieces::default(),
            (&BranchOutput::ChildRemoved(id, hold), Some(list)) => {
                list.briefed.remove(&id);
                let heard = list.behind.remove(&Listener::Child(id));
                list.behind.extend(hold.map(Listener::Hold).zip(heard));
            }
            (&BranchOutput::HoldEnded { hold, .. }, Some(list)) => {
                list.behind.remove(&Listener::Hold(hold));
            }
            _ => {}
        }
    }

    /// Takes a piece from the parent.
    pub(super) fn handle_piece(
        &mut self,
        edge: Edge,
        piece: &Piece,
        place: (Key, &Branch),
        cx: &mut Context,
    ) {
        if let Some(change) = self.arriving.add(piece) {
            self.apply(&change, Some(edge), place, cx);
        }
    }

    /// Drops a list that has not come down this edge. A parent sends its list before its notice.
    pub(super) fn keep_only_from(&mut self, edge: Edge, place: (Key, &Branch), cx: &mut Context) {
        if self.list.as_ref().is_some_and(|list| list.source != Some(edge)) {
            self.clear(place, cx);
        }
    }

    pub(super) fn clear(&mut self, (key, branch): (Key, &Branch), cx: &mut Context) {
        let Some(mut list) = self.list.take() else { return };
        list.change(&Change { is_reset: true, ..Change::default() }, cx);
        let pieces = Change::to_plain().pieces();
        branch.children().for_each(|child| send(key, &pieces, child, cx));
    }

    /// Takes a change that has come down an edge or, at the root, from its own demand.
    pub(super) fn apply(
        &mut self,
        change: &Change,
        source: Option<Edge>,
        (key, branch): (Key, &Branch),
        cx: &mut Context,
    ) {
        if change.is_to_plain() {
            return self.clear((key, branch), cx);
        }
        let list = self.list.get_or_insert_default();
        list.change(change, cx);
        let mut before = std::mem::replace(&mut list.revision, change.revision);
        if change.is_reset {
            before = Revision::default();
            (list.base, list.source, list.answered) = (change.revision, source, before);
            list.behind.clear();
            list.briefed.clear();
        }
        let children = branch.children().map(|(child, _)| Listener::Child(child.id));
        for listener in children.chain(branch.holds().map(Listener::Hold)) {
            list.behind.entry(listener).or_insert(before);
        }
        if !list.briefed.is_empty() {
            let pieces = change.pieces();
            let briefed = branch.children().filter(|(child, _)| list.briefed.contains(&child.id));
            briefed.for_each(|child| send(key, &pieces, child, cx));
        }
    }

    /// A child has heard a revision, and so have all below it.
    pub(super) fn handle_answer(&mut self, child: NodeId, heard: Revision) {
        let (Some(list), child) = (&mut self.list, Listener::Child(child)) else { return };
        if heard == list.revision {
            list.behind.remove(&child);
        } else if (list.base..list.revision).contains(&heard) {
            list.behind.entry(child).and_modify(|before| *before = heard.max(*before));
        }
    }

    /// Sends the list to the children that lack it, and tells the parent what all have heard.
    pub(super) fn advance(&mut self, (key, branch): (Key, &Branch), cx: &mut Context) {
        let heard = self.heard();
        let Some(list) = &mut self.list else { return };
        if list.briefed.len() < branch.child_count() {
            let (revision, added) = (list.revision, list.wishes.iter().cloned().collect());
            let pieces = Change { revision, is_reset: true, added, ..Change::default() }.pieces();
            let newcomers = branch.children().filter(|(child, _)| list.briefed.insert(child.id));
            newcomers.for_each(|child| send(key, &pieces, child, cx));
        }
        if let Some((parent, edge)) = branch.parent().filter(|it| Some(it.1) == list.source)
            && list.answered < heard
        {
            list.answered = heard;
            cx.send(parent, Control::Granted(key, Side::Advertisers, edge, heard, 0));
        }
    }
}

impl List {
    fn change(&mut self, change: &Change, Context { heard, now, .. }: &mut Context) {
        change.apply(&mut self.wishes, |wish, is_in| {
            heard.count(wish, is_in, *now);
            let Wish::Some(want) = wish else { return };
            self.wants.set(Holder::Root, want, is_in);
            if want.role.works() {
                self.workers = if is_in { self.workers + 1 } else { self.workers - 1 };
            }
            if is_in {
                self.hooks.extend(heard.hooks.add(want).map(|id| (want.clone(), id)));
            } else if let Some(id) = self.hooks.remove(want) {
                heard.hooks.remove(id);
            }
        });
    }
}
