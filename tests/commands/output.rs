//! A standard output that is closed, blocked or full.

use std::io;

use rustix::process::Signal;

use crate::{
    cluster::CommandCluster,
    harness::{Launcher, Process},
    numbers, silent_address, until_readable,
};

#[test]
fn a_closed_output_ends_the_join_of_a_command_that_prints_data() {
    let (_socket, silent) = silent_address();
    let closed = |command: &str| {
        let line = format!("{command} --timeout 1h --join {silent}");
        Process::spawn_with_closed_output(&mut Launcher::default().command(&line)).finish()
    };
    for command in [
        "node --listen 127.0.0.1:0",
        "cluster 2 --listen 127.0.0.1:0",
        "sub t",
        "space read s []",
        "space watch s []",
        "space export s",
    ] {
        closed(command).exits(0);
    }
    closed("space take s []").fails(1, "nothing was taken");
}

#[test]
fn a_closed_output_does_not_end_a_command_whose_job_is_elsewhere() {
    let cluster = CommandCluster::new();
    let closed = |line: &str| Process::spawn_with_closed_output(&mut cluster.command(0, line));
    let feed = |line: &str, input: String| closed(line).feed(input).finish().exits(0);
    let mut subscriber = cluster.start("sub t --count 2000");
    feed("pub t --lines", numbers(0..1000));
    feed("pub t --lines --json", numbers(1000..2000));
    assert_eq!(subscriber.finish().exits(0).text(), numbers(0..2000));

    let mut node = cluster.start("node --listen 127.0.0.1:0");
    feed(&format!("send {} --lines --json", node.id()), numbers(0..50));
    assert_eq!(node.terminate().text().matches("direct ").count(), 50);

    let serve = "space serve s --listen 127.0.0.1:0 --data data";
    let _staying =
        ["reply t pong", "sub jobs --queue g -- true", serve].map(|it| closed(it).ready());
    feed("space write s --lines --json", "[1]\n".repeat(40_000));
    assert_eq!(cluster.run("space count s []").exits(0).text(), "40000\n");
    assert_eq!(cluster.run("request t ping").exits(0).text(), "pong\n");
    cluster.run("pub jobs one").exits(0);
}

#[test]
fn requests_that_a_closed_output_leaves_unasked_are_a_failure() {
    let cluster = CommandCluster::new();
    let _responder = cluster.start("reply t --echo");
    let requester = Process::spawn_with_closed_output(&mut cluster.command(0, "request t --lines"));
    requester.feed(numbers(0..1000)).finish().fails(1, "cannot write to standard output");
}

#[test]
fn a_stopped_subscriber_waits_for_a_reader_that_is_still_reading() {
    let cluster = CommandCluster::new();
    let (mut subscriber, mut reader) = cluster.start_piped("sub t --timeout 1m");
    cluster.feed("pub t", vec![b'x'; 400_000]).exits(0);
    until_readable(&reader);
    subscriber.signal(Signal::TERM);
    // This reader takes 5 s over what is left.
    let mut size = 0;
    while let count @ 1.. = io::Read::read(&mut reader, &mut [0; 4096]).unwrap() {
        size += count;
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert_eq!((size, subscriber.finish().exits(0).notes().len()), (400_001, 1));
}

#[test]
fn a_subscriber_that_is_never_slow_holds_no_publisher_back() {
    let cluster = CommandCluster::new();
    let settings = "stall_timeout = '1h'\nretention_bytes = '1MiB'\nmax_payload = '1MiB'";
    cluster.dir.write("small.toml", format!("[node]\n{settings}"));
    let _blocked = cluster.start_piped("sub t --never-slow --config small.toml");
    let mut healthy = cluster.start("sub t --count 20000");
    let lines = format!("{}\n", "x".repeat(1000)).repeat(20_000);
    let _publisher = cluster.spawn("pub t --lines --config small.toml").feed(lines);
    healthy.finish().exits(0);
}

#[test]
fn a_closed_output_means_an_orderly_leave_even_on_a_quiet_topic() {
    let cluster = CommandCluster::of(1);
    let (mut subscriber, reader) = cluster.start_piped("sub t");
    drop(reader);
    assert_eq!(subscriber.finish().exits(0).notes().len(), 1);
    cluster.members[0].wait_for_json(&subscriber.peer_event("left"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_that_cannot_be_written_is_a_failure() {
    let cluster = CommandCluster::of(1);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let mut subscriber = Process::spawn(cluster.command(0, "sub t").stdout(full)).ready();
    cluster.run("pub t hi").exits(0);
    subscriber.finish().fails(1, "cannot write to standard output");
}

#[test]
fn a_blocked_output_stops_neither_the_node_nor_the_exit() {
    let cluster = CommandCluster::of(1);
    let (mut blocked, _unread) = cluster.start_piped("sub t");
    cluster.feed("pub t", vec![b'x'; 1 << 20]).exits(0);

    // That message cannot fit the pipe, and yet the node goes on confirming.
    cluster.run("pub t more").exits(0);
    let notes = blocked.terminate().exits(0).notes();
    assert!(notes[1].starts_with("warning: stopped before standard output had"), "{notes:?}");
    cluster.members[0].wait_for_json(&blocked.peer_event("left"));
}
