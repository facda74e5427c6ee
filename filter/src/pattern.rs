//! One pattern: a path in which `*` is any one level, and a final `**` is one or more.

use std::sync::Arc;

/// A topic, or a family of them. A `*` inside a level is an ordinary character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(Arc<str>);

/// A `**` has levels after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`**` can only be the last level of a pattern; `*` matches one level anywhere")]
pub struct MisplacedWildcard;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PatternLevel<'a> {
    Named(&'a str),
    One,
    Rest,
}

impl Pattern {
    /// Reads a pattern. Its size is the caller's to limit.
    pub fn new(text: &str) -> Result<Self, MisplacedWildcard> {
        match text.rsplit('/').skip(1).any(|level| level == "**") {
            true => Err(MisplacedWildcard),
            false => Ok(Self(text.into())),
        }
    }

    /// As it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn levels(&self) -> impl Iterator<Item = PatternLevel<'_>> {
        self.0.split('/').map(|level| match level {
            "*" => PatternLevel::One,
            "**" => PatternLevel::Rest,
            name => PatternLevel::Named(name),
        })
    }

    /// The levels before its first wildcard and before its last level, each with its `/`.
    pub(crate) fn prefix(&self) -> &str {
        let is_named = |level: &&str| level.ends_with('/') && *level != "*/";
        &self.0[..self.0.split_inclusive('/').take_while(is_named).map(str::len).sum()]
    }

    /// Whether some topic matches both patterns.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (self.levels(), other.levels());
        loop {
            match (ours.next(), theirs.next()) {
                (None, None)
                | (Some(PatternLevel::Rest), Some(_))
                | (Some(_), Some(PatternLevel::Rest)) => return true,
                (Some(PatternLevel::Named(one)), Some(PatternLevel::Named(another)))
                    if one != another =>
                {
                    return false;
                }
                (Some(_), Some(_)) => {}
                (None, Some(_)) | (Some(_), None) => return false,
            }
        }
    }

    /// Whether it matches more than one topic.
    pub fn has_wildcard(&self) -> bool {
        self.levels().any(|level| !matches!(level, PatternLevel::Named(_)))
    }

    /// The reference matcher, for one pattern. [`Patterns`](crate::Patterns) is tested against it.
    pub fn matches(&self, topic: &str) -> bool {
        let mut names = topic.split('/');
        for level in self.levels() {
            match (level, names.next()) {
                (PatternLevel::Rest, Some(_)) => return true,
                (PatternLevel::One, Some(_)) => {}
                (PatternLevel::Named(wanted), Some(name)) if wanted == name => {}
                _ => return false,
            }
        }
        names.next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_one_level_and_two_at_the_end_are_one_or_more() {
        for (pattern, matched, others) in [
            ("a/*", &["a/b", "a/"][..], &["a", "a/b/c", "A/b", "ab/c"][..]),
            ("a/**", &["a/b", "a/b/c", "a/"], &["a", "ab/c"]),
            ("*/b", &["a/b", "/b"], &["b", "a/a/b"]),
            ("**", &["a", "/", "a/b"], &[]),
            ("a*", &["a*"], &["a", "ab"]),
        ] {
            let pattern = Pattern::new(pattern).unwrap();
            assert!(matched.iter().all(|topic| pattern.matches(topic)), "{pattern:?}");
            assert!(!others.iter().any(|topic| pattern.matches(topic)), "{pattern:?}");
        }
    }

    #[test]
    fn two_patterns_overlap_exactly_if_some_topic_matches_both() {
        let paths = |levels: &[&str]| {
            let mut all = Vec::from_iter(levels.iter().map(ToString::to_string));
            for _ in 0..2 {
                let longer =
                    all.iter().flat_map(|path| levels.iter().map(move |it| format!("{path}/{it}")));
                all.extend(Vec::from_iter(longer));
            }
            all
        };
        let topics = paths(&["a", "b"]);
        let patterns =
            Vec::from_iter(paths(&["a", "b", "*", "**"]).iter().flat_map(|it| Pattern::new(it)));
        for (one, other) in patterns.iter().flat_map(|one| patterns.iter().map(move |it| (one, it)))
        {
            let expected = topics.iter().any(|topic| one.matches(topic) && other.matches(topic));
            assert_eq!(one.overlaps(other), expected, "{one:?} and {other:?}");
        }
    }

    #[test]
    fn two_stars_before_the_end_are_refused() {
        for text in ["**/a", "a/**/b", "a/**/", "**/**"] {
            assert_eq!(Pattern::new(text), Err(MisplacedWildcard));
        }
    }
}
