//! Several patterns as a trie of levels, so that a topic visits only those that fit it so far.

use std::{collections::BTreeMap, str::Split};

use crate::{Pattern, pattern::PatternLevel};

/// Patterns in the order given, each once.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Patterns {
    all: Vec<Pattern>,
    root: PatternTrie,
}

/// The patterns that have the same levels up to here, by their positions in the list.
#[derive(Debug, Default, PartialEq, Eq)]
struct PatternTrie {
    ending: Option<usize>,
    /// The pattern that continues with `**`.
    rest: Option<usize>,
    named: BTreeMap<Box<str>, PatternTrie>,
    any: Option<Box<PatternTrie>>,
}

impl FromIterator<Pattern> for Patterns {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> Self {
        let mut set = Self::default();
        for pattern in patterns {
            let next = set.all.len();
            if *set.root.slot_of(&pattern).get_or_insert(next) == next {
                set.all.push(pattern);
            }
        }
        set
    }
}

impl Patterns {
    /// All of them.
    pub fn as_slice(&self) -> &[Pattern] {
        &self.all
    }

    /// The position of the first pattern that matches the topic.
    pub fn find(&self, topic: &str) -> Option<usize> {
        self.root.find(topic.split('/'))
    }

    /// Whole levels, each with its `/`, that every matching topic starts with.
    pub fn prefix(&self) -> &str {
        let common = self.all.iter().map(Pattern::prefix).reduce(|one, other| {
            let pairs = one.split_inclusive('/').zip(other.split_inclusive('/'));
            &one[..pairs.take_while(|(a, b)| a == b).map(|(level, _)| level.len()).sum()]
        });
        common.unwrap_or_default()
    }

    /// Whether they match every topic under a prefix of theirs.
    pub fn covers(&self, prefix: &str) -> bool {
        self.all.iter().any(|pattern| pattern.as_str().strip_prefix(prefix) == Some("**"))
    }
}

impl PatternTrie {
    fn slot_of(&mut self, pattern: &Pattern) -> &mut Option<usize> {
        let mut node = self;
        for level in pattern.levels() {
            node = match level {
                PatternLevel::Named(name) => node.named.entry(name.into()).or_default(),
                PatternLevel::One => node.any.get_or_insert_default(),
                PatternLevel::Rest => return &mut node.rest,
            };
        }
        &mut node.ending
    }

    fn find(&self, mut names: Split<'_, char>) -> Option<usize> {
        let Some(name) = names.next() else { return self.ending };
        let below = self.named.get(name).into_iter().chain(self.any.as_deref());
        below.filter_map(|node| node.find(names.clone())).chain(self.rest).min()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn patterns(texts: &str) -> Patterns {
        texts.split(' ').map(|text| Pattern::new(text).unwrap()).collect()
    }

    fn path(random: &mut ChaCha8Rng, levels: &[&str]) -> String {
        let depth = random.random_range(1..5);
        Vec::from_iter((0..depth).map(|_| levels[random.random_range(0..levels.len())])).join("/")
    }

    #[test]
    fn the_index_finds_what_a_search_of_the_list_finds() {
        let mut found = 0;
        for seed in 0..500 {
            let random = &mut ChaCha8Rng::seed_from_u64(seed);
            let texts = (0..=seed % 12).map(|_| path(random, &["a", "a", "é", "", "*", "**"]));
            let list = Vec::from_iter(texts.filter_map(|text| Pattern::new(&text).ok()));
            let set = Patterns::from_iter(list.clone());
            for topic in (0..50).map(|_| path(random, &["a", "é", "", "ab"])) {
                let plain = list.iter().find(|pattern| pattern.matches(&topic));
                assert_eq!(set.find(&topic).map(|it| &set.all[it]), plain, "seed {seed}: {topic}");
                let is_under = topic.starts_with(set.prefix());
                assert!(is_under || plain.is_none(), "seed {seed}: {topic}");
                assert!(
                    plain.is_some() || !is_under || !set.covers(set.prefix()),
                    "seed {seed}: {topic}"
                );
                found += usize::from(plain.is_some());
            }
        }
        assert!((2_500..22_500).contains(&found), "{found} of 25,000 matched");
    }

    #[test]
    fn the_prefix_is_the_longest_that_all_have_in_whole_levels() {
        for (texts, prefix) in [
            ("a/b/*/c", "a/b/"),
            ("a/b a/c", "a/"),
            ("a/b/** a/b", "a/"),
            ("ab/* ac/*", ""),
            ("/*", "/"),
        ] {
            assert_eq!(patterns(texts).prefix(), prefix, "{texts}");
        }
    }

    #[test]
    fn a_pattern_that_is_given_twice_counts_once() {
        assert_eq!(patterns("a/* b a/* b").as_slice(), patterns("a/* b").as_slice());
    }
}
