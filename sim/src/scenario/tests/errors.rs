//! Every error is one line that names its location.

use std::{fs, path::Path};

use super::{LEAST, assert_says, read};
use crate::ScenarioFile;

#[track_caller]
fn refused(more: &str, words: &[&str]) {
    assert_says(read(&format!("{LEAST}{more}"), ""), words);
}

/// The override is refused under its own name.
#[track_caller]
fn refused_value(set: &str, words: &str) {
    assert_says(read(LEAST, set), &[&format!("--set {set}: "), words]);
}

#[test]
fn an_unknown_key_gets_advice() {
    refused("los = 0.1", &["s.toml:5: unknown key network.los; did you mean loss?"]);
    refused("speed = 1", &["s.toml:5: ", "use one of latency, rtt_matrix, jitter"]);
    refused("lookups = 5", &["s.toml:5: ", "belongs at the top"]);
    refused("[node]\nreplay = false", &["s.toml:6: ", "belongs at the top"]);
    refused("\n[[topic]]\nrate = 1", &["s.toml:6: unknown key topic; did you mean topics?"]);
    refused("[[topics]]\n[[topics]]\nRate = 1", &["s.toml:7: ", "topics.1.Rate", "mean rate?"]);
    refused("\"a\\nb\" = 1", &["s.toml:5: unknown key"]);
    assert_says(read("loss = 0.1", ""), &["s.toml:1: ", "belongs under [network]"]);
}

#[test]
fn a_missing_key_is_named() {
    assert_says(read("", ""), &["s.toml: nodes is missing"]);
    assert_says(read("nodes = 2", ""), &["s.toml: duration is missing"]);
    assert_says(read("nodes = 2\nduration = '1s'", ""), &["s.toml: network.latency is missing"]);
    refused("[churn]", &["s.toml:5: churn.median_uptime is missing"]);
    refused("[[faults]]\nkind = 'crash'\nat = '1s'", &["s.toml:5: faults.0.fraction is missing"]);
    refused("[[topics]]\nmedian_stay = '1s'", &["s.toml:6: ", "needs a median_absence"]);
}

#[test]
fn bad_toml_names_its_key() {
    refused("jitter = 5ms", &["s.toml:5: jitter: this is not TOML", "quotes"]);
    refused("latency = '6ms'", &["s.toml:5: ", "duplicate"]);
    refused(&format!("loss = {}", "[".repeat(100_000)), &["s.toml:5: "]);
    refused("[[churn]]", &["s.toml:5: churn must be a table, opened by [churn]"]);
    assert_says(read("churn = ['5m', '1m']", ""), &["s.toml:1: churn must be a table"]);
    refused("loss = [0.1]", &["s.toml:5: network.loss must be a single value"]);
}

#[test]
fn a_value_out_of_range_is_refused() {
    refused("loss = 5", &["s.toml:5: network.loss must be a share from 0 to below 1", "not 5"]);
    for bad in ["1", "-0.1", "nan", "inf", "true", "half", "100%", "nan%"] {
        refused_value(&format!("network.loss={bad}"), "a share");
    }
    for bad in ["0", "-1", "2.5", "200001", "99999999999999999999", "nan", "many"] {
        refused_value(&format!("nodes={bad}"), "from 1 to 200000");
    }
    for bad in ["-1", "1e-300", "1e300", "nan"] {
        refused_value(&format!("topics.rate={bad}"), "messages a second");
    }
    for bad in ["10", "-1s", "soon", "", "18446744073709551615s 1000ms"] {
        refused_value(&format!("duration={bad}"), "a time with its unit");
    }
    for bad in ["0s", "25h", "2M"] {
        refused_value(&format!("duration={bad}"), "from 1ms to 24h");
    }
    refused_value("lookups=10000001", "10000000");
    refused_value("preset=man", "one of lan, wan");
    refused_value("replay=no", "true or false");
    refused_value("churn.median_uptime=0s", "from 100ms");
    refused_value("faults.kind=explode", "one of crash, crash-roots, leave");
}

