//! Matches a batch against interest, to decide which messages each neighbour is sent and each
//! subscription is given.

mod deliver;

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use rootcast_base::{Incarnation, NodeId, Rare, RarePaths, Time};
use rootcast_filter::ConstraintShape;
use rootcast_overlay::Key;
use rootcast_reliability::{
    FlowId, Revision, Seq, SubscriptionId,
    flow::{Batch, BatchContent, BatchPayload, BatchRead, Matcher},
};

use crate::{
    Event, Gap,
    contents::{Misses, ParsedBatch, Picks, merge_skips, sum_misses},
    history::NumberRange,
    interest::{InterestIndex, InterestSpec, MessageView, RemoteInterest},
    local::LocalSubscriptions,
    tree::{AggregatedInterest, InterestOwner, SubtreeInterest},
};

/// The interest in one tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatchContext<'a> {
    pub key: Key,
    /// The interest of this node and those below it.
    pub subtree: &'a SubtreeInterest,
    /// The interest of the whole tree, as far as this node has received it.
    pub aggregated: &'a AggregatedInterest,
    /// Whether the feed goes from the publisher to the root, and not down the tree.
    pub is_upward: bool,
}

impl MatchContext<'_> {
    /// A context with no interest, for an operation that matches no batch.
    pub fn empty<T>(key: Key, act: impl FnOnce(MatchContext<'_>) -> T) -> T {
        act(MatchContext {
            key,
            subtree: &SubtreeInterest::default(),
            aggregated: &AggregatedInterest::default(),
            is_upward: false,
        })
    }
}

/// The [`Matcher`] for one operation on one flow.
#[derive(Debug)]
pub(crate) struct Matching<'a> {
    pub now: Time,
    pub me: (NodeId, Incarnation),
    pub match_context: MatchContext<'a>,
    pub local: &'a mut LocalSubscriptions,
    pub remote: &'a RemoteInterest,
    pub events: &'a mut VecDeque<Event>,
    /// The batches that were matched with the subtree's interest, by their start positions.
    pub matched: BTreeMap<Seq, Rc<Matched>>,
}

/// A batch, and the messages that each owner of interest wants of it.
#[derive(Debug)]
pub(crate) struct Matched {
    contents: ParsedBatch,
    picks: BTreeMap<InterestOwner, Picks>,
    /// The slots for which some constraints are not evaluable.
    misses: Vec<(usize, ConstraintShape)>,
}

impl Matched {
    fn picks_of(&self, owner: InterestOwner) -> &[std::ops::Range<usize>] {
        self.picks.get(&owner).map_or(&[], Vec::as_slice)
    }

    /// The misses among the messages that were skipped upstream, and among those that are not
    /// `kept` now.
    fn misses_besides(&self, kept: &[std::ops::Range<usize>]) -> Misses {
        let is_kept = |slot| {
            kept.get(kept.partition_point(|it| it.end <= slot)).is_some_and(|it| it.start <= slot)
        };
        let own = self.misses.iter().filter(|(slot, _)| !is_kept(*slot)).map(|it| (it.1, 1));
        sum_misses(own.chain(self.contents.misses.iter().copied()))
    }
}

impl Matching<'_> {
    fn is_own(&self, flow: FlowId) -> bool {
        (flow.publisher, flow.incarnation) == self.me
    }

    fn match_with(
        &self,
        index: Option<&InterestIndex<InterestOwner>>,
        flow: FlowId,
        batch: &Batch,
    ) -> Option<Matched> {
        let contents = ParsedBatch::of(batch)?;
        let (mut picks, mut misses) = (BTreeMap::<InterestOwner, Picks>::new(), Vec::new());
        let is_own = self.is_own(flow);
        for (index, slots) in
            index.into_iter().flat_map(|it| contents.sections.iter().map(move |slots| (it, slots)))
        {
            let on_topic = index.on(contents.topic_name(slots.start));
            for (owner, _) in on_topic.certain().filter(|(_, spec)| spec.role.reads()) {
                let picks = picks.entry(owner).or_default();
                picks.extend((picks.last() != Some(slots)).then(|| slots.clone()));
            }
            for slot in slots.clone().filter({
                let any = on_topic.has_uncertain();
                move |_| any
            }) {
                let (envelope, payload) = contents.record(slot);
                let verdicts =
                    self.remote.verdicts.get(&contents.slots[slot].number).filter(|_| is_own);
                let met = |owner, spec: &InterestSpec| {
                    if spec.role.reads()
                        && !self.match_context.aggregated.is_rejected(spec, verdicts)
                    {
                        contents.pick(picks.entry(owner).or_default(), slot);
                    }
                };
                let view = MessageView { publisher: flow.publisher, envelope, payload };
                on_topic.evaluate(view, met, |shape| misses.push((slot, shape)));
            }
        }
        Some(Matched { contents, picks, misses })
    }

    /// The result is cached, since many children and cursors may ask for the same batch in one
    /// operation.
    fn match_with_subtree(&mut self, flow: FlowId, batch: &Batch) -> Option<Rc<Matched>> {
        if let Some(matched) = self.matched.get(&batch.range.start) {
            return Some(matched.clone());
        }
        let matched = Rc::new(self.match_with(self.match_context.subtree.index(), flow, batch)?);
        self.matched.insert(batch.range.start, matched.clone());
        Some(matched)
    }
}

