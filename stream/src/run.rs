//! A *run* is some messages of one publisher that have consecutive sequence numbers, or one gap. A
//! stream is stored as runs, and read as runs, so a read sends what is stored without decoding it.
//!
//! It is a [`RunHeader`] followed by its records, all in `postcard`.

use std::ops::Range;

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId};
use rootcast_engine::Envelope;
use rootcast_filter::{Constraint, Truth};
use rootcast_store_client::{
    Parts,
    append::as_bytes,
    wire::{decode, encode},
};
use serde::{Deserialize, Serialize};

/// A run's records are sent without a copy if they are at least this long.
const MIN_SHARED_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RunHeader {
    pub first: u64,
    pub count: u32,
    /// When it was stored, in milliseconds since 1970.
    pub time: u64,
    pub kind: RunKind,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum RunKind {
    Messages {
        publisher: NodeId,
        incarnation: Incarnation,
    },
    /// It has one sequence number, and no record.
    Gap {
        publisher: Option<NodeId>,
        missed: Option<u64>,
    },
}

/// One message.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    /// Its number at its publisher.
    pub number: u64,
    pub topic: &'a str,
    #[serde(serialize_with = "as_bytes")]
    pub envelope: &'a [u8],
    #[serde(serialize_with = "as_bytes")]
    pub payload: &'a [u8],
}

impl Record<'_> {
    /// What it counts for in a stream's size.
    pub fn size(&self) -> u64 {
        (self.topic.len() + self.envelope.len() + self.payload.len()) as u64
    }

    /// A message for which the constraint cannot be evaluated does not pass.
    fn passes(&self, filter: &Constraint, publisher: NodeId) -> bool {
        let envelope = Envelope::decode(self.envelope).unwrap_or_default();
        filter.evaluate(&envelope.fields(self.topic, publisher, self.payload)) == Truth::True
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub header: RunHeader,
    pub records: Bytes,
}

impl Run {
    pub fn gap(sequence: u64, time: u64, publisher: Option<NodeId>, missed: Option<u64>) -> Self {
        let header =
            RunHeader { first: sequence, count: 1, time, kind: RunKind::Gap { publisher, missed } };
        Self { header, records: Bytes::new() }
    }

    /// Reads a stored row.
    pub fn decode(row: &Bytes) -> Option<Self> {
        decode(row).map(|(header, records)| Self { header, records })
    }

    pub fn encode(&self) -> Vec<u8> {
        [&encode(&self.header)[..], &self.records].concat()
    }

    /// The sequence number after its last.
    pub fn end(&self) -> u64 {
        self.header.first.saturating_add(self.header.count.into())
    }

    pub fn is_gap(&self) -> bool {
        matches!(self.header.kind, RunKind::Gap { .. })
    }

    /// Each record with its sequence number, and its place among the bytes.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Record<'_>, Range<usize>)> {
        let mut rest = &self.records[..];
        (self.header.first..self.end()).map_while(move |sequence| {
            let start = self.records.len() - rest.len();
            let record;
            (record, rest) = postcard::take_from_bytes(rest).ok()?;
            Some((sequence, record, start..self.records.len() - rest.len()))
        })
    }

    /// The message or the gap with this sequence number, and the messages after it.
    pub fn split_at(self, sequence: u64) -> (Option<Self>, Option<Self>) {
        if self.is_gap() {
            return (Some(self), None);
        }
        let Some((.., bytes)) = self.iter().find(|(it, ..)| *it == sequence) else {
            return (None, None);
        };
        let part = |first: u64, end: u64, bytes| Self {
            header: RunHeader { first, count: (end - first) as u32, ..self.header },
            records: self.records.slice(bytes),
        };
        let rest = part(sequence + 1, self.end(), bytes.end..self.records.len());
        (Some(part(sequence, sequence + 1, bytes)), Some(rest))
    }

    /// Up to `limit` of its messages from `from` on that pass `filter`, as runs. A gap always passes.
    /// It also returns the first sequence number that it has not looked at.
    pub fn select(&self, from: u64, limit: usize, filter: Option<&Constraint>) -> (Vec<Self>, u64) {
        let RunKind::Messages { publisher, .. } = self.header.kind else {
            return (vec![self.clone()], self.end());
        };
        if filter.is_none() && from <= self.header.first && self.header.count as usize <= limit {
            return (vec![self.clone()], self.end());
        }
        let (mut selected, mut count) = (Vec::<(RunHeader, Range<usize>)>::new(), 0);
        let records = self.iter().skip_while(|(sequence, ..)| *sequence < from);
        let passing =
            records.filter(|(_, record, _)| filter.is_none_or(|it| record.passes(it, publisher)));
        for (sequence, _, bytes) in passing.take(limit) {
            count += 1;
            match selected.last_mut() {
                Some((header, last)) if last.end == bytes.start => {
                    (header.count, last.end) = (header.count + 1, bytes.end)
                }
                _ => selected.push((RunHeader { first: sequence, count: 1, ..self.header }, bytes)),
            }
        }
        let runs = Vec::from_iter(
            selected
                .into_iter()
                .map(|(header, bytes)| Self { header, records: self.records.slice(bytes) }),
        );
        let next = runs.last().filter(|_| count == limit).map_or(self.end(), Self::end);
        (runs, next)
    }
}

/// The body of an answer: each run's header, the length of its records, and those.
pub(crate) fn encode_runs(header: Bytes, runs: &[Run]) -> Parts {
    let (mut parts, mut copied) = (Vec::new(), header.to_vec());
    for run in runs {
        copied.extend_from_slice(&encode(&(run.header, run.records.len())));
        match run.records.len() < MIN_SHARED_BYTES {
            true => copied.extend_from_slice(&run.records),
            false => parts.extend([std::mem::take(&mut copied).into(), run.records.clone()]),
        }
    }
    parts.extend((!copied.is_empty()).then(|| copied.into()));
    parts
}

/// `None` if the body is malformed.
pub(crate) fn decode_runs(mut body: Bytes) -> Option<Vec<Run>> {
    let mut runs = Vec::new();
    while !body.is_empty() {
        let (header, length): (RunHeader, usize);
        ((header, length), body) = decode(&body)?;
        runs.push(Run { header, records: (length <= body.len()).then(|| body.split_to(length))? });
    }
    Some(runs)
}
