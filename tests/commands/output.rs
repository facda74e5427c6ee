//! A standard output that is closed, blocked or full.

use std::{io, process::Command};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    cluster::CommandCluster,
    harness::{Launcher, Process},
    numbers, silent_address, until_readable,
};

fn with_closed_output(mut command: Command) -> Process {
    let (_, writer) = io::pipe().unwrap();
    Process::spawn(command.stdout(writer))
}

#[test]
fn a_closed_output_ends_the_join_of_a_command_that_prints_data() {
    let (_socket, silent) = silent_address();
    for command in [
        "node --listen 127.0.0.1:0",
        "cluster 2 --listen 127.0.0.1:0",
        "sub t",
        "space read s []",
        "space watch s []",
        "space export s",
    ] {
        let line = format!("{command} --timeout 1h --join {silent}");
        with_closed_output(Launcher::default().command(&line)).finish().exits(0);
    }
    let take =
        Launcher::default().command(&format!("space take s [] --timeout 1h --join {silent}"));
    with_closed_output(take).finish().fails(1, "nothing was taken");
}

#[test]
fn a_closed_output_does_not_end_a_command_whose_job_is_elsewhere() {
    let (cluster, folder) = (CommandCluster::new(), tempfile::tempdir().unwrap());
    let feed = |line: &str, input: String| {
        let mut process = with_closed_output(cluster.command(0, line));
        process.feed(input.into());
        process.finish().exits(0);
    };
    let mut subscriber = cluster.start("sub t --count 2000");
    feed("pub t --lines", numbers(0..1000));
    feed("pub t --lines --json", numbers(1000..2000));
    assert_eq!(subscriber.finish().exits(0).text(), numbers(0..2000));

    let mut node = cluster.start("node --listen 127.0.0.1:0");
    feed(&format!("send {} --lines --json", node.id()), numbers(0..50));
    assert_eq!(node.terminate().text().matches("direct ").count(), 50);

    let serve = format!("space serve s --listen 127.0.0.1:0 --data {}", folder.path().display());
    let _staying = ["reply t pong", "sub jobs --queue g -- true", &serve]
        .map(|line| with_closed_output(cluster.command(0, line)).ready());
    feed("space write s --lines --json", "[1]\n".repeat(40_000));
    assert_eq!(cluster.run("space count s []").exits(0).text(), "40000\n");
    assert_eq!(cluster.run("request t ping").exits(0).text(), "pong\n");
    cluster.run("pub jobs one").exits(0);
}

#[test]
fn requests_that_a_closed_output_leaves_unasked_are_a_failure() {
    let cluster = CommandCluster::new();
    let _responder = cluster.start("reply t --echo");
    let mut requester = with_closed_output(cluster.command(0, "request t --lines"));
    requester.feed(numbers(0..1000).into());
    requester.finish().fails(1, "cannot write to standard output");
}

#[test]
fn a_stopped_subscriber_waits_for_a_reader_that_is_still_reading() {
    let cluster = CommandCluster::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let mut subscriber =
        Process::spawn(cluster.command(0, "sub t --timeout 1m").stdout(writer)).ready();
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
    let (cluster, folder) = (CommandCluster::new(), tempfile::tempdir().unwrap());
    let config = folder.path().join("small.toml");
    let settings = "stall_timeout = '1h'\nretention_bytes = '1MiB'\nmax_payload = '1MiB'";
    std::fs::write(&config, format!("[node]\n{settings}")).unwrap();
    let config = format!("--config {}", config.display());
    let (_unread, writer) = io::pipe().unwrap();
    let blocked = format!("sub t --never-slow {config}");
    let _blocked = Process::spawn(cluster.command(0, &blocked).stdout(writer)).ready();
    let mut healthy = cluster.start("sub t --count 20000");
    let lines = format!("{}\n", "x".repeat(1000)).repeat(20_000);
    let _publisher = cluster.spawn(&format!("pub t --lines {config}"), lines);
    healthy.finish().exits(0);
}

#[test]
fn a_closed_output_means_an_orderly_leave_even_on_a_quiet_topic() {
    let launcher = Launcher::default();
    let members = launcher.members(1);
    let (reader, writer) = io::pipe().unwrap();
    let line = format!("sub t --join {}", members[0].addr());
    let mut subscriber = Process::spawn(launcher.command(&line).stdout(writer)).ready();
    drop(reader);
    assert_eq!(subscriber.finish().exits(0).notes().len(), 1);
    members[0].wait_for_json(&json!({"type": "left", "peer": subscriber.id()}));
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_that_cannot_be_written_is_a_failure() {
    let launcher = Launcher::default();
    let members = launcher.members(1);
    let join = format!("--join {}", members[0].addr());
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let mut subscriber =
        Process::spawn(launcher.command(&format!("sub t {join}")).stdout(full)).ready();
    launcher.run(&format!("pub t hi {join}")).exits(0);
    subscriber.finish().fails(1, "cannot write to standard output");
}

#[test]
fn a_blocked_output_stops_neither_the_node_nor_the_exit() {
    let launcher = Launcher::default();
    let members = launcher.members(1);
    let join = format!("--join {}", members[0].addr());
    let (_unread, writer) = io::pipe().unwrap();
    let mut blocked =
        Process::spawn(launcher.command(&format!("sub t {join}")).stdout(writer)).ready();
    launcher.feed(&format!("pub t {join}"), vec![b'x'; 1 << 20]).exits(0);

    // That message cannot fit the pipe, and yet the node goes on confirming.
    launcher.run(&format!("pub t more {join}")).exits(0);
    let notes = blocked.terminate().exits(0).notes();
    assert!(notes[1].starts_with("warning: stopped before standard output had"), "{notes:?}");
    members[0].wait_for_json(&json!({"type": "left", "peer": blocked.id()}));
}
