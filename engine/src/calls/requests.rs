//! Requests, from when they are made until all that were asked have answered or are lost.
//!
//! A responder that has crashed stays listed for a doom time and a grace, beside the one that replaces
//! it. So a request for one responder is refused for matching several only once two have proved to be
//! alive. Until then it waits, and goes out when the list has only one left.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId};
use rootcast_reliability::MessageNumber;

use super::{
    Call, CallId, Outgoing,
    errand::{Ending, Parcel, Purpose},
    errands::Errands,
    lane::Party,
    listeners::Listeners,
};
use crate::{Event, Post, Role, Seat, Topic, context::Context, forest::Forest, tree::Word};

/// Whom a request is for. A queue group counts as one responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The one responder that matches.
    One,
    /// Each that does.
    All,
}

/// What has come of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// A responder's reply.
    Reply {
        /// Its node.
        from: NodeId,
        /// An encoded [`Envelope`](crate::Envelope).
        envelope: Bytes,
        /// The reply's bytes.
        payload: Bytes,
    },
    /// A responder's error.
    Failed {
        /// Its node.
        from: NodeId,
        /// The error, and then its causes.
        causes: Vec<String>,
    },
    /// A responder has crashed, left or dropped the request. It may have handled it.
    Lost {
        /// Its node.
        from: NodeId,
    },
    /// No responder matches. None has handled it.
    Nobody,
    /// One was wanted, and more match. None was asked.
    Several {
        /// How many.
        count: usize,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    /// Those that wait to learn whom to ask, and those that are being asked.
    undecided: BTreeMap<CallId, Undecided>,
    open: BTreeMap<CallId, Open>,
    bytes: usize,
}

#[derive(Debug)]
struct Undecided {
    parcel: Arc<Parcel>,
    reach: Reach,
    /// The runs of responders' nodes that were asked whether they are alive, and those that answered.
    probed: BTreeSet<(NodeId, Incarnation)>,
    alive: BTreeSet<(NodeId, Incarnation)>,
}

impl Undecided {
    /// Probes the nodes of these responders, and returns whether two parties have answered.
    fn has_several_alive(&mut self, id: CallId, seats: &[(&Role, Seat)], cx: &mut Context) -> bool {
        let run = |seat: &Seat| (seat.node, seat.incarnation);
        for (_, seat) in seats.iter().filter(|(_, seat)| self.probed.insert(run(seat))) {
            cx.calls.push(Outgoing::bare(seat.node, Call::Roll(id, self.parcel.topic.to_string())));
        }
        let alive = seats.iter().filter(|(_, seat)| self.alive.contains(&run(seat)));
        Party::all_of(&Vec::from_iter(alive.copied())).len() > 1
    }
}

#[derive(Debug)]
struct Open {
    cost: usize,
    errands: usize,
    is_answered: bool,
}

impl Requests {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(
        &mut self,
        (topic, number, post): (Topic, MessageNumber, Post<'_>),
        reach: Reach,
        errands: &mut Errands,
        trees: &mut Forest,
        cx: &mut Context,
    ) -> CallId {
        let (id, parcel) = (CallId(number.0), Parcel::new(topic, number, post));
        self.bytes += parcel.cost();
        // It must not overtake an earlier one, unless that only waits for its own probes.
        let last = self.undecided.values().next_back();
        let is_behind =
            last.is_some_and(|it| it.parcel.topic == parcel.topic && it.probed.is_empty());
        let request = Undecided { parcel, reach, probed: BTreeSet::new(), alive: BTreeSet::new() };
        if is_behind {
            self.undecided.insert(id, request);
        } else {
            self.decide(id, request, errands, trees, cx);
        }
        id
    }

    /// What a responder has taken is still handled, and its answer dropped.
    pub fn cancel(&mut self, id: CallId, errands: &mut Errands, cx: &mut Context) {
        if let Some(Undecided { parcel, .. }) = self.undecided.remove(&id) {
            self.bytes -= parcel.cost();
        } else if let Some(open) = self.open.remove(&id) {
            self.bytes -= open.cost;
            errands.cancel(id, cx);
        }
    }

    pub(super) fn retry(&mut self, errands: &mut Errands, trees: &mut Forest, cx: &mut Context) {
        for (id, mut request) in std::mem::take(&mut self.undecided) {
            // A probe that has no answer may have been given up, so it is sent again.
            request.probed.clone_from(&request.alive);
            self.decide(id, request, errands, trees, cx);
        }
    }

    /// A run of a node has answered a probe.
    pub(super) fn note_alive(
        &mut self,
        id: CallId,
        run: (NodeId, Incarnation),
        errands: &mut Errands,
        trees: &mut Forest,
        cx: &mut Context,
    ) {
        if let Some(mut request) = self.undecided.remove(&id) {
            request.alive.insert(run);
            self.decide(id, request, errands, trees, cx);
        }
    }

    fn decide(
        &mut self,
        id: CallId,
        mut request: Undecided,
        errands: &mut Errands,
        trees: &mut Forest,
        cx: &mut Context,
    ) {
        let (parcel, reach) = (request.parcel.clone(), request.reach);
        let listeners = Listeners::leasing(&parcel.topic, trees, cx);
        let seats = listeners.seats_for(parcel.letter(cx.me.id), Role::responds, cx);
        let parties = Party::all_of(&seats);
        // A root in grace may not know every responder yet, but those that it knows are there.
        let needed =
            if reach == Reach::One && !parties.is_empty() { Word::Provisional } else { Word::Sure };
        let refusal = match parties.len() {
            _ if listeners.word < needed => return drop(self.undecided.insert(id, request)),
            0 => Answer::Nobody,
            count @ 2.. if reach == Reach::One => {
                if !request.has_several_alive(id, &seats, cx) {
                    return drop(self.undecided.insert(id, request));
                }
                Answer::Several { count }
            }
            count => {
                self.open
                    .insert(id, Open { cost: parcel.cost(), errands: count, is_answered: false });
                let add = |party| errands.add(Purpose::Request(id), &parcel, party, cx.now);
                return parties.into_iter().for_each(add);
            }
        };
        self.bytes -= parcel.cost();
        cx.events.extend([Event::Answered(id, refusal), Event::Finished(id)]);
    }

    pub(super) fn conclude(&mut self, id: CallId, ending: Ending, cx: &mut Context) {
        let Some(open) = self.open.get_mut(&id) else { return };
        open.errands -= 1;
        let answer = match ending {
            Ending::Done { by, envelope, payload } => {
                Some(Answer::Reply { from: by, envelope, payload })
            }
            Ending::Failed { by, causes } => Some(Answer::Failed { from: by, causes }),
            Ending::Lost { by } => Some(Answer::Lost { from: by }),
            Ending::Declined | Ending::Abandoned => {
                (open.errands == 0 && !open.is_answered).then_some(Answer::Nobody)
            }
        };
        open.is_answered |= answer.is_some();
        cx.events.extend(answer.map(|answer| Event::Answered(id, answer)));
        if open.errands == 0 {
            self.bytes -= open.cost;
            self.open.remove(&id);
            cx.events.push_back(Event::Finished(id));
        }
    }
}
