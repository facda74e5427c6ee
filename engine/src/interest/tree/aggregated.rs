//! The interest of a whole tree, which comes down the advertisers' edges. Acks go back up once all
//! publishers below have received it. With no list, everything is wanted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rootcast_base::{Contact, NodeId, invariant, invariant_eq};
use rootcast_overlay::{Edge, HoldId, TreeNode, TreeNodeOutput};
use rootcast_reliability::Revision;

use super::{context::InterestContext, streams::StreamList};
use crate::{
    interest::{
        change::{ChangeAssembler, InterestChange},
        entry::{InterestEntry, InterestOwner, InterestSpec},
        index::InterestIndex,
    },
    message::{FilterVerdicts, OpaqueRuleId},
    wire::{ChangeChunk, Control, Side},
};

#[derive(Debug, Default)]
pub(in crate::interest) struct AggregatedInterest {
    list: Option<Box<AggregatedList>>,
    arriving: ChangeAssembler,
    pub(super) streams: Option<Box<StreamList>>,
}

#[derive(Debug, Default)]
struct AggregatedList {
    entries: BTreeSet<InterestEntry>,
    index: InterestIndex,
    opaque_rules: BTreeMap<Arc<InterestSpec>, OpaqueRuleId>,
    workers: usize,
    /// The root's revision when the list began, and now.
    base: Revision,
    revision: Revision,
    /// The edge that the list came down, and the last revision that was acknowledged on it.
    from_edge: Option<Edge>,
    acked_upstream: Revision,
    /// The children that have been sent it.
    sent_to: BTreeSet<NodeId>,
    /// Those that may still act on an earlier revision, with that revision. A new child has had
    /// none.
    behind: BTreeMap<Downstream, Revision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Downstream {
    Child(NodeId),
    Hold(HoldId),
}

fn send(chunks: &[ChangeChunk], (child, edge): (Contact, Edge), cx: &mut InterestContext<'_>) {
    for chunk in chunks {
        cx.send(child, Control::InterestChange(cx.key, Side::Advertisers, edge, chunk.clone()));
    }
}

impl AggregatedInterest {
    pub fn index(&self) -> Option<&InterestIndex> {
        self.list.as_ref().map(|list| &list.index)
    }

    pub(super) fn has_workers(&self) -> bool {
        self.list.as_ref().is_some_and(|list| list.workers > 0)
    }

    /// The entry that stands for every message, if there is one.
    pub fn catch_all_entry(&self) -> Option<&InterestEntry> {
        let first = self
            .list
            .as_ref()
            .map_or(Some(&InterestEntry::Everything), |list| list.entries.first());
        first.filter(|entry| !matches!(entry, InterestEntry::Matching(_)))
    }

    /// The root's revision, and whether every message is wanted.
    pub fn coverage(&self) -> (Revision, bool) {
        let revision = self.list.as_ref().map_or(Revision::default(), |list| list.revision);
        (revision, self.catch_all_entry().is_some())
    }

    /// Whether the library has run this spec's opaque rule, and the rule has rejected the message.
    pub fn is_rejected(&self, spec: &InterestSpec, verdicts: Option<&FilterVerdicts>) -> bool {
        let rule_id = verdicts.and_then(|_| self.list.as_ref()?.opaque_rules.get(spec));
        verdicts.zip(rule_id).is_some_and(|(verdicts, rule_id)| verdicts.rejects(*rule_id))
    }

    /// The last revision that every publisher at and below this node has received.
    pub(super) fn acked(&self) -> Revision {
        let acked = |list: &AggregatedList| {
            list.behind.values().copied().fold(list.revision, Revision::min)
        };
        self.list.as_deref().map_or(Revision::default(), acked)
    }

    pub(super) fn follow(&mut self, change: &TreeNodeOutput) {
        match (change, &mut self.list) {
            (TreeNodeOutput::ParentRemoved(_), _) => self.arriving = ChangeAssembler::default(),
            (&TreeNodeOutput::ChildRemoved(id, hold), Some(list)) => {
                list.sent_to.remove(&id);
                let acked = list.behind.remove(&Downstream::Child(id));
                list.behind.extend(hold.map(Downstream::Hold).zip(acked));
            }
            (&TreeNodeOutput::HoldEnded { hold, .. }, Some(list)) => {
                list.behind.remove(&Downstream::Hold(hold));
            }
            _ => {}
        }
    }

    /// Takes a chunk from the parent.
    pub(super) fn handle_chunk(
        &mut self,
        edge: Edge,
        chunk: &ChangeChunk,
        cx: &mut InterestContext<'_>,
    ) {
        if let Some(change) = self.arriving.add(chunk) {
            self.apply(&change, Some(edge), cx);
        }
    }

    /// Drops a list that has not come down this edge. A parent sends its list before its notice.
    pub(super) fn keep_only_from(&mut self, edge: Edge, cx: &mut InterestContext<'_>) {
        if self.list.as_ref().is_some_and(|list| list.from_edge != Some(edge)) {
            self.clear(cx);
        }
    }

