//! Matches a batch against a tree's interest, to decide which messages each neighbour is sent and
//! each local subscription is given.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use rootcast_base::{Incarnation, NodeId, Rare, RarePaths};
use rootcast_filter::ConstraintShape;
use rootcast_overlay::Key;
use rootcast_reliability::{
    FlowId, Revision, Seq, SubscriptionId,
    flow::{Batch, BatchContent},
};

use super::{
    entry::{InterestOwner, InterestSpec},
    index::{InterestIndex, MessageView},
    local::LocalInterest,
    remote::RemoteInterest,
    tree::TreeInterest,
};
use crate::wire::batch::{Misses, ParsedBatch, Picks, sum_misses};

/// Matches the batches of one operation on one flow.
#[derive(Debug)]
pub(crate) struct BatchMatcher<'a> {
    me: (NodeId, Incarnation),
    key: Key,
    tree: &'a TreeInterest,
    local: &'a mut LocalInterest,
    remote: &'a RemoteInterest,
    /// The batches that were matched with the subtree's interest, by their start positions. Many
    /// children and cursors may ask for the same batch.
    cache: BTreeMap<Seq, Rc<Matched>>,
}

/// A batch, and the messages that each owner of interest wants of it.
#[derive(Debug)]
pub(crate) struct Matched {
    pub contents: ParsedBatch,
    picks: BTreeMap<InterestOwner, Picks>,
    /// The slots for which some constraints are not evaluable.
    misses: Vec<(usize, ConstraintShape)>,
}

impl Matched {
    fn picks_of(&self, owner: InterestOwner) -> &[Range<usize>] {
        self.picks.get(&owner).map_or(&[], Vec::as_slice)
    }

    /// The misses among the messages that were skipped upstream, and among those that are not
    /// `kept` now.
    fn misses_besides(&self, kept: &[Range<usize>]) -> Misses {
        let is_kept = |slot| {
            kept.get(kept.partition_point(|it| it.end <= slot)).is_some_and(|it| it.start <= slot)
        };
        let own = self.misses.iter().filter(|(slot, _)| !is_kept(*slot)).map(|it| (it.1, 1));
        sum_misses(own.chain(self.contents.misses.iter().copied()))
    }
}

