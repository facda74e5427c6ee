//! A take that is interrupted loses nothing.

use std::io::{self, Read};

use rustix::process::Signal;

use super::{Served, jobs, sorted, until};
use crate::harness::Process;

#[test]
fn a_wait_ends_with_the_write() {
    let served = Served::new("s");
    let mut reader = served.spawn_known("read s [1] --wait 1h", "reader");
    let mut taker = served.spawn_known("take s [2] --wait 1h", "taker");
    served.feed("import s", "[1]\n[2]").exits(0);
    assert_eq!(reader.finish().exits(0).text(), "[1]\n");
    assert_eq!(taker.finish().exits(0).text(), "[2]\n");
    assert_eq!(served.ok("read s [] --all"), "[1]\n");
}

#[test]
fn a_killed_waiter_loses_no_tuple() {
    let served = Served::new("s");
    let mut waiter = served.spawn_known("take s [] --wait 1h", "waiter");
    waiter.signal(Signal::KILL);
    waiter.finish().dies_of_a_signal();
    served.ok("write s [1]");
    assert_eq!(served.ok("take s []"), "[1]\n");
}

#[test]
fn a_stopped_waiter_gives_up_its_place_in_line() {
    let served = Served::new("s");
    let mut waiter = served.spawn_known("take s [] --wait 1h", "waiter");
    waiter.signal(Signal::INT);
    assert_eq!(waiter.finish().exits(0).text(), "");
    served.ok("write s [1]");
    // This form does not wait for a tuple that is set aside.
    assert_eq!(served.ok("take s [] --wait 0s"), "[1]\n");
}

#[test]
fn a_waiter_stops_at_once_while_its_host_is_gone() {
    let mut served = Served::new("s");
    let mut waiter = served.spawn_known("take s [] --wait 1h --timeout 1h", "waiter");
    served.host.crash();
    waiter.terminate().exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn what_cannot_be_printed_is_put_back() {
    let served = Served::new("s");
    served.feed("import s", jobs(0..3)).exits(0);
    for flags in ["", "--all", "--wait 1s"] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let mut taker = Process::spawn(served.command(&format!("take s [] {flags}")).stdout(full));
        taker.finish().fails(1, "cannot write to standard output");
        assert_eq!(sorted(&served.ok("read s [] --all")), sorted(&jobs(0..3)));
    }
}

#[test]
fn a_signal_while_the_output_is_blocked_loses_nothing() {
    let served = Served::new("s");
    let padding = "x".repeat(2000);
    let all = String::from_iter((0..300).map(|number| format!("[{number},\"{padding}\"]\n")));
    served.feed("import s", &*all).exits(0);
    let (mut reader, writer) = io::pipe().unwrap();
    let mut taker = Process::spawn(served.command("take s [] --all").stdout(writer));
    until("the first batch", || served.ok("count s []") != "300\n");
    taker.terminate().exits(0);

    let mut found = served.ok("read s [] --all");
    reader.read_to_string(&mut found).unwrap();
    assert!(sorted(&found) == sorted(&all), "{} lines of 300", found.lines().count());
}

#[test]
fn a_take_that_its_host_does_not_answer_has_an_unknown_outcome() {
    let mut served = Served::new("s");
    let line = |number| format!("[{number},\"{}\"]\n", "x".repeat(20_000));
    served.feed("import s", String::from_iter((0..101).map(line))).exits(0);
    let (mut reader, writer) = io::pipe().unwrap();
    let mut taker = Process::spawn(served.command("take s [] --all --timeout 3s").stdout(writer));
    // The first batch does not fit the pipe, so the next call waits until the rest of it is read.
    reader.read_exact(&mut [0]).unwrap();
    served.host.signal(Signal::STOP);

    let mut printed = String::from("[");
    reader.read_to_string(&mut printed).unwrap();
    taker.finish().fails(5, "the outcome is unknown");
    assert!(printed == String::from_iter((0..100).map(line)), "{} lines", printed.lines().count());
}
