//! The sets of streams that a token's rights name.

/// Stream names. An entry that ends in `*` stands for every name that begins with the rest of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamNames(Vec<String>);

impl<T: Into<String>> FromIterator<T> for StreamNames {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        Self(entries.into_iter().map(Into::into).collect())
    }
}

impl StreamNames {
    /// Fails unless it is a name such as `orders`, or a pattern such as `orders-*` or `*`.
    pub fn check_entry(entry: &str) -> Result<(), String> {
        if entry == "*" {
            return Ok(());
        }
        rootcast_store::check_name("stream", entry.strip_suffix('*').unwrap_or(entry))
            .map_err(|why| format!("{why}; one `*` may follow it, or stand alone"))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has a name, or every name that a pattern stands for.
    pub(crate) fn contains(&self, entry: &str) -> bool {
        self.0.iter().any(|own| match own.strip_suffix('*') {
            Some(prefix) => entry.starts_with(prefix),
            None => own == entry,
        })
    }

    pub(crate) fn is_superset(&self, other: &Self) -> bool {
        other.0.iter().all(|entry| self.contains(entry))
    }
}

#[cfg(test)]
mod tests {
    use super::StreamNames;

    #[test]
    fn an_entry_contains_only_names_and_patterns_that_reach_no_further() {
        for (entry, within, beyond) in [
            ("ab", &["ab"][..], &["a", "abc", "Ab", "ab*", "*"][..]),
            ("ab*", &["ab", "abc", "ab*", "abc*"], &["a", "cab", "a*", "*"]),
            ("*", &["a", "a*", "*"], &[]),
        ] {
            assert_eq!(StreamNames::check_entry(entry), Ok(()));
            let names = StreamNames::from_iter([entry]);
            assert!(within.iter().all(|it| names.contains(it)), "{entry}");
            assert!(!beyond.iter().any(|it| names.contains(it)), "{entry}");
        }
    }

    #[test]
    fn what_could_match_no_stream_is_refused() {
        for entry in ["", "**", "a/*", "*a", "a*b", "a b"] {
            assert!(StreamNames::check_entry(entry).is_err(), "{entry}");
        }
    }
}
