//! The streams of a store, as the leader keeps them in memory. A stream that nothing happens to costs
//! no work: it is found by an index of its patterns, and has a timer only if it has an age limit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rootcast_filter::Pattern;
use rootcast_store::{Error, ErrorKind, check_name, service::Transaction};
use rootcast_store_client::wire::encode;

use super::{
    garbage::Garbage,
    trim::{STEP_BYTES, trim},
};
use crate::{
    config::StoredConfig,
    limits::MAX_STREAMS,
    rows::{
        CATALOGUE_VERSION, Head, StreamKeys, definition_key, definitions, read_row, unreadable,
    },
    wire::{Definition, Refusal, StreamId},
};

pub(super) struct StreamState {
    pub definition: Definition,
    pub head: Head,
    trim_at: Option<u64>,
}

#[derive(Default)]
pub(super) struct Catalogue {
    version: u64,
    streams: HashMap<StreamId, StreamState>,
    ids: BTreeMap<String, StreamId>,
    /// Each pattern, by its text before the first wildcard.
    patterns: HashMap<String, Vec<(Pattern, StreamId)>>,
    /// The streams whose heads this transaction has changed.
    changed: BTreeSet<StreamId>,
    trims: BTreeSet<(u64, StreamId)>,
}

/// The levels before the first wildcard, each with its slash, or all of a pattern that has none.
fn literal_prefix(pattern: &str) -> &str {
    let literal = pattern
        .split_inclusive('/')
        .take_while(|level| !matches!(level.trim_end_matches('/'), "*" | "**"));
    &pattern[..literal.map(str::len).sum()]
}

impl Catalogue {
    pub fn load(transaction: &Transaction<'_>) -> Result<Self, Error> {
        let mut catalogue = Self {
            version: read_row(transaction, CATALOGUE_VERSION)?.unwrap_or(0),
            ..Self::default()
        };
        for definition in definitions(transaction)? {
            let (id, patterns) = (definition.id, definition.config.check()?);
            let mut head: Head =
                read_row(transaction, &StreamKeys(id).head())?.ok_or_else(unreadable)?;
            if head.epoch != transaction.epoch() {
                (head.epoch, head.epoch_start) = (transaction.epoch(), head.end);
                catalogue.changed.insert(id);
            }
            let trim_at = head
                .oldest_time
                .zip(definition.config.max_age)
                .map(|(time, age)| time.saturating_add(age));
            catalogue.trims.extend(trim_at.map(|time| (time, id)));
            catalogue.insert(StreamState { definition, head, trim_at }, patterns);
        }
        Ok(catalogue)
    }

    fn insert(&mut self, stream: StreamState, patterns: Vec<Pattern>) {
        let id = stream.definition.id;
        for pattern in patterns {
            self.patterns
                .entry(literal_prefix(pattern.as_str()).into())
                .or_default()
                .push((pattern, id));
        }
        self.ids.insert(stream.definition.name.clone(), id);
        self.streams.insert(id, stream);
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, id: StreamId) -> Option<&StreamState> {
        self.streams.get(&id)
    }

    pub fn named(&self, name: &str) -> Option<&StreamState> {
        self.get(*self.ids.get(name)?)
    }

    /// The head is saved when the transaction ends.
    pub fn change(&mut self, id: StreamId) -> Option<&mut StreamState> {
        self.streams.get_mut(&id).inspect(|_| _ = self.changed.insert(id))
    }

    pub fn consumer_count(&self) -> u64 {
        self.streams.values().map(|stream| stream.head.consumers).sum()
    }

    /// The streams that take a topic.
    pub fn matching(&self, topic: &str) -> Vec<StreamId> {
        let ends = topic.match_indices('/').map(|(slash, _)| slash + 1).chain([0, topic.len()]);
        let candidates = ends.filter_map(|end| self.patterns.get(&topic[..end])).flatten();
        let mut ids = Vec::from_iter(
            candidates.filter(|(pattern, _)| pattern.matches(topic)).map(|(_, id)| *id),
        );
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub fn create(
        &mut self,
        transaction: &mut Transaction<'_>,
        name: String,
        config: StoredConfig,
    ) -> Result<Definition, Refusal> {
        check_name("stream", &name)?;
        let patterns = config.check()?;
        if let Some(stream) = self.named(&name) {
            return stream.definition.clone().if_configured_as(&config);
        } else if self.streams.len() >= MAX_STREAMS {
            return Err(Refusal(
                ErrorKind::Limit,
                format!("its store has {MAX_STREAMS} streams, which is the limit"),
            ));
        }
        let (id, epoch) = (transaction.random(), transaction.epoch());
        let definition = Definition { id, name, config, created: transaction.time() };
        let row = encode(&definition);
        if !transaction.claim_room(row.len()) {
            return Err(Refusal::store_full());
        }
        transaction.put(&definition_key(&definition.name), row);
        let head = Head {
            start: 1,
            trimmed_time: None,
            trimmed_gap: 0,
            end: 1,
            messages: 0,
            bytes: 0,
            oldest_time: None,
            consumers: 0,
            refused: 0,
            is_sparse: definition.config.keeps_latest,
            epoch,
            epoch_start: 1,
        };
        self.insert(StreamState { definition: definition.clone(), head, trim_at: None }, patterns);
        self.changed.insert(id);
        self.raise_version(transaction);
        Ok(definition)
    }

    /// The stream is gone at once. Its rows are deleted over the next transactions.
    pub fn delete(
        &mut self,
        transaction: &mut Transaction<'_>,
        id: StreamId,
        garbage: &mut Garbage,
    ) {
        let Some(StreamState { definition, trim_at, .. }) = self.streams.remove(&id) else {
            return;
        };
        self.ids.remove(&definition.name);
        self.patterns.retain(|_, patterns| {
            patterns.retain(|(_, stream)| *stream != id);
            !patterns.is_empty()
        });
        trim_at.inspect(|time| _ = self.trims.remove(&(*time, id)));
        transaction.delete(&definition_key(&definition.name));
        transaction.delete(&StreamKeys(id).head());
        garbage.add(transaction, &StreamKeys(id).all());
        self.raise_version(transaction);
    }

    fn raise_version(&mut self, transaction: &mut Transaction<'_>) {
        self.version += 1;
        transaction.put(CATALOGUE_VERSION, encode(&self.version));
    }

    /// Applies the limits, saves the heads, and returns the streams that have changed.
    pub fn trim_and_save(
        &mut self,
        transaction: &mut Transaction<'_>,
    ) -> Result<BTreeSet<StreamId>, Error> {
        let due = self.trims.range(..=(transaction.time(), StreamId::MAX));
        self.changed.extend(due.map(|(_, id)| *id));
        let (changed, mut budget) = (std::mem::take(&mut self.changed), STEP_BYTES);
        for id in &changed {
            let Some(stream) = self.streams.get_mut(id) else { continue };
            stream.trim_at.inspect(|time| _ = self.trims.remove(&(*time, *id)));
            stream.trim_at = trim(transaction, &stream.definition, &mut stream.head, &mut budget)?;
            self.trims.extend(stream.trim_at.map(|time| (time, *id)));
            transaction.put(&StreamKeys(*id).head(), encode(&stream.head));
        }
        Ok(changed)
    }

    pub fn next_trim(&self) -> Option<u64> {
        self.trims.first().map(|(time, _)| *time)
    }
}
