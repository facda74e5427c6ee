//! What one subscription wants: the tree that it joins, and which of that tree's messages.

use std::{borrow::Cow, collections::BTreeSet, fmt, sync::Arc};

use rootcast_filter::{Pattern, Patterns};

use crate::topic::{Scope, Topic};

/// A scope, narrowed by patterns if it has any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    scope: Scope,
    patterns: Option<Arc<Patterns>>,
    /// Whether some topics of the scope are not wanted.
    is_partial: bool,
}

impl From<Scope> for Selection {
    fn from(scope: Scope) -> Self {
        Self { scope, patterns: None, is_partial: false }
    }
}

impl From<&Scope> for Selection {
    fn from(scope: &Scope) -> Self {
        scope.clone().into()
    }
}

/// One topic has its own tree. All else joins that of the common prefix, which is one flow for each
/// publisher, and so has one copy of each message and one order.
impl FromIterator<Pattern> for Selection {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> Self {
        let patterns = Patterns::from_iter(patterns);
        if let [only] = patterns.as_slice()
            && let Ok(topic) = Topic::new(only.as_str())
        {
            return Scope::Topic(topic).into();
        }
        let (scope, is_partial) =
            (Scope::Under(patterns.prefix().into()), !patterns.covers(patterns.prefix()));
        Self { scope, patterns: Some(patterns.into()), is_partial }
    }
}

impl Selection {
    /// The tree that it joins.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Its patterns, unless it is all of one scope.
    pub fn patterns(&self) -> &[Pattern] {
        self.patterns.as_deref().map_or(&[], Patterns::as_slice)
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Its patterns, or one that stands for its scope.
    pub(crate) fn as_patterns(&self) -> Cow<'_, [Pattern]> {
        match (&self.patterns, &self.scope) {
            (None, Scope::Topic(_) | Scope::Under(_)) => {
                Pattern::new(&self.scope.to_string()).into_iter().collect()
            }
            _ => self.patterns().into(),
        }
    }

    /// The same but for some patterns, and in the same tree.
    pub fn without(&self, dropped: &BTreeSet<Pattern>) -> Self {
        let (Some(_), Scope::Under(prefix)) = (&self.patterns, &self.scope) else {
            return self.clone();
        };
        let patterns =
            Patterns::from_iter(self.patterns().iter().filter(|it| !dropped.contains(it)).cloned());
        let (scope, is_partial) = (self.scope.clone(), !patterns.covers(prefix));
        Self { scope, patterns: Some(patterns.into()), is_partial }
    }

    /// Whether it wants the topic of this name.
    pub fn selects(&self, topic: &str) -> bool {
        match (&self.patterns, &self.scope) {
            (Some(patterns), _) => patterns.find(topic).is_some(),
            (None, Scope::Topic(own)) => own.as_str() == topic,
            (None, Scope::Under(prefix)) => topic.starts_with(&**prefix),
            (None, Scope::Inbox(_)) => false,
        }
    }

    /// The first of its patterns that a topic matches.
    pub(crate) fn pattern_for(&self, topic: &str) -> Option<&Pattern> {
        self.patterns().get(self.patterns.as_ref()?.find(topic)?)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.patterns() {
            [] => self.scope.fmt(f),
            patterns => Vec::from_iter(patterns.iter().map(Pattern::as_str)).join(" ").fmt(f),
        }
    }
}
