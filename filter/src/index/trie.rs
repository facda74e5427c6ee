//! Patterns as a tree of levels. Every fork but the root has an entry at or below it.
//!
//! Nothing here recurses, not even dropping, since a pattern may have any number of levels.

use std::collections::HashMap;

use super::{conditions::Conditions, small_set::SmallSet, trim};
use crate::{Constraint, Pattern, pattern::Level};

/// The patterns that have the same levels up to here.
pub(super) struct Fork<T> {
    ending: Leaf<T>,
    /// The one that goes on with `**`.
    rest: Leaf<T>,
    named: HashMap<Box<str>, Fork<T>>,
    any: Option<Box<Fork<T>>>,
}

/// The entries of one pattern.
pub(super) struct Leaf<T> {
    pub(super) unconditional: SmallSet<T>,
    /// Never empty.
    pub(super) conditions: Option<Box<Conditions<T>>>,
}

impl<T> Leaf<T> {
    const EMPTY: Self = Self { unconditional: SmallSet::Empty, conditions: None };

    fn is_empty(&self) -> bool {
        self.unconditional.is_empty() && self.conditions.is_none()
    }
}

impl<T: Ord> Fork<T> {
    pub(super) fn insert(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: T) {
        let fork = pattern.levels().fold(self, |fork, level| match level {
            Level::Named(name) => fork.named.entry(name.into()).or_default(),
            Level::One => fork.any.get_or_insert_default(),
            Level::Rest => fork,
        });
        let leaf = fork.leaf(pattern);
        match constraint {
            Some(it) => leaf.conditions.get_or_insert_default().insert(pattern, it, entry),
            None => leaf.unconditional.insert(entry),
        }
    }

    pub(super) fn remove(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: &T) {
        // The last fork on the way that has another use, and the level that leads on from it.
        let mut cut = None;
        let mut fork = &mut *self;
        for (depth, level) in pattern.levels().take_while(|it| *it != Level::Rest).enumerate() {
            if depth == 0 || fork.uses() > 1 {
                cut = Some((depth, level));
            }
            let Some(below) = fork.below(level) else { return };
            fork = below;
        }
        let leaf = fork.leaf(pattern);
        match (constraint, &mut leaf.conditions) {
            (None, _) => leaf.unconditional.remove(entry),
            (Some(constraint), Some(conditions)) => conditions.remove(constraint, entry),
            (Some(_), None) => {}
        }
        leaf.conditions.take_if(|it| it.is_empty());

        if fork.is_empty()
            && let Some((depth, level)) = cut
            && let Some(kept) = pattern.levels().take(depth).try_fold(self, Self::below)
        {
            if let Level::Named(name) = level {
                kept.named.remove(name);
                trim(&mut kept.named);
            } else {
                kept.any = None;
            }
        }
    }
}

impl<T> Fork<T> {
    fn below(&mut self, level: Level<'_>) -> Option<&mut Self> {
        match level {
            Level::Named(name) => self.named.get_mut(name),
            Level::One => self.any.as_deref_mut(),
            Level::Rest => None,
        }
    }

    /// For a pattern that leads to this fork.
    fn leaf(&mut self, pattern: &Pattern) -> &mut Leaf<T> {
        if pattern.levels().last() == Some(Level::Rest) { &mut self.rest } else { &mut self.ending }
    }

    fn uses(&self) -> usize {
        let others = [!self.ending.is_empty(), !self.rest.is_empty(), self.any.is_some()];
        self.named.len() + others.into_iter().map(usize::from).sum::<usize>()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.uses() == 0
    }

    pub(super) fn look_up(&self, topic: &str) -> Vec<&Leaf<T>> {
        let (mut leaves, mut postponed) = (Vec::new(), Vec::new());
        let mut next = Some((self, topic.split('/')));
        while let Some((fork, mut names)) = next.take().or_else(|| postponed.pop()) {
            let Some(name) = names.next() else {
                leaves.extend(Some(&fork.ending).filter(|leaf| !leaf.is_empty()));
                continue;
            };
            leaves.extend(Some(&fork.rest).filter(|leaf| !leaf.is_empty()));
            let below = fork.named.get(name).into_iter().chain(fork.any.as_deref());
            for fork in below {
                postponed.extend(next.replace((fork, names.clone())));
            }
        }
        leaves
    }

    fn give_up_children(&mut self, orphans: &mut Vec<Self>) {
        orphans.extend(self.named.drain().map(|(_, fork)| fork));
        orphans.extend(self.any.take().map(|fork| *fork));
    }
}

impl<T> Default for Fork<T> {
    fn default() -> Self {
        Self { ending: Leaf::EMPTY, rest: Leaf::EMPTY, named: HashMap::new(), any: None }
    }
}

impl<T> Drop for Fork<T> {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.give_up_children(&mut orphans);
        while let Some(mut fork) = orphans.pop() {
            fork.give_up_children(&mut orphans);
        }
    }
}
