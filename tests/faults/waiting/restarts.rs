//! Processes that come back with the key and the port that they had.

use std::time::Instant;

use super::cluster::Cluster;
use crate::harness::{Feed, Lan, Ledger, Machine, Pace, Process};

fn keeping_its_key(cluster: &Cluster, machine: &Machine) -> String {
    format!("{} --key-file {}", cluster.member(machine), machine.path("key"))
}

#[test]
fn a_publisher_that_restarts_unnoticed_leaves_a_gap_and_none_of_its_new_messages_is_dropped() {
    let cluster = Cluster::new(3);
    let ledgers = [0, 1].map(|node| cluster.subscriber(node));
    let machine = cluster.lan.machine();
    let flags = keeping_its_key(&cluster, &machine);
    let old = Feed::named("old", &machine.host, &flags, "t", Pace::LIGHT);
    ledgers.iter().for_each(|ledger| drop(ledger.wait_for("old", 40)));

    drop(old);
    let new = Feed::named("new", &machine.host, &flags, "t", Pace::LIGHT);
    // Its numbers pass those that the old run had reached.
    ledgers[0].wait_for("new", 80);
    let fed = [new.finish()];
    for book in ledgers.map(|ledger| ledger.close(&fed)) {
        let (old, new) = (&book.runs["old"], &book.runs["new"]);
        assert_eq!(book.gaps(), [(Some(&*old.publisher), None)]);
        assert!(new.publisher == old.publisher && new.after_gap, "{book:#?}");
        assert_eq!([old.first, old.missed, new.first, new.missed], [0; 4], "{book:#?}");
    }
}

#[test]
fn a_root_that_restarts_at_once_loses_nothing_and_never_says_that_nobody_subscribes() {
    let mut cluster = Cluster::new(3);
    let machine = cluster.lan.machine();
    let line = format!("node --json {}", keeping_its_key(&cluster, &machine));
    cluster.nodes.push(machine.host.start(&line));
    cluster.machines.push(machine);
    let (topic, id) = (cluster.topic_rooted_at(3), cluster.nodes[3].id());
    let ledgers = [0, 3]
        .map(|node| Ledger::start(cluster.host(0), &format!("{topic} {}", cluster.guest(node))));
    let feed = Feed::start(cluster.host(1), &cluster.guest(1), &topic, Pace::LIGHT);

    let mut downtimes = Vec::new();
    for round in 0..3 {
        ledgers.iter().for_each(|ledger| drop(ledger.wait_for(&topic, feed.lines() + 80)));
        let crashed = Instant::now();
        cluster.nodes.pop();
        cluster.nodes.push(cluster.host(3).spawn(&line));
        downtimes.push(crashed.elapsed());

        // Publishers that are new have only the new root's word to go by.
        let newcomers = [2, 3].map(|node| {
            let name = format!("once{round}{node}");
            let mut command =
                cluster.host(2).command(&format!("pub {topic} {}", cluster.guest(node)));
            (Process::spawn(command.arg(format!("{name} 0"))), name)
        });
        for (mut newcomer, name) in newcomers {
            let ended = newcomer.finish();
            assert!(ended.notes().iter().any(|note| note.contains("no_subscribers=0")), "{ended}");
            ledgers.iter().for_each(|ledger| drop(ledger.wait_for(&name, 1)));
        }
        cluster.nodes[3].wait_for_note("ready ");
        assert_eq!(cluster.nodes[3].id(), id);
    }
    println!("the root was started again after {downtimes:.0?}");
    let fed = [feed.finish()];
    ledgers.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}

#[test]
fn every_node_is_restarted_in_turn_and_those_that_stay_up_lose_nothing() {
    let lan = Lan::new();
    let (machines, outside) = ([(); 5].map(|()| lan.machine()), lan.machine());
    let guest = format!("--open --join {}", machines.each_ref().map(Machine::addr).join(","));
    let start = |machine: &Machine| {
        let (addr, key) = (machine.addr(), machine.path("key"));
        Ledger::start(&machine.host, &format!("t {guest} --listen {addr} --key-file {key}"))
    };
    let mut members = Vec::from_iter(machines.iter().map(start));
    let staying = [(); 2].map(|()| Ledger::start(&outside.host, &format!("t {guest}")));
    let publisher = format!("{guest} --key-file {}", outside.path("key"));

    let mut fed = Vec::new();
    for way in ["orderly", "crash"] {
        let feed = Feed::named(way, &outside.host, &publisher, "t", Pace::LIGHT);
        // Where each member's debt starts. The feed is younger than all of them.
        let mut owed = [0; 5];
        for (index, machine) in machines.iter().enumerate() {
            for (member, owed) in members.iter().zip(owed) {
                let book = member.catch_up(&feed);
                assert!(book.runs[way].first <= owed && book.gaps().is_empty(), "{book:#?}");
            }
            let member = members.remove(index);
            match way {
                "orderly" => drop(member.close(&[])),
                _ => drop(member),
            }
            members.insert(index, start(machine));
            owed[index] = feed.lines();
        }
        members.iter().for_each(|member| drop(member.catch_up(&feed)));
        fed.push(feed.finish());
    }
    for book in members.into_iter().map(|member| member.close(&fed[1..])) {
        assert_eq!(book.gaps(), []);
    }
    staying.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}
