//! From the tables of a file to a scenario: the defaults, and the checks that span several keys.

use std::{sync::Arc, time::Duration};

use rootcast_engine::{Setting, Settings};

use super::{
    error::ScenarioError,
    field::{Field, Section, field},
    limits,
    model::{FaultKind, FaultSpec, OnOffTimes, Scenario, TopicSpec},
    quantity::{
        ReadResult, Scalar, bandwidth, bytes, choice, count, flag, in_range, path, rate, share,
        time,
    },
    tables::{ChurnTable, FaultTable, SCHEMA, TopTable, TopicsTable},
};
use crate::{LatencyModel, NetworkConditions, RttMatrix};

const DEFAULT_SUBSCRIBERS: usize = 10;
const DEFAULT_SIZE: usize = 256;
const DEFAULT_DOWNTIME: Duration = Duration::from_secs(60);

/// Loads the matrix with this name, which the field gave.
type Matrices<'a> = &'a dyn Fn(&str, Field) -> Result<Arc<RttMatrix>, ScenarioError>;

pub(super) fn scenario(
    top: &Section<TopTable>,
    matrices: Matrices,
) -> Result<Scenario, ScenarioError> {
    let nodes = field!(top.nodes).require(count(1..=limits::NODES))?;
    let duration = field!(top.duration).require(time(limits::DURATION))?;
    let guests =
        field!(top.guests).get(because(count(0..=nodes - 1), "one node must be a member"))?;
    let settings = settings(top)?;
    let specs = top.list("topics", &top.table.topics);
    let faults = top.list("faults", &top.table.faults);
    if let Some(extra) = faults.get(limits::FAULTS) {
        return Err(
            field!(extra.kind).error(format!("is past the limit of {} faults", limits::FAULTS))
        );
    }
    let scenario = Scenario {
        nodes,
        guests: guests.unwrap_or(0),
        duration,
        replay: field!(top.replay).get_or(flag, true)?,
        lookups: field!(top.lookups).get_or(count(0..=limits::LOOKUPS), 0)?,
        direct_rate: field!(top.direct_rate).get_or(rate, 0.0)?,
        topics: specs.iter().map(|it| topics(it, nodes, &settings)).collect::<Result<_, _>>()?,
        pattern_subscribers: 0,
        workload: None,
        short_lived_pause: None,
        founder_restarts: 0,
        has_last_round: false,
        churn: top.table.churn.as_ref().map(|it| churn(&top.child("churn", it))).transpose()?,
        faults: faults.iter().map(|it| fault(it, duration)).collect::<Result<_, _>>()?,
        network: network(top, matrices)?,
        settings,
    };
    if scenario.direct_rate > 0.0 && nodes < 2 {
        return Err(field!(top.direct_rate).error("needs at least two nodes"));
    }
    check_totals(&scenario, top, &specs)?;
    Ok(scenario)
}

/// Adds a reason to the error of `read`, for a bound that comes from another key.
fn because<T>(
    read: impl Fn(&Scalar) -> ReadResult<T>,
    reason: &str,
) -> impl Fn(&Scalar) -> ReadResult<T> {
    move |value| read(value).map_err(|wanted| format!("{wanted} ({reason})"))
}

fn settings(top: &Section<TopTable>) -> Result<Settings, ScenarioError> {
    let presets = [("lan", Settings::lan()), ("wan", Settings::wan())];
    let mut settings = field!(top.preset).get(choice(&presets))?.unwrap_or_default();
    let Some(node) = &top.table.node else { return Ok(settings) };
    let node = top.child("node", node);
    for (key, value) in node.table {
        let unknown =
            || top.source.error(Some(value.span().start), SCHEMA.unknown_key("node", key));
        let setting = Setting::named(key).ok_or_else(unknown)?;
        setting.put(&mut settings, node.field(key, Some(value)).require(in_range(&setting.range))?);
    }
    settings.check_runnable().map_err(|bad| {
        let fields = bad.names.iter().map(|key| node.field(key, node.table.get(*key)));
        let field = fields.reduce(Field::or).unwrap_or(node.field("", None));
        field.error(format_args!("cannot be so: {bad}"))
    })?;
    Ok(settings)
}

fn network(
    top: &Section<TopTable>,
    matrices: Matrices,
) -> Result<NetworkConditions, ScenarioError> {
    let Some(network) = &top.table.network else {
        return Err(top
            .field("network.latency", None)
            .error("is missing; give it or network.rtt_matrix"));
    };
    let network = top.child("network", network);
    let uniform = field!(network.latency).get(time(limits::DELAY))?;
    let latency = match (uniform, field!(network.rtt_matrix).get(path)?) {
        (Some(latency), None) => LatencyModel::Uniform(latency),
        (None, Some(name)) => LatencyModel::Measured(matrices(&name, field!(network.rtt_matrix))?),
        (None, None) => {
            return Err(field!(network.latency).error("is missing; give it or rtt_matrix"));
        }
        _ => return Err(field!(network.rtt_matrix).error("and latency are both given; keep one")),
    };
    let any_share = || share(|_| true, "from 0 to 1");
    Ok(NetworkConditions {
        latency,
        jitter: field!(network.jitter).get(time(limits::DELAY))?.unwrap_or_default(),
        loss: field!(network.loss).get_or(share(|it| it < 1.0, "from 0 to below 1"), 0.0)?,
        repeat: field!(network.repeat).get_or(any_share(), 0.0)?,
        reorder: field!(network.reorder).get_or(any_share(), 0.0)?,
        bandwidth: field!(network.bandwidth).get(bandwidth)?,
    })
}

