//! The asker's side of tasks. Each try of an [errand](super::errand) is a *leg*.
//!
//! A seat has only so many legs of one asker at a time, and a group's take turns. A leg is lost when a
//! call for it is, or when its seat's wishes have gone and its node does not say that it is still at work.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{NodeId, Rare, Time};

use super::{
    Call, CallId, LegId, Outgoing, Told,
    errand::{Ending, Errand, Parcel, Purpose},
    lane::{Lane, Party},
};
use crate::{Seat, context::Context, forest::Forest};

/// A message on which a group has failed so many times is given up.
const MAX_FAILURES: usize = 8;
/// Past so many groups, whose turn it is in each is forgotten.
const MAX_TURNS: usize = 1024;

#[derive(Debug)]
struct Leg {
    errand: Errand,
    seat: Seat,
    last_word: Time,
    pinged: Option<Time>,
    is_recalled: bool,
}

impl Leg {
    /// Asks for it back, which is granted if it has not been taken.
    fn recall(&mut self, id: LegId, cx: &mut Context) {
        self.is_recalled = true;
        cx.calls.push(Outgoing::bare(self.seat.node, Call::Recall(id, self.seat.subscription)));
    }
}

#[derive(Debug, Default)]
pub(crate) struct Errands {
    lanes: BTreeMap<Party, Lane>,
    /// The parties whose first errand may be able to go.
    awake: BTreeSet<Party>,
    legs: BTreeMap<LegId, Leg>,
    last_leg: LegId,
    turns: BTreeMap<Party, usize>,
    /// The requests that were given up since the last sweep, which ends their errands all in one pass.
    cancelled: BTreeSet<CallId>,
    endings: VecDeque<(Purpose, Ending)>,
}

impl Errands {
    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub(super) fn add(&mut self, purpose: Purpose, parcel: &Arc<Parcel>, party: Party, now: Time) {
        let errand = Errand::new(purpose, parcel.clone(), party.clone());
        self.awake.insert(party.clone());
        self.lanes.entry(party).or_insert_with(|| Lane::new(now)).waiting.push_back(errand);
    }

    pub(super) fn wake(&mut self) {
        self.awake.extend(self.lanes.keys().cloned());
    }

    pub(super) fn poll_ending(&mut self) -> Option<(Purpose, Ending)> {
        self.endings.pop_front()
    }

    /// No more is sent for this request, and what no responder has taken is withdrawn.
    pub(super) fn cancel(&mut self, id: CallId, cx: &mut Context) {
        self.cancelled.insert(id);
        let own = self.legs.iter_mut().filter(|it| it.1.errand.purpose == Purpose::Request(id));
        own.for_each(|(id, leg)| leg.recall(*id, cx));
    }

    /// Ends some errands, whatever has been sent for them.
    pub(super) fn abandon(&mut self, is_meant: impl Fn(&Errand) -> bool) {
        let legs = self.legs.iter().filter(|(_, leg)| is_meant(&leg.errand)).map(|it| *it.0);
        for id in Vec::from_iter(legs) {
            let purpose = self.end_leg(id).map(|(leg, _)| leg.errand.purpose);
            self.endings.extend(purpose.map(|purpose| (purpose, Ending::Abandoned)));
        }
        self.lanes.retain(|_, lane| {
            let ended = lane.waiting.iter().filter(|errand| is_meant(errand));
            self.endings.extend(ended.map(|errand| (errand.purpose, Ending::Abandoned)));
            lane.waiting.retain(|errand| !is_meant(errand));
            !lane.is_empty()
        });
    }

    /// Gives up on the oldest message of a group of workers that has stalled, if there is one.
    pub(super) fn shed(&mut self, cx: &Context) -> bool {
        let stalled = self.lanes.iter_mut().filter(|(party, lane)| {
            party.works() && cx.has_run_out(lane.moved_at + cx.settings.stall_timeout)
        });
        let Some((party, lane)) = stalled.max_by_key(|(_, lane)| lane.waiting.len()) else {
            return false;
        };
        let party = party.clone();
        self.awake.insert(party.clone());
        let errand = lane.waiting.pop_front().or_else(|| {
            let (id, _) = self.legs.iter().find(|(_, leg)| leg.errand.party == party)?;
            Some(self.end_leg(*id)?.0.errand)
        });
        errand.map(|errand| self.endings.push_back((errand.purpose, Ending::Abandoned))).is_some()
    }

    fn end_leg(&mut self, id: LegId) -> Option<(Leg, &mut Lane)> {
        let leg = self.legs.remove(&id)?;
        let lane = self.lanes.get_mut(&leg.errand.party)?;
        lane.end_leg(leg.seat);
        self.awake.insert(leg.errand.party.clone());
        Some((leg, lane))
    }

    pub(super) fn lose(&mut self, id: LegId, cx: &mut Context) {
        self.fail(id, false, cx);
    }

