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

pub use shape::Shape;
use trie::{Fork, Leaf};

use crate::{Constraint, Facts, Pattern, Truth};

/// Up to this many entries are a plain list. Most indexes never have more, and a node may have one
/// for each of very many trees.
const FEW: usize = 4;

/// Entries by pattern, and within a pattern by equality.
///
/// It is a set of (pattern, constraint, entry). An entry that is there under several patterns or
/// constraints is found once for each that fits.
pub struct Index<T>(Layout<T>);

enum Layout<T> {
    Few(Vec<Listed<T>>),
    Many(Box<Fork<T>>),
}

struct Listed<T> {
    pattern: Pattern,
    condition: Option<(Constraint, Shape)>,
    entry: T,
}

/// The entries whose patterns match a topic.
pub struct Candidates<'a, T> {
    listed: [Option<&'a Listed<T>>; FEW],
    leaves: Vec<&'a Leaf<T>>,
}

/// What [`Candidates::evaluate`] finds.
#[derive(Debug, PartialEq, Eq)]
pub enum Found<'a, T> {
    /// Its constraint is true.
    Match(&'a T),
    /// The constraints of this shape are not evaluable, except any that are found to match.
    NotEvaluable(Shape),
}

impl<T> Listed<T> {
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
            Layout::Many(root) => root.insert(pattern, constraint, entry),
            Layout::Few(list) if list.iter().any(|it| it.is(pattern, constraint, &entry)) => {}
            Layout::Few(list) if list.len() < FEW => {
                let condition = constraint.map(|it| (it.clone(), Shape::of(pattern, it)));
                list.reserve_exact(1);
                list.push(Listed { pattern: pattern.clone(), condition, entry });
            }
            Layout::Few(list) => {
                let mut root = Box::<Fork<T>>::default();
                for Listed { pattern, condition, entry } in list.drain(..) {
                    root.insert(&pattern, condition.as_ref().map(|it| &it.0), entry);
                }
                root.insert(pattern, constraint, entry);
                self.0 = Layout::Many(root);
            }
        }
    }

    /// Does nothing if it is not there.
    pub fn remove(&mut self, pattern: &Pattern, constraint: Option<&Constraint>, entry: &T) {
        match &mut self.0 {
            Layout::Few(list) => list.retain(|it| !it.is(pattern, constraint, entry)),
            Layout::Many(root) => root.remove(pattern, constraint, entry),
        }
        if self.is_empty() {
            *self = Self::default();
        }
    }
}

impl<T> Index<T> {
    /// Whether it has no entries. It then holds no memory.
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            Layout::Few(list) => list.is_empty(),
            Layout::Many(root) => root.is_empty(),
        }
    }

    /// Once is enough for a run of messages on one topic.
    pub fn look_up(&self, topic: &str) -> Candidates<'_, T> {
        match &self.0 {
            Layout::Few(list) => {
                let fitting =
                    |place| list.get(place).filter(|it: &&Listed<T>| it.pattern.matches(topic));
                Candidates { listed: std::array::from_fn(fitting), leaves: Vec::new() }
            }
            Layout::Many(root) => Candidates { listed: [None; FEW], leaves: root.look_up(topic) },
        }
    }
}

impl<'a, T> Candidates<'a, T> {
    fn listed(&self) -> impl Iterator<Item = &'a Listed<T>> {
        self.listed.into_iter().flatten()
    }

    /// Those that have no constraint.
    pub fn unconditional(&self) -> impl Iterator<Item = &'a T> {
        let listed = self.listed().filter(|it| it.condition.is_none()).map(|it| &it.entry);
        listed.chain(self.leaves.iter().flat_map(|leaf| leaf.unconditional.iter()))
    }

    /// Whether any has a constraint.
    pub fn has_conditional(&self) -> bool {
        self.listed().any(|it| it.condition.is_some())
            || self.leaves.iter().any(|leaf| leaf.conditions.is_some())
    }

    /// Those that have a constraint, whatever it would say.
    pub fn conditional(&self) -> impl Iterator<Item = &'a T> {
        let listed = self.listed().filter(|it| it.condition.is_some()).map(|it| &it.entry);
        let conditions = self.leaves.iter().filter_map(|leaf| leaf.conditions.as_deref());
        listed.chain(conditions.flat_map(|it| it.entries()))
    }

    /// Puts a message to those that have a constraint. Each shape is reported at most once.
    pub fn evaluate(&self, facts: &Facts<'_>, mut found: impl FnMut(Found<'a, T>)) {
        let mut reported = [None; FEW];
        for (place, listed) in self.listed().enumerate() {
            let Some((constraint, shape)) = &listed.condition else { continue };
            match constraint.evaluate(facts) {
                Truth::True => found(Found::Match(&listed.entry)),
                Truth::NotEvaluable if !reported.contains(&Some(shape)) => {
                    reported[place] = Some(shape);
                    found(Found::NotEvaluable(*shape));
                }
                Truth::NotEvaluable | Truth::False => {}
            }
        }
        for conditions in self.leaves.iter().filter_map(|leaf| leaf.conditions.as_deref()) {
            conditions.evaluate(facts, &mut found);
        }
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(Layout::Few(Vec::new()))
    }
}

impl<T> fmt::Debug for Index<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Index").field("is_empty", &self.is_empty()).finish_non_exhaustive()
    }
}

/// Gives back the room of a map that has lost most of its entries, at an amortised constant cost.
fn trim<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.len() * 4 < map.capacity() {
        map.shrink_to(map.len() * 2);
    }
}
