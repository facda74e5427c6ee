//! Who wants which messages of a batch: what each neighbour is sent, and each subscription given.

mod handout;

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use rootcast_base::{Incarnation, NodeId, Rare, RarePaths, Time};
use rootcast_filter::Shape;
use rootcast_overlay::Key;
use rootcast_reliability::{
    Revision, Seq, StreamId, SubscriptionId,
    stream::{Batch, Cargo, Content, Matcher, Reading},
};

use crate::{
    Event, Gap,
    contents::{Contents, Misses, Picks, join_skips, sum_misses},
    counted::Numbers,
    recipients::Recipients,
    tree::{Demand, Holder, Tidings},
    wish::{Heard, Letter, Want, Wants},
};

/// What is wanted in one tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scene<'a> {
    pub key: Key,
    /// By this node and those below it.
    pub demand: &'a Demand,
    /// By all, as far as this node has heard.
    pub tidings: &'a Tidings,
    /// Whether the feed goes from the publisher to the root, and not down the tree.
    pub is_upward: bool,
}

impl Scene<'_> {
    /// For a turn in which no batch is looked into.
    pub fn blind<T>(key: Key, act: impl FnOnce(Scene<'_>) -> T) -> T {
        act(Scene {
            key,
            demand: &Demand::default(),
            tidings: &Tidings::default(),
            is_upward: false,
        })
    }
}

/// The [`Matcher`] for one turn of one stream.
#[derive(Debug)]
pub(crate) struct Matching<'a> {
    pub now: Time,
    pub me: (NodeId, Incarnation),
    pub scene: Scene<'a>,
    pub recipients: &'a mut Recipients,
    pub heard: &'a Heard,
    pub events: &'a mut VecDeque<Event>,
    /// The batches that were matched with the demand, by their starts.
    pub matched: BTreeMap<Seq, Rc<Matched>>,
}

/// A batch, and what each holder of wishes wants of it.
#[derive(Debug)]
pub(crate) struct Matched {
    contents: Contents,
    picks: BTreeMap<Holder, Picks>,
    /// The slots for which some constraints are not evaluable.
    misses: Vec<(usize, Shape)>,
}

impl Matched {
    fn picks_of(&self, holder: Holder) -> &[std::ops::Range<usize>] {
        self.picks.get(&holder).map_or(&[], Vec::as_slice)
    }

    /// Among the messages that were skipped before, and those that are not `kept` now.
    fn misses_besides(&self, kept: &[std::ops::Range<usize>]) -> Misses {
        let is_kept = |slot| {
            kept.get(kept.partition_point(|it| it.end <= slot)).is_some_and(|it| it.start <= slot)
        };
        let own = self.misses.iter().filter(|(slot, _)| !is_kept(*slot)).map(|it| (it.1, 1));
        sum_misses(own.chain(self.contents.misses.iter().copied()))
    }
}

impl Matching<'_> {
    fn is_own(&self, stream: StreamId) -> bool {
        (stream.publisher, stream.incarnation) == self.me
    }

    fn match_with(
        &self,
        wants: Option<&Wants<Holder>>,
        stream: StreamId,
        batch: &Batch,
    ) -> Option<Matched> {
        let contents = Contents::of(batch)?;
        let (mut picks, mut misses) = (BTreeMap::<Holder, Picks>::new(), Vec::new());
        let is_own = self.is_own(stream);
        for (wants, slots) in
            wants.into_iter().flat_map(|it| contents.sections.iter().map(move |slots| (it, slots)))
        {
            let on_topic = wants.on(contents.label(slots.start));
            for (holder, _) in on_topic.certain().filter(|(_, want)| want.role.reads()) {
                let picks = picks.entry(holder).or_default();
                picks.extend((picks.last() != Some(slots)).then(|| slots.clone()));
            }
            for slot in slots.clone().filter({
                let any = on_topic.has_uncertain();
                move |_| any
            }) {
                let (envelope, payload) = contents.record(slot);
                let screening =
                    self.heard.screenings.get(&contents.slots[slot].number).filter(|_| is_own);
                let met = |holder, want: &Want| {
                    if want.role.reads() && !self.scene.tidings.is_screened(want, screening) {
                        contents.pick(picks.entry(holder).or_default(), slot);
                    }
                };
                let letter = Letter { publisher: stream.publisher, envelope, payload };
                on_topic.evaluate(letter, met, |shape| misses.push((slot, shape)));
            }
        }
        Some(Matched { contents, picks, misses })
    }

    /// Many children and strays may ask for one batch in a turn.
    fn match_with_demand(&mut self, stream: StreamId, batch: &Batch) -> Option<Rc<Matched>> {
        if let Some(matched) = self.matched.get(&batch.range.start) {
            return Some(matched.clone());
        }
        let matched = Rc::new(self.match_with(self.scene.demand.wants(), stream, batch)?);
        self.matched.insert(batch.range.start, matched.clone());
        Some(matched)
    }
}

