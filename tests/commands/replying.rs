//! `reply -- COMMAND`: what the command is given, and what comes of each way that it can end.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use rustix::process::Signal;

use crate::{MAX_PAYLOAD, cluster::CommandCluster};

#[test]
fn the_payload_is_standard_input_and_no_shell_sees_it_or_the_arguments() {
    let cluster = CommandCluster::new();
    let _responder = cluster.start("reply t -- sed 's/^/$HOME; /'");
    let ended = cluster.run("request t '$(echo a) `echo b`; *'").exits(0);
    assert_eq!(ended.text(), "$HOME; $(echo a) `echo b`; *\n");
}

#[test]
fn the_largest_payload_blocks_nothing_whether_or_not_it_is_read() {
    let cluster = CommandCluster::new();
    let _copying = cluster.start("reply copy -- tee /dev/stderr");
    let _deaf = cluster.start("reply deaf -- head -c 1000000 /dev/zero");
    let payload = Vec::from_iter((0..MAX_PAYLOAD).map(|index| (index % 251) as u8));
    let copy = cluster.feed("request copy --timeout 50s", &*payload).exits(0).stdout;
    assert!(copy.strip_suffix(b"\n") == Some(&payload));
    assert_eq!(
        cluster.feed("request deaf --timeout 50s", payload).exits(0).stdout.len(),
        1_000_001
    );
}

#[test]
fn a_failure_reaches_the_requester_with_its_status_and_the_end_of_its_standard_error() {
    let cluster = CommandCluster::new();
    let responder = cluster.start("reply t -- sh -c 'echo half; seq 100000 >&2; exit 3'");
    for _ in 0..2 {
        let ended = cluster.run("request t").fails(6, "sh ended with exit status: 3: ");
        let notes = ended.notes();
        assert!(notes.len() == 1 && notes[0].ends_with(r"99999\n100000"), "{ended}");
        assert!(notes[0].len() < 2000 && ended.stdout.is_empty(), "{ended}");
    }
    responder.wait_for_note("failed topic=t: sh ended with exit status: 3");
}

#[test]
fn the_standard_error_of_a_success_stays_with_the_responder() {
    let cluster = CommandCluster::new();
    let responder = cluster.start("reply t -- sh -c 'echo careful >&2; echo done'");
    let ended = cluster.run("request t").exits(0);
    assert_eq!((ended.text(), ended.notes()), ("done\n\n".into(), vec![]));
    responder.wait_for_note("stderr topic=t: careful");
}

#[test]
fn a_command_is_killed_for_too_much_output_or_time() {
    let cluster = CommandCluster::new();
    let _endless = cluster.start("reply endless -- yes");
    let _slow = cluster.start("reply slow --kill-after 50ms -- sleep 60");
    cluster.run("request endless").fails(6, &format!("{MAX_PAYLOAD} bytes (max_payload)"));
    cluster.run("request slow").fails(6, "killed after 50ms");
}

#[test]
fn a_command_that_has_gone_since_the_start_is_the_responders_error() {
    let cluster = CommandCluster::new();
    let (script, line) = (cluster.dir.path("script"), "reply t -- ./script");
    cluster.dir.write("script", "#!/bin/sh\n");
    cluster.run(line).fails(2, "not executable");
    fs::set_permissions(&script, Permissions::from_mode(0o700)).unwrap();
    let _responder = cluster.start(line);
    fs::remove_file(&script).unwrap();
    cluster.run("request t").fails(6, "could not be run");
}

#[test]
fn commands_run_side_by_side_up_to_the_concurrency() {
    let cluster = CommandCluster::new();
    let gates = ["a", "b"].map(|name| cluster.dir.fifo(name));
    let _responder = cluster.start("reply t --concurrency 2 -- xargs cat");
    let ask = |gate: &PathBuf| cluster.spawn("request t --timeout 1m").feed(gate.to_str().unwrap());
    let mut requesters = gates.each_ref().map(ask);
    let held = gates.map(|gate| File::create(gate).unwrap());

    cluster.run("request t /dev/null --timeout 2s").fails(5, "no reply");
    for (mut gate, requester) in held.into_iter().zip(&mut requesters) {
        gate.write_all(b"open").unwrap();
        drop(gate);
        assert_eq!(requester.finish().exits(0).text(), "open\n");
    }
    cluster.run("request t /dev/null").exits(0);
}

#[test]
fn separate_askers_do_not_wait_behind_a_long_request_while_a_responder_is_idle() {
    let cluster = CommandCluster::new();
    let gate = cluster.dir.fifo("gate");
    let line = "reply t --queue g --concurrency 1 -- xargs cat";
    let _responders = [line; 3].map(|line| cluster.start(line));
    let mut long = cluster.spawn("request t gate --timeout 1m");
    let mut held = File::create(gate).unwrap();

    for mut instant in ["request t /dev/null"; 8].map(|line| cluster.spawn(line)) {
        instant.finish().exits(0);
    }
    held.write_all(b"at last").unwrap();
    drop(held);
    assert_eq!(long.finish().exits(0).text(), "at last\n");
}

#[test]
fn a_stop_lets_a_running_command_answer_within_the_timeout() {
    let cluster = CommandCluster::new();
    let gate = cluster.dir.fifo("gate");
    let mut responder = cluster.start("reply t --timeout 1m -- sh -c 'cat gate; sleep 3'");
    let mut requester = cluster.spawn("request t --timeout 1m").feed("");
    let mut gate = File::create(gate).unwrap();
    responder.signal(Signal::TERM);
    gate.write_all(b"just in time").unwrap();
    drop(gate);
    assert_eq!(requester.finish().exits(0).text(), "just in time\n");
    responder.finish().exits(0);
}

#[test]
fn a_stop_kills_a_command_that_goes_on_with_all_that_it_started() {
    let cluster = CommandCluster::new();
    let path = cluster.dir.fifo("alive");
    let script = "(echo up; sleep 30; echo survived) > alive & wait";
    let mut responder = cluster.start(&format!("reply t --timeout 3s -- sh -c '{script}'"));
    let mut requester = cluster.spawn("request t --timeout 1m").feed("");
    let mut alive = BufReader::new(File::open(path).unwrap());
    alive.skip_until(b'\n').unwrap();

    responder.terminate().exits(0);
    assert_eq!(io::read_to_string(alive).unwrap(), "");
    requester.finish().fails(5, "was lost");
}

#[test]
fn a_request_whose_command_is_killed_goes_to_another_of_the_group_or_is_lost() {
    let cluster = CommandCluster::new();
    let gates = ["a", "b"].map(|name| cluster.dir.fifo(name));
    let start =
        |(flags, gate)| cluster.start(&format!("reply t {flags} --timeout 3s -- cat {gate}"));
    let mut leaving = [("--queue g", "a"), ("", "b")].map(start);
    let mut requester = cluster.spawn("request t --all --timeout 1m").feed("");
    let _held = gates.map(|gate| File::create(gate).unwrap());

    let _successor = cluster.start("reply t inherited --queue g");
    leaving.iter_mut().for_each(|responder| responder.signal(Signal::TERM));
    let ended = requester.finish().fails(5, "1 replied, 0 failed, 1 lost");
    assert_eq!(ended.text(), "inherited\n");
    assert_eq!(ended.notes()[0], format!("lost responder={}", leaving[1].id()));
}
