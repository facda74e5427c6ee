//! Requests, from when they are made until all that were asked have answered or are lost.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_reliability::MessageNumber;

use super::{
    CallId,
    errand::{Ending, Parcel, Purpose},
    errands::Errands,
    lane::Party,
    listeners::Listeners,
};
use crate::{Event, Post, Role, Topic, context::Context, forest::Forest, tree::Word};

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
    /// Those that wait for word of their trees, and those that are being asked.
    undecided: BTreeMap<CallId, (Arc<Parcel>, Reach)>,
    open: BTreeMap<CallId, Open>,
    bytes: usize,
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
        // It must not overtake an earlier one.
        let is_behind =
            self.undecided.values().next_back().is_some_and(|it| it.0.topic == parcel.topic);
        if is_behind {
            self.undecided.insert(id, (parcel, reach));
        } else {
            self.decide(id, (parcel, reach), errands, trees, cx);
        }
        id
    }

    /// What a responder has taken is still handled, and its answer dropped.
    pub fn cancel(&mut self, id: CallId, errands: &mut Errands, cx: &mut Context) {
        if let Some((parcel, _)) = self.undecided.remove(&id) {
            self.bytes -= parcel.cost();
        } else if let Some(open) = self.open.remove(&id) {
            self.bytes -= open.cost;
            errands.cancel(id, cx);
        }
    }

    pub(super) fn retry(&mut self, errands: &mut Errands, trees: &mut Forest, cx: &mut Context) {
        for (id, request) in std::mem::take(&mut self.undecided) {
            self.decide(id, request, errands, trees, cx);
        }
    }

    fn decide(
        &mut self,
        id: CallId,
        (parcel, reach): (Arc<Parcel>, Reach),
        errands: &mut Errands,
        trees: &mut Forest,
        cx: &mut Context,
    ) {
        let listeners = Listeners::leasing(&parcel.topic, trees, cx);
        let parties =
            Party::all_of(&listeners.seats_for(parcel.letter(cx.me.id), Role::responds, cx));
        // A root in grace may not know every responder yet, but those that it knows are there.
        let needed =
            if reach == Reach::One && !parties.is_empty() { Word::Provisional } else { Word::Sure };
        let refusal = match parties.len() {
            _ if listeners.word < needed => {
                return drop(self.undecided.insert(id, (parcel, reach)));
            }
            0 => Answer::Nobody,
            count @ 2.. if reach == Reach::One => Answer::Several { count },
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
