//! Appends a publisher's batch to the streams that take its messages.

use std::collections::BTreeMap;

use rootcast_base::NodeId;
use rootcast_store::{
    Error,
    service::{ServiceCall, Transaction},
};
use rootcast_store_client::{
    append::{
        AppendHeader, AppendOutcome, AppendedMessage, COPY_OVERHEAD, MAX_MESSAGES,
        MAX_STORED_BYTES, OutcomeRun,
    },
    wire::encode,
};

use super::{
    catalogue::{Catalogue, StreamState},
    keys::{self, KeyExpiry},
};
use crate::{
    rows::{Hash, KeyRow, StreamKeys, hash, read_row},
    run::{Record, Run, RunHeader, RunKind},
    wire::StreamId,
};

/// A run ends with the record that passes this. It is what a seek reads.
const RUN_BYTES: usize = 128 << 10;
/// About what a message takes besides its own bytes, if it has no rows of its own.
const RECORD_OVERHEAD: usize = 16;

/// What one call has added to one stream, and has not written yet.
#[derive(Default)]
struct Addition {
    records: Vec<u8>,
    count: u32,
    keys: Vec<Hash>,
}

struct Appender<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    catalogue: &'a mut Catalogue,
    kind: RunKind,
    additions: BTreeMap<StreamId, Addition>,
    bytes: usize,
    /// Once a message is refused for lack of room, so are all that follow it.
    is_full: bool,
}

pub(super) fn append(
    transaction: &mut Transaction<'_>,
    call: ServiceCall,
    (header, body): (&AppendHeader, &[u8]),
    (catalogue, key_expiry): (&mut Catalogue, &mut KeyExpiry),
) -> Result<(), Error> {
    let Some(messages) = decode_messages(body) else {
        call.refuse("the append is malformed");
        return Ok(());
    };
    for (name, missed) in &header.missed {
        let id = catalogue.named(name).map(|stream| stream.definition.id);
        if let Some(stream) = id.and_then(|id| catalogue.change(id)) {
            write_gap(transaction, stream, Some(header.publisher), *missed);
        }
    }
    let kind = RunKind::Messages { publisher: header.publisher, incarnation: header.incarnation };
    let mut appender = Appender {
        transaction,
        catalogue,
        kind,
        additions: BTreeMap::new(),
        bytes: 0,
        is_full: false,
    };
    let (mut outcomes, mut matched) = (Vec::<OutcomeRun>::new(), (None, Vec::new()));
    for message in &messages {
        if matched.0 != Some(message.topic) {
            matched = (Some(message.topic), appender.catalogue.matching(message.topic));
        }
        let outcome = appender.append(message, &matched.1)?;
        match outcomes.last_mut() {
            Some(last) if last.outcome == outcome => last.count += 1,
            _ => outcomes.push(OutcomeRun { count: 1, outcome }),
        }
    }
    appender.finish(key_expiry);
    transaction.answer(call, vec![encode(&outcomes)]);
    Ok(())
}

fn decode_messages(mut body: &[u8]) -> Option<Vec<AppendedMessage<'_>>> {
    let mut messages = Vec::new();
    while !body.is_empty() && messages.len() < MAX_MESSAGES {
        let message;
        (message, body) = postcard::take_from_bytes(body).ok()?;
        messages.push(message);
    }
    body.is_empty().then_some(messages)
}

fn write_run(transaction: &mut Transaction<'_>, stream: &mut StreamState, run: Run) {
    stream.head.oldest_time.get_or_insert(run.header.time);
    transaction.put(&StreamKeys(stream.definition.id).run(run.end() - 1), run.encode());
}

fn write_gap(
    transaction: &mut Transaction<'_>,
    stream: &mut StreamState,
    publisher: Option<NodeId>,
    missed: Option<u64>,
) {
    let gap = Run::gap(stream.head.end, transaction.time(), publisher, missed);
    stream.head.end += 1;
    write_run(transaction, stream, gap);
}

impl Addition {
    fn flush(
        &mut self,
        transaction: &mut Transaction<'_>,
        stream: &mut StreamState,
        kind: RunKind,
    ) {
        let count = std::mem::take(&mut self.count);
        if count > 0 {
            let header = RunHeader {
                first: stream.head.end - u64::from(count),
                count,
                time: transaction.time(),
                kind,
            };
            write_run(
                transaction,
                stream,
                Run { header, records: std::mem::take(&mut self.records).into() },
            );
        }
    }
}

