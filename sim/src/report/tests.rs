use std::{io, time::Duration};

use plotters::coord::ranged1d::{BoldPoints, Ranged};
use rootcast_engine::Settings;

use super::{axis::ChartAxis, faults, format, report, write_series};
use crate::{
    CutDirection, FaultKind, InjectedFault, Latencies, NetworkConditions, NodeLoad, Plots,
    RunSummary, Scenario, SimNode, TimeSlice, TreeSnapshot, TreeVertex,
};

const SECOND: Duration = Duration::from_secs(1);
const PARTITION: FaultKind = FaultKind::Cut(CutDirection::Both);

fn page(title: &str, summary: &RunSummary, plots: &Plots) -> String {
    let scenario = Scenario {
        nodes: 10,
        guests: 0,
        duration: 4 * SECOND,
        settings: Settings::lan(),
        replay: true,
        lookups: 0,
        direct_rate: 0.0,
        network: NetworkConditions::PERFECT,
        topics: Vec::new(),
        pattern_subscribers: 0,
        workload: None,
        short_lived_pause: None,
        founder_restarts: 0,
        has_last_round: false,
        churn: None,
        faults: Vec::new(),
    };
    report(title, &scenario, summary, plots)
}

fn plotted(plots: &Plots) -> String {
    page("run", &RunSummary::default(), plots)
}

fn fault(kind: FaultKind, at_ms: u64, until_ms: Option<u64>) -> InjectedFault {
    let (at, until) = (Duration::from_millis(at_ms), until_ms.map(Duration::from_millis));
    InjectedFault { kind, nodes: 3, at, until }
}

fn tree(nodes: usize, fan_out: usize) -> Option<TreeSnapshot> {
    let vertex = |index: usize| TreeVertex {
        node: SimNode(index),
        parent: index.checked_sub(1).map(|before| before / fan_out),
        is_subscriber: index % 2 == 1,
        is_guest: index % 10 == 9,
    };
    Some(TreeSnapshot { topic: "t0".to_owned(), vertices: (0..nodes).map(vertex).collect() })
}

fn plots() -> Plots {
    let latency_ms = Latencies { p50: Some(2.5), p99: Some(40.0), max: Some(1200.0) };
    let busy = TimeSlice {
        at: Duration::ZERO,
        nodes_up: 10,
        published: 5,
        expected: 20,
        delivered: 19,
        arrivals: 17,
        latency_ms,
    };
    let idle = |at| TimeSlice { at: at * SECOND, nodes_up: 7, ..TimeSlice::default() };
    Plots {
        slice: SECOND,
        series: vec![busy, idle(1), idle(2), idle(3)],
        faults: vec![
            fault(FaultKind::Crash, 1000, None),
            fault(PARTITION, 1500, Some(3000)),
            fault(PARTITION, 2000, Some(2500)),
        ],
        hops: vec![1, 6, 3],
        loads: vec![NodeLoad { payload: 900.0, upkeep: 100.0 }; 10],
        tree: tree(10, 3),
    }
}

#[track_caller]
fn assert_says(page: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(page.contains(phrase), "the page does not say {phrase:?}");
    }
    assert!(!page.contains("NaN") && !page.contains("inf"));
}

#[test]
fn markup_in_the_title_a_violation_or_a_topic_stays_text() {
    let markup = "</title></svg><script>\"&";
    let summary = RunSummary { violations: vec![markup.to_owned()], ..RunSummary::default() };
    let mut plots = plots();
    plots.tree.as_mut().unwrap().topic = markup.to_owned();
    let page = page(markup, &summary, &plots);
    assert!(!page.contains("<script"));
    // The title and the topic each appear in two places.
    assert_eq!(page.matches("&lt;/title&gt;&lt;/svg&gt;&lt;script&gt;&quot;&amp;").count(), 5);
}

