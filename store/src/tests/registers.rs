//! A service for tests: a few registers, each of which holds a list of numbers.

use std::sync::Arc;

use bytes::Bytes;
use rootcast_store_client::{
    Call, Network,
    wire::{CallId, decode, encode},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    Error,
    service::{ReadState, Service, ServiceCall, ServiceLeader, Transaction},
    simulation::PADDING,
};

pub const NUMBER: u8 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Is answered in its round.
    Read,
    /// Is answered from a snapshot after its round.
    ReadLater,
    Write(u32),
    Append(u32),
    /// Writes only if the list ends in `expected`.
    Swap {
        expected: Option<u32>,
        new: u32,
    },
    Delete,
}

impl Action {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::ReadLater)
    }

    pub fn needs_room(self) -> bool {
        !self.is_read() && self != Self::Delete
    }

    /// The list that this makes of `list`.
    pub fn applied_to(self, list: &[u32]) -> Vec<u32> {
        match self {
            Self::Write(new) => vec![new],
            Self::Append(new) => [list, &[new]].concat(),
            Self::Swap { expected, new } if expected == list.last().copied() => vec![new],
            Self::Delete => Vec::new(),
            Self::Read | Self::ReadLater | Self::Swap { .. } => list.into(),
        }
    }

    pub fn call(self, register: u8, id: Option<CallId>) -> Call {
        Call { service: NUMBER, id, body: vec![encode(&(register, self))] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The list before the action.
    Found(Vec<u32>),
    /// Nothing has changed, since the disks are full.
    Full,
}

impl Outcome {
    pub fn of(answer: &Bytes) -> Self {
        decode(answer).expect("an answer is an outcome").0
    }
}

pub struct Registers;

pub fn registers(_: Arc<dyn Network>) -> Arc<dyn Service> {
    Arc::new(Registers)
}

impl Service for Registers {
    fn number(&self) -> u8 {
        NUMBER
    }

    fn lead(&self, _: &mut Transaction<'_>) -> Result<Box<dyn ServiceLeader>, Error> {
        Ok(Box::new(Self))
    }
}

fn list_in(state: &impl ReadState, register: u8) -> Result<Vec<u32>, Error> {
    Ok(state.get(&[register])?.map_or(Vec::new(), |row| decode(&row).expect("a row is a list").0))
}

impl ServiceLeader for Registers {
    fn decide(&mut self, round: &mut Transaction<'_>, call: ServiceCall) -> Result<(), Error> {
        let Some(((register, action), _)) = decode::<(u8, Action)>(call.body()) else {
            call.refuse("that is no action");
            return Ok(());
        };
        if action == Action::ReadLater {
            round.answer_by_reading(call, move |state| {
                Ok(vec![encode(&Outcome::Found(list_in(&state, register)?))])
            });
            return Ok(());
        }
        let old = list_in(round, register)?;
        let new = action.applied_to(&old);
        // Some values are long, and so go into blobs.
        let padding = if new.last().is_some_and(|it| it % 3 == 0) { &PADDING[..] } else { &[] };
        let row = [&encode(&new)[..], padding].concat();
        if action.needs_room() && !round.claim_room(row.len()) {
            round.answer(call, vec![encode(&Outcome::Full)]);
            return Ok(());
        } else if action == Action::Delete {
            round.delete(&[register]);
        } else if new != old {
            round.put(&[register], row);
        }
        round.answer(call, vec![encode(&Outcome::Found(old))]);
        Ok(())
    }

    fn advance(&mut self, _: &mut Transaction<'_>) -> Result<Option<Instant>, Error> {
        Ok(None)
    }
}
