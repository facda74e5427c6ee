//! `sub --queue`: each message is printed by one worker.

use std::io::{self, Read};

use crate::{cluster::Cluster, harness::Process, numbers};

fn sorted(text: &str) -> Vec<usize> {
    let mut numbers = Vec::from_iter(text.lines().map(|line| line.parse::<usize>().unwrap()));
    numbers.sort_unstable();
    numbers
}

#[test]
fn workers_share_the_messages_and_a_plain_subscriber_gets_them_all() {
    let cluster = Cluster::new();
    let mut workers = ["sub jobs --queue g"; 2].map(|line| cluster.start(line));
    let mut reader = cluster.start("sub jobs --count 100");
    cluster.feed("pub jobs --lines", numbers(0..100)).exits(0);

    let shares = workers.each_mut().map(|worker| worker.terminate().exits(0).text());
    assert!(shares.iter().all(|share| share.lines().count() >= 25), "{shares:?}");
    assert_eq!(sorted(&shares.concat()), Vec::from_iter(0..100));
    assert_eq!(reader.finish().exits(0).text(), numbers(0..100));
}

#[test]
fn a_worker_with_a_count_takes_no_more_than_it_prints() {
    let cluster = Cluster::new();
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
    let cluster = Cluster::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let mut blocked =
        Process::spawn(cluster.command(0, "sub jobs --queue g").stdout(writer)).ready();
    let job = "x".repeat(2 << 20);
    let mut publisher = cluster.spawn("pub jobs", &*job);
    reader.read_exact(&mut [0]).unwrap();

    let mut other = cluster.start("sub jobs --queue g --json --count 1");
    drop(reader);
    blocked.finish().exits(0);
    let printed = other.finish().exits(0).json();
    assert!(printed[0]["redelivered"] == true && printed[0]["text"] == job);
    publisher.finish().exits(0);
}
