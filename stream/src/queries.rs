//! The calls that only read. They run on a snapshot, beside the leader's decisions.

use std::{collections::BTreeMap, ops::Range};

use rootcast_filter::Constraint;
use rootcast_store::{
    Error,
    service::{ReadState, StateSnapshot, key_after},
};
use rootcast_store_client::Parts;

use crate::{
    limits::MAX_ANSWER_BYTES,
    rows::{
        ConsumerRow, DEFINITIONS, Head, MessageSource, StreamKeys, decode_row, decode_run,
        definition_key, last_number, prefix_end, read_row, run_at, with_number,
    },
    run::encode_runs,
    wire::{
        ConsumerId, ConsumerReport, Definition, ReadAnswer, Refusal, StartAt, StreamId,
        StreamReport, answer_of, success_header,
    },
};

/// A read with a filter looks at up to so many times the bytes that it may send.
const SCAN_FACTOR: usize = 4;
/// In a stream that keeps the latest, a backlog is counted row by row up to here, and is an upper bound
/// beyond.
const MAX_COUNTED: usize = 10_000;
/// A list ends with the stream at which it has so many streams and consumers.
const LIST_ITEMS: usize = 1024;

/// The sequence number to begin at, and whether messages may be missing before it although they are not
/// trimmed. The number 0 stands for any of those that are trimmed.
pub(crate) fn resolve_start(
    state: &impl ReadState,
    stream: StreamId,
    head: &Head,
    start: StartAt,
) -> Result<(u64, bool), Error> {
    Ok(match start {
        StartAt::First => (head.start, false),
        StartAt::End => (head.end, false),
        StartAt::Sequence(sequence) => (sequence.max(1), false),
        StartAt::Time(time) if head.trimmed_time >= Some(time) => (0, false),
        StartAt::Time(time) => (first_at_time(state, stream, head, time)?, false),
        StartAt::Resume { stream: other, .. } if other != stream => (head.start, true),
        StartAt::Resume { epoch, next, .. } if epoch != head.epoch => {
            (next.min(head.epoch_start), true)
        }
        StartAt::Resume { next, .. } => (next, false),
    })
}

/// A binary search, since the store's time never goes back.
fn first_at_time(
    state: &impl ReadState,
    stream: StreamId,
    head: &Head,
    time: u64,
) -> Result<u64, Error> {
    let mut range = head.start..head.end;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        match run_at(state, stream, middle)? {
            Some(run) if run.header.time < time => range.start = run.end(),
            run => range.end = run.map_or(middle, |run| run.header.first.min(middle)),
        }
    }
    Ok(range.start)
}

pub(crate) fn read(
    state: StateSnapshot<'_>,
    stream: StreamId,
    (start, filter, max_bytes): (StartAt, Option<Constraint>, usize),
) -> Result<Parts, Error> {
    let keys = StreamKeys(stream);
    let Some(head) = read_row::<Head>(&state, &keys.head())? else {
        return Ok(Refusal::deleted_stream().into_answer());
    };
    let (wanted, is_unsure) = resolve_start(&state, stream, &head, start)?;
    let from = wanted.max(head.start);
    let gap = if is_unsure {
        Some(None)
    } else {
        (wanted < from).then(|| head.trimmed_from(wanted).filter(|_| filter.is_none()))
    };
    let max_bytes = max_bytes.clamp(1, MAX_ANSWER_BYTES);
    let scanned = if filter.is_some() { max_bytes * SCAN_FACTOR } else { max_bytes };
    let rows = state.rows(&keys.run(from)[..]..&keys.run(u64::MAX), scanned)?;
    let (mut runs, mut bytes) = (Vec::new(), 0);
    let mut next = if rows.is_empty() { from.max(head.end) } else { from };
    for (_, row) in rows {
        if bytes >= max_bytes {
            break;
        }
        let selected;
        (selected, next) = decode_run(&row)?.select(from, usize::MAX, filter.as_ref());
        bytes += selected.iter().map(|run| run.records.len()).sum::<usize>();
        runs.extend(selected);
    }
    Ok(encode_runs(success_header(&ReadAnswer { gap, examined: from..next, end: head.end }), &runs))
}

