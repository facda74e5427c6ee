//! The opaque rules in other nodes' interest, which only the library can run.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_filter::Pattern;

use super::entry::{InterestSpec, Rule, SubscriptionAddress};
use crate::message::OpaqueRuleId;

/// A subscription's opaque rule, as a publisher has received it.
#[derive(Clone, Debug)]
pub struct OpaqueRule {
    /// The subscription's pattern.
    pub pattern: Pattern,
    /// The topics that the rule cares about.
    pub cares: Option<Pattern>,
    /// The rule.
    pub rule: Bytes,
    /// The subscription, unless it is a reader.
    pub address: Option<SubscriptionAddress>,
    /// Whether it is for requests, and not for messages.
    pub is_responder: bool,
}

/// The opaque rules that were added and removed since the library last polled.
#[derive(Debug, Default)]
pub(super) struct OpaqueRules {
    pub are_tracked: bool,
    last: OpaqueRuleId,
    added: BTreeMap<OpaqueRuleId, OpaqueRule>,
    removed: Vec<OpaqueRuleId>,
}

impl OpaqueRules {
    pub fn add(&mut self, spec: &InterestSpec) -> Option<OpaqueRuleId> {
        let (Rule::Opaque(rule), true) = (&spec.predicate.rule, self.are_tracked) else {
            return None;
        };
        let (pattern, cares, rule) =
            (spec.pattern.clone(), spec.predicate.cares.clone(), rule.clone());
        let opaque_rule = OpaqueRule {
            pattern,
            cares,
            rule,
            address: spec.address,
            is_responder: spec.role.responds(),
        };
        self.last.0 += 1;
        self.added.insert(self.last, opaque_rule);
        Some(self.last)
    }

    pub fn remove(&mut self, id: OpaqueRuleId) {
        if self.added.remove(&id).is_none() {
            self.removed.push(id);
        }
    }

    pub fn poll(&mut self) -> Option<(OpaqueRuleId, Option<OpaqueRule>)> {
        let removed = self.removed.pop().map(|id| (id, None));
        removed.or_else(|| self.added.pop_first().map(|(id, opaque_rule)| (id, Some(opaque_rule))))
    }
}
