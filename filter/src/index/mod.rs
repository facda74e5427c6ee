//! Finds the entries that want a message without visiting those that do not.
//!
//! What it finds is exactly what [`Pattern::matches`] and [`Constraint::evaluate`] would. Its hash
//! maps have random keys, since peers choose what goes in them, and their order is never used.

mod conditions;
mod equality;
mod shape;
mod small_set;
mod trie;

use std::{collections::HashMap, fmt, hash::Hash};

use rootcast_base::invariant;

pub use shape::ConstraintShape;
use trie::{IndexTrie, PatternEntries};

use crate::{Constraint, MessageFields, Pattern, Truth};

/// Up to this many entries are a plain list. Most indexes never have more, and a node may have one
/// for each of very many trees.
const FEW: usize = 4;

/// Entries by pattern, and within a pattern by equality.
///
/// It is a set of (pattern, constraint, entry). An entry that is there under several patterns or
/// constraints is found once for each that fits.
pub struct Index<T>(IndexStorage<T>);

enum IndexStorage<T> {
    Few(Vec<ListedEntry<T>>),
    Many(Box<IndexTrie<T>>),
}

struct ListedEntry<T> {
    pattern: Pattern,
    condition: Option<(Constraint, ConstraintShape)>,
    entry: T,
}

/// The entries whose patterns match a topic.
pub struct IndexCandidates<'a, T> {
    listed: [Option<&'a ListedEntry<T>>; FEW],
    matched: Vec<&'a PatternEntries<T>>,
}

/// What [`IndexCandidates::evaluate`] finds.
#[derive(Debug, PartialEq, Eq)]
pub enum IndexResult<'a, T> {
    /// Its constraint is true.
    Match(&'a T),
    /// The constraints of this shape are not evaluable, except any that are found to match.
    NotEvaluable(ConstraintShape),
}

impl<T> ListedEntry<T> {
    fn constraint(&self) -> Option<&Constraint> {
        self.condition.as_ref().map(|(constraint, _)| constraint)
    }

    fn is(&self, pattern: &Pattern, constraint: Option<&Constraint>, entry: &T) -> bool
    where
        T: Eq,
    {
        self.entry == *entry && self.pattern == *pattern && self.constraint() == constraint
    }
}

impl<T: Ord> Index<T> {
    /// Does nothing if it is there already.
    pub fn insert(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: T) {
        match &mut self.0 {
            IndexStorage::Many(root) => root.insert(pattern, constraint, entry),
            IndexStorage::Few(list) if list.iter().any(|it| it.is(pattern, constraint, &entry)) => {
            }
            IndexStorage::Few(list) if list.len() < FEW => {
                let condition = constraint.map(|it| (it.clone(), ConstraintShape::of(pattern, it)));
                list.reserve_exact(1);
                list.push(ListedEntry { pattern: pattern.clone(), condition, entry });
            }
            IndexStorage::Few(list) => {
                let mut root = Box::<IndexTrie<T>>::default();
                for ListedEntry { pattern, condition, entry } in list.drain(..) {
                    root.insert(&pattern, condition.as_ref().map(|it| &it.0), entry);
                }
                root.insert(pattern, constraint, entry);
                self.0 = IndexStorage::Many(root);
            }
        }
    }

    /// Does nothing if it is not there.
    pub fn remove(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: &T) {
        match &mut self.0 {
            IndexStorage::Few(list) => list.retain(|it| !it.is(pattern, constraint, entry)),
            IndexStorage::Many(root) => root.remove(pattern, constraint, entry),
        }
        if self.is_empty() {
            *self = Self::default();
        }
    }

    /// All its entries, in no order.
    pub fn values(&self) -> Vec<&T> {
        match &self.0 {
            IndexStorage::Few(list) => list.iter().map(|it| &it.entry).collect(),
            IndexStorage::Many(root) => root.values(),
        }
    }

    /// Checks that its lookup tables agree with its entries, and that no empty part is left over.
    pub fn check_invariants(&self) -> Result<(), String> {
        let list = match &self.0 {
            IndexStorage::Many(root) => return root.check_invariants(),
            IndexStorage::Few(list) => list,
        };
        invariant!(list.len() <= FEW);
        for one in list {
            let copies = list.iter().filter(|it| it.is(&one.pattern, one.constraint(), &one.entry));
            invariant!(copies.count() == 1, one.pattern.as_str());
        }
        Ok(())
    }
}

impl<T> Index<T> {
    /// Whether it has no entries. It then holds no memory.
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            IndexStorage::Few(list) => list.is_empty(),
            IndexStorage::Many(root) => root.is_empty(),
        }
    }

    /// The result serves for any number of messages on that topic.
    pub fn look_up(&self, topic: &str) -> IndexCandidates<'_, T> {
        match &self.0 {
            IndexStorage::Few(list) => {
                let fitting = |position| {
                    list.get(position).filter(|it: &&ListedEntry<T>| it.pattern.matches(topic))
                };
                IndexCandidates { listed: std::array::from_fn(fitting), matched: Vec::new() }
            }
            IndexStorage::Many(root) => {
                IndexCandidates { listed: [None; FEW], matched: root.look_up(topic) }
            }
        }
    }
}

impl<'a, T> IndexCandidates<'a, T> {
    fn listed(&self) -> impl Iterator<Item = &'a ListedEntry<T>> {
        self.listed.into_iter().flatten()
    }

    /// Those that have no constraint.
    pub fn unconditional(&self) -> impl Iterator<Item = &'a T> {
        let listed = self.listed().filter(|it| it.condition.is_none()).map(|it| &it.entry);
        listed.chain(self.matched.iter().flat_map(|entries| entries.unconditional.iter()))
    }

    /// Whether any has a constraint.
    pub fn has_conditional(&self) -> bool {
        self.listed().any(|it| it.condition.is_some())
            || self.matched.iter().any(|entries| entries.conditions.is_some())
    }

    /// Those that have a constraint, whatever it would say.
    pub fn conditional(&self) -> impl Iterator<Item = &'a T> {
        let listed = self.listed().filter(|it| it.condition.is_some()).map(|it| &it.entry);
        let conditions = self.matched.iter().filter_map(|entries| entries.conditions.as_deref());
        listed.chain(conditions.flat_map(|it| it.entries()))
    }

    /// Evaluates the constraints on a message. Each shape is reported at most once.
    pub fn evaluate(&self, fields: &MessageFields<'_>, mut found: impl FnMut(IndexResult<'a, T>)) {
        let mut reported = [None; FEW];
        for (position, listed) in self.listed().enumerate() {
            let Some((constraint, shape)) = &listed.condition else { continue };
            match constraint.evaluate(fields) {
                Truth::True => found(IndexResult::Match(&listed.entry)),
                Truth::NotEvaluable if !reported.contains(&Some(shape)) => {
                    reported[position] = Some(shape);
                    found(IndexResult::NotEvaluable(*shape));
                }
                Truth::NotEvaluable | Truth::False => {}
            }
        }
        for conditions in self.matched.iter().filter_map(|entries| entries.conditions.as_deref()) {
            conditions.evaluate(fields, &mut found);
        }
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(IndexStorage::Few(Vec::new()))
    }
}

impl<T> fmt::Debug for Index<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Index").field("is_empty", &self.is_empty()).finish_non_exhaustive()
    }
}

/// Frees the capacity of a map that has lost most of its entries, at an amortised constant cost.
fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.len() * 4 < map.capacity() {
        map.shrink_to(map.len() * 2);
    }
}