    fn fail(&mut self, id: LegId, is_retriable: bool, cx: &mut Context) {
        let Some((Leg { mut errand, seat, .. }, lane)) = self.end_leg(id) else { return };
        cx.rare.note(Rare::TaskLost);
        match is_retriable {
            true => errand.retriable.push(seat),
            false => errand.spent.push(seat),
        }
        errand.failed.push(seat.node);
        match errand.party.is_group() && errand.failed.len() < MAX_FAILURES {
            true => lane.put_back(errand),
            false => self.endings.push_back((errand.purpose, Ending::Lost { by: seat.node })),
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
        let purpose = leg.errand.purpose;
        let ending = match told {
            Told::Working => return,
            Told::Done => Ending::Done { by, envelope, payload },
            Told::Failed(causes) if matches!(purpose, Purpose::Request(_)) => {
                Ending::Failed { by, causes }
            }
            Told::Failed(_) => return self.fail(id, true, cx),
            Told::Dropped => return self.lose(id, cx),
            Told::Declined | Told::Busy => {
                let Some((Leg { mut errand, seat, .. }, lane)) = self.end_leg(id) else { return };
                match told {
                    Told::Busy => lane.narrow(seat),
                    _ => errand.spent.push(seat),
                }
                return lane.put_back(errand);
            }
        };
        self.end_leg(id).into_iter().for_each(|(_, lane)| lane.moved_at = cx.now);
        self.endings.push_back((purpose, ending));
    }

    /// Asks after the legs that are long out, and gives up on what is overdue.
    pub(super) fn sweep(&mut self, trees: &mut Forest, cx: &mut Context) {
        self.lanes.values_mut().for_each(|lane| lane.widen(cx.settings.max_in_flight));
        if self.turns.len() > MAX_TURNS {
            self.turns.clear();
        }
        let is_dead = |lane: &Lane| cx.has_run_out(lane.moved_at + cx.settings.retention_age);
        let dead = self.lanes.iter().filter(|(_, lane)| is_dead(lane)).map(|it| it.0.clone());
        let (dead, cancelled) = (BTreeSet::from_iter(dead), std::mem::take(&mut self.cancelled));
        self.abandon(|errand| match errand.purpose {
            Purpose::Job(_) => dead.contains(&errand.party),
            Purpose::Request(id) => cancelled.contains(&id),
        });
        self.even_out(trees, cx);
        let (kill_time, mut lost) = (cx.settings.kill_time(), Vec::new());
        for (id, leg) in &mut self.legs {
            let is_known = cx.heard.knows(leg.seat);
            match leg.pinged {
                None if !is_known || leg.last_word + kill_time <= cx.now => {
                    leg.pinged = Some(cx.now);
                    cx.calls.push(Outgoing::bare(leg.seat.node, Call::Ping(*id)));
                }
                Some(at) => {
                    let patience = if is_known { kill_time * 2 } else { cx.settings.doom_time() };
                    lost.extend(cx.has_run_out(at + patience).then_some(*id));
                }
                None => {}
            }
        }
        lost.into_iter().for_each(|id| self.lose(id, cx));
    }

    /// Recalls the newer half of each seat's legs, where another of its group has nothing to do.
    fn even_out(&mut self, trees: &mut Forest, cx: &mut Context) {
        let mut shares = BTreeMap::<Party, Option<BTreeMap<Seat, usize>>>::new();
        for (id, leg) in self.legs.iter_mut().rev() {
            let is_due = !leg.is_recalled && leg.last_word + cx.settings.heartbeat <= cx.now;
            let lane = self.lanes.get(&leg.errand.party);
            let Some(lane) = lane.filter(|_| is_due && leg.errand.party.is_group()) else {
                continue;
            };
            let shares = shares.entry(leg.errand.party.clone()).or_insert_with(|| {
                let is_idle = |seat: &Seat| lane.load(*seat) == 0 && lane.has_room(*seat, 1);
                leg.errand.seats(trees, cx).0.iter().any(is_idle).then(BTreeMap::new)
            });
            let Some(shares) = shares else { continue };
            let share = shares.entry(leg.seat).or_insert(lane.load(leg.seat) / 2);
            if *share > 0 {
                *share -= 1;
                leg.recall(*id, cx);
            }
        }
    }

    /// Sends the errands that somebody has room for.
    pub(super) fn advance(&mut self, trees: &mut Forest, cx: &mut Context) {
        while let Some(party) = self.awake.pop_first() {
            let Some(mut lane) = self.lanes.remove(&party) else { continue };
            while let Some(errand) = lane.waiting.pop_front() {
                if let Some(errand) = self.dispatch(errand, &mut lane, trees, cx) {
                    lane.waiting.push_front(errand);
                    break;
                }
            }
            self.lanes.extend((!lane.is_empty()).then_some((party, lane)));
        }
    }

    /// Hands the errand back if it must wait.
    fn dispatch(
        &mut self,
        errand: Errand,
        lane: &mut Lane,
        trees: &mut Forest,
        cx: &mut Context,
    ) -> Option<Errand> {
        if matches!(errand.purpose, Purpose::Request(id) if self.cancelled.contains(&id)) {
            return None;
        }
        let (seats, is_sure) = errand.seats(trees, cx);
        if seats.is_empty() && is_sure {
            let ending =
                errand.failed.last().map_or(Ending::Declined, |by| Ending::Lost { by: *by });
            self.endings.push_back((errand.purpose, ending));
            return None;
        }
        // Publishers that each send only one message must not all begin with the same worker.
        let turn = match errand.party.is_group() {
            true => {
                self.turns.entry(errand.party.clone()).or_insert(cx.incarnation.0 as u32 as usize)
            }
            false => &mut 0,
        };
        let mut in_turn = (*turn..).take(seats.len()).map(|turn| (turn, seats[turn % seats.len()]));
        let Some((taken, seat)) = in_turn.find(|it| lane.has_room(it.1, cx.settings.max_in_flight))
        else {
            return Some(errand);
        };
        *turn = taken + 1;

        self.last_leg.0 += 1;
        cx.rare.note_if(!errand.failed.is_empty(), Rare::TaskRedelivered);
        cx.calls.push(errand.call(self.last_leg, seat));
        lane.begin_leg(seat);
        let leg = Leg { errand, seat, last_word: cx.now, pinged: None, is_recalled: false };
        self.legs.insert(self.last_leg, leg);
        None
    }
}
