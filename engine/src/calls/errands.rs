//! The asker's side of a task. An *errand* takes one message to one responder, or to any one of a
//! group. Each try is a *leg*.
//!
//! A seat has only so many legs of one asker at a time, and a group's take turns. A leg is lost when a
//! call for it is, or when its seat's wishes have gone and its node does not say that it is still at work.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{NodeId, Rare, Time};
use rootcast_reliability::MessageNumber;

use super::{Ask, Call, CallId, LegId, Outgoing, Told, survey::Survey};
use crate::{
    Post, Role, Screening, Seat, Topic, context::Context, forest::Forest, tree::Word, wish::Letter,
};

/// A message that may have made so many of a group fail is given to no more.
const MAX_FAILURES: usize = 8;
/// Past so many groups, whose turn it is in each is forgotten.
const MAX_TURNS: usize = 1024;

/// A message that is held for errands.
#[derive(Debug)]
pub(super) struct Parcel {
    pub topic: Topic,
    number: MessageNumber,
    envelope: Bytes,
    payload: Bytes,
    screening: Option<Screening>,
}

impl Parcel {
    /// About what holding one takes, besides its bytes.
    const OVERHEAD: usize = 512;

    pub fn new(topic: Topic, number: MessageNumber, post: Post<'_>) -> Arc<Self> {
        let [envelope, payload] = [post.envelope, post.payload].map(Bytes::copy_from_slice);
        Arc::new(Self { topic, number, envelope, payload, screening: post.screening.cloned() })
    }

    pub fn cost(&self) -> usize {
        Self::OVERHEAD + self.envelope.len() + self.payload.len()
    }

    pub fn letter(&self, publisher: NodeId) -> (Letter<'_>, Option<&Screening>) {
        (
            Letter { publisher, envelope: &self.envelope, payload: &self.payload },
            self.screening.as_ref(),
        )
    }
}

/// Whom an errand is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Seat(Seat),
    /// Those with this role, which names a group.
    Group(Role),
}

impl Party {
    /// The parties of some seats, which are sorted by their roles.
    pub fn all_of(seats: &[(&Role, Seat)]) -> Vec<Self> {
        let party = |(role, seat): &(&Role, Seat)| match role.group() {
            Some(_) => Self::Group((*role).clone()),
            None => Self::Seat(*seat),
        };
        let mut parties = Vec::from_iter(seats.iter().map(party));
        parties.dedup();
        parties
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Request(CallId),
    Job(MessageNumber),
}

#[derive(Debug)]
pub(super) struct Errand {
    pub purpose: Purpose,
    parcel: Arc<Parcel>,
    party: Party,
    began: Time,
    /// Those that are not to be asked again.
    spent: Vec<Seat>,
    /// The nodes of those that may have begun it.
    failed: Vec<NodeId>,
}

/// How an errand has ended.
#[derive(Debug)]
pub(super) enum Ending {
    Done {
        by: NodeId,
        envelope: Bytes,
        payload: Bytes,
    },
    Failed {
        by: NodeId,
        causes: Vec<String>,
    },
    Lost {
        by: NodeId,
    },
    /// Nobody has begun it, since all that were asked have declined or gone.
    Declined,
    Abandoned,
}

#[derive(Debug)]
struct Leg {
    errand: Errand,
    seat: Seat,
    last_word: Time,
    pinged: Option<Time>,
}

#[derive(Debug, Default)]
pub(crate) struct Errands {
    waiting: BTreeMap<Party, VecDeque<Errand>>,
    /// The parties whose first errand may be able to go.
    awake: BTreeSet<Party>,
    legs: BTreeMap<LegId, Leg>,
    last_leg: LegId,
    loads: BTreeMap<Seat, usize>,
    /// The seats that have said since the last sweep that they are busy.
    busy: BTreeSet<Seat>,
    turns: BTreeMap<Role, usize>,
    /// The requests that were given up since the last sweep, which ends their errands all in one pass.
    cancelled: BTreeSet<CallId>,
    endings: VecDeque<(Purpose, Ending)>,
}

impl Errands {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.legs.is_empty()
    }

