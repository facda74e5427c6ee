//! A publisher's custom filters that have no trigger, by kind, so that each kind can have its index.

use std::collections::{BTreeMap, HashMap};

use rootcast_engine::{HookId, Pattern};
use rootcast_filter::{Index, Truth};

use super::{Custom, Registry, registry::AnyIndex};
use crate::filter::Candidate;

/// There is at most one shelf for each registered name.
#[derive(Default)]
pub(super) struct Shelves(BTreeMap<String, Shelf>);

#[derive(Default)]
struct Shelf {
    filters: HashMap<HookId, (Pattern, Custom)>,
    by_pattern: Index<HookId>,
    index: Option<Box<dyn AnyIndex>>,
}

impl Shelves {
    pub(super) fn insert(
        &mut self,
        id: HookId,
        pattern: &Pattern,
        filter: Custom,
        registry: &Registry,
    ) {
        let name = filter.name();
        let new = || Shelf { index: registry.index(name), ..Shelf::default() };
        let shelf = self.0.entry(name.into()).or_insert_with(new);
        shelf.by_pattern.insert(pattern, None, id);
        shelf.tell_index(id, &filter, true);
        shelf.filters.insert(id, (pattern.clone(), filter));
    }

    pub(super) fn remove(&mut self, id: HookId) {
        for shelf in self.0.values_mut() {
            if let Some((pattern, filter)) = shelf.filters.remove(&id) {
                shelf.by_pattern.remove(&pattern, None, &id);
                shelf.tell_index(id, &filter, false);
            }
        }
    }

    pub(super) fn has_any(&self, topic: &str) -> bool {
        self.0.values().any(|shelf| shelf.has_any(topic))
    }

    /// Adds the filters that a message passes.
    pub(super) fn sift(&mut self, candidate: &Candidate<'_>, passed: &mut Vec<HookId>) {
        for shelf in self.0.values_mut().filter(|shelf| shelf.has_any(candidate.topic)) {
            let worth_asking = shelf.worth_asking(candidate);
            passed.extend(worth_asking.into_iter().filter(|id| {
                shelf.filters.get(id).is_some_and(|(pattern, filter)| {
                    pattern.matches(candidate.topic) && filter.evaluate(candidate) == Truth::True
                })
            }));
        }
    }
}

impl Shelf {
    fn has_any(&self, topic: &str) -> bool {
        self.by_pattern.look_up(topic).unconditional().next().is_some()
    }

    fn tell_index(&mut self, id: HookId, filter: &Custom, is_present: bool) {
        self.index.take_if(|index| index.set(id.0, filter, is_present).is_none());
    }

    fn worth_asking(&mut self, candidate: &Candidate<'_>) -> Vec<HookId> {
        if let Some(keys) = self.index.as_ref().and_then(|index| index.candidates(candidate)) {
            return keys.into_iter().map(HookId).collect();
        }
        self.index = None;
        self.by_pattern.look_up(candidate.topic).unconditional().copied().collect()
    }
}
