//! `sub --queue`: each message is printed by one worker.

use std::{
    fs::File,
    io::{self, Read, Write},
};

use crate::{cluster::CommandCluster, numbers, read_line, until_readable};

fn sorted(text: &str) -> Vec<usize> {
    let mut numbers = Vec::from_iter(text.lines().map(|line| line.parse::<usize>().unwrap()));
    numbers.sort_unstable();
    numbers
}

#[test]
fn workers_share_the_messages_and_a_plain_subscriber_gets_them_all() {
    let cluster = CommandCluster::new();
    let mut workers = ["sub jobs --queue g"; 2].map(|line| cluster.start(line));
    let mut reader = cluster.start("sub jobs --count 100");
    cluster.feed("pub jobs --lines", numbers(0..100)).exits(0);

    let shares = workers.each_mut().map(|worker| worker.terminate().exits(0).text());
    assert!(shares.iter().all(|share| share.lines().count() >= 25), "{shares:?}");
    assert_eq!(sorted(&shares.concat()), Vec::from_iter(0..100));
    assert_eq!(reader.finish().exits(0).text(), numbers(0..100));
}

#[test]
fn jobs_wait_for_the_next_worker_and_a_publisher_that_cannot_wait_names_the_group() {
    let cluster = CommandCluster::new();
    let mut reader = cluster.start("sub jobs --count 150");
    let mut workers = ["sub jobs --queue g"; 2].map(|line| cluster.start(line));
    workers.iter_mut().for_each(|worker| _ = worker.terminate().exits(0));

    // Its input stays open, so the note comes while it is still reading.
    let mut patient = cluster.spawn("pub jobs --lines --timeout 1m");
    let mut input = patient.stdin();
    input.write_all(numbers(0..150).as_bytes()).unwrap();
    let note = r#"waiting for a worker of the queue group "g""#;
    patient.wait_for_note(note);
    assert_eq!(reader.finish().exits(0).text(), numbers(0..150));

    let impatient = cluster.run("pub jobs late --timeout 3s").exits(5).notes();
    assert_eq!(impatient[0], note);
    let reason = r#"no worker of the queue group "g" confirmed"#;
    assert!(impatient.last().unwrap().ends_with(reason), "{impatient:?}");

    let mut next = cluster.start("sub jobs --queue g --count 150");
    assert_eq!(next.finish().exits(0).text(), numbers(0..150));
    drop(input);
    patient.finish().exits(0);
}

#[test]
fn separate_publishers_jobs_do_not_wait_behind_a_long_one_while_a_worker_is_idle() {
    let cluster = CommandCluster::new();
    let gate = cluster.dir.fifo("gate");
    let _workers = ["sub jobs --queue g -- xargs cat"; 3].map(|line| cluster.start(line));
    let mut long = cluster.spawn("pub jobs gate --timeout 1m");
    let held = File::create(gate).unwrap();

    for mut instant in ["pub jobs /dev/null"; 8].map(|line| cluster.spawn(line)) {
        instant.finish().exits(0);
    }
    drop(held);
    long.finish().exits(0);
}

#[test]
fn a_worker_with_a_count_takes_no_more_than_it_prints() {
    let cluster = CommandCluster::new();
    let mut brief = cluster.start("sub jobs --queue g --count 3");
    let mut steady = cluster.start("sub jobs --queue g --json");
    cluster.feed("pub jobs --lines", numbers(0..50)).exits(0);

    let mut printed = brief.finish().exits(0).text();
    assert_eq!(printed.lines().count(), 3);
    for message in steady.terminate().exits(0).json() {
        assert_eq!(message.get("redelivered"), None, "{message}");
        printed += &format!("{}\n", message["text"].as_str().unwrap());
    }
    assert_eq!(sorted(&printed), Vec::from_iter(0..50));
}

#[test]
fn a_message_that_was_not_written_whole_goes_to_another_worker() {
    let cluster = CommandCluster::new();
    let (mut blocked, mut reader) = cluster.start_piped("sub jobs --queue g");
    let job = "x".repeat(2 << 20);
    let mut publisher = cluster.spawn("pub jobs").feed(&*job);
    reader.read_exact(&mut [0]).unwrap();

    let mut other = cluster.start("sub jobs --queue g --json --count 1");
    drop(reader);
    blocked.finish().exits(0);
    let printed = other.finish().exits(0).json();
    assert!(printed[0]["redelivered"] == true && printed[0]["text"] == job);
    publisher.finish().exits(0);
}

#[test]
fn only_a_job_that_was_read_from_the_pipe_has_a_complete_receipt() {
    let cluster = CommandCluster::new();
    let (_worker, mut reader) = cluster.start_piped("sub jobs --queue g");
    let mut publisher = cluster.spawn("pub jobs --lines --json --timeout 3s").feed(numbers(0..100));
    assert_eq!([(); 3].map(|()| read_line(&mut reader)).concat(), numbers(0..3));
    let totals = publisher.finish().exits(5).json().remove(0);
    assert_eq!([&totals["complete"], &totals["incomplete"]], [3, 97]);
    assert_eq!(rustix::io::ioctl_fionread(&reader).unwrap(), 2, "one job is in the pipe");
}

#[cfg(target_os = "linux")]
#[test]
fn a_stopped_worker_takes_its_unread_job_out_of_the_pipe_and_gives_it_back() {
    let cluster = CommandCluster::new();
    let (mut worker, reader) = cluster.start_piped("sub jobs --queue g");
    let mut publisher = cluster.spawn("pub jobs --timeout 1m").feed("job");
    until_readable(&reader);

    let mut other = cluster.start("sub jobs --queue g --count 1");
    worker.terminate().exits(0);
    assert_eq!(io::read_to_string(reader).unwrap(), "");
    assert_eq!(other.finish().exits(0).text(), "job\n");
    publisher.finish().exits(0);
}
