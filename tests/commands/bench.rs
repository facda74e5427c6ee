//! `bench`: what it counts, and what it refuses. How fast anything is, is not tested.

use crate::harness::Launcher;

#[test]
fn a_paced_run_counts_every_delivery_and_has_percentiles() {
    let launcher = Launcher::default();
    let members = launcher.members(3);
    let join = format!("--join {}", members[0].addr());
    let mut other = launcher.start(&format!("sub t {join}"));
    let line = format!("bench --topic t --rate 1000 --duration 1s --subscribers 2 --json {join}");
    let figures = launcher.run(&line).exits(0).json().remove(0);

    let published = figures["published"].as_u64().unwrap();
    assert!((1..=1000).contains(&published), "{figures}");
    assert_eq!((&figures["complete"], &figures["gaps"]), (&published.into(), &0.into()));
    assert_eq!(
        (&figures["subscribers"], &figures["deliveries"]),
        (&3.into(), &(3 * published).into())
    );
    for latency in [&figures["latency_ms"], &figures["receipt_latency_ms"]] {
        let rising = ["p50", "p90", "p99", "p999", "max"].map(|key| latency[key].as_f64().unwrap());
        assert!(rising[0] > 0.0 && rising.is_sorted(), "{latency}");
    }
    other.terminate().exits(0);
}

#[test]
fn a_member_with_no_cluster_measures_itself_flat_out() {
    let run =
        Launcher::default().run("bench --listen 127.0.0.1:0 --duration 200ms --size 1KiB").exits(0);
    let words = Vec::from_iter(
        run.text().lines().map(|line| line.split([' ', '=']).next().unwrap().to_owned()),
    );
    assert_eq!(words, ["published", "messages", "deliveries", "ms", "delivery", "receipt"]);
    assert!(run.text().contains("incomplete=0 no_subscribers=0 subscribers=1 gaps=0"));
}

#[test]
fn a_topic_that_nobody_has_is_code_4_and_has_no_delivery_latency() {
    let line =
        "bench --listen 127.0.0.1:0 --duration 50ms --rate 100 --subscribers 0 --topic t --json";
    let figures = Launcher::default().run(line).fails(4, "no subscriber").json().remove(0);
    assert!(figures["latency_ms"].is_null() && figures["deliveries"] == 0, "{figures}");
}

#[test]
fn bad_flags_are_refused_before_joining() {
    for (flags, complaint) in [
        ("--size 15", "at least 16 bytes"),
        ("--size 9MiB", "max_payload"),
        ("--size big", "--size"),
        ("--rate 0", "--rate"),
        ("--duration 0s", "longer than zero"),
        ("--duration 2days", "24 hours"),
        ("--subscribers 101", "--subscribers"),
        ("--subscribers 0", "needs a --topic"),
        ("--topic a/*", "patterns"),
    ] {
        Launcher::default().run(&format!("bench --listen 127.0.0.1:0 {flags}")).fails(2, complaint);
    }
}

#[test]
fn a_run_whose_cluster_stops_answering_ends_by_its_timeout() {
    let launcher = Launcher::default();
    let mut member = launcher.start("sub t --listen 127.0.0.1:0");
    let flags = "--topic t --size 64KiB --duration 3s --timeout 2s";
    let mut bench = launcher.spawn(&format!("bench {flags} --rate 500 --join {}", member.addr()));
    member.wait_until("a message", |seen| !seen.stdout.is_empty());
    member.crash();
    bench.finish().fails(5, "--timeout");
}