    pub(super) fn clear(&mut self, cx: &mut InterestContext<'_>) {
        let Some(mut list) = self.list.take() else { return };
        list.change(
            &InterestChange { is_reset: true, ..InterestChange::default() },
            &mut self.streams,
            cx,
        );
        let chunks = InterestChange::to_plain().chunks();
        cx.advertisers.children().for_each(|child| send(&chunks, child, cx));
    }

    /// Applies a change that has come down an edge or, at the root, from its own subtree interest.
    pub(super) fn apply(
        &mut self,
        change: &InterestChange,
        from_edge: Option<Edge>,
        cx: &mut InterestContext<'_>,
    ) {
        if change.is_to_plain() {
            return self.clear(cx);
        }
        let list = self.list.get_or_insert_default();
        list.change(change, &mut self.streams, cx);
        let mut before = std::mem::replace(&mut list.revision, change.revision);
        if change.is_reset {
            before = Revision::default();
            (list.base, list.from_edge, list.acked_upstream) = (change.revision, from_edge, before);
            list.behind.clear();
            list.sent_to.clear();
        }
        let children = cx.advertisers.children().map(|(child, _)| Downstream::Child(child.id));
        for downstream in children.chain(cx.advertisers.holds().map(Downstream::Hold)) {
            list.behind.entry(downstream).or_insert(before);
        }
        if !list.sent_to.is_empty() {
            let chunks = change.chunks();
            let sent_to =
                cx.advertisers.children().filter(|(child, _)| list.sent_to.contains(&child.id));
            sent_to.for_each(|child| send(&chunks, child, cx));
        }
    }

    /// A child and all below it have received a revision.
    pub(super) fn handle_ack(&mut self, child: NodeId, acked: Revision) {
        let (Some(list), child) = (&mut self.list, Downstream::Child(child)) else { return };
        if acked == list.revision {
            list.behind.remove(&child);
        } else if (list.base..list.revision).contains(&acked) {
            list.behind.entry(child).and_modify(|before| *before = acked.max(*before));
        }
    }

    /// Sends the list to the children that lack it, and acknowledges to the parent what all have
    /// received.
    pub(super) fn advance(&mut self, cx: &mut InterestContext<'_>) {
        let acked = self.acked();
        let Some(list) = &mut self.list else { return };
        if list.sent_to.len() < cx.advertisers.child_count() {
            let (revision, added) = (list.revision, list.entries.iter().cloned().collect());
            let chunks =
                InterestChange { revision, is_reset: true, added, ..InterestChange::default() }
                    .chunks();
            let newcomers =
                cx.advertisers.children().filter(|(child, _)| list.sent_to.insert(child.id));
            newcomers.for_each(|child| send(&chunks, child, cx));
        }
        if let Some((parent, edge)) =
            cx.advertisers.parent().filter(|it| Some(it.1) == list.from_edge)
            && list.acked_upstream < acked
        {
            list.acked_upstream = acked;
            cx.send(parent, Control::Granted(cx.key, Side::Advertisers, edge, acked, 0));
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &InterestEntry> {
        self.list.iter().flat_map(|list| &list.entries)
    }

    pub(super) fn check_invariants(&self, advertisers: &TreeNode) -> Result<(), String> {
        let Some(list) = &self.list else { return Ok(()) };
        let specs = list.entries.iter().filter_map(|entry| match entry {
            InterestEntry::Matching(spec) => Some(spec),
            InterestEntry::Everything | InterestEntry::TooMany => None,
        });
        let indexed = BTreeSet::from_iter(list.index.iter().map(|(_, spec)| spec));
        invariant!(specs.clone().eq(indexed));
        let streams = specs.clone().filter(|spec| spec.stream().is_some());
        self.streams.as_deref().unwrap_or(&StreamList::default()).check_invariants(streams)?;
        let workers = specs.filter(|spec| spec.role.works()).count();
        invariant_eq!(list.workers, workers);
        let children = BTreeSet::from_iter(advertisers.children().map(|(child, _)| child.id));
        invariant_eq!(list.sent_to, children);
        list.index.check_invariants()
    }
}

impl AggregatedList {
    fn change(
        &mut self,
        change: &InterestChange,
        streams: &mut Option<Box<StreamList>>,
        cx: &mut InterestContext<'_>,
    ) {
        change.apply(&mut self.entries, |entry, is_in| {
            cx.remote.set(entry, is_in, cx.context.now);
            let InterestEntry::Matching(spec) = entry else { return };
            self.index.set(InterestOwner::Root, spec, is_in);
            if spec.stream().is_some() {
                streams.get_or_insert_default().set(spec, is_in, cx);
            }
            if spec.role.works() {
                self.workers = if is_in { self.workers + 1 } else { self.workers - 1 };
            }
            if is_in {
                self.opaque_rules
                    .extend(cx.remote.add_opaque_rule(spec).map(|id| (spec.clone(), id)));
            } else if let Some(id) = self.opaque_rules.remove(spec) {
                cx.remote.remove_opaque_rule(id);
            }
        });
    }
}
