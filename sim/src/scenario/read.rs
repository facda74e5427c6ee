//! From the tables of a file to a scenario: the defaults, and the checks that span several keys.

use std::{sync::Arc, time::Duration};

use rootcast_engine::{Setting, Settings};

use super::{
    Fault, FaultKind, Matrix, Scalar, Scenario, Spells, Topics,
    document::Origin,
    keys, limits,
    mistake::Mistake,
    quantity::{Reading, bandwidth, bytes, choice, count, flag, in_range, path, rate, share, time},
    section::Section,
};
use crate::{Conditions, Latency};

const DEFAULT_SUBSCRIBERS: usize = 10;
const DEFAULT_SIZE: usize = 256;
const DEFAULT_DOWNTIME: Duration = Duration::from_secs(60);

/// Finds a matrix by its name, and by where that name was given.
type Matrices<'a> = &'a dyn Fn(&str, &Origin) -> Result<Arc<Matrix>, Mistake>;

pub(super) fn scenario(top: &Section, matrices: Matrices) -> Result<Scenario, Mistake> {
    let nodes = top.require("nodes", count(1..=limits::NODES))?;
    let duration = top.require("duration", time(limits::DURATION))?;
    let guests = top.get("guests", because(count(0..=nodes - 1), "one node must be a member"))?;
    let settings = settings(top)?;
    let shapes = top.list(&keys::TOPICS)?;
    let faults = top.list(&keys::FAULTS)?;
    if let Some(extra) = faults.get(limits::FAULTS) {
        return Err(
            extra.mistake("kind", format!("is past the limit of {} faults", limits::FAULTS))
        );
    }
    let scenario = Scenario {
        nodes,
        guests: guests.unwrap_or(0),
        duration,
        lookups: top.get("lookups", count(0..=limits::LOOKUPS))?.unwrap_or(0),
        direct_rate: top.get("direct_rate", rate)?.unwrap_or(0.0),
        topics: shapes.iter().map(|it| topics(it, nodes, &settings)).collect::<Result<_, _>>()?,
        pattern_subscribers: 0,
        variety: None,
        has_last_round: false,
        churn: top.table(&keys::CHURN)?.as_ref().map(churn).transpose()?,
        faults: faults.iter().map(|it| fault(it, duration)).collect::<Result<_, _>>()?,
        network: network(top, matrices)?,
        settings,
    };
    if scenario.direct_rate > 0.0 && nodes < 2 {
        return Err(top.mistake("direct_rate", "needs at least two nodes"));
    }
    check_totals(&scenario, top, &shapes)?;
    Ok(scenario)
}

/// Says where a bound comes from, when that is another key.
fn because<T>(
    read: impl Fn(&Scalar) -> Reading<T>,
    reason: &str,
) -> impl Fn(&Scalar) -> Reading<T> {
    move |value| read(value).map_err(|wanted| format!("{wanted} ({reason})"))
}

fn settings(top: &Section) -> Result<Settings, Mistake> {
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
        .map_err(|bad| node.mistake(node.blame(&bad.names), format_args!("cannot be so: {bad}")))?;
    Ok(settings)
}

fn network(top: &Section, matrices: Matrices) -> Result<Conditions, Mistake> {
    let Some(network) = top.table(&keys::NETWORK)? else {
        return Err(top.mistake("network.latency", "is missing; give it or network.rtt_matrix"));
    };
    let uniform = network.get("latency", time(limits::DELAY))?;
    let latency = match (uniform, network.get("rtt_matrix", path)?) {
        (Some(latency), None) => Latency::Uniform(latency),
        (None, Some(name)) => Latency::Measured(matrices(&name, network.origin("rtt_matrix"))?),
        (None, None) => return Err(network.mistake("latency", "is missing; give it or rtt_matrix")),
        _ => return Err(network.mistake("rtt_matrix", "and latency are both given; keep one")),
    };
    let any_share = || share(|_| true, "from 0 to 1");
    Ok(Conditions {
        latency,
        jitter: network.get("jitter", time(limits::DELAY))?.unwrap_or_default(),
        loss: network.get("loss", share(|it| it < 1.0, "from 0 to below 1"))?.unwrap_or(0.0),
        repeat: network.get("repeat", any_share())?.unwrap_or(0.0),
        reorder: network.get("reorder", any_share())?.unwrap_or(0.0),
        bandwidth: network.get("bandwidth", bandwidth)?,
    })
}

