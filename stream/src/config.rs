//! What a stream takes, and how much of it it keeps.

use std::{collections::BTreeSet, fmt, time::Duration};

use rootcast_filter::{Constraint, Pattern};
use rootcast_store::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_FILTER_BYTES, MAX_PATTERN_BYTES, MAX_PATTERNS};

const DEFAULT_KEY_WINDOW: Duration = Duration::from_secs(3600);

/// A stream's patterns and limits. With no limit, it keeps everything.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct StreamConfig {
    /// It stores every message whose topic matches one of these.
    pub patterns: Vec<String>,
    /// A message is removed once it has been stored for this long.
    pub max_age: Option<Duration>,
    /// The oldest messages are removed while all take more than this, counting their topics, headers
    /// and payloads. The newest is always kept.
    pub max_bytes: Option<u64>,
    /// Whether a message replaces the last one on its topic.
    pub keeps_latest: bool,
    /// For how long a message's [key](rootcast::Node::publish_keyed) is remembered.
    pub key_window: Duration,
}

impl StreamConfig {
    /// A stream that keeps everything on these topics or patterns, and remembers keys for an hour.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let patterns = patterns.into_iter().map(|pattern| pattern.as_ref().into()).collect();
        Self {
            patterns,
            max_age: None,
            max_bytes: None,
            keeps_latest: false,
            key_window: DEFAULT_KEY_WINDOW,
        }
    }

    /// Sets [`max_age`](Self::max_age).
    pub fn with_max_age(self, max_age: Duration) -> Self {
        Self { max_age: Some(max_age), ..self }
    }

    /// Sets [`max_bytes`](Self::max_bytes).
    pub fn with_max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes: Some(max_bytes), ..self }
    }

    /// Keeps only the latest message of each topic.
    pub fn latest(self) -> Self {
        Self { keeps_latest: true, ..self }
    }

    /// Sets [`key_window`](Self::key_window).
    pub fn with_key_window(self, key_window: Duration) -> Self {
        Self { key_window, ..self }
    }
}

/// A [`StreamConfig`] as it is stored. Its times are in milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredConfig {
    pub patterns: BTreeSet<String>,
    pub max_age: Option<u64>,
    pub max_bytes: Option<u64>,
    pub keeps_latest: bool,
    pub key_window: u64,
}

pub(crate) fn invalid(why: impl fmt::Display) -> Error {
    ErrorKind::Invalid.because(why)
}

impl StoredConfig {
    /// The patterns, if all of it is valid.
    pub fn check(&self) -> Result<Vec<Pattern>, Error> {
        if !(1..=MAX_PATTERNS).contains(&self.patterns.len())
            || self.patterns.iter().map(String::len).sum::<usize>() > MAX_PATTERN_BYTES
        {
            return Err(invalid(format_args!(
                "a stream has 1 to {MAX_PATTERNS} patterns, of up to {MAX_PATTERN_BYTES} bytes in all"
            )));
        } else if self.max_age == Some(0) || self.key_window == 0 {
            return Err(invalid("a stream's age limit and its key window are at least 1 ms"));
        } else if self.max_bytes == Some(0) {
            return Err(invalid("a stream's size limit is at least 1 byte"));
        }
        self.patterns.iter().map(|pattern| Pattern::new(pattern).map_err(invalid)).collect()
    }
}

impl From<StreamConfig> for StoredConfig {
    fn from(config: StreamConfig) -> Self {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        Self {
            patterns: config.patterns.into_iter().collect(),
            max_age: config.max_age.map(millis),
            max_bytes: config.max_bytes,
            keeps_latest: config.keeps_latest,
            key_window: millis(config.key_window),
        }
    }
}

impl From<StoredConfig> for StreamConfig {
    fn from(config: StoredConfig) -> Self {
        Self {
            patterns: config.patterns.into_iter().collect(),
            max_age: config.max_age.map(Duration::from_millis),
            max_bytes: config.max_bytes,
            keeps_latest: config.keeps_latest,
            key_window: Duration::from_millis(config.key_window),
        }
    }
}

pub(crate) fn parse_filter(filter: Option<&str>) -> Result<Option<Constraint>, Error> {
    match filter {
        Some(text) if text.len() > MAX_FILTER_BYTES => {
            Err(invalid(format_args!("a stream's filter has up to {MAX_FILTER_BYTES} bytes")))
        }
        _ => filter.map(|text| Constraint::parse(text).map_err(invalid)).transpose(),
    }
}