pub(crate) fn list_parked(
    state: StateSnapshot<'_>,
    stream: StreamId,
    consumer: ConsumerId,
    after: u64,
) -> Result<Parts, Error> {
    let prefix = StreamKeys(stream).parked(consumer);
    let rows = state.rows(
        &key_after(&with_number(&prefix, after))[..]..&prefix_end(&prefix),
        MAX_ANSWER_BYTES,
    )?;
    let runs = rows.iter().map(|(_, row)| decode_run(row)).collect::<Result<Vec<_>, _>>()?;
    Ok(encode_runs(success_header(&()), &runs))
}

/// What a report needs that is not in the stream's rows.
pub(crate) struct ReportContext {
    pub workers: BTreeMap<ConsumerId, usize>,
    pub outages: Vec<Range<u64>>,
}

pub(crate) fn info(
    state: StateSnapshot<'_>,
    definition: Definition,
    context: &ReportContext,
) -> Result<Parts, Error> {
    Ok(answer_of(report(state, definition, context)?.ok_or_else(Refusal::deleted_stream)))
}

pub(crate) fn list(
    state: StateSnapshot<'_>,
    after: &str,
    context: &ReportContext,
) -> Result<Parts, Error> {
    let (mut reports, mut items) = (Vec::new(), 0);
    let names = &key_after(&definition_key(after))[..]..&prefix_end(DEFINITIONS)[..];
    for (_, row) in state.rows(names, MAX_ANSWER_BYTES)? {
        let Some(report) = report(state, decode_row(&row)?, context)? else { continue };
        items += 1 + report.consumers.len();
        reports.push(report);
        if items >= LIST_ITEMS {
            break;
        }
    }
    Ok(answer_of(Ok(reports)))
}

fn report(
    state: StateSnapshot<'_>,
    definition: Definition,
    context: &ReportContext,
) -> Result<Option<StreamReport>, Error> {
    let keys = StreamKeys(definition.id);
    let Some(head) = read_row::<Head>(&state, &keys.head())? else { return Ok(None) };
    let runs_from =
        |sequence, limit| state.keys(&keys.run(sequence)[..]..&keys.run(u64::MAX), limit);
    let is_sparse = head.is_sparse;
    let count_from = |sequence: u64| match head.end.saturating_sub(sequence.max(head.start)) {
        count if is_sparse && count > 0 => match runs_from(sequence, MAX_COUNTED)?.len() {
            MAX_COUNTED => Ok::<_, Error>(count.min(head.messages)),
            counted => Ok(counted as u64),
        },
        count => Ok(count.min(head.messages)),
    };
    let (prefix, mut consumers) = (keys.consumer(""), Vec::new());
    for key in state.keys(&prefix[..]..&prefix_end(&prefix), usize::MAX)? {
        let Some(row) = read_row::<ConsumerRow>(&state, &key)? else { continue };
        let open = row.open.iter().filter(|(sequence, message)| {
            message.source == MessageSource::Stream
                && (**sequence >= head.start || message.holder.is_some())
        });
        consumers.push(ConsumerReport {
            name: String::from_utf8_lossy(&key[prefix.len()..]).into(),
            pending: count_from(row.next)? + open.count() as u64 + row.requeued,
            parked: row.parked,
            workers: context.workers.get(&row.id).copied().unwrap_or(0),
            filter: row.filter,
        });
    }
    let first = match is_sparse {
        true => runs_from(head.start, 1)?.first().map_or(head.end, |key| last_number(key)),
        false => head.start,
    };
    let outages = context.outages.iter().filter(|outage| outage.end > definition.created);
    let outages = outages.map(|outage| outage.start.max(definition.created)..outage.end).collect();
    let Head { messages, bytes, end, .. } = head;
    let first = if first < end { first } else { 0 };
    Ok(Some(StreamReport { definition, messages, bytes, first, last: end - 1, consumers, outages }))
}
