//! A run's figures have the values that can be worked out by hand, and its faults do what they say.

use rootcast_sim::{SimRun, TraceEvent, run};

use crate::harness::*;

fn run_text(text: &str) -> SimRun {
    run(&scenario(text), 1, |_| {})
}

/// Two seconds of one publisher's messages, four a second, for everyone.
fn text_with(nodes: usize, size: usize, rest: &str) -> String {
    let topics = format!("topics = [{{ subscribers = {nodes}, rate = 4, size = {size} }}]");
    format!("nodes = {nodes}\nduration = '2s'\n{topics}\n{rest}")
}

fn run_with(nodes: usize, size: usize, rest: &str) -> SimRun {
    run_text(&text_with(nodes, size, rest))
}

fn count(run: &SimRun, is_meant: impl Fn(&TraceEvent) -> bool) -> usize {
    run.cluster.trace().iter().filter(|record| is_meant(&record.event)).count()
}

#[test]
fn a_run_without_faults_counts_every_message_once() {
    let scenario = scenario(&text_with(10, 100, "lookups = 500\nnetwork.latency = '5ms'"));
    let root_publishes = |run: &SimRun| {
        let root = run.cluster.root_of(&topic("t0"));
        count(run, |event| matches!(event, TraceEvent::Published(_, by, ..) if Some(*by) == root))
            > 0
    };
    let run = (1..).map(|seed| run(&scenario, seed, |_| {})).find(root_publishes).unwrap();
    let summary = &run.summary;
    assert_eq!((summary.published, summary.expected, summary.delivered), (8, 80, 80));
    assert_eq!((summary.receipts.complete, summary.gaps, summary.redundancy), (8, 0, 0.0));
    // Everyone knows everyone, so a route is the direct path.
    assert_eq!(
        (summary.lookups, summary.hops_max, summary.route_stretch),
        (500, Some(1), Some(1.0))
    );
    assert_eq!((summary.latency_ms.max, summary.tree_stretch), (Some(5.0), Some(1.0)));

    let plots = run.plots();
    assert_eq!(plots.series.iter().map(|slice| slice.arrivals).sum::<u64>(), 80);
    assert_eq!((plots.hops.iter().sum::<u64>(), plots.tree.unwrap().vertices.len()), (500, 10));
}

#[test]
fn idle_upkeep_is_the_heartbeats_with_their_packet_headers() {
    let text = "nodes = 2\nduration = '60s'\nnetwork.latency = '1ms'";
    let summary = run_text(text).summary;
    // Each 650 ms, one node sends 44 or 45 bytes and the other answers. Greetings add a little.
    assert!((68.0..90.0).contains(&summary.upkeep_bytes_per_node_s), "{summary:?}");
    assert_eq!(
        (summary.connections_opened, summary.hops_mean, summary.tree_stretch),
        (0, None, None)
    );
}

#[test]
fn payload_that_overtakes_its_offer_is_not_sent_again() {
    let summary = run_with(40, 100, "network = { latency = '1ms', jitter = '10ms' }").summary;
    assert_eq!((summary.delivered, summary.redundancy), (320, 0.0));
}

#[test]
fn repeated_frames_show_as_redundancy_and_never_as_duplicates() {
    let summary = run_with(40, 100, "network = { latency = '1ms', repeat = 0.5 }").summary;
    assert!((0.4..0.6).contains(&summary.redundancy), "{summary:?}");
    assert_eq!((summary.delivered, summary.duplicates), (320, 0));
}

#[test]
fn a_narrow_link_delays_large_messages_by_their_size() {
    let latency = |bandwidth| {
        let network = format!("network = {{ latency = '1ms', bandwidth = {bandwidth} }}");
        run_with(2, 100_000, &network).summary.latency_ms.max.unwrap()
    };
    assert!((100.0..210.0).contains(&latency(1_000_000)));
    assert!((10.0..30.0).contains(&latency(10_000_000)));
}