impl Matcher for Matching<'_> {
    fn accepts(&self, revision: Revision) -> bool {
        self.scene.demand.accepts(revision)
    }

    fn thin(
        &mut self,
        to: NodeId,
        stream: StreamId,
        batch: &Batch,
        rare: &mut RarePaths,
    ) -> Option<Content> {
        let cargo = batch.cargo()?;
        let Scene { demand, tidings, is_upward, .. } = self.scene;
        let (holder, (revision, is_wide)) = match is_upward {
            true => (Holder::Root, tidings.width()),
            false => (Holder::Child(to), demand.width_of(to)),
        };
        let matched = match is_upward {
            _ if is_wide => None,
            true => self.match_with(tidings.wants(), stream, batch).map(Rc::new),
            false => self.match_with_demand(stream, batch),
        };
        let count = |it: &Matched| it.picks_of(holder).iter().map(|it| it.len()).sum::<usize>();
        let Some(matched) = matched.filter(|it| count(it) < it.contents.slots.len()) else {
            let is_part = matches!(batch.content, Content::Part(..));
            return is_part.then(|| Content::Part(revision, cargo.clone()));
        };
        rare.note(Rare::BatchThinned);
        let picks = matched.picks_of(holder);
        Some(Content::Part(
            revision,
            matched.contents.thinned(picks, matched.misses_besides(picks)),
        ))
    }

    fn join(&self, one: &Cargo, next: &Cargo) -> Cargo {
        join_skips([one, next])
    }

    fn deliver(&mut self, reading: Reading<'_>, batch: &Batch) {
        let (stream, Scene { key, demand, .. }) = (reading.stream, self.scene);
        if batch.cargo().is_none() {
            return;
        }
        if demand.wants().is_none() {
            if let Some(matched) = self.match_with(None, stream, batch) {
                return self.hand_out(&matched, batch.published, reading);
            }
        } else if let Some(matched) = self.match_with_demand(stream, batch) {
            if reading.is_first {
                self.recipients.misses.note(key, matched.misses_besides(&[]));
            }
            return self.hand_out(&matched, batch.published, reading);
        }
        // The batch is malformed.
        let all = reading.only.map_or_else(|| self.recipients.all_in(key), |id| vec![id]);
        let admitted = all.into_iter().filter(|id| (reading.admit)(*id, 0));
        admitted.for_each(|id| self.gap(id, stream.publisher, None));
    }

    fn wait(&mut self, id: SubscriptionId, stream: StreamId) {
        let Recipients { subscriptions, counted, .. } = self.recipients;
        if let Some(subscription) = subscriptions.get(&id) {
            counted.had_of(stream).add(id, &subscription.selection, Numbers::NONE, self.now);
        }
    }

    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>) {
        // Nobody knows any more which of those messages it would have wanted.
        let is_plain = self.scene.demand.plain_readers().contains(&id);
        let has_session = self.recipients.subscriptions.get(&id).is_some_and(|it| it.session != 0);
        let may_echo = has_session && publisher == self.me.0;
        let missed = missed.filter(|_| is_plain && !may_echo);
        self.recipients.report(id, Gap { publisher: Some(publisher), missed }, self.events);
    }
}
