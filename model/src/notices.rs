//! A model of the notices that go down the advertisers' tree. It follows
//! `engine/src/interest/tree/notices.rs`, with *provisional* taken as *wanted*.

use std::collections::BTreeSet;

use rootcast_overlay::{HoldId, TreeNode, TreeNodeOutput};
use rootcast_reliability::IncompleteCause;

use crate::{
    context::Context,
    wire::{Message, Notice, Rank, rank},
};

#[derive(Debug, Default)]
pub struct Notices {
    current: Notice,
    version: u64,
    notified: BTreeSet<Rank>,
    unacked: BTreeSet<Rank>,
    unacked_holds: BTreeSet<HoldId>,
    received: Notice,
    unanswered: Option<u64>,
    had_no_subscribers: bool,
}

impl Notices {
    pub fn for_publisher(&self) -> Notice {
        match self.current {
            Notice::Undecided | Notice::InDoubt(IncompleteCause::RootChanged)
                if self.had_no_subscribers =>
            {
                Notice::Nothing
            }
            notice => notice,
        }
    }

    pub fn forget(&mut self) {
        (self.current, self.had_no_subscribers) = (Notice::Unknown, false);
    }

    pub fn is_acked_by_all(&self) -> bool {
        self.unacked.is_empty() && self.unacked_holds.is_empty()
    }

    pub fn is_parent_answered(&self) -> bool {
        match self.received {
            Notice::Unknown => false,
            Notice::Wanted(_) => self.unanswered.is_none(),
            _ => true,
        }
    }

    pub fn follow(&mut self, change: &TreeNodeOutput) {
        match *change {
            TreeNodeOutput::ChildRemoved(child, hold) => {
                self.notified.remove(&rank(child));
                if self.unacked.remove(&rank(child)) {
                    self.unacked_holds.extend(hold);
                }
            }
            TreeNodeOutput::HoldEnded { hold, .. } => _ = self.unacked_holds.remove(&hold),
            TreeNodeOutput::ParentRemoved(_) => {
                (self.received, self.unanswered) = (Notice::Unknown, None);
            }
            _ => {}
        }
    }

    pub fn handle_notice(&mut self, version: u64, notice: Notice) {
        (self.received, self.unanswered) = (notice, Some(version));
    }

    pub fn handle_ack(&mut self, child: Rank, version: u64) {
        if version == self.version {
            self.unacked.remove(&child);
        }
    }

    /// Passes on the parent's notice or, with no parent or while it `withholds` that, its `own`.
    pub fn advance(&mut self, own: Notice, withholds: bool, edges: &TreeNode, cx: &mut Context) {
        let parent = edges.parent();
        let notice = if parent.is_some() && !withholds { self.received } else { own };
        match notice {
            Notice::Nothing => self.had_no_subscribers = true,
            Notice::Wanted(_) => self.had_no_subscribers = false,
            Notice::Unknown | Notice::Undecided | Notice::InDoubt(_) => {}
        }
        if std::mem::replace(&mut self.current, notice) != notice {
            self.version += 1;
            self.notified.clear();
            self.unacked = edges.children().map(|(child, _)| rank(child.id)).collect();
            self.unacked_holds = edges.holds().collect();
        }
        for (child, edge) in edges.children().filter(|it| self.notified.insert(rank(it.0.id))) {
            cx.send(rank(child.id), Message::Notice(edge, self.version, notice));
        }
        let is_acked_by_all = self.is_acked_by_all();
        if let (Some((parent, edge)), Notice::Wanted(_)) = (parent, notice)
            && let Some(version) = self.unanswered.take_if(|_| is_acked_by_all)
        {
            cx.send(rank(parent.id), Message::NoticeAck(edge, version));
        }
    }
}
