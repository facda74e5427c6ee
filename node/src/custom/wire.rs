//! What subscribers and publishers tell each other in bytes that the engine does not read.
//!
//! These are part of the wire protocol: variants may only be appended.

use rootcast_engine::{Incarnation, NodeId, Rule, Seat};
use rootcast_filter::{decode_value, encode_value};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{BoxError, Value, ValueError};

/// An encoded [`Value`], or why there is none.
pub(crate) type Parameters = Result<Vec<u8>, ValueError>;

pub(crate) fn encode(parameters: &impl Serialize) -> Parameters {
    encode_value(&Value::from_serde(parameters)?)
}

pub(super) fn decode<T: DeserializeOwned>(parameters: &[u8]) -> Result<T, BoxError> {
    Ok(decode_value(parameters).ok_or("the parameters are malformed")?.to_serde()?)
}

/// A custom filter or a trigger.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Named {
    pub(crate) name: String,
    pub(crate) parameters: Vec<u8>,
}

/// A custom filter. A publisher runs it only if its own of that name has the same grammar.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Told {
    pub(crate) named: Named,
    pub(crate) grammar: String,
}

/// The content of an opaque rule.
#[derive(Serialize, Deserialize)]
pub(crate) enum Piece {
    /// All of a filter that has no trigger.
    Custom(Told),
    /// Each subscription with a trigger has one.
    Head(Head),
    /// It has one of these for each constraint and value, so that only changes travel.
    Clause { text: String, is_value: bool },
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) trigger: Named,
    pub(crate) session: u64,
    /// The last amendment of each publisher that the filter includes.
    pub(crate) applied: Vec<Stamp>,
    pub(crate) is_open: bool,
    pub(crate) topics: Vec<String>,
    pub(crate) custom: Option<Told>,
}

impl Piece {
    pub(crate) fn rule(&self) -> Rule {
        Rule::Opaque(postcard::to_allocvec(self).expect("a piece has a known length").into())
    }
}

/// Tells one publisher's notes apart.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) publisher: (NodeId, Incarnation),
    pub(crate) number: u64,
}

/// What a trigger did to its own filter.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Amendment {
    Value { field: String, value: Vec<u8>, is_present: bool },
    Update(Vec<u8>),
}

/// Travels with a message, and tells one subscription that it passed, whatever has become of it since.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) seat: Seat,
    /// It rises with each message of its publisher.
    pub(crate) number: u64,
    pub(crate) amendments: Vec<Amendment>,
}

impl Note {
    /// No notes are no bytes.
    pub(super) fn encode_all(notes: &[Self]) -> Vec<u8> {
        match notes {
            [] => Vec::new(),
            _ => postcard::to_allocvec(notes).expect("notes have a known length"),
        }
    }

    pub(crate) fn find(notes: &[u8], seat: Seat) -> Option<Self> {
        postcard::from_bytes::<Vec<Self>>(notes).ok()?.into_iter().find(|note| note.seat == seat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_and_notes_are_as_recorded() {
        let mut recording = rootcast_recorder::Recording::default();
        insta::assert_snapshot!(
            "rules_and_notes",
            recording.add_type::<Piece>().add_type::<Vec<Note>>()
        );
    }
}
