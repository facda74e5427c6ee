//! The interest lists of a tree that has filtered subscriptions: each owner's list, their union,
//! and what of that has been sent up. Past a limit, readers' entries widen to everything. Those of
//! named subscriptions and lingering groups never do.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rootcast_base::{NodeId, Rare, invariant, invariant_eq};
use rootcast_overlay::HoldId;
use rootcast_reliability::{Revision, SubscriptionId};

use crate::{
    context::Context,
    interest::{
        change::{ChangeAssembler, InterestChange},
        counts::count,
        entry::{InterestEntry, InterestOwner, InterestSpec, SubscriptionAddress},
        index::InterestIndex,
    },
    wire::ChangeChunk,
};

#[derive(Debug, Default)]
pub(super) struct InterestLists {
    pub index: InterestIndex,
    children: BTreeMap<NodeId, (Revision, BTreeSet<InterestEntry>)>,
    arriving: BTreeMap<NodeId, ChangeAssembler>,
    holds: BTreeMap<HoldId, BTreeSet<InterestEntry>>,
    /// What the readers behind the holds that were given up want, while they count as alive.
    absent: BTreeMap<HoldId, AbsentList>,
    /// The entries of the groups that linger at this node.
    lingering: BTreeSet<InterestEntry>,
    union: InterestUnion,
    sent: BTreeSet<InterestEntry>,
}

#[derive(Debug)]
struct AbsentList {
    node: NodeId,
    entries: Vec<InterestEntry>,
    index: InterestIndex,
}

#[derive(Debug, Default, PartialEq)]
struct InterestUnion {
    /// How many owners have each entry, and how many entries each named subscription has.
    holders: BTreeMap<InterestEntry, usize>,
    addresses: BTreeMap<SubscriptionAddress, usize>,
    /// The same for streams, which do not count against `max_named`.
    stream_addresses: BTreeMap<SubscriptionAddress, usize>,
    /// The size of the readers' entries.
    size: usize,
    /// The entries that were added or removed since the last flush.
    changed: BTreeSet<InterestEntry>,
    /// The workers' and streams' entries that were added (`true`) or removed since the groups last
    /// took them.
    worker_changes: Vec<(Arc<InterestSpec>, bool)>,
}

impl InterestUnion {
    fn set(&mut self, entry: &InterestEntry, is_in: bool) {
        if !count(&mut self.holders, entry, is_in) {
            return;
        }
        self.changed.insert(entry.clone());
        let InterestEntry::Matching(spec) = entry else { return };
        match (spec.address, is_in) {
            (Some(address), _) => {
                let addresses = match spec.role.stream() {
                    Some(_) => &mut self.stream_addresses,
                    None => &mut self.addresses,
                };
                count(addresses, &address, is_in);
                self.worker_changes.extend(spec.may_linger().then(|| (spec.clone(), is_in)));
            }
            (None, _) if !spec.may_widen() => {}
            (None, true) => self.size += spec.size(),
            (None, false) => self.size -= spec.size(),
        }
    }
}

fn wants_all(list: &BTreeSet<InterestEntry>) -> bool {
    matches!(list.first(), Some(InterestEntry::Everything | InterestEntry::TooMany))
}

impl InterestLists {
    pub fn is_empty(&self) -> bool {
        self.union.holders.is_empty()
            && self.children.is_empty()
            && self.arriving.is_empty()
            && self.holds.is_empty()
            && self.absent.is_empty()
    }

    pub fn named(&self) -> usize {
        self.union.addresses.len()
    }

    pub fn coverage_of(&self, child: NodeId) -> Option<(Revision, bool)> {
        self.children.get(&child).map(|(revision, list)| (*revision, wants_all(list)))
    }

    pub fn set(&mut self, owner: InterestOwner, spec: &Arc<InterestSpec>, is_in: bool) {
        self.index.set(owner, spec, is_in);
        self.union.set(&InterestEntry::Matching(spec.clone()), is_in);
    }

    pub fn has_address(&self, address: SubscriptionAddress) -> bool {
        self.union.addresses.contains_key(&address)
            || self.union.stream_addresses.contains_key(&address)
    }

    pub fn has_worker_changes(&self) -> bool {
        !self.union.worker_changes.is_empty()
    }

    pub fn take_worker_changes(&mut self) -> Vec<(Arc<InterestSpec>, bool)> {
        std::mem::take(&mut self.union.worker_changes)
    }

    /// The entries of workers and streams, and those that linger.
    pub fn group_specs(&self) -> impl Iterator<Item = &Arc<InterestSpec>> {
        self.union.holders.keys().filter_map(|entry| match entry {
            InterestEntry::Matching(spec) if spec.may_linger() => Some(spec),
            _ => None,
        })
    }

    pub fn set_lingering(&mut self, entries: BTreeSet<InterestEntry>) {
        self.lingering.difference(&entries).for_each(|entry| self.union.set(entry, false));
        entries.difference(&self.lingering).for_each(|entry| self.union.set(entry, true));
        self.lingering = entries;
    }

    /// The specs of this node's own subscriptions.
    pub fn local_specs(&self) -> impl Iterator<Item = (SubscriptionId, &Arc<InterestSpec>)> {
        self.index.iter().filter_map(|(owner, spec)| match owner {
            InterestOwner::Reader(id) => Some((*id, spec)),
            InterestOwner::Child(_) | InterestOwner::Root => None,
        })
    }

