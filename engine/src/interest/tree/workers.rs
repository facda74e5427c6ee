//! Whether a publisher can rely on its list of a tree's workers, while the tree changes its root.

/// What a publisher knows of a tree's workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WorkerList {
    /// The worker list is confirmed, or this node does not publish on the tree.
    #[default]
    Known,
    /// The worker list is unconfirmed. The last confirmed list was empty. A new worker is in force
    /// only once this node has learnt of it.
    LastEmpty,
    /// No worker list has ever been confirmed.
    NeverConfirmed,
    /// The worker list is unconfirmed. There were workers, which may have been lost from it with
    /// the root.
    MaybeLost,
}

impl WorkerList {
    /// Whether there may be workers in force that are not in the list.
    pub fn may_hide_workers(self) -> bool {
        self >= Self::NeverConfirmed
    }
}

/// The current state of the [`WorkerList`], and the state that it takes if the interest is
/// unconfirmed.
#[derive(Debug)]
pub(super) struct WorkerTracking {
    now: WorkerList,
    if_unconfirmed: WorkerList,
    has_workers: bool,
}

impl Default for WorkerTracking {
    fn default() -> Self {
        let (now, if_unconfirmed) = (WorkerList::Known, WorkerList::NeverConfirmed);
        Self { now, if_unconfirmed, has_workers: false }
    }
}

impl WorkerTracking {
    pub fn list(&self) -> WorkerList {
        self.now
    }

    /// Takes whether this node `publishes` on the tree, whether the aggregated interest
    /// `has_workers`, and whether it `is_confirmed`. Returns whether that has changed what is
    /// known of its workers.
    pub fn update(&mut self, publishes: bool, has_workers: bool, is_confirmed: bool) -> bool {
        let had_workers = std::mem::replace(&mut self.has_workers, has_workers);
        let were_lost = self.now == WorkerList::MaybeLost;
        if !publishes {
            self.if_unconfirmed = WorkerList::NeverConfirmed;
        } else if has_workers {
            self.if_unconfirmed = WorkerList::MaybeLost;
        } else if is_confirmed {
            self.if_unconfirmed = WorkerList::LastEmpty;
        }
        self.now = if publishes && !is_confirmed { self.if_unconfirmed } else { WorkerList::Known };
        had_workers != has_workers || were_lost != (self.now == WorkerList::MaybeLost)
    }
}
