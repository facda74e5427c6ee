//! The constraints under one pattern. Those with an [`EqualityGuard`] are found by a hash lookup of
//! the message's fields, and the others are evaluated one by one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rootcast_base::{invariant, invariant_eq};
use slab::Slab;

use super::{
    ConstraintShape, IndexResult,
    equality::{EqualityGuard, EqualityKey, GuardSignature},
    shrink_if_sparse,
    small_set::SmallSet,
};
use crate::{Constraint, MessageFields, Pattern, Truth, constraint::MAX_BYTES, field::FieldPath};

/// A key of `ConstraintIndex::groups`.
type GroupId = usize;

pub(super) struct ConstraintIndex<T> {
    groups: Slab<ConstraintGroup<T>>,
    by_text: BTreeMap<Constraint, GroupId>,
    scanned: BTreeSet<GroupId>,
    by_equality: BTreeMap<FieldPath, HashMap<EqualityKey<'static>, SmallSet<GroupId>>>,
    by_signature: BTreeMap<GuardSignature, SignatureClass>,
}

/// The entries that have one constraint, which is evaluated once for them all.
struct ConstraintGroup<T> {
    constraint: Constraint,
    shape: ConstraintShape,
    guard: Option<EqualityGuard>,
    entries: SmallSet<T>,
}

/// The groups whose guards have one signature.
#[derive(Default, PartialEq)]
struct SignatureClass {
    /// The shape and the number of the groups whose guard is their whole constraint.
    whole: Option<(ConstraintShape, usize)>,
    partial: BTreeSet<GroupId>,
}

impl SignatureClass {
    fn add(&mut self, id: GroupId, shape: ConstraintShape, guard: &EqualityGuard) {
        if guard.is_whole {
            self.whole.get_or_insert((shape, 0)).1 += 1;
        } else {
            self.partial.insert(id);
        }
    }
}

impl<T: Ord> ConstraintIndex<T> {
    pub(super) fn insert(&mut self, pattern: &Pattern, constraint: &Constraint, entry: T) {
        let known = self.by_text.get(constraint).copied();
        let id = known.unwrap_or_else(|| self.add_group(pattern, constraint));
        self.groups[id].entries.insert(entry);
    }

    pub(super) fn remove(&mut self, constraint: &Constraint, entry: &T) {
        let Some(&id) = self.by_text.get(constraint) else { return };
        self.groups[id].entries.remove(entry);
        if self.groups[id].entries.is_empty() {
            self.remove_group(id);
        }
    }

    fn add_group(&mut self, pattern: &Pattern, constraint: &Constraint) -> GroupId {
        let guard = EqualityGuard::of(constraint, &|field, key| {
            self.by_equality.get(field).and_then(|keys| keys.get(key)).map_or(0, SmallSet::len)
        });
        let shape = ConstraintShape::given(pattern, constraint, guard.as_ref());
        let id = self.groups.vacant_key();
        if let Some(guard) = &guard {
            for (field, key) in &guard.equalities {
                let keys = self.by_equality.entry(field.clone()).or_default();
                keys.entry(key.clone()).or_default().insert(id);
            }
            self.by_signature.entry(guard.signature()).or_default().add(id, shape, guard);
        } else {
            self.scanned.insert(id);
        }
        self.by_text.insert(constraint.clone(), id);
        let constraint = constraint.clone();
        self.groups.insert(ConstraintGroup { constraint, shape, guard, entries: SmallSet::Empty })
    }

    fn remove_group(&mut self, id: GroupId) {
        let group = self.groups.remove(id);
        self.by_text.remove(&group.constraint);
        let Some(guard) = group.guard else {
            self.scanned.remove(&id);
            return;
        };
        for (field, key) in &guard.equalities {
            let Some(keys) = self.by_equality.get_mut(field) else { continue };
            let Some(ids) = keys.get_mut(key) else { continue };
            ids.remove(&id);
            if ids.is_empty() {
                keys.remove(key);
                shrink_if_sparse(keys);
            }
            if keys.is_empty() {
                self.by_equality.remove(field);
            }
        }
        let signature = guard.signature();
        let Some(class) = self.by_signature.get_mut(&signature) else { return };
        if guard.is_whole {
            class.whole =
                class.whole.filter(|it| it.1 > 1).map(|(shape, count)| (shape, count - 1));
        } else {
            class.partial.remove(&id);
        }
        if class.whole.is_none() && class.partial.is_empty() {
            self.by_signature.remove(&signature);
        }
    }