#[test]
fn the_page_refers_to_nothing_outside_it() {
    let page = plotted(&plots()).replace(r#"xmlns="http://www.w3.org/2000/svg""#, "");
    assert_eq!(page.matches("<figure>").count(), 7);
    for reference in ["//", "href", "src", "url(", "@import", "<script", "<link"] {
        assert!(!page.contains(reference), "the page has {reference:?}");
    }
}

#[test]
fn the_verdict_tells_kept_from_broken_from_unpromised() {
    let says = |summary, phrases| assert_says(&page("run", summary, &Plots::default()), phrases);
    let kept = RunSummary { replay: true, expected: 100_000, delivered: 100_000, ..<_>::default() };
    says(&kept, &["Every promise was kept", "none was lost", ">100%<"]);
    let scribe = RunSummary { replay: false, delivered: 99_998, ..kept.clone() };
    says(&scribe, &["needed a replay", "100,000 in all, 2 were lost", ">99.99%<"]);
    let broken = RunSummary { violations: vec!["two rings".to_owned()], ..kept.clone() };
    says(&broken, &["Promises were broken", "<li>two rings</li>"]);
}

#[test]
fn missing_data_is_a_sentence() {
    let page = plotted(&Plots::default());
    assert_says(&page, &["no course to show", "no hop counts", "no load to show", "no tree to"]);
    assert!(!page.contains("<svg"));

    let zeros = Plots {
        slice: SECOND,
        series: vec![TimeSlice::default()],
        hops: vec![0, 0],
        loads: vec![NodeLoad::default()],
        tree: tree(0, 1),
        ..Plots::default()
    };
    assert_says(&plotted(&zeros), &["no delivery or latency", "no hop", "no load", "had no tree"]);

    let all_lost =
        Plots { series: vec![TimeSlice { expected: 4, ..TimeSlice::default() }], ..zeros };
    assert_says(&plotted(&all_lost), &["<h3>Delivery", "no latency to show"]);
}

#[test]
fn one_node_with_no_latency_is_drawn() {
    let mut plots = Plots { hops: vec![5], tree: tree(1, 1), ..plots() };
    plots.loads.truncate(1);
    plots.series[0].latency_ms = Latencies { p50: Some(0.0), p99: Some(0.0), max: Some(0.0) };
    assert_says(&plotted(&plots), &["latency (ms)", "took 0 hops", "had 1 node and was 0 hops"]);
}

#[test]
fn latency_that_spans_decades_has_a_log_scale() {
    assert_says(&plotted(&plots()), &["latency (ms, log scale)"]);
}

#[test]
fn a_peak_of_arrivals_that_is_cut_off_is_told() {
    let mut plots = plots();
    assert!(!plotted(&plots).contains("cut off"));
    plots.series[3].arrivals = 5000;
    assert_says(&plotted(&plots), &["of 5,000 a second, is cut off"]);
}

#[test]
fn a_huge_run_gives_a_small_page_and_always_the_same() {
    let load = |node| NodeLoad { payload: 1e6 / f64::from(100_000 - node), upkeep: 0.0 };
    for (fan_out, depth) in [(1, "99,999 hops deep"), (16, "5 hops deep"), (99_999, "1 hop deep")] {
        let loads = (0..100_000).map(load).collect();
        let plots = Plots { loads, tree: tree(100_000, fan_out), ..plots() };
        let page = plotted(&plots);
        assert_says(&page, &[depth, "97,000 are left out", "10,000 guests", "sent 1\u{a0}MB/s"]);
        assert!(page.len() < 400_000, "{} bytes", page.len());
        assert!(page == plotted(&plots));
    }
}

#[test]
fn faults_are_named_if_there_is_room_and_else_numbered() {
    let placed = |faults: &[InjectedFault]| {
        let labels = faults::labels(faults, |seconds| (seconds * 100.0) as i32, 400);
        labels.into_iter().map(|it| (it.text, it.room.start, it.row)).collect::<Vec<_>>()
    };
    let crashes = [0, 500, 3900].map(|at| fault(FaultKind::Crash, at, None));
    let name = || "crash, 3 nodes".to_owned();
    assert_eq!(placed(&crashes), [(name(), 4, 0), (name(), 54, 1), (name(), 288, 0)]);
    let numbers = [0, 1, 2, 3].map(|row| (format!("#{}", row + 1), 4, row));
    assert_eq!(placed(&[crashes[0]; 50]), numbers);
}

#[test]
fn faults_that_overlap_share_a_band() {
    let mut faults = plots().faults;
    faults.insert(0, fault(FaultKind::Freeze, 3500, Some(4000)));
    assert_eq!(faults::bands(&faults), [1.5..3.0, 3.5..4.0]);
}

#[test]
fn ticks_are_round() {
    let ticks = |axis: ChartAxis| axis.key_points(BoldPoints(5));
    assert_eq!(ticks(ChartAxis::up_to("", 70.0)), [0.0, 20.0, 40.0, 60.0]);
    assert_eq!(ticks(ChartAxis::up_to("", 0.0).whole()), [0.0, 1.0]);
    assert_eq!(ticks(ChartAxis::logarithmic("", 0.5..2000.0)), [1.0, 10.0, 100.0, 1000.0]);
}

#[test]
fn numbers_keep_three_digits() {
    let numbers = [0.0, 0.001234, 2.5, 10.0, 99.96, 999.0, 1_234_567.8].map(format::number);
    assert_eq!(numbers, ["0", "0.00123", "2.5", "10", "100", "999", "1,234,568"]);
}

#[test]
fn the_series_has_a_row_for_each_slice() {
    let csv = |plots| {
        let mut out = Vec::new();
        write_series(&plots, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    let header = "t_s,nodes_up,published,expected,delivered,arrivals,\
        latency_p50_ms,latency_p99_ms,latency_max_ms,faults\n";
    let rows = "0.0,10,5,20,19,17,2.5,40.0,1200.0,\n\
        1.0,7,0,0,0,0,,,,crash partition\n\
        2.0,7,0,0,0,0,,,,partition\n\
        3.0,7,0,0,0,0,,,,\n";
    assert_eq!(csv(Plots::default()), header);
    assert_eq!(csv(plots()), format!("{header}{rows}"));
}

#[test]
fn a_series_that_cannot_be_written_fails_with_the_cause() {
    // A short series fails when it is flushed, and a long one while its rows are written.
    for slices in [1, 1000] {
        let plots = Plots { series: vec![TimeSlice::default(); slices], ..Plots::default() };
        let error = write_series(&plots, &mut [0; 10][..]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::WriteZero);
    }
}
