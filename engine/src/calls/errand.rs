//! An *errand* takes one message to one responder, or to any one of a group.

use std::sync::Arc;

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_reliability::MessageNumber;

use super::{Ask, Call, CallId, LegId, Outgoing, lane::Party, listeners::Listeners};
use crate::{
    Post, Screening, Seat, Topic, context::Context, forest::Forest, tree::Word, wish::Letter,
};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Request(CallId),
    Job(MessageNumber),
}

#[derive(Debug)]
pub(super) struct Errand {
    pub purpose: Purpose,
    parcel: Arc<Parcel>,
    pub party: Party,
    /// Those that are not to be asked again.
    pub spent: Vec<Seat>,
    /// The workers that have failed at it, and may be asked again when no other is left.
    pub retriable: Vec<Seat>,
    /// The nodes of those that may have begun it.
    pub failed: Vec<NodeId>,
}

impl Errand {
    pub fn new(purpose: Purpose, parcel: Arc<Parcel>, party: Party) -> Self {
        let (spent, retriable, failed) = Default::default();
        Self { purpose, parcel, party, spent, retriable, failed }
    }

    pub fn number(&self) -> MessageNumber {
        self.parcel.number
    }

    /// Those that may be asked, and whether there are surely no others.
    pub fn seats(&self, trees: &mut Forest, cx: &mut Context) -> (Vec<Seat>, bool) {
        let (mut seats, is_sure) = match &self.party {
            Party::Seat(seat) => (vec![*seat], true),
            Party::Group(role, _) => {
                let listeners = Listeners::leasing(&self.parcel.topic, trees, cx);
                let seats = listeners.seats_for(self.parcel.letter(cx.me.id), |it| it == role, cx);
                (
                    Vec::from_iter(seats.into_iter().map(|(_, seat)| seat)),
                    listeners.word == Word::Sure,
                )
            }
        };
        seats.retain(|seat| !self.spent.contains(seat));
        if seats.iter().any(|seat| !self.retriable.contains(seat)) {
            seats.retain(|seat| !self.retriable.contains(seat));
        }
        (seats, is_sure)
    }

    pub fn call(&self, leg: LegId, seat: Seat) -> Outgoing {
        let Parcel { topic, number, envelope, payload, .. } = &*self.parcel;
        let ask = Ask {
            incarnation: seat.incarnation,
            subscription: seat.subscription,
            topic: topic.to_string(),
            number: *number,
            is_redelivered: !self.failed.is_empty(),
        };
        let (envelope, payload) = (envelope.clone(), payload.clone());
        Outgoing { to: seat.node, call: Call::Ask(leg, ask), envelope, payload }
    }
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