    /// Checks that the lookup tables list each group where it belongs, and hold nothing else.
    pub(super) fn check_invariants(&self) -> Result<(), String> {
        invariant_eq!(self.by_text.len(), self.groups.len());
        let (mut unguarded, mut equalities) = (BTreeSet::new(), 0);
        let mut classes = BTreeMap::<GuardSignature, SignatureClass>::new();
        for (id, group) in &self.groups {
            let text = group.constraint.as_str();
            invariant!(self.by_text.get(&group.constraint) == Some(&id), text);
            invariant!(!group.entries.is_empty(), text);
            let Some(guard) = &group.guard else {
                unguarded.insert(id);
                continue;
            };
            for (field, key) in &guard.equalities {
                let ids = self.by_equality.get(field).and_then(|keys| keys.get(key));
                invariant!(ids.is_some_and(|ids| ids.contains(&id)), text);
            }
            equalities += guard.equalities.len();
            classes.entry(guard.signature()).or_default().add(id, group.shape, guard);
        }
        invariant_eq!(self.scanned, unguarded);
        invariant!(self.by_signature == classes);
        let buckets = || self.by_equality.values().flat_map(HashMap::values);
        invariant_eq!(buckets().map(SmallSet::len).sum::<usize>(), equalities);
        invariant!(!buckets().any(SmallSet::is_empty));
        invariant!(!self.by_equality.values().any(HashMap::is_empty));
        Ok(())
    }
}

impl<T> ConstraintIndex<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &T> {
        // Not through the slab, which would walk its vacant slots too.
        self.by_text.values().flat_map(|id| self.groups[*id].entries.iter())
    }

    pub(super) fn evaluate<'a>(
        &'a self,
        fields: &MessageFields<'_>,
        found: &mut impl FnMut(IndexResult<'a, T>),
    ) {
        let hits = self.hits(fields);
        for group in hits.iter().map(|id| &self.groups[*id]) {
            match group.guard.as_ref().is_some_and(|guard| guard.is_whole) {
                true => group.report(Truth::True, found),
                false => group.evaluate(fields, found),
            }
        }

        // A constraint whose guard was not hit is false, unless an equality of that guard is not
        // evaluable.
        let mut shapes_hit = None;
        for (_, class) in self.by_signature.iter().filter(|(it, _)| !it.is_evaluable(fields)) {
            if let Some((shape, count)) = class.whole
                && count
                    > shapes_hit
                        .get_or_insert_with(|| self.count_by_shape(&hits))
                        .get(&shape)
                        .map_or(0, |it| *it)
            {
                found(IndexResult::NotEvaluable(shape));
            }
            for id in class.partial.iter().filter(|id| hits.binary_search(id).is_err()) {
                self.groups[*id].evaluate(fields, found);
            }
        }

        for id in &self.scanned {
            self.groups[*id].evaluate(fields, found);
        }
    }

    /// The groups that have a true equality in their guard, in order and each once.
    fn hits(&self, fields: &MessageFields<'_>) -> Vec<GroupId> {
        let mut hits = Vec::new();
        for (field, keys) in &self.by_equality {
            match fields.get(field).ok().and_then(EqualityKey::of) {
                // No literal is that long, so it need not be hashed.
                Some(EqualityKey::Text(text)) if text.len() > MAX_BYTES => {}
                Some(key) => hits.extend(keys.get(&key).into_iter().flat_map(SmallSet::iter)),
                None => {}
            }
        }
        hits.sort_unstable();
        hits.dedup();
        hits
    }

    fn count_by_shape(&self, ids: &[GroupId]) -> BTreeMap<ConstraintShape, usize> {
        let mut counts = BTreeMap::new();
        for id in ids {
            *counts.entry(self.groups[*id].shape).or_default() += 1;
        }
        counts
    }
}

impl<T> ConstraintGroup<T> {
    fn evaluate<'a>(
        &'a self,
        fields: &MessageFields<'_>,
        found: &mut impl FnMut(IndexResult<'a, T>),
    ) {
        self.report(self.constraint.evaluate(fields), found);
    }

    fn report<'a>(&'a self, truth: Truth, found: &mut impl FnMut(IndexResult<'a, T>)) {
        match truth {
            Truth::True => self.entries.iter().map(IndexResult::Match).for_each(found),
            Truth::False => {}
            Truth::NotEvaluable => found(IndexResult::NotEvaluable(self.shape)),
        }
    }
}

impl<T> Default for ConstraintIndex<T> {
    fn default() -> Self {
        Self {
            groups: Slab::new(),
            by_text: BTreeMap::new(),
            scanned: BTreeSet::new(),
            by_equality: BTreeMap::new(),
            by_signature: BTreeMap::new(),
        }
    }
}
