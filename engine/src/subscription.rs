//! One of the node's subscriptions: what it selects, its filter, and the interest entries that
//! follow from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use rootcast_base::Time;
use rootcast_filter::{Constraint, Pattern};
use rootcast_overlay::Key;
use rootcast_reliability::Revision;

use crate::{
    Predicate, Role, Selection, SubscriptionAddress,
    interest::{InterestEntry, InterestSpec},
};

/// Stands in for a filter with no predicates, so that publishers know that somebody rejects their
/// messages.
static NOTHING: LazyLock<Predicate> =
    LazyLock::new(|| Constraint::parse("false").expect("that is a constraint").into());

#[derive(Debug)]
pub(crate) struct Subscription {
    pub key: Key,
    pub selection: Selection,
    pub role: Role,
    pub session: u64,
    /// Counts its edits.
    pub revision: Revision,
    /// From this time on, no message that it wants is skipped upstream.
    pub granted_at: Option<Time>,
    address: Option<Box<SubscriptionAddress>>,
    /// How often it has each predicate. `None` stands for the usual case: [`Predicate::ALL`] once,
    /// and no other.
    predicates: Option<BTreeMap<Predicate, usize>>,
    /// The size that its entries count against the limit.
    pub size: usize,
}

/// Interest entries to add (`true`) and to remove.
pub(crate) type InterestEdits = Vec<(InterestEntry, bool)>;

impl Subscription {
    /// A subscription with [`Predicate::ALL`].
    pub fn new(
        selection: Selection,
        role: Role,
        session: u64,
        address: SubscriptionAddress,
    ) -> Self {
        let (key, address) =
            (selection.scope().key(), (role != Role::Reader).then(|| address.into()));
        let revision = Revision::default();
        let mut new = Self {
            key,
            selection,
            role,
            session,
            revision,
            granted_at: None,
            address,
            predicates: None,
            size: 0,
        };
        new.size = new.size_of(&Predicate::ALL);
        new
    }

    /// Whether it receives every message that it selects, of those published from `published` on.
    pub fn is_unfiltered_from(&self, published: Time) -> bool {
        self.revision == Revision::default()
            && self.granted_at.is_some_and(|at| at <= published)
            && self
                .predicates
                .as_ref()
                .is_none_or(|predicates| predicates.contains_key(&Predicate::ALL))
    }

    /// The sum of [`size_of`](Self::size_of), in time that does not grow with patterns times
    /// predicates.
    pub fn size_of_all(&self, predicates: &[Predicate]) -> usize {
        let patterns = self.selection.as_patterns();
        let of_patterns: usize = patterns.iter().map(|pattern| pattern.as_str().len()).sum();
        let of_predicates: usize = predicates.iter().map(Predicate::size).sum();
        of_patterns
            .saturating_mul(predicates.len())
            .saturating_add(of_predicates.saturating_mul(patterns.len()))
    }

    fn size_of(&self, predicate: &Predicate) -> usize {
        self.selection
            .as_patterns()
            .iter()
            .map(|pattern| InterestSpec::size_of(pattern, predicate))
            .sum()
    }

    fn entries_for(&self, predicate: &Predicate) -> Vec<InterestEntry> {
        if *predicate == Predicate::ALL && self.role == Role::Reader && !self.selection.is_partial()
        {
            return vec![InterestEntry::Everything];
        }
        let spec = |pattern: &Pattern| {
            let (pattern, predicate, role) =
                (pattern.clone(), predicate.clone(), self.role.clone());
            InterestEntry::Matching(Arc::new(InterestSpec {
                pattern,
                predicate,
                role,
                address: self.address.as_deref().copied(),
            }))
        };
        self.selection.as_patterns().iter().map(spec).collect()
    }

    /// All its interest entries, as additions or as removals.
    pub fn entries(&self, are_in: bool) -> InterestEdits {
        let entries = match &self.predicates {
            None => self.entries_for(&Predicate::ALL),
            Some(predicates) if predicates.is_empty() => self.entries_for(&NOTHING),
            Some(predicates) => {
                predicates.keys().flat_map(|predicate| self.entries_for(predicate)).collect()
            }
        };
        entries.into_iter().map(|entry| (entry, are_in)).collect()
    }

    /// Changes its predicates. Removing one that it does not have does nothing.
    pub fn edit(&mut self, added: Vec<Predicate>, removed: Vec<Predicate>) -> InterestEdits {
        let mut predicates =
            self.predicates.take().unwrap_or_else(|| BTreeMap::from([(Predicate::ALL, 1)]));
        let mut changes = Vec::from_iter(predicates.is_empty().then(|| (NOTHING.clone(), false)));
        for predicate in added {
            let count = predicates.entry(predicate.clone()).or_default();
            *count += 1;
            changes.extend((*count == 1).then_some((predicate, true)));
        }
        for predicate in removed {
            let Some(count) = predicates.get_mut(&predicate) else { continue };
            *count -= 1;
            if *count == 0 {
                predicates.remove(&predicate);
                changes.push((predicate, false));
            }
        }
        changes.extend(predicates.is_empty().then(|| (NOTHING.clone(), true)));
        let is_usual = predicates.len() == 1 && predicates.get(&Predicate::ALL) == Some(&1);
        self.predicates = (!is_usual).then_some(predicates);
        let mut edits = InterestEdits::new();
        for (predicate, is_in) in changes {
            let size = self.size_of(&predicate);
            self.size = if is_in { self.size + size } else { self.size - size };
            edits.extend(self.entries_for(&predicate).into_iter().map(|entry| (entry, is_in)));
        }
        edits
    }

    pub fn drop_patterns(&mut self, patterns: &BTreeSet<Pattern>) -> InterestEdits {
        let mut edits = self.entries(false);
        self.selection = self.selection.without(patterns);
        edits.extend(self.entries(true));
        self.size = match &self.predicates {
            None => self.size_of(&Predicate::ALL),
            Some(predicates) if predicates.is_empty() => self.size_of(&NOTHING),
            Some(predicates) => predicates.keys().map(|predicate| self.size_of(predicate)).sum(),
        };
        edits
    }
}
