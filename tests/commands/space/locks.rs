//! `space lock`: a command runs only while its lock is held.

use rustix::process::Signal;

use super::{Server, SpaceServer};
use crate::{harness::Process, silent_address, workdir::WorkDir};

const PRINT_NUMBER: &str = "echo $ROOTCAST_FENCING_NUMBER";

/// Returns once its command runs. That ends with its standard input, unless `setup` has ended it.
#[track_caller]
fn holder(server: &SpaceServer, flags: &str, setup: &str) -> Process {
    let script = format!("{setup}\n{PRINT_NUMBER}; read line || true");
    let holder = server.worker(&format!("lock s key {flags}"), &script);
    holder.wait_for_lines(1);
    holder
}

#[track_caller]
fn fencing_number(process: &Process) -> u64 {
    process.transcript().text().lines().next().unwrap().parse().unwrap()
}

#[test]
fn commands_run_one_at_a_time_with_rising_fencing_numbers() {
    let server = SpaceServer::new("s");
    let script = format!("mkdir inside && {PRINT_NUMBER} >> numbers && sleep 0.1 && rmdir inside");
    for mut command in [(); 5].map(|()| server.worker("lock s key --lease 1h", &script)) {
        command.finish().exits(0);
    }
    let numbers = server.dir.read("numbers");
    let numbers = Vec::from_iter(numbers.lines().map(|line| line.parse::<u64>().unwrap()));
    assert!(numbers.len() == 5 && numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    assert_eq!(server.ok("count s []"), "0\n");
}

#[test]
fn the_command_has_the_standard_streams_and_its_failure_releases_the_lock() {
    let server = SpaceServer::new("s");
    let mut failing = server.worker("lock s key --lease 1h", "cat; exit 3").feed("input");
    assert_eq!(failing.finish().fails(6, "exit status: 3").text(), "input");
    server.worker("lock s key --wait 0s", "true").finish().exits(0);
}

#[test]
fn a_lock_is_renewed_and_a_wait_for_it_can_be_bounded() {
    let server = SpaceServer::new("s");
    let mut holder = holder(&server, "--lease 3s", "");
    for wait in ["0s", "4s"] {
        let mut other = server.worker(&format!("lock s key --wait {wait}"), "echo ran");
        assert_eq!(other.finish().fails(5, "another held the lock \"key\"").text(), "");
    }
    server.worker("lock s other --wait 0s", "true").finish().exits(0);
    let mut next = server.worker("lock s key --wait 1h", "true");
    drop(holder.stdin());
    holder.finish().exits(0);
    next.finish().exits(0);
}

#[test]
fn a_signal_ends_the_command_and_releases_the_lock() {
    let server = SpaceServer::new("s");
    // The second command has to be killed.
    for (trap, last_words) in [("echo ended; exit", "ended\n"), ("", "")] {
        let mut holder = holder(&server, "--lease 1h --timeout 2s", &format!("trap '{trap}' TERM"));
        let text = holder.terminate().dies_by(Signal::TERM).text();
        assert_eq!(text.split_once('\n').unwrap().1, last_words);
        server.worker("lock s key --wait 0s", "true").finish().exits(0);
    }
}

#[test]
fn a_holder_that_was_stopped_for_its_lease_is_replaced_and_ends_its_command() {
    let server = SpaceServer::new("s");
    let mut first = holder(&server, "--lease 3s", "trap '' TERM");
    first.signal(Signal::STOP);
    let second = holder(&server, "--lease 1h", "");
    assert!(fencing_number(&second) > fencing_number(&first));
    first.signal(Signal::CONT);
    first.finish().fails(5, "lost the lock \"key\"");
    server.worker("lock s key --wait 0s", "true").finish().fails(5, "another held");
}

#[test]
fn a_holder_ends_its_command_when_the_host_is_gone() {
    let mut server = SpaceServer::new("s");
    let mut holder = holder(&server, "--lease 3s", "");
    server.host.crash();
    holder.finish().fails(5, "lost the lock \"key\"");
}

#[test]
fn a_lock_outlasts_a_crash_of_the_host() {
    let server = SpaceServer::new("s");
    let mut holder = holder(&server, "--lease 1m --timeout 50s", "");
    let server = server.restart("");
    server.worker("lock s key --wait 0s", "true").finish().fails(5, "another held");
    drop(holder.stdin());
    holder.finish().exits(0);
    server.worker("lock s key --wait 0s", "true").finish().exits(0);
}

#[test]
fn a_mistake_is_refused_before_joining() {
    let (dir, (_socket, silent)) = (WorkDir::new(), silent_address());
    for (rest, words) in [
        ("-- no-such-program", "cannot run"),
        ("--lease 500ms -- true", "from 1s to 1h"),
        ("--lease 2h -- true", "from 1s to 1h"),
        ("", "required"),
    ] {
        let ended = dir.run(&format!("space lock s key --join {silent} {rest}")).exits(2);
        assert!(ended.notes()[0].contains(words), "{ended}");
    }
}
