//! The metrics of stores, streams, consumers and tuple spaces.

use std::{cmp::Reverse, fmt};

use rootcast_space::{Operation, SpaceStats};
use rootcast_store::{ReplicaStatus, Role, StoreStatus};
use rootcast_stream::{ConsumerInfo, StreamInfo};

use super::{exposition::MetricsWriter, store_surveys::StoreSurvey};

/// How many of the largest streams and spaces have series, and how many of the consumers that are
/// furthest behind.
const MAX_STREAMS: usize = 100;
const MAX_CONSUMERS: usize = 100;
const MAX_SPACES: usize = 100;
const ROLES: [Role; 4] = [Role::Leader, Role::Follower, Role::Learner, Role::Unreachable];

type Labelled<'a, T, const N: usize> = ([(&'a str, &'a str); N], T);

/// The names begin with `prefix`. A cluster that has no store has none of these metrics.
pub(super) fn write(
    writer: &mut MetricsWriter<'_>,
    prefix: &str,
    survey: Option<&StoreSurvey>,
) -> fmt::Result {
    let Some(survey) = survey else { return Ok(()) };
    let has_stores = survey.stores().next().is_some();
    if !has_stores && survey.spaces().next().is_none() {
        return Ok(());
    }
    let (name, help) =
        (format!("{prefix}store_survey_age_seconds"), "The age of the stores' figures.");
    writer.gauges(&name, help, &[(&[], survey.age().as_secs_f64())])?;
    let mut writer = FamilyWriter { writer, prefix };
    if has_stores {
        stores(&mut writer, survey)?;
        replicas(&mut writer, survey)?;
        streams(&mut writer, survey)?;
        consumers(&mut writer, survey)?;
    }
    spaces(&mut writer, survey)
}

struct FamilyWriter<'a, 'b> {
    writer: &'a mut MetricsWriter<'b>,
    prefix: &'a str,
}

impl FamilyWriter<'_, '_> {
    /// A row for which `value` is not known has no series.
    fn gauges<T: Copy, const N: usize>(
        &mut self,
        (name, help): (&str, &str),
        rows: &[Labelled<'_, T, N>],
        value: impl Fn(T) -> Option<u64>,
    ) -> fmt::Result {
        let series = rows.iter().filter_map(|(labels, row)| Some((&labels[..], value(*row)?)));
        self.writer.gauges(&format!("{}{name}", self.prefix), help, &Vec::from_iter(series))
    }
}

/// The sums count the streams and consumers that have no series of their own too.
fn stores(writer: &mut FamilyWriter<'_, '_>, survey: &StoreSurvey) -> fmt::Result {
    let rows = Vec::from_iter(survey.stores().map(|it| ([("store", &*it.name)], it)));
    let has_leader = |store: &StoreStatus| Some(store.has_leader().into());
    writer.gauges(("store_has_leader", "1 if a majority confirms a leader."), &rows, has_leader)?;
    let mut sum = |name, help, value: fn(&StreamInfo) -> u64| {
        writer.gauges((name, help), &rows, |store| Some(survey.streams_of(store)?.map(value).sum()))
    };
    sum("store_streams", "The streams of a store.", |_| 1)?;
    sum("store_stream_bytes", "The bytes of all their messages.", |it| it.bytes)?;
    sum("store_consumers", "Their consumers.", |it| it.consumers.len() as u64)?;
    sum("store_parked_messages", "The parked messages of all those.", |stream| {
        stream.consumers.iter().map(|it| it.parked).sum()
    })
}

fn replicas(writer: &mut FamilyWriter<'_, '_>, survey: &StoreSurvey) -> fmt::Result {
    let all = survey.stores().flat_map(|store| {
        store.replicas.iter().map(|replica| (&*store.name, replica.id.to_string(), replica))
    });
    let mut all = Vec::from_iter(all);
    // While a replica is replaced by one on the same node, that node is listed twice.
    all.sort_by_key(|(store, _, replica)| (*store, replica.id));
    all.dedup_by_key(|(store, _, replica)| (*store, replica.id));

    let roles = ROLES.map(|role| (role, role.to_string()));
    let in_roles = all.iter().flat_map(|(store, node, replica)| {
        roles.iter().map(|(role, name)| {
            ([("store", *store), ("node", &**node), ("role", &**name)], replica.role == *role)
        })
    });
    let family = ("replica_role", "1 for the role that a replica has, and 0 for the others.");
    writer.gauges(family, &Vec::from_iter(in_roles), |has_role| Some(has_role.into()))?;

    let rows = all.iter().map(|(store, node, it)| ([("store", *store), ("node", &**node)], *it));
    let rows = Vec::from_iter(rows);
    let mut of_replicas = |name, help, value: fn(&ReplicaStatus) -> Option<u64>| {
        writer.gauges((name, help), &rows, value)
    };
    of_replicas("replica_lag_entries", "Committed log entries that it lacks.", |it| it.behind)?;
    // Only a leader tells of disks, and of lag.
    of_replicas("replica_disk_full", "1 if its disk has no room for new data.", |it| {
        it.behind.map(|_| it.is_full.into())
    })
}

fn streams(writer: &mut FamilyWriter<'_, '_>, survey: &StoreSurvey) -> fmt::Result {
    let rows = survey.streams().map(|it| ([("store", &*it.store), ("stream", &*it.name)], it));
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, stream)| Reverse(stream.bytes));
    rows.truncate(MAX_STREAMS);
    let mut of_streams = |name, help, value: fn(&StreamInfo) -> u64| {
        writer.gauges((name, help), &rows, |stream| Some(value(stream)))
    };
    of_streams("stream_messages", "The messages that a stream has.", |it| it.messages)?;
    of_streams("stream_bytes", "Their topics, headers and payloads.", |it| it.bytes)?;
    of_streams("stream_last_sequence", "The last sequence number that it gave.", |it| it.last)
}

