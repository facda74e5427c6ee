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

use super::{
    entry::{InterestEntry, InterestSpec, Predicate, Role, Rule, SubscriptionAddress},
    selection::Selection,
};
use crate::{refusal::Refusal, settings::Settings};

static ALL: Predicate = Predicate::ALL;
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
    pub(super) revision: Revision,
    /// From this time on, no message that it wants is skipped upstream.
    pub(super) granted_at: Option<Time>,
    address: Option<Box<SubscriptionAddress>>,
    /// How often it has each predicate. `None` stands for the usual case: [`Predicate::ALL`] once,
    /// and no other.
    predicates: Option<BTreeMap<Predicate, usize>>,
    /// The size that its entries count against the limit.
    size: usize,
}

/// Interest entries to add (`true`) and to remove.
pub(super) type EntryChanges = Vec<(InterestEntry, bool)>;

impl Subscription {
    /// A subscription with [`Predicate::ALL`].
    pub(super) fn new(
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
        new.size = new.size_of([&ALL]);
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

    /// Refuses an edit that could leave the filter too large.
    pub(super) fn check_size(
        &self,
        added: &[Predicate],
        removed: &[Predicate],
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let is_long = |it: &Predicate| match &it.rule {
            Rule::Opaque(rule) => rule.len() > Rule::MAX_OPAQUE,
            Rule::All | Rule::Constraint(_) => false,
        };
        let limit = settings.max_filter_bytes;
        let allowed = limit.saturating_add(self.size_of(removed));
        if added.iter().any(is_long) {
            Err(Refusal::FilterTooLarge { limit: Rule::MAX_OPAQUE })
        } else if !added.is_empty() && self.size.saturating_add(self.size_of(added)) > allowed {
            Err(Refusal::FilterTooLarge { limit })
        } else {
            Ok(())
        }
    }

    /// The size of the entries for these predicates: one for each pattern and predicate.
    fn size_of<'a>(&self, predicates: impl IntoIterator<Item = &'a Predicate>) -> usize {
        let patterns = self.selection.as_patterns();
        let of_patterns: usize = patterns.iter().map(|pattern| pattern.as_str().len()).sum();
        let size =
            |it: &Predicate| it.size().saturating_mul(patterns.len()).saturating_add(of_patterns);
        predicates.into_iter().map(size).fold(0, usize::saturating_add)
    }

    pub(super) fn has_true_size(&self) -> bool {
        self.size == self.size_of(self.predicates())
    }

    /// The predicates that it has entries for.
    fn predicates(&self) -> Vec<&Predicate> {
        match &self.predicates {
            None => vec![&ALL],
            Some(predicates) if predicates.is_empty() => vec![&NOTHING],
            Some(predicates) => predicates.keys().collect(),
        }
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
    pub(super) fn entries(&self, are_in: bool) -> EntryChanges {
        let entries = self.predicates().into_iter().flat_map(|it| self.entries_for(it));
        entries.map(|entry| (entry, are_in)).collect()
    }

    /// Changes its predicates. Removing one that it does not have does nothing.
    pub(super) fn edit(&mut self, added: Vec<Predicate>, removed: Vec<Predicate>) -> EntryChanges {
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
        let mut edits = EntryChanges::new();
        for (predicate, is_in) in changes {
            let size = self.size_of([&predicate]);
            self.size = if is_in { self.size + size } else { self.size - size };
            edits.extend(self.entries_for(&predicate).into_iter().map(|entry| (entry, is_in)));
        }
        edits
    }

    pub(super) fn drop_patterns(&mut self, patterns: &BTreeSet<Pattern>) -> EntryChanges {
        let mut edits = self.entries(false);
        self.selection = self.selection.without(patterns);
        edits.extend(self.entries(true));
        self.size = self.size_of(self.predicates());
        edits
    }
}
