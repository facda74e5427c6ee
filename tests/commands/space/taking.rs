//! A take that is interrupted loses nothing.

use std::io;

use rustix::process::Signal;

use super::{Server, SpaceServer, jobs, sorted};
use crate::{harness::Process, read_line, until, until_readable};

#[test]
fn a_wait_ends_with_the_write() {
    let server = SpaceServer::with_admin();
    let mut reader = server.spawn_known("read s [1] --wait 1h", "reader");
    let mut taker = server.spawn_known("take s [2] --wait 1h", "taker");
    server.feed("import s", "[1]\n[2]").exits(0);
    assert_eq!(reader.finish().exits(0).text(), "[1]\n");
    assert_eq!(taker.finish().exits(0).text(), "[2]\n");
    assert_eq!(server.ok("read s [] --all"), "[1]\n");
}

#[test]
fn a_killed_waiter_loses_no_tuple() {
    let server = SpaceServer::with_admin();
    let mut waiter = server.spawn_known("take s [] --wait 1h", "waiter");
    waiter.signal(Signal::KILL);
    waiter.finish().dies_by(Signal::KILL);
    server.ok("write s [1]");
    assert_eq!(server.ok("take s []"), "[1]\n");
}

#[test]
fn a_stopped_waiter_leaves_the_wait_queue() {
    let server = SpaceServer::with_admin();
    let mut waiter = server.spawn_known("take s [] --wait 1h", "waiter");
    waiter.signal(Signal::INT);
    assert_eq!(waiter.finish().dies_by(Signal::INT).text(), "");
    server.ok("write s [1]");
    // This form does not wait for a tuple that is reserved.
    assert_eq!(server.ok("take s [] --wait 0s"), "[1]\n");
}

#[test]
fn a_waiter_stops_at_once_while_its_host_is_gone() {
    let mut server = SpaceServer::with_admin();
    let mut waiter = server.spawn_known("take s [] --wait 1h --timeout 1h", "waiter");
    server.host.crash();
    waiter.terminate().dies_by(Signal::TERM);
}

#[cfg(target_os = "linux")]
#[test]
fn what_cannot_be_printed_stays_in_its_place() {
    let server = SpaceServer::with_jobs(3);
    // The last is open only for reading.
    for (flags, writes) in [("", true), ("--all", true), ("--wait 1s", true), ("--all", false)] {
        let full = std::fs::File::options().read(true).write(writes).open("/dev/full").unwrap();
        let mut taker = Process::spawn(server.command(&format!("take s [] {flags}")).stdout(full));
        taker.finish().fails(1, "cannot write to standard output");
        assert_eq!(server.ok("read s [] --all"), jobs(0..3));
    }
}

/// Enough for the batches of `take --all` to grow to their limit of 100, and for one more batch.
const JOBS: usize = 250;

/// A `take --all` of [`JOBS`] jobs, whose reader has read `count` and has the next one waiting.
fn taker_with_a_blocked_reader(server: &SpaceServer, count: usize) -> (Process, io::PipeReader) {
    server.feed("import s", jobs(0..JOBS)).exits(0);
    let (taker, mut reader) = Process::spawn_piped(server.command("take s [] --all --timeout 30s"));
    assert_eq!(String::from_iter((0..count).map(|_| read_line(&mut reader))), jobs(0..count));
    until_readable(&reader);
    (taker, reader)
}

#[test]
fn what_the_reader_has_not_read_when_it_ends_stays_in_its_place() {
    for count in [1, 170] {
        let server = SpaceServer::new("s");
        let (mut taker, reader) = taker_with_a_blocked_reader(&server, count);
        drop(reader);
        taker.finish().exits(0);
        assert_eq!(server.ok("take s [] --all"), jobs(count..JOBS));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_while_the_reader_is_blocked_neither_loses_nor_doubles_a_tuple() {
    for signal in [Signal::HUP, Signal::TERM] {
        let server = SpaceServer::new("s");
        let (mut taker, reader) = taker_with_a_blocked_reader(&server, 20);
        taker.signal(signal);
        taker.finish().dies_by(signal);
        assert_eq!(io::read_to_string(reader).unwrap(), "");
        assert_eq!(server.ok("take s [] --all"), jobs(20..JOBS));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_stop_leaves_no_part_of_a_tuple_that_is_longer_than_the_pipe() {
    let (server, tuple) = (SpaceServer::new("s"), format!("[\"{}\"]\n", "x".repeat(200_000)));
    server.feed("write s -", &*tuple).exits(0);
    let (mut taker, reader) = Process::spawn_piped(server.command("take s []"));
    until_readable(&reader);
    taker.terminate().dies_by(Signal::TERM);
    assert_eq!(io::read_to_string(reader).unwrap(), "");
    assert!(server.ok("take s []") == tuple);
}

#[cfg(target_os = "linux")]
#[test]
fn takers_that_share_a_pipe_remove_just_what_was_read() {
    let server = SpaceServer::with_jobs(200);
    let (mut reader, writer) = io::pipe().unwrap();
    let mut takers = [writer.try_clone().unwrap(), writer]
        .map(|writer| Process::spawn(server.command("take s [] --all").stdout(writer)));
    let read = String::from_iter((0..150).map(|_| read_line(&mut reader)));
    drop(reader);
    takers.iter_mut().for_each(|taker| drop(taker.finish()));
    assert_eq!(sorted(&(read + &server.ok("take s [] --all"))), sorted(&jobs(0..200)));
}

#[test]
fn a_killed_taker_loses_no_tuple_that_was_not_read() {
    let server = SpaceServer::with_short_lease();
    let (mut taker, _reader) = taker_with_a_blocked_reader(&server, 0);
    taker.signal(Signal::KILL);
    taker.finish().dies_by(Signal::KILL);
    assert_eq!(server.ok(r#"take s ["job",0] --wait 1m"#), jobs(0..1));
    assert_eq!(server.ok("take s [] --all"), jobs(1..JOBS));
}

#[test]
fn a_blocked_reader_keeps_only_one_tuple_from_other_takers() {
    let server = SpaceServer::new("s");
    let (_taker, _reader) = taker_with_a_blocked_reader(&server, 70);
    let mut taken = 0;
    until("all the others to be free", || {
        taken += server.run("take s [] --all").text().lines().count();
        taken == JOBS - 71
    });
}

#[test]
fn a_tuple_that_waits_in_the_pipe_is_taken_once_across_a_crash_of_the_host() {
    let server = SpaceServer::new("s");
    let (mut taker, reader) = taker_with_a_blocked_reader(&server, 0);
    let server = server.restart("");
    assert_eq!(server.ok("take s [] --all"), jobs(1..JOBS));
    assert_eq!(io::read_to_string(reader).unwrap(), jobs(0..1));
    taker.finish().exits(0);
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn a_take_that_its_host_does_not_answer_has_an_unknown_outcome() {
    let mut server = SpaceServer::new("s");
    server.ok("write s [1]");
    let (mut taker, reader) = Process::spawn_piped(server.command("take s [] --timeout 3s"));
    until_readable(&reader);
    server.host.signal(Signal::STOP);
    assert_eq!(io::read_to_string(reader).unwrap(), "[1]\n");
    taker.finish().fails(5, "the outcome is unknown");
}
