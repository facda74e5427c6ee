//! `rootcast sim` with many runs.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::json;

use crate::{harness::Process, workdir::WorkDir};

const ENDLESS: &str = "small.toml --seeds 0..=18446744073709551615";

#[test]
fn runs_come_in_one_order_and_are_the_runs_that_their_arguments_give_alone() {
    let folder = WorkDir::for_sim();
    let line = "small.toml --set nodes=30,6 --set network.jitter=0s,2ms --seeds 4..6 --json";
    let sweep = folder.sim(&format!("{line} --jobs 4")).exits(0);
    assert_eq!(sweep.text(), folder.sim(&format!("{line} --jobs 1")).text());
    assert_eq!(sweep.notes(), ["runs=8 broken=0 expected=320 delivered=320"]);

    let mut runs = sweep.json().into_iter();
    for (nodes, jitter) in [(30, "0s"), (30, "2ms"), (6, "0s"), (6, "2ms")] {
        for seed in [4, 5] {
            let run = runs.next().unwrap();
            assert_eq!(run["set"], json!({"nodes": nodes, "network.jitter": jitter}));
            assert_eq!((&run["nodes"], &run["seed"]), (&json!(nodes), &json!(seed)));
        }
    }
    let alone = folder.summary("small.toml --set nodes=6 --set network.jitter=2ms --seed 5");
    assert_eq!(sweep.json().last(), Some(&alone));
}

#[test]
fn a_table_has_a_header_and_aligned_rows() {
    let table = WorkDir::for_sim().sim("small.toml --seeds 9..=10 --set nodes=8").exits(0).text();
    let lines: Vec<_> = table.lines().collect();
    let starts: Vec<Vec<_>> =
        lines.iter().map(|it| it.split_whitespace().take(3).collect()).collect();
    assert_eq!(starts, [["nodes", "seed", "published"], ["8", "9", "10"], ["8", "10", "10"]]);
    assert!(lines.iter().all(|line| line.len() == lines[0].len()), "{table}");
}

#[test]
fn csv_has_a_column_for_each_figure_and_keeps_text_from_being_a_formula() {
    let folder = WorkDir::for_sim();
    folder.write("=1+1", "10");
    let rows = |line| -> Vec<BTreeMap<String, String>> {
        let text = folder.sim(line).exits(0).text();
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
    };
    let sweep = rows("small.toml --csv --set lookups=0,5 --set network.rtt_matrix==1+1");
    let column = |name: &str| sweep.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(column("set.lookups"), ["0", "5"]);
    assert_eq!(column("set.network.rtt_matrix"), ["'=1+1"; 2]);
    assert_eq!(column("receipts.complete"), ["10"; 2]);
    assert_eq!(column("violations"), [""; 2]);
    assert_eq!(column("hops_mean")[0], "");

    let single = rows("small.toml --csv");
    assert_eq!(single.len(), 1);
    assert_eq!(folder.summary("small.toml")["digest"], single[0]["digest"]);
}

#[test]
fn a_broken_promise_stops_no_sweep_and_its_command_replays_it() {
    let folder = WorkDir::for_sim();
    folder.write("it's $far", "nodes = 4\nduration = '1s'\n[[topics]]");
    // No frame is answered before its peer is given up, so no cluster forms.
    let mut command = folder.command("sim --set network.latency=20s,1ms --seeds 3..4 --json");
    let sweep = Process::spawn(command.arg("it's $far")).finish().exits(1);
    let [broken, kept] = &sweep.json()[..] else { panic!("{sweep}") };
    assert_eq!(kept["violations"], json!([]));

    let notes = sweep.notes();
    assert_eq!(notes[0], format!("broken promise: {}", broken["violations"][0].as_str().unwrap()));
    assert!(notes.last().unwrap().starts_with("runs=2 broken=1 "), "{sweep}");
    let replay = notes.iter().find_map(|note| note.strip_prefix("replay: ")).unwrap();
    let replayed = folder.shell(&format!("{replay} --json")).exits(1);
    assert_eq!(&replayed.json()[0], broken);
    assert_eq!(replayed.notes(), notes[..notes.len() - 1]);
}

#[test]
fn a_swarm_draws_its_sizes_and_counts_rare_paths() {
    let folder = WorkDir::for_sim();
    let swarm = folder.sim("small.toml --swarm --set nodes=30 --seeds 0..4 --json").exits(0);
    let runs = swarm.json();
    assert!(runs.iter().any(|run| run["nodes"] != runs[0]["nodes"]), "{swarm}");
    assert_eq!(runs[2], folder.summary("small.toml --swarm --set nodes=30 --seed 2"));
    assert!(swarm.notes().iter().any(|note| note.starts_with("no run reached: ")), "{swarm}");
}

#[test]
fn a_bad_sweep_is_refused_before_its_first_run() {
    let folder = WorkDir::for_sim();
    let hundred = vec!["1"; 100].join(",");
    let million = format!("--set nodes={hundred} --set guests={hundred} --set lookups={hundred}");
    for (flags, words) in [
        ("--seeds 5..5", "empty"),
        ("--seeds 0..0", "empty"),
        ("--seeds 5..=4", "empty"),
        ("--seeds 5", "A..B"),
        ("--seeds 0..2 --seed 1", "--seed"),
        ("--seeds 0..2 --jobs 0", "--jobs"),
        ("--seeds 0..2 --trace t", "single run"),
        ("--set nodes=8,9 --report r", "single run"),
        ("--set nodes", "KEY=VALUE"),
        ("--set nodes=8,,9", "empty"),
        ("--set nodes=8 --set nodes=9", "twice"),
        ("--set nodes=20,8 --set guests=0,10", "--set guests=10: "),
        ("--swarm --set network.loss=0,0.1", "the seed draws that"),
        (&million, "100000 combinations"),
    ] {
        folder.refused(&format!("small.toml {flags}"), words);
    }
}

#[test]
fn a_signal_kills_an_endless_sweep() {
    let folder = WorkDir::for_sim();
    let mut sweep = Process::spawn(&mut folder.command(&format!("sim {ENDLESS}")));
    sweep.wait_for_lines(2);
    sweep.terminate().dies_by(Signal::TERM);
}

#[test]
fn a_closed_output_ends_it_quietly() {
    let folder = WorkDir::for_sim();
    for line in ["small.toml", ENDLESS] {
        let mut command = folder.command(&format!("sim {line}"));
        let ended = Process::spawn_with_closed_output(&mut command).finish().exits(0);
        assert!(ended.notes().is_empty(), "{ended}");
    }
}
