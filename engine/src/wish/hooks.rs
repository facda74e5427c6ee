//! The rules among others' wishes that only the library can run, and what it says of a message.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_filter::Pattern;

use super::{Rule, Seat, Want};

/// Names a [`Hook`] at one node. A later one has a higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HookId(pub u64);

/// A subscription's opaque rule, as a publisher has heard of it.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The subscription's pattern.
    pub pattern: Pattern,
    /// The topics that the rule cares about.
    pub cares: Option<Pattern>,
    /// The rule.
    pub rule: Bytes,
    /// The subscription, unless it is a reader.
    pub seat: Option<Seat>,
    /// Whether it is for requests, and not for messages.
    pub is_responder: bool,
}

/// What hooks have said of one message.
#[derive(Clone, Debug, Default)]
pub struct Screening {
    /// Later hooks were not asked.
    pub latest: HookId,
    /// Those that did not reject it, in ascending order.
    pub passed: Vec<HookId>,
}

impl Screening {
    pub(crate) fn rejects(&self, hook: HookId) -> bool {
        hook <= self.latest && self.passed.binary_search(&hook).is_err()
    }
}

/// The hooks that have come and gone since the library last asked.
#[derive(Debug, Default)]
pub(crate) struct Hooks {
    pub are_kept: bool,
    last: HookId,
    added: BTreeMap<HookId, Hook>,
    removed: Vec<HookId>,
}

impl Hooks {
    pub fn add(&mut self, want: &Want) -> Option<HookId> {
        let (Rule::Opaque(rule), true) = (&want.test.rule, self.are_kept) else { return None };
        let (pattern, cares, rule) = (want.pattern.clone(), want.test.cares.clone(), rule.clone());
        let hook =
            Hook { pattern, cares, rule, seat: want.seat, is_responder: want.role.responds() };
        self.last.0 += 1;
        self.added.insert(self.last, hook);
        Some(self.last)
    }

    pub fn remove(&mut self, id: HookId) {
        if self.added.remove(&id).is_none() {
            self.removed.push(id);
        }
    }

    pub fn poll(&mut self) -> Option<(HookId, Option<Hook>)> {
        let removed = self.removed.pop().map(|id| (id, None));
        removed.or_else(|| self.added.pop_first().map(|(id, hook)| (id, Some(hook))))
    }
}