impl Matcher for Matching<'_> {
    fn accepts(&self, revision: Revision) -> bool {
        self.match_context.subtree.accepts(revision)
    }

    fn filter_for(
        &mut self,
        to: NodeId,
        flow: FlowId,
        batch: &Batch,
        rare: &mut RarePaths,
    ) -> Option<BatchContent> {
        let payload = batch.payload()?;
        let MatchContext { subtree, aggregated, is_upward, .. } = self.match_context;
        let (owner, (revision, wants_all)) = match is_upward {
            true => (InterestOwner::Root, aggregated.coverage()),
            false => (InterestOwner::Child(to), subtree.coverage_of(to)),
        };
        let matched = match is_upward {
            _ if wants_all => None,
            true => self.match_with(aggregated.index(), flow, batch).map(Rc::new),
            false => self.match_with_subtree(flow, batch),
        };
        let count = |it: &Matched| it.picks_of(owner).iter().map(|it| it.len()).sum::<usize>();
        let Some(matched) = matched.filter(|it| count(it) < it.contents.slots.len()) else {
            let is_filtered = matches!(batch.content, BatchContent::Filtered(..));
            return is_filtered.then(|| BatchContent::Filtered(revision, payload.clone()));
        };
        rare.note(Rare::BatchFiltered);
        let picks = matched.picks_of(owner);
        Some(BatchContent::Filtered(
            revision,
            matched.contents.filtered(picks, matched.misses_besides(picks)),
        ))
    }

    fn merge_skips(&self, one: &BatchPayload, next: &BatchPayload) -> BatchPayload {
        merge_skips([one, next])
    }

    fn deliver(&mut self, read: BatchRead<'_>, batch: &Batch) {
        let (flow, MatchContext { key, subtree, .. }) = (read.flow, self.match_context);
        if batch.payload().is_none() {
            return;
        }
        if subtree.index().is_none() {
            if let Some(matched) = self.match_with(None, flow, batch) {
                return self.deliver_matched(&matched, batch.published, read);
            }
        } else if let Some(matched) = self.match_with_subtree(flow, batch) {
            if read.is_first {
                self.local.misses.note(key, matched.misses_besides(&[]));
            }
            return self.deliver_matched(&matched, batch.published, read);
        }
        // The batch is malformed.
        let all = read.only.map_or_else(|| self.local.all_in(key), |id| vec![id]);
        let admitted = all.into_iter().filter(|id| (read.admit)(*id, 0));
        admitted.for_each(|id| self.gap(id, flow.publisher, None));
    }

    fn wait(&mut self, id: SubscriptionId, flow: FlowId) {
        let LocalSubscriptions { subscriptions, history, .. } = self.local;
        if let Some(subscription) = subscriptions.get(&id) {
            history.of_publisher(flow).add(
                id,
                &subscription.selection,
                NumberRange::NONE,
                self.now,
            );
        }
    }

    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>) {
        // Unless the subscription wants everything, it is unknown how many of the lost messages it
        // wanted.
        let is_plain = self.match_context.subtree.plain_readers().contains(&id);
        let has_session = self.local.subscriptions.get(&id).is_some_and(|it| it.session != 0);
        let may_echo = has_session && publisher == self.me.0;
        let missed = missed.filter(|_| is_plain && !may_echo);
        self.local.report(id, Gap { publisher: Some(publisher), missed }, self.events);
    }
}