impl<'a> BatchMatcher<'a> {
    pub fn new(
        me: (NodeId, Incarnation),
        (key, tree): (Key, &'a TreeInterest),
        local: &'a mut LocalInterest,
        remote: &'a RemoteInterest,
    ) -> Self {
        Self { me, key, tree, local, remote, cache: BTreeMap::new() }
    }

    pub fn local(&self) -> &LocalInterest {
        self.local
    }

    /// The local subscriptions in this tree.
    pub fn subscriptions(&self) -> Vec<SubscriptionId> {
        self.local.iter().filter(|(_, it)| it.key == self.key).map(|(id, _)| id).collect()
    }

    pub fn is_own(&self, flow: FlowId) -> bool {
        (flow.publisher, flow.incarnation) == self.me
    }

    /// Whether a batch that was filtered for this revision of the subtree's interest is acceptable.
    pub fn accepts(&self, revision: Revision) -> bool {
        self.tree.subtree.accepts(revision)
    }

    /// Whether a local subscription wants every message of this publisher.
    pub fn wants_all(&self, id: SubscriptionId, publisher: NodeId) -> bool {
        let has_session = self.local.get(id).is_some_and(|it| it.session != 0);
        let may_echo = has_session && publisher == self.me.0;
        self.tree.subtree.plain_readers().contains(&id) && !may_echo
    }

    /// The part of a batch that a `child` wants or, with none, that the whole tree wants. `None` if
    /// the batch is to be sent unchanged.
    pub fn filter_for(
        &mut self,
        child: Option<NodeId>,
        flow: FlowId,
        batch: &Batch,
        rare: &mut RarePaths,
    ) -> Option<BatchContent> {
        let payload = batch.payload()?;
        let (owner, (revision, wants_all)) = match child {
            None => (InterestOwner::Root, self.tree.aggregated.coverage()),
            Some(child) => (InterestOwner::Child(child), self.tree.subtree.coverage_of(child)),
        };
        let matched = match child {
            _ if wants_all => None,
            None => self.match_with(self.tree.aggregated.index(), flow, batch).map(Rc::new),
            Some(_) => self.match_with_subtree(flow, batch),
        };
        let count = |it: &Matched| it.picks_of(owner).iter().map(|it| it.len()).sum::<usize>();
        let Some(matched) = matched.filter(|it| count(it) < it.contents.slots.len()) else {
            let is_filtered = matches!(batch.content, BatchContent::Filtered(..));
            return is_filtered.then(|| BatchContent::Filtered(revision, payload.clone()));
        };
        rare.note(Rare::BatchFiltered);
        let picks = matched.picks_of(owner);
        let payload = matched.contents.filtered(picks, matched.misses_besides(picks));
        Some(BatchContent::Filtered(revision, payload))
    }

    /// An absent node that may want some of a batch, of those that do not want everything.
    pub fn absent_reader(&self, flow: FlowId, batch: &Batch) -> Option<NodeId> {
        let may_want = |(_, index): &(NodeId, &InterestIndex)| match batch.content {
            BatchContent::IdleMarker | BatchContent::Lost { .. } => false,
            _ => self.match_with(Some(index), flow, batch).is_none_or(|it| !it.picks.is_empty()),
        };
        self.tree.subtree.absent_indexes().find(may_want).map(|(node, _)| node)
    }

    /// Matches a batch for the local subscriptions, and counts its misses if it is read for the
    /// first time. `None` if it is malformed.
    pub fn match_local(
        &mut self,
        flow: FlowId,
        batch: &Batch,
        is_first: bool,
    ) -> Option<Rc<Matched>> {
        if self.tree.subtree.index().is_none() {
            return self.match_with(None, flow, batch).map(Rc::new);
        }
        let matched = self.match_with_subtree(flow, batch)?;
        if is_first {
            self.local.note_misses(self.key, matched.misses_besides(&[]));
        }
        Some(matched)
    }

    /// The slots that each local subscription wants, or `only` that subscription.
    pub fn by_reader<'b>(
        &'b self,
        matched: &'b Matched,
        only: Option<SubscriptionId>,
    ) -> impl Iterator<Item = (SubscriptionId, &'b [Range<usize>])> {
        let ids = only.map_or(SubscriptionId(0)..=SubscriptionId(u64::MAX), |id| id..=id);
        let owners = InterestOwner::Reader(*ids.start())..=InterestOwner::Reader(*ids.end());
        let plain = self.tree.subtree.plain_readers();
        let filtered = matched.picks.range(owners).filter_map(|(owner, picks)| match owner {
            InterestOwner::Reader(id) if !plain.contains(id) => Some((*id, &picks[..])),
            _ => None,
        });
        plain.range(ids).map(|id| (*id, &matched.contents.sections[..])).chain(filtered)
    }

    fn match_with_subtree(&mut self, flow: FlowId, batch: &Batch) -> Option<Rc<Matched>> {
        if let Some(matched) = self.cache.get(&batch.range.start) {
            return Some(matched.clone());
        }
        let matched = Rc::new(self.match_with(self.tree.subtree.index(), flow, batch)?);
        self.cache.insert(batch.range.start, matched.clone());
        Some(matched)
    }

    fn match_with(
        &self,
        index: Option<&InterestIndex>,
        flow: FlowId,
        batch: &Batch,
    ) -> Option<Matched> {
        let contents = ParsedBatch::of(batch)?;
        let (mut picks, mut misses) = (BTreeMap::<InterestOwner, Picks>::new(), Vec::new());
        let Some(index) = index else { return Some(Matched { contents, picks, misses }) };
        for slots in &contents.sections {
            let on_topic = index.on(contents.topic_name(slots.start));
            for (owner, _) in on_topic.certain().filter(|(_, spec)| spec.role.reads()) {
                let picks = picks.entry(owner).or_default();
                picks.extend((picks.last() != Some(slots)).then(|| slots.clone()));
            }
            if !on_topic.has_uncertain() {
                continue;
            }
            for slot in slots.clone() {
                let (envelope, payload) = contents.record(slot);
                let number = contents.slots[slot].number;
                let verdicts = self.remote.verdicts(number).filter(|_| self.is_own(flow));
                let met = |owner, spec: &InterestSpec| {
                    if spec.role.reads() && !self.tree.aggregated.is_rejected(spec, verdicts) {
                        contents.pick(picks.entry(owner).or_default(), slot);
                    }
                };
                let view = MessageView { publisher: flow.publisher, envelope, payload };
                on_topic.evaluate(view, met, |shape| misses.push((slot, shape)));
            }
        }
        Some(Matched { contents, picks, misses })
    }
}