fn topics(
    spec: &Section<TopicsTable>,
    nodes: usize,
    settings: &Settings,
) -> Result<TopicSpec, ScenarioError> {
    let some_nodes = || because(count(0..=nodes), "the number of nodes");
    let size = because(bytes(0..=settings.max_payload), "node.max_payload is the limit");
    let stay = field!(spec.median_stay).get(time(limits::MEDIAN_TIME))?;
    let turnover = match (stay, field!(spec.median_absence).get(time(limits::MEDIAN_TIME))?) {
        (Some(on), Some(off)) => Some(OnOffTimes { on, off }),
        (None, None) => None,
        (Some(_), None) => return Err(field!(spec.median_stay).error("needs a median_absence")),
        (None, Some(_)) => return Err(field!(spec.median_absence).error("needs a median_stay")),
    };
    Ok(TopicSpec {
        count: field!(spec.count).get_or(count(0..=limits::TOPICS), 1)?,
        subscribers: field!(spec.subscribers)
            .get_or(some_nodes(), DEFAULT_SUBSCRIBERS.min(nodes))?,
        publishers: field!(spec.publishers).get_or(some_nodes(), 1)?,
        rate: field!(spec.rate).get_or(rate, 1.0)?,
        size: field!(spec.size).get_or(size, DEFAULT_SIZE.min(settings.max_payload))?,
        turnover,
    })
}

fn churn(churn: &Section<ChurnTable>) -> Result<OnOffTimes, ScenarioError> {
    Ok(OnOffTimes {
        on: field!(churn.median_uptime).require(time(limits::MEDIAN_TIME))?,
        off: field!(churn.median_downtime).get_or(time(limits::MEDIAN_TIME), DEFAULT_DOWNTIME)?,
    })
}

fn fault(fault: &Section<FaultTable>, duration: Duration) -> Result<FaultSpec, ScenarioError> {
    let kind =
        field!(fault.kind).require(choice(&FaultKind::ALL.map(|kind| (kind.name(), kind))))?;
    let fraction = if kind == FaultKind::CrashRoots {
        field!(fault.fraction).get(share(|_| true, "from 0 to 1"))?;
        1.0
    } else {
        field!(fault.fraction).require(share(|it| it > 0.0, "above 0 and at most 1"))?
    };
    Ok(FaultSpec {
        at: field!(fault.at)
            .require(because(time(Duration::ZERO..=duration), "within the duration"))?,
        kind,
        fraction,
        lasting: field!(fault.lasting).get(time(limits::DURATION))?,
    })
}

/// Checks the limits on sums over all topics. The error names the entry that exceeds one.
fn check_totals(
    scenario: &Scenario,
    top: &Section<TopTable>,
    specs: &[Section<TopicsTable>],
) -> Result<(), ScenarioError> {
    let check = |field: Field, total: f64, limit: usize, what: &str| {
        if total <= limit as f64 {
            return Ok(());
        }
        let cause = format!("brings the run to {total:.0} {what}, past the limit of {limit}");
        Err(field.error(cause))
    };
    const DELIVERIES: &str = "planned deliveries";
    let seconds = scenario.duration.as_secs_f64();
    let (mut topics, mut roles, mut deliveries) = (0.0, 0.0, scenario.direct_rate * seconds);
    check(field!(top.direct_rate), deliveries, limits::DELIVERIES, DELIVERIES)?;
    for (spec, section) in scenario.topics.iter().zip(specs) {
        let (count, publishers) = (spec.count as f64, spec.publishers as f64);
        topics += count;
        roles += count * (spec.subscribers as f64 + publishers);
        deliveries += count * publishers * spec.rate * seconds * spec.subscribers.max(1) as f64;
        let factor =
            field!(section.count).or(field!(section.subscribers)).or(field!(section.publishers));
        check(field!(section.count), topics, limits::TOPICS, "topics")?;
        // Any node may be drawn for every topic.
        let what = "topics, of which one node may have node.max_topics";
        check(field!(section.count), topics, scenario.settings.max_topics, what)?;
        check(factor, roles, limits::ROLES, "subscribers and publishers")?;
        check(field!(section.rate).or(factor), deliveries, limits::DELIVERIES, DELIVERIES)?;
    }
    Ok(())
}
