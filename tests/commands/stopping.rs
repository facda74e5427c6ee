//! Signals and closed or blocked streams: each ends in an orderly leave, and none in a hang.

use std::io::{self, Write};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Host, PATIENCE, Process},
    numbers, silent_address,
};

#[test]
fn a_signal_means_an_orderly_leave() {
    let host = Host::default();
    let members = host.members(1);
    for signal in [Signal::INT, Signal::TERM] {
        for command in
            ["node --listen 127.0.0.1:0", "cluster 2 --listen 127.0.0.1:0", "sub t", "reply t hi"]
        {
            let mut process = host.start(&format!("{command} --join {}", members[0].addr()));
            process.signal(signal);
            process.finish().exits(0);
            members[0].wait_for_json(&json!({"type": "left", "peer": process.id()}));
        }
    }
}

#[test]
fn a_signal_or_a_closed_output_ends_a_join() {
    let host = Host::default();
    let send = format!("send {} hi", "0".repeat(32));
    for command in [
        "node --listen 127.0.0.1:0",
        "cluster 2 --listen 127.0.0.1:0",
        "sub t",
        "pub t hi",
        "request t hi",
        "reply t hi",
        &send,
    ] {
        for by_signal in [true, false] {
            let (socket, silent) = silent_address();
            let (reader, writer) = io::pipe().unwrap();
            let line = format!("{command} --timeout 1h --join {silent}");
            let mut process = Process::spawn(host.command(&line).stdout(writer));
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            socket.recv(&mut [0; 2048]).expect("a first packet");
            if by_signal {
                process.signal(Signal::INT);
            } else {
                drop(reader);
            }
            process.finish().exits(0);
        }
    }
}

#[test]
fn a_closed_output_means_an_orderly_leave_even_on_a_quiet_topic() {
    let host = Host::default();
    let members = host.members(1);
    let (reader, writer) = io::pipe().unwrap();
    let line = format!("sub t --join {}", members[0].addr());
    let mut subscriber = Process::spawn(host.command(&line).stdout(writer)).ready();
    drop(reader);
    assert_eq!(subscriber.finish().exits(0).notes().len(), 1);
    members[0].wait_for_json(&json!({"type": "left", "peer": subscriber.id()}));
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_that_cannot_be_written_is_a_failure() {
    let host = Host::default();
    let members = host.members(1);
    let join = format!("--join {}", members[0].addr());
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let mut subscriber =
        Process::spawn(host.command(&format!("sub t {join}")).stdout(full)).ready();
    host.run(&format!("pub t hi {join}")).exits(0);
    subscriber.finish().fails(1, "cannot write to standard output");
}

#[test]
fn a_blocked_output_stops_neither_the_node_nor_the_exit() {
    let host = Host::default();
    let members = host.members(1);
    let join = format!("--join {}", members[0].addr());
    let (_unread, writer) = io::pipe().unwrap();
    let mut blocked = Process::spawn(host.command(&format!("sub t {join}")).stdout(writer)).ready();
    host.feed(&format!("pub t {join}"), vec![b'x'; 1 << 20]).exits(0);

    // That message cannot fit the pipe, and yet the node goes on confirming.
    host.run(&format!("pub t more {join}")).exits(0);
    blocked.terminate().exits(0);
    members[0].wait_for_json(&json!({"type": "left", "peer": blocked.id()}));
}

#[test]
fn a_signal_settles_what_was_published_while_the_input_is_still_open() {
    let host = Host::default();
    let members = host.members(1);
    let join = format!("--join {}", members[0].addr());
    let subscriber = host.start(&format!("sub t {join}"));
    let mut publisher = host.spawn(&format!("pub t --lines --json {join}"));
    let mut input = publisher.stdin();
    input.write_all(numbers(0..3).as_bytes()).unwrap();
    subscriber.wait_for_lines(3);

    let totals = publisher.terminate().exits(0).json().remove(0);
    assert_eq!((&totals["published"], &totals["complete"]), (&json!(3), &json!(3)));
}

#[test]
fn a_signal_ends_the_wait_for_a_whole_input() {
    let (_socket, silent) = silent_address();
    let mut publisher = Host::default().spawn(&format!("pub t --join {silent}"));
    let mut input = publisher.stdin();
    // More than a pipe holds, so the command is reading by the time this returns.
    input.write_all(&vec![0; 2 << 20]).unwrap();
    publisher.terminate().exits(0);
}
