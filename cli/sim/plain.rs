//! One run, laid out for a person.

use std::time::Duration;

use bytesize::ByteSize;
use rootcast_sim::{
    FaultKind, FaultSpec, Latencies, OnOffTimes, ReceiptCounts, RunSummary, Scenario,
};

/// A label, and what is said beside it.
type LabelledLine = (&'static str, String);

pub fn summary(title: &str, scenario: &Scenario, is_drawn: bool, summary: &RunSummary) -> String {
    let size = format!("{}, of which {} guests", scenario.nodes, scenario.guests);
    let mut setting = vec![("nodes", size), ("traffic", time(scenario.duration))];
    if is_drawn {
        setting.extend(drawn(scenario));
    }
    let verdict = if summary.violations.is_empty() { "kept" } else { "BROKEN" };
    let closing = vec![("promises", verdict.into()), ("digest", summary.digest.clone())];
    let mut text = format!("{title}\n");
    for group in [setting, deliveries(summary), costs(summary), closing] {
        text.push('\n');
        text.extend(group.iter().map(|(label, line)| format!("{label:<13}{line}\n")));
    }
    text
}

/// A figure that may have no data.
pub fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

fn drawn(scenario: &Scenario) -> Vec<LabelledLine> {
    let network = &scenario.network;
    let [loss, repeat, reorder] = [network.loss, network.repeat, network.reorder].map(percent);
    let jitter = time(network.jitter);
    let limit = network.bandwidth.map(|it| format!(", {}/s", ByteSize(it).display().si()));
    let limit = limit.unwrap_or_default();
    let churn = scenario.churn.map_or("none".into(), |OnOffTimes { on, off }| {
        format!("median uptime {}, median downtime {}", time(on), time(off))
    });
    let mut lines = vec![
        (
            "network",
            format!("loss {loss}, repeat {repeat}, reorder {reorder}, jitter {jitter}{limit}"),
        ),
        ("churn", churn),
        ("limits", limits(scenario)),
    ];
    let mut faults = scenario.faults.clone();
    faults.sort_by_key(|fault| fault.at);
    lines.extend(faults.iter().map(|it| ("fault", fault(it))));
    lines
}

fn limits(Scenario { settings, .. }: &Scenario) -> String {
    let [window, retention] =
        [settings.window_bytes, settings.retention_bytes].map(|it| ByteSize(it as u64));
    let (fan_out, age) = (settings.max_fan_out, time(settings.retention_age));
    format!("fan-out {fan_out}, window {window}, retention {retention} for {age}")
}

fn fault(fault: &FaultSpec) -> String {
    let mut text = format!("at {}: {}", time(fault.at), fault.kind.name());
    if fault.kind != FaultKind::CrashRoots {
        text += &format!(", {} of the nodes", percent(fault.fraction));
    }
    text.extend(fault.lasting.map(|lasting| format!(", for {}", time(lasting))));
    text
}

fn deliveries(summary: &RunSummary) -> Vec<LabelledLine> {
    let RunSummary { published, expected, delivered, cut_short, expired, .. } = *summary;
    let RunSummary { duplicates, out_of_order, gaps, .. } = *summary;
    let ReceiptCounts { complete, incomplete, no_subscribers } = summary.receipts;
    let lost = expected.saturating_sub(delivered);
    let mut lines = vec![("published", published.to_string())];
    if !summary.replay {
        lines.push(("replay", format!("rootcast replayed {lost} deliveries that plain Scribe would lose; the next line counts them as lost")));
    }
    if published == 0 {
        return lines;
    }
    lines.extend([
        ("delivered", format!("{delivered} of {expected} owed, {lost} lost")),
        ("", format!("{duplicates} duplicates, {out_of_order} out of order, {gaps} gaps")),
    ]);
    if cut_short + expired > 0 {
        let ended = format!("{cut_short} whose publisher or subscription ended first");
        lines.push(("not owed", format!("{ended}, {expired} past retention")));
    }
    let receipts = format!(
        "{complete} complete, {incomplete} incomplete, {no_subscribers} with no subscriber"
    );
    lines.push(("receipts", receipts));
    if let Latencies { p50: Some(p50), p99: Some(p99), max: Some(max) } = summary.latency_ms {
        lines.push(("latency", format!("p50 {p50:.1} ms, p99 {p99:.1} ms, max {max:.1} ms")));
    }
    lines.extend(summary.longest_silence_s.map(|it| ("silence", format!("at most {it:.2} s"))));
    lines
}

fn costs(summary: &RunSummary) -> Vec<LabelledLine> {
    let RunSummary { lookups, misrouted, redundancy, connections_opened, .. } = *summary;
    let stretch = |label, it: f64| (label, format!("{it:.2} times the delay of a direct path"));
    let mut lines = Vec::new();
    if let (Some(mean), Some(max)) = (summary.hops_mean, summary.hops_max) {
        lines.push(("lookups", format!("{lookups}, of which {misrouted} misrouted")));
        lines.push(("hops", format!("mean {mean:.2}, max {max}")));
    }
    lines.extend(summary.route_stretch.map(|it| stretch("routes", it)));
    lines.extend(summary.tree_stretch.map(|it| stretch("trees", it)));
    if summary.published > 0 {
        lines.push(("redundancy", format!("{redundancy:.4} repeated payload frames a delivery")));
    }
    let upkeep = format!("{:.0} bytes/s a node", summary.upkeep_bytes_per_node_s);
    lines.push(("upkeep", format!("{upkeep}, {connections_opened} connections opened")));
    lines
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn time(time: Duration) -> String {
    let (number, unit) = match time.as_secs_f64() {
        seconds @ 1.0.. => (seconds, "s"),
        seconds => (seconds * 1000.0, "ms"),
    };
    format!("{} {unit}", (number * 100.0).round() / 100.0)
}
