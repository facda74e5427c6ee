//! What subscribers and publishers tell each other in bytes that the engine does not read.
//!
//! These are part of the wire protocol: variants may only be appended.

use rootcast_engine::{Incarnation, NodeId, Rule, SubscriptionAddress};
use rootcast_filter::{decode_value, encode_value};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{BoxError, Value, ValueError};

/// An encoded [`Value`], or why there is none.
pub(crate) type EncodedParameters = Result<Vec<u8>, ValueError>;

pub(crate) fn encode(parameters: &impl Serialize) -> EncodedParameters {
    encode_value(&Value::from_serde(parameters)?)
}

pub(super) fn decode<T: DeserializeOwned>(parameters: &[u8]) -> Result<T, BoxError> {
    Ok(decode_value(parameters).ok_or("the parameters are malformed")?.to_serde()?)
}

/// The name and the encoded parameters of a custom filter or a trigger.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NamedParameters {
    pub(crate) name: String,
    pub(crate) parameters: Vec<u8>,
}

/// A custom filter. A publisher runs it only if the filter that it has registered under that name
/// has the same grammar.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CustomFilterSpec {
    pub(crate) named: NamedParameters,
    pub(crate) grammar: String,
}

/// The content of an opaque rule.
#[derive(Serialize, Deserialize)]
pub(crate) enum OpaqueRuleBody {
    /// A whole custom filter that has no trigger.
    Custom(CustomFilterSpec),
    /// Each subscription with a trigger has one header.
    TriggerHeader(TriggerHeader),
    /// A subscription with a trigger has one clause for each constraint and value, so that only
    /// changes are sent.
    Clause { text: String, is_value: bool },
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TriggerHeader {
    pub(crate) trigger: NamedParameters,
    pub(crate) session: u64,
    /// For each publisher, the last trigger result whose edits the filter includes.
    pub(crate) applied: Vec<TriggerResultId>,
    pub(crate) passes_all: bool,
    pub(crate) topics: Vec<String>,
    pub(crate) custom: Option<CustomFilterSpec>,
}

impl OpaqueRuleBody {
    pub(crate) fn rule(&self) -> Rule {
        Rule::Opaque(postcard::to_allocvec(self).expect("a rule has a known length").into())
    }
}

/// Identifies a [`TriggerResult`] by its publisher and number.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TriggerResultId {
    pub(crate) publisher: (NodeId, Incarnation),
    pub(crate) number: u64,
}

/// A change that a trigger made to its subscription's filter.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum TriggerEdit {
    Value { field: String, value: Vec<u8>, is_present: bool },
    Update(Vec<u8>),
}

/// Attached to a message. It tells one subscription that the message passed its filter, even if the
/// message or the filter has changed since, and carries the trigger's edits.
#[derive(Serialize, Deserialize)]
pub(crate) struct TriggerResult {
    pub(crate) address: SubscriptionAddress,
    /// It rises with each message of its publisher.
    pub(crate) number: u64,
    pub(crate) edits: Vec<TriggerEdit>,
}

impl TriggerResult {
    /// An empty list is encoded as zero bytes.
    pub(super) fn encode_all(trigger_results: &[Self]) -> Vec<u8> {
        match trigger_results {
            [] => Vec::new(),
            _ => {
                postcard::to_allocvec(trigger_results).expect("trigger results have a known length")
            }
        }
    }

    pub(crate) fn find(trigger_results: &[u8], address: SubscriptionAddress) -> Option<Self> {
        postcard::from_bytes::<Vec<Self>>(trigger_results)
            .ok()?
            .into_iter()
            .find(|trigger_result| trigger_result.address == address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_and_trigger_results_are_as_recorded() {
        let mut recording = rootcast_recorder::Recording::default();
        insta::assert_snapshot!(
            "rules_and_trigger_results",
            recording.add_type::<OpaqueRuleBody>().add_type::<Vec<TriggerResult>>()
        );
    }
}
