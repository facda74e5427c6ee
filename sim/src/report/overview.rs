//! The top of the page: what was run, how it ended, and its main figures.

use maud::{Markup, html};

use super::format::{bytes, count, counted, millis, number, percent, time};
use crate::{LatencyModel, NetworkConditions, OnOffTimes, RunSummary, Scenario};

/// The scenario in a few sentences.
pub fn setting(scenario: &Scenario) -> String {
    let guests = match scenario.guests {
        0 => String::new(),
        guests => format!(", including {},", counted(guests as u64, "guest")),
    };
    let churn = scenario.churn.map_or(String::new(), |OnOffTimes { on, off }| {
        format!(" Churn: a median of {} up and {} down.", time(on), time(off))
    });
    format!(
        "{}{guests} for {}. Traffic: {}. Network: {}.{churn}",
        counted(scenario.nodes as u64, "node"),
        time(scenario.duration),
        traffic(scenario),
        network(&scenario.network),
    )
}

fn traffic(scenario: &Scenario) -> String {
    let mut parts = Vec::new();
    for topics in &scenario.topics {
        parts.push(format!(
            "{} with {}{} and {} of {} at {}/s",
            counted(topics.count as u64, "topic"),
            counted(topics.subscribers as u64, "subscriber"),
            if topics.turnover.is_some() { " coming and going" } else { "" },
            counted(topics.publishers as u64, "publisher"),
            bytes(topics.size as f64),
            number(topics.rate),
        ));
    }
    if scenario.pattern_subscribers > 0 {
        let subscribers = counted(scenario.pattern_subscribers as u64, "subscriber");
        parts.push(format!("{subscribers} to patterns"));
    }
    if scenario.workload.is_some() {
        parts.push("filters, queue groups and requests".into());
    }
    if scenario.lookups > 0 {
        parts.push(counted(scenario.lookups as u64, "lookup"));
    }
    if scenario.direct_rate > 0.0 {
        parts.push(format!("direct messages at {}/s", number(scenario.direct_rate)));
    }
    if parts.is_empty() { "none".to_owned() } else { parts.join("; ") }
}

fn network(network: &NetworkConditions) -> String {
    let mut parts = vec![match network.latency {
        LatencyModel::Uniform(latency) => format!("{} one way", time(latency)),
        LatencyModel::Measured(_) => "measured round trips".to_owned(),
    }];
    if !network.jitter.is_zero() {
        parts.push(format!("{} of jitter", time(network.jitter)));
    }
    let effects =
        [(network.loss, "lost"), (network.repeat, "repeated"), (network.reorder, "reordered")];
    for (share, effect) in effects.into_iter().filter(|(share, _)| *share > 0.0) {
        parts.push(format!("{}% of frames {effect}", number(share * 100.0)));
    }
    parts.extend(network.bandwidth.map(|limit| format!("{}/s a node", bytes(limit as f64))));
    parts.join(", ")
}

pub fn verdict(summary: &RunSummary) -> Markup {
    let RunSummary { replay, expected, delivered, violations, .. } = summary;
    let (class, verdict) = match (violations.is_empty(), replay) {
        (false, _) => ("broken", "Promises were broken"),
        (true, false) => ("unpromised", "What needed a replay is counted as lost"),
        (true, true) => ("kept", "Every promise was kept"),
    };
    let deliveries = match expected.saturating_sub(*delivered) {
        _ if *expected == 0 => "No delivery was owed.".to_owned(),
        0 => format!("Of the deliveries owed, {} in all, none was lost.", count(*expected)),
        1 => format!("Of the deliveries owed, {} in all, 1 was lost.", count(*expected)),
        lost => format!(
            "Of the deliveries owed, {} in all, {} were lost.",
            count(*expected),
            count(lost)
        ),
    };
    let excused = [
        (summary.cut_short, "the publisher or the subscription ended first"),
        (summary.expired, "retention ran out, and a gap said so"),
    ];
    html! {
        div.verdict.(class) {
            h2 { (verdict) }
            p {
                (deliveries)
                @for (deliveries, why) in excused.into_iter().filter(|(count, _)| *count > 0) {
                    " Another " (count(deliveries)) " went unmade but not owed: " (why) "."
                }
            }
            @if !violations.is_empty() { ul { @for violation in violations { li { (violation) } } } }
        }
    }
}

/// The main figures. One that has no data is left out.
pub fn headlines(summary: &RunSummary) -> Markup {
    let RunSummary { published, expected, delivered, latency_ms, receipts, .. } = *summary;
    let delivery = (expected > 0).then(|| {
        let note = format!("of what was owed for {}", counted(published, "message"));
        (percent(delivered, expected), note)
    });
    let latency =
        latency_ms.p50.zip(latency_ms.p99).zip(latency_ms.max).map(|((p50, p99), max)| {
            (millis(p50), format!("p99 {}, max {}", millis(p99), millis(max)))
        });
    let silence = summary.longest_silence_s.map(|seconds| {
        (millis(seconds * 1000.0), "a subscription's wait for the next message".to_owned())
    });
    let receipts = (published > 0).then(|| {
        let (incomplete, unsubscribed) =
            (count(receipts.incomplete), count(receipts.no_subscribers));
        (
            count(receipts.complete),
            format!("{incomplete} incomplete, {unsubscribed} with no subscriber"),
        )
    });
    let disorder = (published > 0).then(|| {
        let (again, late) = (counted(summary.duplicates, "duplicate"), count(summary.out_of_order));
        (count(summary.gaps), format!("{again}, {late} out of order"))
    });
    let hops = summary.hops_mean.map(|mean| {
        let lookups = counted(summary.lookups, "lookup");
        (number(mean), format!("{lookups}, {} misrouted", count(summary.misrouted)))
    });
    let stretch = |stretch| (format!("{}×", number(stretch)), "the direct path's delay".to_owned());
    let redundancy = (delivered > 0)
        .then(|| (number(summary.redundancy), "repeated payloads per delivery".to_owned()));
    let upkeep = format!("{}/s", bytes(summary.upkeep_bytes_per_node_s));
    let opened = counted(summary.connections_opened, "connection");
    let headlines = [
        ("Delivered", delivery),
        ("Median latency", latency),
        ("Longest silence", silence),
        ("Complete receipts", receipts),
        ("Gaps", disorder),
        ("Mean hops", hops),
        ("Route stretch", summary.route_stretch.map(stretch)),
        ("Tree stretch", summary.tree_stretch.map(stretch)),
        ("Redundancy", redundancy),
        ("Upkeep per node", Some((upkeep, format!("{opened} opened in all")))),
    ];
    html! {
        dl.headlines {
            @for (name, headline) in headlines {
                @if let Some((value, note)) = headline {
                    div { dt { (name) } dd.value { (value) } dd { (note) } }
                }
            }
        }
    }
}
