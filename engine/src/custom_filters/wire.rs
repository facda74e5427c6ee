//! The opaque rules that subscribers send, and the trigger results that publishers send back.
//!
//! These are part of the wire protocol: within one version, variants may only be appended.

use std::error::Error;

use rootcast_filter::{Value, encode_value};
use serde::{Deserialize, Serialize};

use crate::{Constraint, Envelope, Incarnation, NodeId, Rule, SubscriptionAddress};

/// A custom filter or a trigger, as a subscription names it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedParameters {
    /// The name that its code is registered under.
    pub name: String,
    /// Its encoded parameters.
    pub parameters: Vec<u8>,
}

/// A custom filter. A publisher runs it only if the filter that it has registered under that name
/// has the same grammar.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CustomFilterSpec {
    pub(super) named: NamedParameters,
    pub(super) grammar: String,
}

/// The content of an opaque rule.
#[derive(Serialize, Deserialize)]
pub(super) enum OpaqueRuleBody {
    /// A whole custom filter that has no trigger.
    Custom(CustomFilterSpec),
    /// Each subscription with a trigger has one header.
    TriggerHeader(TriggerHeader),
    /// A subscription with a trigger has one clause for each constraint and value, so that only
    /// changes are sent.
    Clause { text: String, is_value: bool },
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TriggerHeader {
    pub(super) trigger: NamedParameters,
    pub(super) session: u64,
    /// For each publisher, the last trigger result whose edits the filter includes.
    pub(super) applied: Vec<TriggerResultId>,
    pub(super) passes_all: bool,
    pub(super) topics: Vec<String>,
    pub(super) custom: Option<CustomFilterSpec>,
    /// Rises whenever another field changes.
    pub(super) version: u64,
}

impl OpaqueRuleBody {
    pub(super) fn rule(&self) -> Rule {
        Rule::Opaque(postcard::to_allocvec(self).expect("a rule has a known length").into())
    }
}

/// Identifies a [`TriggerResult`] by its publisher and number.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TriggerResultId {
    pub(super) publisher: (NodeId, Incarnation),
    pub(super) number: u64,
}

/// A change that a trigger made to its subscription's filter.
#[derive(Clone, Serialize, Deserialize)]
pub enum TriggerEdit {
    /// Adds an encoded value to those of a field, or removes it.
    #[expect(missing_docs, reason = "the variant's comment covers its fields")]
    Value { field: String, value: Vec<u8>, is_present: bool },
    /// An encoded update of the custom filter.
    Update(Vec<u8>),
}

impl TriggerEdit {
    /// Makes a [`Value`](Self::Value) edit, unless no filter could hold that field or value.
    pub fn value(field: &str, value: &Value, is_present: bool) -> Result<Self, Box<dyn Error>> {
        Constraint::equals(field, value)?;
        Ok(Self::Value { field: field.into(), value: encode_value(value)?, is_present })
    }
}

/// Attached to a message. It tells one subscription that the message passed its filter, even if the
/// message or the filter has changed since, and carries the trigger's edits.
///
/// An *ack request* has the same form, with no edits. It says nothing about its message, and asks
/// the subscriber to acknowledge an earlier result, which it has by then either read or lost.
#[derive(Serialize, Deserialize)]
pub struct TriggerResult {
    pub(super) address: SubscriptionAddress,
    /// Rises with each message of the publisher.
    pub(super) number: u64,
    pub(super) edits: Vec<TriggerEdit>,
    pub(super) is_ack_request: bool,
}

impl TriggerResult {
    pub(super) fn ack_request(address: SubscriptionAddress, number: u64) -> Self {
        Self { address, number, edits: Vec::new(), is_ack_request: true }
    }

    /// The result and the ack request that a message carries for a subscription, if any.
    pub fn find_all(envelope: &Envelope, address: SubscriptionAddress) -> Vec<Self> {
        let mut results: Vec<Self> = postcard::from_bytes(&envelope.extra).unwrap_or_default();
        results.retain(|it| it.address == address);
        results
    }

    /// Whether the subscription gets the message whatever its filter says. That is so unless this
    /// is an ack request.
    pub fn admits_message(&self) -> bool {
        !self.is_ack_request
    }

    /// An empty list is encoded as zero bytes.
    pub(super) fn encode_all(results: &[Self]) -> Vec<u8> {
        match results {
            [] => Vec::new(),
            _ => postcard::to_allocvec(results).expect("trigger results have a known length"),
        }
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