fn consumers(writer: &mut FamilyWriter<'_, '_>, survey: &StoreSurvey) -> fmt::Result {
    let rows = survey.streams().flat_map(|StreamInfo { store, name, consumers, .. }| {
        let labels = |consumer| [("store", &**store), ("stream", &**name), ("consumer", consumer)];
        consumers.iter().map(move |it| (labels(&*it.name), it))
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, consumer)| Reverse(consumer.pending + consumer.parked));
    rows.truncate(MAX_CONSUMERS);
    let mut of_consumers = |name, help, value: fn(&ConsumerInfo) -> u64| {
        writer.gauges((name, help), &rows, |consumer| Some(value(consumer)))
    };
    of_consumers("consumer_pending_messages", "Neither confirmed nor parked.", |it| it.pending)?;
    of_consumers("consumer_parked_messages", "Failed too often.", |it| it.parked)?;
    of_consumers("consumer_workers", "The workers of a consumer.", |it| it.workers as u64)
}

/// A store that has rights on tells no names, and has one series with an empty `space`.
fn spaces(writer: &mut FamilyWriter<'_, '_>, survey: &StoreSurvey) -> fmt::Result {
    let rows = survey
        .spaces()
        .map(|(store, it)| ([("store", store), ("space", it.name().unwrap_or(""))], it));
    let mut rows = Vec::from_iter(rows);
    if rows.is_empty() {
        return Ok(());
    }
    rows.sort_by_key(|(_, space)| Reverse(space.tuples()));
    rows.truncate(MAX_SPACES);
    let mut of_spaces = |name, help, value: fn(&SpaceStats) -> u64| {
        writer.gauges((name, help), &rows, |space| Some(value(space)))
    };
    of_spaces("space_tuples", "The tuples of a space's latest version.", SpaceStats::tuples)?;
    of_spaces("space_waits", "The calls that wait for a tuple.", SpaceStats::waits)?;
    of_spaces("space_watches", "The watches that wait for a change.", SpaceStats::watches)?;
    of_spaces("space_transactions", "The open transactions.", SpaceStats::transactions)?;

    let names = Vec::from_iter(Operation::ALL.iter().map(|it| (*it, it.to_string())));
    let counts = Vec::from_iter(rows.iter().flat_map(|([store, space], stats)| {
        names
            .iter()
            .map(|(it, name)| ([*store, *space, ("operation", &**name)], stats.operations(*it)))
    }));
    let series = Vec::from_iter(counts.iter().map(|(labels, count)| (&labels[..], *count)));
    let help =
        "The tuples that were written, updated, read, taken and deleted under the present leader.";
    writer.writer.counters(&format!("{}space_operations", writer.prefix), help, &series)
}
