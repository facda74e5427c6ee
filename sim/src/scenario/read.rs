//! From the tables of a file to a scenario: the defaults, and the checks that span several keys.

use std::{sync::Arc, time::Duration};

use rootcast_engine::{Setting, Settings};

use super::{
    FaultKind, FaultSpec, OnOffTimes, RttMatrix, Scalar, Scenario, TopicSpec,
    document::ValueOrigin,
    error::ScenarioError,
    keys, limits,
    quantity::{
        ReadResult, bandwidth, bytes, choice, count, flag, in_range, path, rate, share, time,
    },
    section::TableReader,
};
use crate::{LatencyModel, NetworkConditions};

const DEFAULT_SUBSCRIBERS: usize = 10;
const DEFAULT_SIZE: usize = 256;
const DEFAULT_DOWNTIME: Duration = Duration::from_secs(60);

/// Finds a matrix by its name, and by where that name was given.
type Matrices<'a> = &'a dyn Fn(&str, &ValueOrigin) -> Result<Arc<RttMatrix>, ScenarioError>;

pub(super) fn scenario(top: &TableReader, matrices: Matrices) -> Result<Scenario, ScenarioError> {
    let nodes = top.require("nodes", count(1..=limits::NODES))?;
    let duration = top.require("duration", time(limits::DURATION))?;
    let guests = top.get("guests", because(count(0..=nodes - 1), "one node must be a member"))?;
    let settings = settings(top)?;
    let specs = top.list(&keys::TOPICS)?;
    let faults = top.list(&keys::FAULTS)?;
    if let Some(extra) = faults.get(limits::FAULTS) {
        return Err(extra.error("kind", format!("is past the limit of {} faults", limits::FAULTS)));
    }
    let scenario = Scenario {
        nodes,
        guests: guests.unwrap_or(0),
        duration,
        lookups: top.get("lookups", count(0..=limits::LOOKUPS))?.unwrap_or(0),
        direct_rate: top.get("direct_rate", rate)?.unwrap_or(0.0),
        topics: specs.iter().map(|it| topics(it, nodes, &settings)).collect::<Result<_, _>>()?,
        pattern_subscribers: 0,
        workload: None,
        has_last_round: false,
        churn: top.table(&keys::CHURN)?.as_ref().map(churn).transpose()?,
        faults: faults.iter().map(|it| fault(it, duration)).collect::<Result<_, _>>()?,
        network: network(top, matrices)?,
        settings,
    };
    if scenario.direct_rate > 0.0 && nodes < 2 {
        return Err(top.error("direct_rate", "needs at least two nodes"));
    }
    check_totals(&scenario, top, &specs)?;
    Ok(scenario)
}

/// Says where a bound comes from, when that is another key.
fn because<T>(
    read: impl Fn(&Scalar) -> ReadResult<T>,
    reason: &str,
) -> impl Fn(&Scalar) -> ReadResult<T> {
    move |value| read(value).map_err(|wanted| format!("{wanted} ({reason})"))
}

fn settings(top: &TableReader) -> Result<Settings, ScenarioError> {
    let presets = [("lan", Settings::lan()), ("wan", Settings::wan())];
    let preset = top.get("preset", choice(&presets))?.unwrap_or_default();
    let replay = top.get("replay", flag)?.unwrap_or(true);
    let mut settings = Settings { replay, ..preset };
    let Some(node) = top.table(&keys::NODE)? else { return Ok(settings) };
    for setting in Setting::ALL {
        if let Some(value) = node.get(setting.name, in_range(&setting.range))? {
            setting.put(&mut settings, value);
        }
    }
    settings
        .check_runnable()
        .map_err(|bad| node.error(node.blame(&bad.names), format_args!("cannot be so: {bad}")))?;
    Ok(settings)
}

fn network(top: &TableReader, matrices: Matrices) -> Result<NetworkConditions, ScenarioError> {
    let Some(network) = top.table(&keys::NETWORK)? else {
        return Err(top.error("network.latency", "is missing; give it or network.rtt_matrix"));
    };
    let uniform = network.get("latency", time(limits::DELAY))?;
    let latency = match (uniform, network.get("rtt_matrix", path)?) {
        (Some(latency), None) => LatencyModel::Uniform(latency),
        (None, Some(name)) => {
            LatencyModel::Measured(matrices(&name, network.origin("rtt_matrix"))?)
        }
        (None, None) => return Err(network.error("latency", "is missing; give it or rtt_matrix")),
        _ => return Err(network.error("rtt_matrix", "and latency are both given; keep one")),
    };
    let any_share = || share(|_| true, "from 0 to 1");
    Ok(NetworkConditions {
        latency,
        jitter: network.get("jitter", time(limits::DELAY))?.unwrap_or_default(),
        loss: network.get("loss", share(|it| it < 1.0, "from 0 to below 1"))?.unwrap_or(0.0),
        repeat: network.get("repeat", any_share())?.unwrap_or(0.0),
        reorder: network.get("reorder", any_share())?.unwrap_or(0.0),
        bandwidth: network.get("bandwidth", bandwidth)?,
    })
}

