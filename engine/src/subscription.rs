//! One of the node's subscriptions: what it selects, its filter, and the wishes that come of those.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use rootcast_base::Time;
use rootcast_filter::{Constraint, Pattern};
use rootcast_overlay::Key;
use rootcast_reliability::Revision;

use crate::{
    Role, Seat, Selection, Test,
    wish::{Want, Wish},
};

/// Stands in for a filter with no tests, so that publishers know that somebody rejects their messages.
static NOTHING: LazyLock<Test> =
    LazyLock::new(|| Constraint::parse("false").expect("that is a constraint").into());

#[derive(Debug)]
pub(crate) struct Subscription {
    pub key: Key,
    pub selection: Selection,
    pub role: Role,
    pub session: u64,
    /// Counts its edits.
    pub revision: Revision,
    /// Since when nothing that it wants is skipped upstream.
    pub heard_at: Option<Time>,
    seat: Option<Box<Seat>>,
    /// How often it has each test. Most have [`Test::ALL`] once and no other, which is `None`.
    tests: Option<BTreeMap<Test, usize>>,
    /// What its wishes count for against the limit.
    pub size: usize,
}

/// Wishes that come (`true`) and go.
pub(crate) type Edits = Vec<(Wish, bool)>;

impl Subscription {
    /// One with [`Test::ALL`].
    pub fn new(selection: Selection, role: Role, session: u64, seat: Seat) -> Self {
        let (key, seat) = (selection.scope().key(), (role != Role::Reader).then(|| seat.into()));
        let revision = Revision::default();
        let mut new = Self {
            key,
            selection,
            role,
            session,
            revision,
            heard_at: None,
            seat,
            tests: None,
            size: 0,
        };
        new.size = new.size_of(&Test::ALL);
        new
    }

    /// Whether it has got every message that it selects since one that was published then.
    pub fn is_unfiltered_from(&self, published: Time) -> bool {
        self.revision == Revision::default()
            && self.heard_at.is_some_and(|at| at <= published)
            && self.tests.as_ref().is_none_or(|tests| tests.contains_key(&Test::ALL))
    }

    /// The sum of [`size_of`](Self::size_of), in time that does not grow with patterns times tests.
    pub fn size_of_all(&self, tests: &[Test]) -> usize {
        let patterns = self.selection.as_patterns();
        let of_patterns: usize = patterns.iter().map(|pattern| pattern.as_str().len()).sum();
        let of_tests: usize = tests.iter().map(Test::size).sum();
        of_patterns
            .saturating_mul(tests.len())
            .saturating_add(of_tests.saturating_mul(patterns.len()))
    }

    fn size_of(&self, test: &Test) -> usize {
        self.selection.as_patterns().iter().map(|pattern| Want::size_of(pattern, test)).sum()
    }

    fn wishes_for(&self, test: &Test) -> Vec<Wish> {
        if *test == Test::ALL && self.role == Role::Reader && !self.selection.is_partial() {
            return vec![Wish::Everything];
        }
        let want = |pattern: &Pattern| {
            let (pattern, test, role) = (pattern.clone(), test.clone(), self.role.clone());
            Wish::Some(Arc::new(Want { pattern, test, role, seat: self.seat.as_deref().copied() }))
        };
        self.selection.as_patterns().iter().map(want).collect()
    }

    /// All its wishes, as coming or going.
    pub fn wishes(&self, are_in: bool) -> Edits {
        let wishes = match &self.tests {
            None => self.wishes_for(&Test::ALL),
            Some(tests) if tests.is_empty() => self.wishes_for(&NOTHING),
            Some(tests) => tests.keys().flat_map(|test| self.wishes_for(test)).collect(),
        };
        wishes.into_iter().map(|wish| (wish, are_in)).collect()
    }

    /// Changes its tests. Removing one that it does not have does nothing.
    pub fn edit(&mut self, added: Vec<Test>, removed: Vec<Test>) -> Edits {
        let mut tests = self.tests.take().unwrap_or_else(|| BTreeMap::from([(Test::ALL, 1)]));
        let mut changes = Vec::from_iter(tests.is_empty().then(|| (NOTHING.clone(), false)));
        for test in added {
            let count = tests.entry(test.clone()).or_default();
            *count += 1;
            changes.extend((*count == 1).then_some((test, true)));
        }
        for test in removed {
            let Some(count) = tests.get_mut(&test) else { continue };
            *count -= 1;
            if *count == 0 {
                tests.remove(&test);
                changes.push((test, false));
            }
        }
        changes.extend(tests.is_empty().then(|| (NOTHING.clone(), true)));
        let is_usual = tests.len() == 1 && tests.get(&Test::ALL) == Some(&1);
        self.tests = (!is_usual).then_some(tests);
        let mut edits = Edits::new();
        for (test, is_in) in changes {
            let size = self.size_of(&test);
            self.size = if is_in { self.size + size } else { self.size - size };
            edits.extend(self.wishes_for(&test).into_iter().map(|wish| (wish, is_in)));
        }
        edits
    }

    pub fn drop_patterns(&mut self, patterns: &BTreeSet<Pattern>) -> Edits {
        let mut edits = self.wishes(false);
        self.selection = self.selection.without(patterns);
        edits.extend(self.wishes(true));
        self.size = match &self.tests {
            None => self.size_of(&Test::ALL),
            Some(tests) if tests.is_empty() => self.size_of(&NOTHING),
            Some(tests) => tests.keys().map(|test| self.size_of(test)).sum(),
        };
        edits
    }
}