#[test]
fn a_bandwidth_that_may_be_bits_or_bytes_is_refused() {
    for bad in ["10mb/s", "10mbps", "10M", "10MB", "10MBPS", "-1Mbps", "fast"] {
        refused_value(&format!("network.bandwidth={bad}"), "tells bits from bytes");
    }
    refused_value("network.bandwidth=0Mbps", "from 1000");
}

#[test]
fn settings_that_a_node_cannot_work_with_are_refused() {
    for key in ["heartbeat", "min_resend_timeout", "idle_timeout", "grace", "retention_age"] {
        refused_value(&format!("node.{key}=0s"), "must be from");
        refused_value(&format!("node.{key}=1000years"), "must be from");
    }
    for key in ["max_tries", "fatal_lost_messages", "window_bytes", "max_fan_out", "max_payload"] {
        refused_value(&format!("node.{key}=0"), "from");
        refused_value(&format!("node.{key}=1e18"), "from");
    }
    refused_value("node.min_resend_timeout=1s", "(1s) is above `max_resend_timeout` (85ms)");
    refused_value("node.max_resend_timeout=1ms", "(50ms) is above `max_resend_timeout` (1ms)");
    refused_value("node.max_resend_timeout=1m", "to kill a silent peer");
}

#[test]
fn keys_that_disagree_are_refused() {
    refused("[[topics]]\nsubscribers = 21", &["s.toml:6: topics.0.subscribers", "to 20", "nodes"]);
    refused("rtt_matrix = 'm'", &["s.toml:5: ", "both given"]);
    refused("[[faults]]\nkind = 'crash-roots'\nat = '11s'", &["s.toml:7: faults.0.at", "10s"]);
    refused("[[faults]]\nkind = 'leave'\nfraction = 0", &["s.toml:7: ", "above 0"]);
    refused("[node]\nmax_topics = 2\n[[topics]]\ncount = 3", &["s.toml:8: ", "max_topics"]);
    refused_value("guests=20", "must be a member");
    refused_value("topics.publishers=21", "the number of nodes");
    refused_value("topics.size=9MiB", "max_payload");
    assert_says(read(LEAST, "nodes=1;direct_rate=1"), &["--set direct_rate=1: ", "two nodes"]);
}

#[test]
fn a_total_past_its_limit_names_the_entry_that_passed_it() {
    let topics = |keys: &str| format!("[[topics]]\n{keys}\n").repeat(2);
    refused(&topics("count = 50001"), &["s.toml:8: topics.1.count", "limit of 100000"]);
    assert!(read(&format!("{LEAST}{}", topics("rate = 250000")), "").is_ok());
    refused(&topics("rate = 250001"), &["s.toml:8: topics.1.rate", "limit of 50000000"]);
    let idle = "nodes=1000;topics.subscribers=1000;topics.rate=0;topics.count=10000";
    assert_says(read(LEAST, idle), &["--set topics.count=10000: ", "limit of 10000000"]);
    let direct = "duration=1h;direct_rate=1e6";
    assert_says(read(LEAST, direct), &["--set direct_rate=1e6: ", "limit of 50000000"]);
    let faults = "[[faults]]\nkind = 'crash-roots'\nat = '1s'\n".repeat(1001);
    refused(&faults, &["s.toml:3006: ", "limit of 1000 faults"]);
}

#[test]
fn a_file_that_is_no_text_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.toml");
    let name = path.to_str().unwrap();
    assert_says(ScenarioFile::read(&path), &[name, "cannot read"]);
    fs::write(&path, b"nodes = 2\n# caf\xe9").unwrap();
    assert_says(ScenarioFile::read(&path), &[name, "line 2: it is not UTF-8"]);
    assert_says(ScenarioFile::read(Path::new("/dev/zero")), &["/dev/zero: ", "limit of 256.0 KiB"]);
}

#[test]
fn long_text_is_quoted_only_in_part() {
    let long = "x".repeat(100_000);
    for set in
        [format!("network.rtt_matrix={long}"), format!("{long}.a=1"), format!("nodes={long}")]
    {
        let error = read(LEAST, &set).unwrap_err().to_string();
        assert!(error.len() < 400 && error.contains("xxx..."), "{error:.1000}");
    }
}