#[test]
fn plain_scribe_loses_a_message_with_the_chance_that_a_frame_on_its_way_is_lost() {
    let summary = |replay, loss| {
        let topics = "topics = [{ subscribers = 2, rate = 500 }]";
        let network = format!("network = {{ latency = '1ms', loss = {loss} }}");
        let text = format!("nodes = 2\nduration = '2s'\nreplay = {replay}\n{topics}\n{network}");
        run_text(&text).summary
    };
    let [with, without] = [true, false].map(|replay| summary(replay, 0.1));
    assert_eq!((with.expected, with.delivered, without.expected), (2000, 2000, 2000));
    // The publisher's own subscription needs no frame, and the other needs one for each message.
    assert!((1870..1930).contains(&without.delivered), "{without:?}");
    assert_eq!((with.digest, without.violations), (without.digest, vec![]));
    assert_eq!(summary(false, 0.0).delivered, 2000);
}

#[test]
fn a_fault_affects_its_share_of_the_nodes_and_is_undone_after_the_traffic_if_need_be() {
    let fault = |kind| {
        let faults =
            format!("faults = [{{ at = '1s', kind = '{kind}', fraction = 0.25, lasting = '5s' }}]");
        let run = run_with(20, 8, &format!("network.latency = '1ms'\n{faults}"));
        assert_eq!(run.summary.violations, [""; 0]);
        assert_eq!(run.cluster.members().len(), 20);
        run
    };
    assert_eq!(count(&fault("crash"), |event| matches!(event, TraceEvent::Crashed(_))), 5);
    assert_eq!(count(&fault("crash-roots"), |event| matches!(event, TraceEvent::Crashed(_))), 1);
    assert_eq!(count(&fault("leave"), |event| matches!(event, TraceEvent::Stopped(_))), 5);
    assert_eq!(count(&fault("freeze"), |event| matches!(event, TraceEvent::Thawed(_))), 5);
    assert_eq!(count(&fault("stall"), |event| matches!(event, TraceEvent::Reading(_, false))), 5);
    let is_cut =
        |event: &TraceEvent| matches!(event, TraceEvent::Split(_, side) if side.len() == 5);
    assert_eq!(count(&fault("partition"), is_cut), 1);
}

#[test]
fn what_expires_during_a_partition_after_its_gap_was_told_is_not_owed() {
    for_seeds(4, |seed| {
        let text = "nodes = 12\nduration = '10s'\nnetwork.latency = '1ms'\n\
                    topics = [{ subscribers = 12, rate = 2 }]\n\
                    faults = [{ at = '5s', kind = 'partition', fraction = 0.3, lasting = '200s' }]";
        let summary = run(&scenario(text), seed, |_| {}).summary;
        assert_eq!(summary.violations, [""; 0]);
        assert!(summary.expired > 0 && summary.delivered == summary.expected, "{summary:?}");
    });
}

#[test]
fn guests_whose_only_member_is_gone_for_good_are_owed_no_more() {
    let rest =
        "guests = 4\nnetwork.latency = '1ms'\nfaults = [{ at = '1s', kind = 'crash-roots' }]";
    let summary = run_with(5, 8, rest).summary;
    assert_eq!((summary.delivered, summary.violations.len()), (summary.expected, 0), "{summary:?}");
}

#[test]
fn half_of_the_nodes_crash_within_the_median_uptime() {
    let churn = "churn = { median_uptime = '2s', median_downtime = '300d' }";
    let run = run_text(&format!("nodes = 200\nduration = '2s'\nnetwork.latency = '1ms'\n{churn}"));
    assert!((80..120).contains(&count(&run, |event| matches!(event, TraceEvent::Crashed(_)))));
}

#[test]
fn survivors_of_a_mass_crash_get_everything_of_surviving_publishers() {
    for fraction in [0.5, 0.8] {
        let summary = run_text(&format!(
            "nodes = 250\nduration = '8s'\nnetwork.latency = '5ms'\n\
             topics = [{{ count = 2, subscribers = 50, publishers = 12 }}]\n\
             faults = [{{ at = '3s', kind = 'crash', fraction = {fraction} }}]"
        ))
        .summary;
        assert_eq!((summary.delivered, summary.expired), (summary.expected, 0));
        assert_eq!(summary.violations, [""; 0]);
    }
}

#[test]
fn upkeep_under_heavy_churn_stays_within_its_budget() {
    let text = "nodes = 150\nduration = '3m'\npreset = 'wan'\nnetwork.latency = '40ms'\n\
                churn = { median_uptime = '84s', median_downtime = '30s' }";
    let summary = run_text(text).summary;
    assert!(
        summary.upkeep_bytes_per_node_s < 650.0 && summary.violations.is_empty(),
        "{summary:?}"
    );
}
