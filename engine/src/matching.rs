//! Who wants which messages of a batch: what each neighbour is sent, and each subscription given.

use std::{collections::BTreeMap, rc::Rc};

use bytes::Bytes;
use rootcast_base::{NodeId, Rare, Time};
use rootcast_filter::Shape;
use rootcast_overlay::Key;
use rootcast_reliability::{
    Revision, Seq, StreamId, SubscriptionId,
    stream::{Batch, Cargo, Content, Matcher, Reading},
};

use crate::{
    Gap,
    contents::{Contents, Misses, Picks, join_skips, sum_misses},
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
    pub scene: Scene<'a>,
    pub recipients: &'a mut Recipients,
    pub heard: &'a Heard,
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
    fn match_with(
        &self,
        wants: Option<&Wants<Holder>>,
        stream: StreamId,
        batch: &Batch,
    ) -> Option<Matched> {
        let contents = Contents::of(batch)?;
        let (mut picks, mut misses) = (BTreeMap::<Holder, Picks>::new(), Vec::new());
        let is_own = self.recipients.is_own(stream);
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
        let wants = self.scene.demand.wants();
        if let Some(matched) = self.matched.get(&batch.range.start) {
            return Some(matched.clone());
        }
        let matched = Rc::new(self.match_with(wants, stream, batch)?);
        if wants.is_some() {
            self.matched.insert(batch.range.start, matched.clone());
        }
        Some(matched)
    }
}

impl Matcher for Matching<'_> {
    fn accepts(&self, revision: Revision) -> bool {
        self.scene.demand.accepts(revision)
    }

    fn thin(&mut self, to: NodeId, stream: StreamId, batch: &Batch) -> Option<Content> {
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
        self.recipients.rare.note(Rare::BatchThinned);
        let picks = matched.picks_of(holder);
        Some(Content::Part(
            revision,
            matched.contents.thinned(picks, matched.misses_besides(picks)),
        ))
    }

    fn join(&mut self, one: &Cargo, next: &Cargo) -> Cargo {
        self.recipients.rare.note(Rare::SkipsJoined);
        join_skips([one, next])
    }

    fn deliver(&mut self, mut reading: Reading<'_>, batch: &Batch) {
        let (stream, Scene { key, demand, .. }) = (reading.stream, self.scene);
        if batch.cargo().is_none() {
            return;
        }
        let Some(matched) = self.match_with_demand(stream, batch) else {
            let all = reading.only.map_or_else(|| self.recipients.all_in(key), |id| vec![id]);
            let admitted = all.into_iter().filter(|id| (reading.admit)(*id, 0));
            return admitted.for_each(|id| self.gap(id, stream.publisher, None));
        };
        if reading.is_first && demand.wants().is_some() {
            self.recipients.note_misses(key, matched.misses_besides(&[]));
        }
        let ids = reading.only.map_or(SubscriptionId(0)..=SubscriptionId(u64::MAX), |id| id..=id);
        let plain = demand.plain_readers();
        let choosy = matched.picks.range(Holder::Reader(*ids.start())..=Holder::Reader(*ids.end()));
        let choosy = choosy.filter_map(|(holder, picks)| match holder {
            Holder::Reader(id) if !plain.contains(id) => Some((*id, &picks[..])),
            _ => None,
        });
        let all = plain.range(ids).map(|id| (*id, &matched.contents.sections[..])).chain(choosy);
        // In a queue, a slice of one of this node's own bundles would keep all of that alive.
        let body = &matched.contents.cargo.body;
        let is_own = self.recipients.is_own(stream);
        let body = std::cell::LazyCell::new(|| {
            if is_own { Bytes::copy_from_slice(body) } else { body.clone() }
        });
        self.recipients.deliver(
            (self.now, batch.published),
            &mut reading,
            (&matched.contents, &|| &*body),
            all,
        );
    }

    fn wait(&mut self, id: SubscriptionId, stream: StreamId) {
        self.recipients.wait(self.now, id, stream);
    }

    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>) {
        // Nobody knows any more which of those messages it would have wanted.
        let is_plain = self.scene.demand.plain_readers().contains(&id);
        let missed = missed.filter(|_| is_plain && !self.recipients.may_echo(id, publisher));
        self.recipients.report(id, Gap { publisher: Some(publisher), missed });
    }
}
