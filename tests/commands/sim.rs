//! `rootcast sim` with a single run.

use serde_json::{Value, json};

use crate::{harness::Transcript, workdir::WorkDir};

const SMALL: &str = r#"nodes = 12
duration = "2s"
lookups = 20

[network]
latency = "5ms"
jitter = "1ms"

[[topics]]
subscribers = 4
rate = 5
"#;

impl WorkDir {
    /// One with the scenario `small.toml` in it.
    pub fn for_sim() -> Self {
        let folder = Self::new();
        folder.write("small.toml", SMALL);
        folder
    }

    pub fn sim(&self, line: &str) -> Transcript {
        self.run(&format!("sim {line}"))
    }

    #[track_caller]
    pub fn refused(&self, line: &str, words: &str) {
        self.sim(line).refused(words);
    }

    #[track_caller]
    pub fn summary(&self, line: &str) -> Value {
        let ended = self.sim(&format!("{line} --json")).exits(0);
        assert_eq!((ended.json().len(), ended.notes().len()), (1, 0), "{ended}");
        ended.json().remove(0)
    }
}

#[test]
fn the_json_has_every_promised_figure() {
    let summary = WorkDir::for_sim().summary("small.toml --seed 7");
    let figures = "/hops_mean /hops_max /route_stretch /tree_stretch /redundancy \
        /upkeep_bytes_per_node_s /latency_ms/p50 /latency_ms/p99 /latency_ms/max";
    for path in figures.split(' ') {
        assert!(summary.pointer(path).is_some_and(Value::is_number), "{path} in {summary}");
    }
    let exact = json!({
        "seed": 7, "published": 10, "expected": 40, "delivered": 40, "duplicates": 0,
        "out_of_order": 0, "gaps": 0, "violations": [], "misrouted": 0,
    });
    for (key, value) in exact.as_object().unwrap() {
        assert_eq!(summary.get(key), Some(value), "{key} in {summary}");
    }
    assert!(summary["digest"].is_string() && summary.get("set").is_none(), "{summary}");
}

#[test]
fn a_seed_gives_the_same_bytes_and_another_seed_others() {
    let folder = WorkDir::for_sim();
    let run = |seed| {
        let line = format!("small.toml --set network.loss=0.1 --json --trace t --seed {seed}");
        (folder.sim(&line).exits(0).text(), folder.read("t"))
    };
    let first = run(1);
    assert_ne!(first.1, run(2).1);
    assert_eq!(first, run(1));
}

#[test]
fn the_files_agree_with_the_summary() {
    let folder = WorkDir::for_sim();
    folder.write("t", "an older and longer file\n".repeat(10_000));
    let summary = folder.summary("small.toml --trace t --report r.html --series s.csv");

    let trace: Vec<Value> =
        folder.read("t").lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(trace.is_sorted_by_key(|line| line["t"].as_f64().unwrap()));
    let count = |event| trace.iter().filter(|line| line["event"] == event).count();
    assert_eq!(summary["published"], count("published"));
    assert_eq!(summary["published"], count("receipt"));
    assert_eq!(summary["delivered"], count("delivered"));

    assert!(folder.read("r.html").contains("small.toml, seed 0"));
    let series = folder.read("s.csv");
    let mut series = csv::Reader::from_reader(series.as_bytes());
    let column = series.headers().unwrap().iter().position(|name| name == "published").unwrap();
    let published = series.records().map(|row| row.unwrap()[column].parse::<u64>().unwrap());
    assert_eq!(summary["published"], published.sum::<u64>());
}

#[test]
fn the_plain_summary_says_when_replay_is_off_and_what_a_swarm_drew() {
    let folder = WorkDir::for_sim();
    let plain = |line| folder.sim(line).exits(0).text();
    let usual = plain("small.toml");
    assert!(usual.contains("40 of 40 owed") && !usual.contains("replay"), "{usual}");
    let scribe = plain("small.toml --set replay=false");
    assert!(scribe.contains("replayed 0 deliveries that plain Scribe would lose"), "{scribe}");
    let drawn = plain("--swarm --set nodes=12 --set duration=2s --seed 3");
    assert!(["guests", "loss", "churn"].iter().all(|word| drawn.contains(word)), "{drawn}");
}

#[test]
fn a_file_comes_before_a_built_in_scenario_and_a_folder_does_not() {
    let folder = WorkDir::for_sim();
    folder.write("lossy", SMALL);
    folder.write("steady/results.csv", "");
    assert_eq!(folder.summary("lossy")["nodes"], 12);
    assert_eq!(folder.summary("steady --set nodes=30 --set duration=1s")["lookups"], 2000);
    folder.refused("stedy", "steady, lossy, churn, mass-failure, partition, large, swarm");
    folder.refused("", "steady, lossy");
}

#[test]
fn a_matrix_is_found_beside_its_scenario_or_from_the_working_directory() {
    let folder = WorkDir::for_sim();
    folder.write("far/s.toml", SMALL.replace(r#"latency = "5ms""#, r#"rtt_matrix = "m""#));
    folder.write("far/m", "2\t30\n30\t2\n");
    folder.write("m.csv", "2,30\r\n30,2\r\n");
    let digest = |line| folder.summary(line)["digest"].clone();
    assert_eq!(digest("far/s.toml"), digest("small.toml --set network.rtt_matrix=m.csv"));
    assert_ne!(digest("far/s.toml"), digest("small.toml"));
}

#[test]
fn an_error_names_its_location() {
    let folder = WorkDir::for_sim();
    folder.write("typo.toml", SMALL.replace("jitter", "jiter"));
    folder.write("ragged", "0 1\n1\n");
    folder.refused("typo.toml", "typo.toml:7: unknown key network.jiter; did you mean jitter?");
    folder.refused("small.toml --set network.loss=5", "--set network.loss=5: ");
    folder.refused("small.toml --set nodes=3", "small.toml:10: topics.0.subscribers");
    folder.refused("small.toml --set nodes=200001", "200000");
    folder.refused("small.toml --set network.rtt_matrix=ragged", "ragged:2: column 2");
    folder.refused("small.toml --json --csv", "not both");
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_run() {
    let folder = WorkDir::for_sim();
    for flag in ["--trace", "--report", "--series"] {
        folder.refused(&format!("large --set duration=1h {flag} no/such/file"), "no/such/file");
    }
    folder.refused("small.toml --trace x --series ./x", "overwrite --trace");
    folder.refused("small.toml --report ./small.toml", "overwrite an input");
    assert_eq!(folder.read("small.toml"), SMALL);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure_that_keeps_the_summary() {
    let ended = WorkDir::for_sim().sim("small.toml --json --trace /dev/full").fails(1, "/dev/full");
    assert_eq!(ended.json().len(), 1);
}