    pub(super) fn add(&mut self, purpose: Purpose, parcel: &Arc<Parcel>, party: Party, now: Time) {
        let (parcel, spent, failed) = (parcel.clone(), Vec::new(), Vec::new());
        let errand = Errand { purpose, parcel, party: party.clone(), began: now, spent, failed };
        self.awake.insert(party.clone());
        self.waiting.entry(party).or_default().push_back(errand);
    }

    pub(super) fn wake(&mut self) {
        self.awake.extend(self.waiting.keys().cloned());
    }

    pub(super) fn poll_ending(&mut self) -> Option<(Purpose, Ending)> {
        self.endings.pop_front()
    }

    /// No more is sent for this request.
    pub(super) fn cancel(&mut self, id: CallId) {
        self.cancelled.insert(id);
    }

    /// Ends some errands, whatever has been sent for them.
    pub(super) fn abandon(&mut self, is_meant: impl Fn(&Errand) -> bool) {
        let legs = Vec::from_iter(
            self.legs.iter().filter(|(_, leg)| is_meant(&leg.errand)).map(|it| *it.0),
        );
        let mut ended = Vec::from_iter(
            legs.into_iter().filter_map(|id| Some(self.end_leg(id)?.errand.purpose)),
        );
        self.waiting.retain(|_, queue| {
            ended.extend(
                queue.iter().filter(|errand| is_meant(errand)).map(|errand| errand.purpose),
            );
            queue.retain(|errand| !is_meant(errand));
            !queue.is_empty()
        });
        self.endings.extend(ended.into_iter().map(|purpose| (purpose, Ending::Abandoned)));
    }

    fn end_leg(&mut self, id: LegId) -> Option<Leg> {
        let leg = self.legs.remove(&id)?;
        let load = self.loads.remove(&leg.seat).filter(|load| *load > 1);
        self.loads.extend(load.map(|load| (leg.seat, load - 1)));
        self.awake.insert(leg.errand.party.clone());
        Some(leg)
    }

    /// It goes before those that were asked for later.
    fn put_back(&mut self, errand: Errand) {
        let queue = self.waiting.entry(errand.party.clone()).or_default();
        let place = queue.partition_point(|other| other.parcel.number < errand.parcel.number);
        queue.insert(place, errand);
    }

    pub(super) fn lose(&mut self, id: LegId, cx: &mut Context) {
        if let Some(Leg { mut errand, seat, .. }) = self.end_leg(id) {
            cx.rare.note(Rare::TaskLost);
            errand.spent.push(seat);
            errand.failed.push(seat.node);
            match errand.party {
                Party::Group(_) if errand.failed.len() < MAX_FAILURES => self.put_back(errand),
                _ => self.endings.push_back((errand.purpose, Ending::Lost { by: seat.node })),
            }
        }
    }

    pub(super) fn handle(
        &mut self,
        by: NodeId,
        id: LegId,
        told: Told,
        (envelope, payload): (Bytes, Bytes),
        cx: &mut Context,
    ) {
        let Some(leg) = self.legs.get_mut(&id).filter(|leg| leg.seat.node == by) else { return };
        (leg.last_word, leg.pinged) = (cx.now, None);
        let (purpose, seat) = (leg.errand.purpose, leg.seat);
        let ending = match told {
            Told::Working => return,
            Told::Done => Ending::Done { by, envelope, payload },
            Told::Failed(causes) if matches!(purpose, Purpose::Request(_)) => {
                Ending::Failed { by, causes }
            }
            Told::Failed(_) | Told::Dropped => return self.lose(id, cx),
            Told::Declined | Told::Busy => {
                match told {
                    Told::Busy => _ = self.busy.insert(seat),
                    _ => leg.errand.spent.push(seat),
                }
                return self.end_leg(id).into_iter().for_each(|leg| self.put_back(leg.errand));
            }
        };
        self.end_leg(id);
        self.endings.push_back((purpose, ending));
    }