impl Appender<'_, '_> {
    fn append(
        &mut self,
        message: &AppendedMessage<'_>,
        streams: &[StreamId],
    ) -> Result<AppendOutcome, Error> {
        let AppendedMessage { number, topic, key, envelope, payload } = *message;
        let Some(first) = streams.first().copied() else {
            return Ok(AppendOutcome::NoStream);
        };
        let name_of =
            |id| self.catalogue.get(id).map(|it| it.definition.name.clone()).unwrap_or_default();
        let key = key.map(|key| (hash(&[key.as_bytes()]), hash(&[topic.as_bytes(), payload])));
        let mut lacking = Vec::new();
        for (stream, (key, content)) in streams.iter().flat_map(|stream| Some(*stream).zip(key)) {
            match keys::content_of(self.transaction, stream, &key)? {
                None => lacking.push(stream),
                Some(stored) if stored == content => {}
                Some(_) => return Ok(AppendOutcome::KeyReused(name_of(stream))),
            }
        }
        let streams = if key.is_some() { &lacking } else { streams };
        let record = Record { number, topic, envelope, payload };
        let has_rows = |id: &StreamId| {
            key.is_some()
                || self.catalogue.get(*id).is_some_and(|it| it.definition.config.keeps_latest)
        };
        let overhead = |id| if has_rows(id) { COPY_OVERHEAD } else { RECORD_OVERHEAD };
        let bytes: usize = streams.iter().map(|id| record.size() as usize + overhead(id)).sum();
        let refusal = if streams.is_empty() {
            return Ok(AppendOutcome::Repeat);
        } else if self.bytes + bytes > MAX_STORED_BYTES {
            AppendOutcome::TooManyCopies(name_of(first))
        } else if self.is_full || !self.transaction.claim_room(bytes) {
            self.is_full = true;
            AppendOutcome::StoreFull(name_of(first))
        } else {
            self.bytes += bytes;
            streams.iter().try_for_each(|stream| self.add(*stream, &record, key))?;
            return Ok(AppendOutcome::Stored);
        };
        for id in streams {
            self.catalogue.change(*id).into_iter().for_each(|stream| stream.head.refused += 1);
        }
        Ok(refusal)
    }

    fn add(
        &mut self,
        id: StreamId,
        record: &Record<'_>,
        key: Option<(Hash, Hash)>,
    ) -> Result<(), Error> {
        let (transaction, keys) = (&mut *self.transaction, StreamKeys(id));
        let Some(stream) = self.catalogue.change(id) else { return Ok(()) };
        let addition = self.additions.entry(id).or_default();
        if let refused @ 1.. = std::mem::take(&mut stream.head.refused) {
            addition.flush(transaction, stream, self.kind);
            write_gap(transaction, stream, None, Some(refused));
        }
        let (head, config) = (&mut stream.head, &stream.definition.config);
        if let Some((key, content)) = key {
            let expires = transaction.time().saturating_add(config.key_window);
            transaction.put(&keys.key(&key), encode(&KeyRow { content, expires }));
            addition.keys.push(key);
        }
        if config.keeps_latest {
            let topic_key = keys.latest(record.topic);
            if let Some((replaced, size)) = read_row::<(u64, u64)>(transaction, &topic_key)? {
                transaction.delete(&keys.run(replaced));
                (head.messages, head.bytes) = (head.messages - 1, head.bytes - size);
            }
            transaction.put(&topic_key, encode(&(head.end, record.size())));
        }
        (head.end, head.messages, head.bytes) =
            (head.end + 1, head.messages + 1, head.bytes + record.size());
        addition.records = postcard::to_extend(record, std::mem::take(&mut addition.records))
            .expect("a vector grows");
        addition.count += 1;
        // A message that can be replaced is a run by itself.
        if config.keeps_latest || addition.records.len() >= RUN_BYTES {
            addition.flush(transaction, stream, self.kind);
        }
        Ok(())
    }

    fn finish(self, key_expiry: &mut KeyExpiry) {
        for (id, mut addition) in self.additions {
            let Some(stream) = self.catalogue.change(id) else { continue };
            addition.flush(self.transaction, stream, self.kind);
            let expires =
                self.transaction.time().saturating_add(stream.definition.config.key_window);
            key_expiry.schedule(self.transaction, (id, stream.head.end), expires, &addition.keys);
        }
    }
}
