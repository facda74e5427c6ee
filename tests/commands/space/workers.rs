//! `space take -- COMMAND`: a tuple leaves its space only when its command has succeeded.

use std::{fs::File, io::Write};

use rustix::process::Signal;

use super::{Server, SpaceServer, jobs};
use crate::{harness::Process, in_parallel};

/// A worker in the middle of its first job, which ends when the file is closed.
fn worker_in_mid_job(server: &SpaceServer, flags: &str) -> (Process, File) {
    let gate = server.dir.fifo("gate");
    (server.worker(&format!("take s [] {flags}"), "cat - gate"), File::create(gate).unwrap())
}

#[test]
fn a_single_take_runs_the_command_for_the_oldest_tuple() {
    let server = SpaceServer::with_jobs(50);
    let failed = server.worker("take s []", "cat; exit 3").finish().fails(6, "exit status: 3");
    assert_eq!(failed.text(), jobs(0..1));
    assert_eq!(server.worker("take s [] --ids", "cat").finish().exits(0).json()[0]["id"], 1);
    assert_eq!(server.ok("read s [] --all"), jobs(1..50));
    server.worker("take s [7]", "cat").finish().fails(4, "no tuple matches");
}

#[test]
fn a_worker_does_the_oldest_job_first_and_waits_for_more() {
    let server = SpaceServer::with_jobs(20);
    assert_eq!(server.worker("take s [] --all", "cat").finish().exits(0).text(), jobs(0..20));

    let mut worker = server.worker("take s [] --all --wait 1h", "cat");
    for count in 1..=2 {
        server.feed("import s", jobs(count - 1..count)).exits(0);
        worker.wait_for_lines(count);
    }
    assert_eq!(worker.terminate().dies_by(Signal::TERM).text(), jobs(0..2));
    server.worker("take s [] --all --wait 100ms", "cat").finish().fails(4, "within 100ms");
}

#[test]
fn a_worker_whose_host_is_down_fails_and_does_not_end_as_if_idle() {
    let member = crate::harness::Launcher::default().members(1).remove(0);
    let mut server = SpaceServer::new(&format!("s --join {}", member.addr()));
    server.ok("write s [1]");
    let (gate, join) = (server.dir.fifo("gate"), member.addr());
    let line = format!("space take s [] --all --wait 2s --timeout 3s --join {join} -- cat");
    let mut worker = Process::spawn(server.dir.command(&line).arg(&gate));
    let gate = File::create(gate).unwrap();
    server.host.terminate().exits(0);
    drop(gate);
    let notes = worker.finish().fails(3, "no live host").notes();
    assert!(notes[0].contains("may be given out again"), "{notes:?}");
}

#[test]
fn a_failed_job_is_tried_again() {
    let server = SpaceServer::with_jobs(1);
    let script = "echo >> tries; test $(wc -l < tries) -ge 4 && cat";
    let ended = server.worker("take s [] --all", script).finish().exits(0);
    assert_eq!((ended.text(), ended.notes().len()), (jobs(0..1), 3));
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn a_closed_output_does_not_end_a_worker_whose_command_fails_for_another_cause() {
    let server = SpaceServer::with_jobs(3);
    let mut command = server.command("take s [] --all");
    command.args(["--", "sh", "-c", "test -e once || { touch once; false; }"]);
    Process::spawn_with_closed_output(&mut command).finish().exits(0);
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn a_job_that_always_fails_blocks_no_other_and_stays_in_its_space() {
    let server = SpaceServer::new("s");
    server.feed("import s", format!("[\"poison\"]\n{}", jobs(0..5))).exits(0);
    let ended = server.worker("take s [] --all", "grep job").finish().fails(6, "8 times");
    assert_eq!(ended.text(), jobs(0..5));
    assert_eq!(ended.notes().iter().filter(|it| it.starts_with("failed id=1: ")).count(), 8);
    assert_eq!(server.ok("take s [] --all"), "[\"poison\"]\n");
}

#[test]
fn as_many_commands_run_at_once_as_the_concurrency_allows() {
    let server = SpaceServer::new("s");
    let gates = ["1", "2", "3"].map(|name| server.dir.fifo(name));
    server.feed("import s", "[1]\n[2]\n[3]").exits(0);
    let mut worker = server.worker("take s [] --all --concurrency 3", "cat $(tr -d [])");
    drop(gates.map(|gate| File::create(gate).unwrap()));
    worker.finish().exits(0);
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn a_stopped_worker_finishes_its_job_and_takes_no_other() {
    let server = SpaceServer::with_jobs(3);
    let (mut worker, mut gate) = worker_in_mid_job(&server, "--all --timeout 1m");
    worker.signal(Signal::TERM);
    assert_eq!(server.ok("take s [] --first"), jobs(1..2));
    gate.write_all(b"done").unwrap();
    drop(gate);
    assert_eq!(worker.finish().dies_by(Signal::TERM).text(), jobs(0..1) + "done");
    assert_eq!(server.ok("read s [] --all"), jobs(2..3));
}

#[test]
fn a_job_goes_back_when_its_worker_dies_or_cannot_finish_in_time() {
    in_parallel([Signal::TERM, Signal::KILL], |signal| {
        let server = SpaceServer::with_short_lease();
        server.ok("write s [1]");
        let (mut worker, gate) = worker_in_mid_job(&server, "--all --timeout 3s");
        worker.signal(signal);
        assert_eq!(server.run("take s [] --wait 1m --ids").exits(0).json()[0]["id"], 1);
        drop(gate);
        worker.finish().dies_by(signal);
    });
}

#[test]
fn a_running_job_is_done_once_across_a_crash_of_the_host() {
    let server = SpaceServer::new("s");
    server.ok("write s [1]");
    let (mut worker, gate) = worker_in_mid_job(&server, "--timeout 1m");
    let server = server.restart("");
    server.run("take s []").fails(4, "no tuple matches");
    drop(gate);
    worker.finish().exits(0);
    assert_eq!(server.ok("count s []"), "0\n");
}
