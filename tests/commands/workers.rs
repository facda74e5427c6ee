//! `sub --queue GROUP -- COMMAND`: a job is confirmed only when its command has succeeded.

use std::{fs::File, io::Write};

use rustix::process::Signal;

use crate::{cluster::CommandCluster, harness::Process, in_parallel, numbers};

#[test]
fn the_job_is_standard_input_and_the_output_is_passed_through() {
    let cluster = CommandCluster::new();
    let mut plain = cluster.start("sub jobs --queue a --count 2 -- sh -c 'cat; echo done >&2'");
    let mut json = cluster.start("sub jobs --queue b --count 2 --json -- cat");
    cluster.feed("pub jobs", *b"\xff$HOME\r\n").exits(0);
    cluster.run("pub jobs two -H size:=7").exits(0);
    let plain = plain.finish().exits(0);
    assert_eq!(plain.stdout, b"\xff$HOME\r\ntwo");
    assert_eq!(plain.notes()[1..], ["done", "done"]);
    assert_eq!(json.finish().exits(0).json()[1]["headers"]["size"], 7);
}

#[test]
fn a_command_needs_a_queue_group_and_an_executable_file() {
    let cluster = CommandCluster::new();
    cluster.run("sub jobs -- cat").fails(2, "--queue");
    cluster.run("sub jobs --queue g --concurrency 2").fails(2, "COMMAND");
    cluster.run("sub jobs --queue g -- no-such-program").fails(2, "no-such-program");
    cluster.run("sub jobs --queue g --never-slow").fails(2, "--never-slow");
}

#[test]
fn what_one_worker_fails_at_goes_to_another() {
    let cluster = CommandCluster::new();
    let failing = cluster.start("sub jobs --queue g -- false");
    let mut healthy = cluster.start("sub jobs --queue g --count 20 -- sh -c 'cat; echo'");
    cluster.feed("pub jobs --lines --timeout 1m", numbers(0..20)).exits(0);
    let printed = healthy.finish().exits(0).text();
    let mut done = Vec::from_iter(printed.lines().map(|line| line.parse::<usize>().unwrap()));
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(0..20));
    failing.wait_for_note("failed topic=jobs: false ended with exit status: 1");
}

#[test]
fn the_only_worker_gets_a_failed_job_again_and_counts_only_its_success() {
    let cluster = CommandCluster::new();
    let mut worker = cluster.start("sub jobs --queue g --count 1 --json -- grep redelivered");
    cluster.run("pub jobs flaky").exits(0);
    let ended = worker.finish().exits(0);
    assert_eq!((ended.json()[0]["text"].as_str(), ended.notes().len()), (Some("flaky"), 2));
}

#[test]
fn a_publisher_times_out_behind_a_long_job_though_the_worker_answers() {
    let cluster = CommandCluster::new();
    let mut worker =
        cluster.start("sub jobs --queue g --timeout 1s -- sh -c 'sleep 25; echo done'");
    cluster.run("pub jobs first --timeout 1s").fails(5, "within --timeout");
    cluster.run("pub jobs second --timeout 10s").fails(5, "within --timeout");
    assert_eq!(worker.terminate().text(), "");
}

#[test]
fn a_job_that_keeps_failing_is_incomplete_after_eight_tries() {
    let cluster = CommandCluster::new();
    let mut worker = cluster.start("sub jobs --queue g -- sh -c 'echo tried; false'");
    let reason = "unconfirmed; no worker of the queue group \"g\" confirmed";
    cluster.run("pub jobs poison --timeout 1m").fails(5, reason);
    assert_eq!(worker.terminate().exits(0).text(), "tried\n".repeat(8));
}

#[test]
fn as_many_commands_run_at_once_as_the_concurrency_allows() {
    let cluster = CommandCluster::new();
    let gates = ["a", "b", "c"].map(|name| cluster.dir.fifo(name));
    let _worker = cluster.start("sub jobs --queue g --concurrency 3 -- xargs cat");
    let paths = gates.each_ref().map(|gate| format!("{}\n", gate.display()));
    let mut publisher = cluster.spawn("pub jobs --lines --timeout 1m").feed(paths.concat());
    // Each opening waits for its command, and none ends before all are open.
    drop(gates.map(|gate| File::create(gate).unwrap()));
    publisher.finish().exits(0);
}

#[test]
fn a_stopped_worker_finishes_its_job_and_takes_no_other() {
    let cluster = CommandCluster::new();
    let gate = cluster.dir.fifo("gate");
    let mut worker = cluster.start("sub jobs --queue g --timeout 1m -- cat - gate");
    let mut publisher = cluster.spawn("pub jobs --lines --timeout 1m").feed("first\nsecond\n");
    let mut gate = File::create(gate).unwrap();
    let mut other = cluster.start("sub jobs --queue g --count 1");
    worker.signal(Signal::TERM);
    assert_eq!(other.finish().exits(0).text(), "second\n");

    gate.write_all(b" is done").unwrap();
    drop(gate);
    assert_eq!(worker.finish().exits(0).text(), "first is done");
    publisher.finish().exits(0);
}

#[test]
fn a_job_goes_to_another_when_its_worker_dies_or_cannot_finish_in_time() {
    in_parallel([Signal::TERM, Signal::KILL], |signal| {
        let cluster = CommandCluster::new();
        let gate = cluster.dir.fifo("gate");
        let mut worker = cluster.start("sub jobs --queue g --timeout 3s -- cat gate");
        let mut publisher = cluster.spawn("pub jobs job --timeout 1m").feed("");
        let _gate = File::create(gate).unwrap();
        let mut other = cluster.start("sub jobs --queue g --count 1 --json");
        worker.signal(signal);
        assert_eq!(other.finish().exits(0).json()[0]["redelivered"], true);
        publisher.finish().exits(0);
    });
}

#[test]
fn a_worker_ends_when_its_command_fails_for_want_of_a_reader() {
    let cluster = CommandCluster::new();
    let mut command = cluster.command(0, "sub jobs --queue g -- cat");
    let mut worker = Process::spawn_with_closed_output(&mut command).ready();
    cluster.run("pub jobs job").exits(5);
    worker.finish().exits(0);
}