    /// Asks after the legs that are long out, and gives up on what is overdue.
    pub(super) fn sweep(&mut self, cx: &mut Context) {
        self.busy.clear();
        if self.turns.len() > MAX_TURNS {
            self.turns.clear();
        }
        let (age, mut lost) = (cx.settings.retention_age, Vec::new());
        let cancelled = std::mem::take(&mut self.cancelled);
        self.abandon(|errand| match errand.purpose {
            Purpose::Job(_) => cx.has_run_out(errand.began + age),
            Purpose::Request(id) => cancelled.contains(&id),
        });
        for (id, leg) in &mut self.legs {
            let is_known = cx.heard.knows(leg.seat);
            match leg.pinged {
                None if !is_known || leg.last_word + cx.settings.kill_time() <= cx.now => {
                    leg.pinged = Some(cx.now);
                    cx.calls.push(Outgoing::bare(leg.seat.node, Call::Ping(*id)));
                }
                Some(at) => {
                    let patience = if is_known {
                        cx.settings.kill_time() * 2
                    } else {
                        cx.settings.doom_time()
                    };
                    lost.extend(cx.has_run_out(at + patience).then_some(*id));
                }
                None => {}
            }
        }
        lost.into_iter().for_each(|id| self.lose(id, cx));
    }

    /// Sends the errands that somebody has room for.
    pub(super) fn advance(&mut self, trees: &mut Forest, cx: &mut Context) {
        while let Some(party) = self.awake.pop_first() {
            let Some(mut queue) = self.waiting.remove(&party) else { continue };
            while let Some(errand) = queue.pop_front() {
                if let Some(errand) = self.dispatch(errand, trees, cx) {
                    queue.push_front(errand);
                    self.waiting.insert(party, queue);
                    break;
                }
            }
        }
    }

    /// Hands the errand back if it must wait.
    fn dispatch(&mut self, errand: Errand, trees: &mut Forest, cx: &mut Context) -> Option<Errand> {
        if matches!(errand.purpose, Purpose::Request(id) if self.cancelled.contains(&id)) {
            return None;
        }
        let (mut seats, is_sure) = match &errand.party {
            Party::Seat(seat) => (vec![*seat], true),
            Party::Group(role) => {
                let survey = Survey::leasing(&errand.parcel.topic, trees, cx);
                let seats =
                    survey.seats_for(errand.parcel.letter(cx.me.id), |other| other == role, cx);
                (Vec::from_iter(seats.into_iter().map(|(_, seat)| seat)), survey.word == Word::Sure)
            }
        };
        seats.retain(|seat| !errand.spent.contains(seat));
        if seats.is_empty() && is_sure {
            let ending =
                errand.failed.last().map_or(Ending::Declined, |by| Ending::Lost { by: *by });
            self.endings.push_back((errand.purpose, ending));
            return None;
        }
        // Publishers that each send only one message must not all begin with the same worker.
        let turn = match &errand.party {
            Party::Group(role) => {
                self.turns.entry(role.clone()).or_insert(cx.run.0 as u32 as usize)
            }
            Party::Seat(_) => &mut 0,
        };
        let has_room = |seat: &Seat| {
            self.loads.get(seat).is_none_or(|load| *load < cx.settings.max_in_flight)
                && !self.busy.contains(seat)
        };
        let mut in_turn = (*turn..).take(seats.len()).map(|turn| (turn, seats[turn % seats.len()]));
        let Some((taken, seat)) = in_turn.find(|(_, seat)| has_room(seat)) else {
            return Some(errand);
        };
        *turn = taken + 1;

        let (Parcel { topic, number, envelope, payload, .. }, is_redelivered) =
            (&*errand.parcel, !errand.failed.is_empty());
        cx.rare.note_if(is_redelivered, Rare::TaskRedelivered);
        let (run, subscription, topic) = (seat.incarnation, seat.subscription, topic.to_string());
        self.last_leg.0 += 1;
        let call = Call::Ask(
            self.last_leg,
            Ask { run, subscription, topic, number: *number, is_redelivered },
        );
        cx.calls.push(Outgoing {
            to: seat.node,
            call,
            envelope: envelope.clone(),
            payload: payload.clone(),
        });
        *self.loads.entry(seat).or_default() += 1;
        self.legs.insert(self.last_leg, Leg { errand, seat, last_word: cx.now, pinged: None });
        None
    }
}