fn topics(shape: &Section, nodes: usize, settings: &Settings) -> Result<Topics, Mistake> {
    let some_nodes = || because(count(0..=nodes), "the number of nodes");
    let size = because(bytes(0..=settings.max_payload), "node.max_payload is the limit");
    let median = |key| shape.get(key, time(limits::SPELL));
    let turnover = match (median("median_stay")?, median("median_absence")?) {
        (Some(on), Some(off)) => Some(Spells { on, off }),
        (None, None) => None,
        (Some(_), None) => return Err(shape.mistake("median_stay", "needs a median_absence")),
        (None, Some(_)) => return Err(shape.mistake("median_absence", "needs a median_stay")),
    };
    Ok(Topics {
        count: shape.get("count", count(0..=limits::TOPICS))?.unwrap_or(1),
        subscribers: shape
            .get("subscribers", some_nodes())?
            .unwrap_or(DEFAULT_SUBSCRIBERS.min(nodes)),
        publishers: shape.get("publishers", some_nodes())?.unwrap_or(1),
        rate: shape.get("rate", rate)?.unwrap_or(1.0),
        size: shape.get("size", size)?.unwrap_or(DEFAULT_SIZE.min(settings.max_payload)),
        turnover,
    })
}

fn churn(churn: &Section) -> Result<Spells, Mistake> {
    Ok(Spells {
        on: churn.require("median_uptime", time(limits::SPELL))?,
        off: churn.get("median_downtime", time(limits::SPELL))?.unwrap_or(DEFAULT_DOWNTIME),
    })
}

fn fault(fault: &Section, duration: Duration) -> Result<Fault, Mistake> {
    let kind = fault.require("kind", choice(&FaultKind::ALL.map(|kind| (kind.name(), kind))))?;
    let fraction = if kind == FaultKind::CrashRoots {
        fault.get("fraction", share(|_| true, "from 0 to 1"))?;
        1.0
    } else {
        fault.require("fraction", share(|it| it > 0.0, "above 0 and at most 1"))?
    };
    Ok(Fault {
        at: fault.require("at", because(time(Duration::ZERO..=duration), "within the duration"))?,
        kind,
        fraction,
        lasting: fault.get("lasting", time(limits::DURATION))?,
    })
}

/// Names the entry that takes a sum past its limit.
fn check_totals(scenario: &Scenario, top: &Section, shapes: &[Section]) -> Result<(), Mistake> {
    let check = |section: &Section, keys: &[&str], total: f64, limit: usize, what: &str| {
        if total <= limit as f64 {
            return Ok(());
        }
        let cause = format!("brings the run to {total:.0} {what}, past the limit of {limit}");
        Err(section.mistake(section.blame(keys), cause))
    };
    const DELIVERIES: &str = "planned deliveries";
    let seconds = scenario.duration.as_secs_f64();
    let (mut topics, mut roles, mut deliveries) = (0.0, 0.0, scenario.direct_rate * seconds);
    check(top, &["direct_rate"], deliveries, limits::DELIVERIES, DELIVERIES)?;
    for (shape, section) in scenario.topics.iter().zip(shapes) {
        let (count, publishers) = (shape.count as f64, shape.publishers as f64);
        topics += count;
        roles += count * (shape.subscribers as f64 + publishers);
        deliveries += count * publishers * shape.rate * seconds * shape.subscribers.max(1) as f64;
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
