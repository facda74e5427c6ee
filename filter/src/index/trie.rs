//! Patterns as a trie of levels. Every node but the root has an entry at or below it.
//!
//! Nothing here recurses, not even dropping, since a pattern may have any number of levels.

use std::collections::HashMap;

use rootcast_base::invariant;

use super::{conditions::ConstraintIndex, shrink_if_sparse, small_set::SmallSet};
use crate::{Constraint, Pattern, pattern::PatternLevel};

/// The patterns that have the same levels up to here.
pub(super) struct IndexTrie<T> {
    ending: PatternEntries<T>,
    /// The entries of the pattern that continues with `**`.
    rest: PatternEntries<T>,
    named: HashMap<Box<str>, IndexTrie<T>>,
    any: Option<Box<IndexTrie<T>>>,
}

/// The entries of one pattern.
pub(super) struct PatternEntries<T> {
    pub(super) unconditional: SmallSet<T>,
    /// Never empty.
    pub(super) conditions: Option<Box<ConstraintIndex<T>>>,
}

impl<T> PatternEntries<T> {
    const EMPTY: Self = Self { unconditional: SmallSet::Empty, conditions: None };

    fn is_empty(&self) -> bool {
        self.unconditional.is_empty() && self.conditions.is_none()
    }
}

impl<T: Ord> IndexTrie<T> {
    pub(super) fn insert(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: T) {
        let node = pattern.levels().fold(self, |node, level| match level {
            PatternLevel::Named(name) => node.named.entry(name.into()).or_default(),
            PatternLevel::One => node.any.get_or_insert_default(),
            PatternLevel::Rest => node,
        });
        let entries = node.entries(pattern);
        match constraint {
            Some(it) => entries.conditions.get_or_insert_default().insert(pattern, it, entry),
            None => entries.unconditional.insert(entry),
        }
    }

    pub(super) fn remove(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: &T) {
        // Where to prune the branch if its end becomes empty: at the deepest node on the way that
        // has another use, the edge for this level.
        let mut cut = None;
        let mut node = &mut *self;
        for (depth, level) in
            pattern.levels().take_while(|it| *it != PatternLevel::Rest).enumerate()
        {
            if depth == 0 || node.uses() > 1 {
                cut = Some((depth, level));
            }
            let Some(below) = node.below(level) else { return };
            node = below;
        }
        let entries = node.entries(pattern);
        match (constraint, &mut entries.conditions) {
            (None, _) => entries.unconditional.remove(entry),
            (Some(constraint), Some(conditions)) => conditions.remove(constraint, entry),
            (Some(_), None) => {}
        }
        entries.conditions.take_if(|it| it.is_empty());

        if node.is_empty()
            && let Some((depth, level)) = cut
            && let Some(kept) = pattern.levels().take(depth).try_fold(self, Self::below)
        {
            if let PatternLevel::Named(name) = level {
                kept.named.remove(name);
                shrink_if_sparse(&mut kept.named);
            } else {
                kept.any = None;
            }
        }
    }

    pub(super) fn values(&self) -> Vec<&T> {
        let (mut nodes, mut values) = (vec![self], Vec::new());
        while let Some(node) = nodes.pop() {
            for entries in [&node.ending, &node.rest] {
                values.extend(entries.unconditional.iter());
                values.extend(entries.conditions.iter().flat_map(|it| it.entries()));
            }
            nodes.extend(node.named.values().chain(node.any.as_deref()));
        }
        values
    }

    pub(super) fn check_invariants(&self) -> Result<(), String> {
        let mut nodes = vec![self];
        while let Some(node) = nodes.pop() {
            invariant!(!node.is_empty());
            for conditions in node.ending.conditions.iter().chain(&node.rest.conditions) {
                invariant!(!conditions.is_empty());
                conditions.check_invariants()?;
            }
            nodes.extend(node.named.values().chain(node.any.as_deref()));
        }
        Ok(())
    }
}

impl<T> IndexTrie<T> {
    fn below(&mut self, level: PatternLevel<'_>) -> Option<&mut Self> {
        match level {
            PatternLevel::Named(name) => self.named.get_mut(name),
            PatternLevel::One => self.any.as_deref_mut(),
            PatternLevel::Rest => None,
        }
    }

    /// For a pattern that leads to this node.
    fn entries(&mut self, pattern: &Pattern) -> &mut PatternEntries<T> {
        if pattern.levels().last() == Some(PatternLevel::Rest) {
            &mut self.rest
        } else {
            &mut self.ending
        }
    }

    fn uses(&self) -> usize {
        let others = [!self.ending.is_empty(), !self.rest.is_empty(), self.any.is_some()];
        self.named.len() + others.into_iter().map(usize::from).sum::<usize>()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.uses() == 0
    }

    pub(super) fn look_up(&self, topic: &str) -> Vec<&PatternEntries<T>> {
        let (mut matched, mut postponed) = (Vec::new(), Vec::new());
        let mut next = Some((self, topic.split('/')));
        while let Some((node, mut names)) = next.take().or_else(|| postponed.pop()) {
            let Some(name) = names.next() else {
                matched.extend(Some(&node.ending).filter(|entries| !entries.is_empty()));
                continue;
            };
            matched.extend(Some(&node.rest).filter(|entries| !entries.is_empty()));
            let below = node.named.get(name).into_iter().chain(node.any.as_deref());
            for node in below {
                postponed.extend(next.replace((node, names.clone())));
            }
        }
        matched
    }

    fn detach_children(&mut self, detached: &mut Vec<Self>) {
        detached.extend(self.named.drain().map(|(_, node)| node));
        detached.extend(self.any.take().map(|node| *node));
    }
}

impl<T> Default for IndexTrie<T> {
    fn default() -> Self {
        Self {
            ending: PatternEntries::EMPTY,
            rest: PatternEntries::EMPTY,
            named: HashMap::new(),
            any: None,
        }
    }
}

impl<T> Drop for IndexTrie<T> {
    fn drop(&mut self) {
        let mut detached = Vec::new();
        self.detach_children(&mut detached);
        while let Some(mut node) = detached.pop() {
            node.detach_children(&mut detached);
        }
    }
}
