//! A publisher's custom filters that have no trigger, grouped by registered name, so that each
//! group can have its own index.

use std::collections::{BTreeMap, HashMap};

use rootcast_filter::{Index, Truth};

use super::{
    code::{CodeRegistry, IndexCode, SharedFilter},
    evaluator::FilterInput,
};
use crate::{OpaqueRuleId, Pattern};

/// There is at most one group for each registered name.
#[derive(Default)]
pub(super) struct FilterGroups<C>(BTreeMap<String, FilterGroup<C>>);

#[derive(Default)]
struct FilterGroup<C> {
    filters: HashMap<OpaqueRuleId, (Pattern, SharedFilter<C>)>,
    by_pattern: Index<OpaqueRuleId>,
    /// The application's index. It is dropped if it panics.
    index: Option<Box<dyn IndexCode<C>>>,
}

impl<C: Default + 'static> FilterGroups<C> {
    pub(super) fn insert(
        &mut self,
        id: OpaqueRuleId,
        pattern: &Pattern,
        filter: SharedFilter<C>,
        registry: &dyn CodeRegistry<C>,
    ) {
        let name = &filter.named().name;
        let new = || FilterGroup { index: registry.index(name), ..FilterGroup::default() };
        let group = self.0.entry(name.into()).or_insert_with(new);
        group.by_pattern.insert(pattern, None, id);
        group.update_index(id, &filter, true);
        group.filters.insert(id, (pattern.clone(), filter));
    }

    pub(super) fn remove(&mut self, id: OpaqueRuleId) {
        for group in self.0.values_mut() {
            if let Some((pattern, filter)) = group.filters.remove(&id) {
                group.by_pattern.remove(&pattern, None, &id);
                group.update_index(id, &filter, false);
            }
        }
    }

    pub(super) fn has_any(&self, topic: &str) -> bool {
        self.0.values().any(|group| group.has_any(topic))
    }

    /// Adds to `passed` the filters that a message passes.
    pub(super) fn collect_matches(
        &mut self,
        input: &FilterInput<'_, C>,
        passed: &mut Vec<OpaqueRuleId>,
    ) {
        for group in self.0.values_mut().filter(|group| group.has_any(input.topic)) {
            let candidate_ids = group.candidate_ids(input);
            passed.extend(candidate_ids.into_iter().filter(|id| {
                group.filters.get(id).is_some_and(|(pattern, filter)| {
                    pattern.matches(input.topic) && input.evaluate_custom(filter) == Truth::True
                })
            }));
        }
    }
}

impl<C> FilterGroup<C> {
    fn has_any(&self, topic: &str) -> bool {
        self.by_pattern.look_up(topic).unconditional().next().is_some()
    }

    fn update_index(&mut self, id: OpaqueRuleId, filter: &SharedFilter<C>, is_present: bool) {
        self.index.take_if(|index| index.set(id.0, filter, is_present).is_none());
    }

    fn candidate_ids(&mut self, input: &FilterInput<'_, C>) -> Vec<OpaqueRuleId> {
        if let Some(index) = &self.index
            && let Some(keys) = index.candidates(input.topic, input.content)
        {
            return keys.into_iter().map(OpaqueRuleId).collect();
        }
        self.index = None;
        self.by_pattern.look_up(input.topic).unconditional().copied().collect()
    }
}
