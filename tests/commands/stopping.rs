//! Signals: each ends in an orderly leave, and a command that had a job to finish then dies by it.

use std::{io::Write, os::unix::process::CommandExt};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::{
    cluster::CommandCluster,
    harness::{Launcher, Process, TIMEOUT},
    numbers, silent_address,
};

#[test]
fn a_signal_means_an_orderly_leave() {
    let cluster = CommandCluster::of(1);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        for command in
            ["node --listen 127.0.0.1:0", "cluster 2 --listen 127.0.0.1:0", "sub t", "reply t hi"]
        {
            let mut process = cluster.start(command);
            process.signal(signal);
            process.finish().exits(0);
            cluster.members[0].wait_for_json(&process.peer_event("left"));
        }
    }
}

#[test]
fn a_signal_ends_a_join_and_kills_only_a_command_with_a_job_to_finish() {
    let send = format!("send {} hi", "0".repeat(32));
    let staying = [
        "node --listen 127.0.0.1:0",
        "cluster 2 --listen 127.0.0.1:0",
        "sub t",
        "reply t hi",
        "space watch s []",
    ];
    let with_a_job = [
        "pub t hi",
        &send,
        "request t hi",
        "sub t --count 1",
        "sub t --queue g --count 1 -- true",
        "members",
        "bench",
        "space write s [1]",
        "space take s [] --all -- true",
        "space watch s [] --count 1",
        "space lock s key -- true",
    ];
    for command in staying.iter().chain(&with_a_job) {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let (socket, silent) = silent_address();
            let mut command_line = Launcher::default().command(command);
            command_line.envs([("ROOTCAST_JOIN", &*silent), ("ROOTCAST_TIMEOUT", "1h")]);
            let mut process = Process::spawn(&mut command_line);
            socket.set_read_timeout(Some(TIMEOUT)).unwrap();
            socket.recv(&mut [0; 2048]).expect("a first packet");
            process.signal(signal);
            match staying.contains(command) {
                true => process.finish().exits(0),
                false => process.finish().dies_by(signal),
            };
        }
    }
}

#[test]
fn ctrl_c_ends_a_script_and_not_only_its_command() {
    let cluster = CommandCluster::of(1);
    let script = r#"for i in 1 2 3; do "$0" sub x --count 1 --name looped --join "$1"; done"#;
    let mut shell = Launcher::default().program("bash");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_rootcast"), &cluster.members[0].addr()]);
    let mut shell = Process::spawn(shell.process_group(0)).ready();
    kill_process_group(Pid::from_raw(shell.pid() as i32).unwrap(), Signal::INT).unwrap();
    assert_eq!(shell.finish().dies_by(Signal::INT).notes().len(), 1);
    cluster.members[0]
        .wait_for_json(&json!({"type": "left", "peer": shell.id(), "name": "looped"}));
}

#[test]
fn a_hangup_that_was_inherited_as_ignored_stays_ignored() {
    let cluster = CommandCluster::of(1);
    let line = format!("sub t --count 1 --join {}", cluster.members[0].addr());
    let mut subscriber = Launcher::default().through(&["nohup"]).start(&line);
    subscriber.signal(Signal::HUP);
    cluster.run("pub t hi").exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
}

#[test]
fn a_signal_settles_what_was_published_while_the_input_is_still_open() {
    let cluster = CommandCluster::of(1);
    let subscriber = cluster.start("sub t");
    let mut publisher = cluster.spawn("pub t --lines --json");
    let mut input = publisher.stdin();
    input.write_all(numbers(0..3).as_bytes()).unwrap();
    subscriber.wait_for_lines(3);

    let totals = publisher.terminate().dies_by(Signal::TERM).json().remove(0);
    assert_eq!((&totals["published"], &totals["complete"]), (&json!(3), &json!(3)));
}

#[test]
fn a_signal_ends_the_wait_for_a_whole_input() {
    let (_socket, silent) = silent_address();
    let mut publisher = Launcher::default().spawn(&format!("pub t --join {silent}"));
    let mut input = publisher.stdin();
    // More than a pipe holds, so the command is reading by the time this returns.
    input.write_all(&vec![0; 2 << 20]).unwrap();
    publisher.terminate().dies_by(Signal::TERM);
}