fn topics(
    spec: &TableReader,
    nodes: usize,
    settings: &Settings,
) -> Result<TopicSpec, ScenarioError> {
    let some_nodes = || because(count(0..=nodes), "the number of nodes");
    let size = because(bytes(0..=settings.max_payload), "node.max_payload is the limit");
    let median = |key| spec.get(key, time(limits::MEDIAN_TIME));
    let turnover = match (median("median_stay")?, median("median_absence")?) {
        (Some(on), Some(off)) => Some(OnOffTimes { on, off }),
        (None, None) => None,
        (Some(_), None) => return Err(spec.error("median_stay", "needs a median_absence")),
        (None, Some(_)) => return Err(spec.error("median_absence", "needs a median_stay")),
    };
    Ok(TopicSpec {
        count: spec.get("count", count(0..=limits::TOPICS))?.unwrap_or(1),
        subscribers: spec
            .get("subscribers", some_nodes())?
            .unwrap_or(DEFAULT_SUBSCRIBERS.min(nodes)),
        publishers: spec.get("publishers", some_nodes())?.unwrap_or(1),
        rate: spec.get("rate", rate)?.unwrap_or(1.0),
        size: spec.get("size", size)?.unwrap_or(DEFAULT_SIZE.min(settings.max_payload)),
        turnover,
    })
}

fn churn(churn: &TableReader) -> Result<OnOffTimes, ScenarioError> {
    Ok(OnOffTimes {
        on: churn.require("median_uptime", time(limits::MEDIAN_TIME))?,
        off: churn.get("median_downtime", time(limits::MEDIAN_TIME))?.unwrap_or(DEFAULT_DOWNTIME),
    })
}

fn fault(fault: &TableReader, duration: Duration) -> Result<FaultSpec, ScenarioError> {
    let kind = fault.require("kind", choice(&FaultKind::ALL.map(|kind| (kind.name(), kind))))?;
    let fraction = if kind == FaultKind::CrashRoots {
        fault.get("fraction", share(|_| true, "from 0 to 1"))?;
        1.0
    } else {
        fault.require("fraction", share(|it| it > 0.0, "above 0 and at most 1"))?
    };
    Ok(FaultSpec {
        at: fault.require("at", because(time(Duration::ZERO..=duration), "within the duration"))?,
        kind,
        fraction,
        lasting: fault.get("lasting", time(limits::DURATION))?,
    })
}

/// Names the entry that takes a sum past its limit.
fn check_totals(
    scenario: &Scenario,
    top: &TableReader,
    specs: &[TableReader],
) -> Result<(), ScenarioError> {
    let check = |section: &TableReader, keys: &[&str], total: f64, limit: usize, what: &str| {
        if total <= limit as f64 {
            return Ok(());
        }
        let cause = format!("brings the run to {total:.0} {what}, past the limit of {limit}");
        Err(section.error(section.blame(keys), cause))
    };
    const DELIVERIES: &str = "planned deliveries";
    let seconds = scenario.duration.as_secs_f64();
    let (mut topics, mut roles, mut deliveries) = (0.0, 0.0, scenario.direct_rate * seconds);
    check(top, &["direct_rate"], deliveries, limits::DELIVERIES, DELIVERIES)?;
    for (spec, section) in scenario.topics.iter().zip(specs) {
        let (count, publishers) = (spec.count as f64, spec.publishers as f64);
        topics += count;
        roles += count * (spec.subscribers as f64 + publishers);
        deliveries += count * publishers * spec.rate * seconds * spec.subscribers.max(1) as f64;
        let factors = ["rate", "count", "subscribers", "publishers"];
        check(section, &["count"], topics, limits::TOPICS, "topics")?;
        // Any node may be drawn for every topic.
        let what = "topics, of which one node may have node.max_topics";
        check(section, &["count"], topics, scenario.settings.max_topics, what)?;
        check(section, &factors[1..], roles, limits::ROLES, "subscribers and publishers")?;
        check(section, &factors, deliveries, limits::DELIVERIES, DELIVERIES)?;
    }
    Ok(())
}