    /// How many children and holds have a list.
    pub fn listed_others(&self) -> usize {
        self.children.len() + self.holds.len()
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let of_children = self.children.values().flat_map(|(_, list)| list);
        let local =
            Vec::from_iter(self.local_specs().map(|it| InterestEntry::Matching(it.1.clone())));
        let indexed = of_children.clone().filter(|it| matches!(it, InterestEntry::Matching(_)));
        let is_indexed = self.index.iter().count() == indexed.count() + local.len();
        invariant!(is_indexed);
        let mut union = InterestUnion::default();
        let all = of_children.chain(self.holds.values().flatten()).chain(&local);
        let all = all.chain(self.absent.values().flat_map(|list| &list.entries));
        all.chain(&self.lingering).for_each(|entry| union.set(entry, true));
        union.worker_changes.clear();
        union.changed.clone_from(&self.union.changed);
        invariant_eq!(self.union, union);
        self.index.check_invariants()
    }

    /// Returns the change that the chunk completes.
    pub fn handle_chunk(&mut self, child: NodeId, chunk: &ChangeChunk) -> Option<InterestChange> {
        let change = self.arriving.entry(child).or_default().add(chunk)?;
        self.arriving.remove(&child);
        let (revision, list) = self.children.entry(child).or_default();
        *revision = change.revision;
        change.apply(list, |entry, is_in| {
            self.union.set(entry, is_in);
            if let InterestEntry::Matching(spec) = entry {
                self.index.set(InterestOwner::Child(child), spec, is_in);
            }
        });
        Some(change)
    }

    /// Returns whether the child had a list. The list stays in the union while the child has a
    /// hold.
    pub fn remove_child(&mut self, child: NodeId, hold: Option<HoldId>) -> bool {
        self.arriving.remove(&child);
        let Some((_, list)) = self.children.remove(&child) else { return false };
        for entry in &list {
            if let InterestEntry::Matching(spec) = entry {
                self.index.set(InterestOwner::Child(child), spec, false);
            }
        }
        match hold {
            Some(hold) => _ = self.holds.insert(hold, list),
            None => list.iter().for_each(|entry| self.union.set(entry, false)),
        }
        true
    }

    /// Whether all subscriptions behind a hold are workers, responders and streams.
    pub fn is_unread(&self, hold: HoldId) -> bool {
        let takes_tasks = |entry: &InterestEntry| matches!(entry, InterestEntry::Matching(spec) if !spec.role.reads());
        self.holds.get(&hold).is_some_and(|list| !list.is_empty() && list.iter().all(takes_tasks))
    }

    /// Returns whether the hold had a list. If a node is `missing` and the list is not for
    /// everything, its readers' entries stay until [`retain_absent`](Self::retain_absent) drops them.
    pub fn end_hold(&mut self, hold: HoldId, missing: Option<NodeId>) -> bool {
        let Some(list) = self.holds.remove(&hold) else { return false };
        let node = missing.filter(|_| !wants_all(&list));
        let (mut entries, mut index) = (Vec::new(), InterestIndex::default());
        for entry in list {
            match (&entry, node) {
                (InterestEntry::Matching(spec), Some(node)) if spec.role.reads() => {
                    index.set(InterestOwner::Child(node), spec, true);
                    entries.push(entry);
                }
                _ => self.union.set(&entry, false),
            }
        }
        self.absent.extend(node.map(|node| (hold, AbsentList { node, entries, index })));
        true
    }

    /// Keeps the lists of these absent nodes, and of no others.
    pub fn retain_absent(&mut self, absent: &BTreeMap<HoldId, NodeId>) {
        self.absent.retain(|hold, list| {
            let node = absent.get(hold).inspect(|node| list.node = **node);
            if node.is_none() {
                list.entries.iter().for_each(|entry| self.union.set(entry, false));
            }
            node.is_some()
        });
    }

    pub fn has_absent_list(&self, hold: HoldId) -> bool {
        self.absent.contains_key(&hold)
    }

    pub fn absent_indexes(&self) -> impl Iterator<Item = (NodeId, &InterestIndex)> {
        self.absent.values().map(|list| (list.node, &list.index))
    }

    /// All entries that have been sent up, or `None` if they only ask for everything.
    pub fn whole(&self) -> Option<Vec<InterestEntry>> {
        self.sent
            .iter()
            .ne([&InterestEntry::Everything])
            .then(|| self.sent.iter().cloned().collect())
    }

    /// The change to send up, and whether every message is then wanted. `is_plain` says that
    /// somebody with no list wants everything.
    pub fn flush(&mut self, is_plain: bool, cx: &mut Context) -> (InterestChange, bool) {
        let InterestUnion { holders, size, changed, .. } = &mut self.union;
        // Some slack, so that a list at the limit is not sent again with every edit.
        let limit = cx.settings.max_interest_bytes;
        let limit = if self.sent.contains(&InterestEntry::TooMany) { limit / 4 * 3 } else { limit };
        let is_too_many = holders.contains_key(&InterestEntry::TooMany) || *size > limit;
        let catch_all = match is_plain || holders.contains_key(&InterestEntry::Everything) {
            true => Some(InterestEntry::Everything),
            false => is_too_many.then_some(InterestEntry::TooMany),
        };
        cx.rare.note_if(catch_all == Some(InterestEntry::TooMany), Rare::InterestWidened);
        let mut changed = std::mem::take(changed);
        if wants_all(&self.sent) != catch_all.is_some() {
            changed.extend(holders.keys().cloned());
        }
        changed.extend([InterestEntry::Everything, InterestEntry::TooMany]);
        let mut change = InterestChange::default();
        for entry in changed {
            let is_due = match &entry {
                InterestEntry::Matching(spec) => {
                    (catch_all.is_none() || !spec.may_widen()) && holders.contains_key(&entry)
                }
                other => catch_all.as_ref() == Some(other),
            };
            if is_due && self.sent.insert(entry.clone()) {
                change.added.push(entry);
            } else if !is_due && self.sent.remove(&entry) {
                change.removed.push(entry);
            }
        }
        (change, catch_all.is_some())
    }
}
