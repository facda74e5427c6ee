//! Processes that come back with the key and the port that they had.

use std::time::Instant;

use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, Lan, LinePublisher, Machine, Pace, Process, finish_lossless},
};

fn keeping_its_key(cluster: &LanCluster, machine: &Machine) -> String {
    format!("{} --key-file {}", cluster.member(machine), machine.path("key"))
}

#[test]
fn a_publisher_that_restarts_unnoticed_leaves_a_gap_and_none_of_its_new_messages_is_dropped() {
    let cluster = LanCluster::new(3);
    let subscribers = [0, 1].map(|node| cluster.subscriber(node));
    let machine = cluster.lan.machine();
    let flags = keeping_its_key(&cluster, &machine);
    let old = LinePublisher::named("old", &machine.launcher, &flags, "t", Pace::LIGHT);
    subscribers.iter().for_each(|subscriber| drop(subscriber.wait_for("old", 40)));

    drop(old);
    let new = LinePublisher::named("new", &machine.launcher, &flags, "t", Pace::LIGHT);
    // Its numbers pass those that the old incarnation had reached.
    subscribers[0].wait_for("new", 80);
    let totals = [new.finish()];
    for log in subscribers.map(|subscriber| subscriber.close(&totals)) {
        let (old, new) = (&log.flows["old"], &log.flows["new"]);
        assert_eq!(log.gaps(), [(Some(&*old.publisher), None)]);
        assert!(new.publisher == old.publisher && new.after_gap, "{log:#?}");
        assert_eq!([old.first, old.missed, new.first, new.missed], [0; 4], "{log:#?}");
    }
}

#[test]
fn a_root_that_restarts_at_once_loses_nothing_and_never_says_that_nobody_subscribes() {
    let mut cluster = LanCluster::new(3);
    let machine = cluster.lan.machine();
    let line = format!("node --json {}", keeping_its_key(&cluster, &machine));
    cluster.nodes.push(machine.launcher.start(&line));
    cluster.machines.push(machine);
    let (topic, id) = (cluster.topic_rooted_at(3), cluster.nodes[3].id());
    let subscribers = [0, 3].map(|node| {
        CheckedSubscriber::start(cluster.launcher(0), &format!("{topic} {}", cluster.guest(node)))
    });
    let publisher =
        LinePublisher::start(cluster.launcher(1), &cluster.guest(1), &topic, Pace::LIGHT);

    let mut downtimes = Vec::new();
    for round in 0..3 {
        subscribers
            .iter()
            .for_each(|subscriber| drop(subscriber.wait_for(&topic, publisher.lines() + 80)));
        let crashed = Instant::now();
        cluster.nodes.pop();
        cluster.nodes.push(cluster.launcher(3).spawn(&line));
        downtimes.push(crashed.elapsed());

        // New publishers know only the interest that the new root reports.
        let newcomers = [2, 3].map(|node| {
            let name = format!("once{round}{node}");
            let mut command =
                cluster.launcher(2).command(&format!("pub {topic} {}", cluster.guest(node)));
            (Process::spawn(command.arg(format!("{name} 0"))), name)
        });
        for (mut newcomer, name) in newcomers {
            let ended = newcomer.finish();
            assert!(ended.notes().iter().any(|note| note.contains("no_subscribers=0")), "{ended}");
            subscribers.iter().for_each(|subscriber| drop(subscriber.wait_for(&name, 1)));
        }
        cluster.nodes[3].wait_for_note("ready ");
        assert_eq!(cluster.nodes[3].id(), id);
    }
    println!("the root was started again after {downtimes:.0?}");
    finish_lossless(subscribers, [publisher]);
}

#[test]
fn every_node_is_restarted_in_turn_and_those_that_stay_up_lose_nothing() {
    let lan = Lan::new();
    let (machines, outside) = ([(); 5].map(|()| lan.machine()), lan.machine());
    let guest = format!("--open --join {}", machines.each_ref().map(Machine::addr).join(","));
    let start = |machine: &Machine| {
        let (addr, key) = (machine.addr(), machine.path("key"));
        CheckedSubscriber::start(
            &machine.launcher,
            &format!("t {guest} --listen {addr} --key-file {key}"),
        )
    };
    let mut members = Vec::from_iter(machines.iter().map(start));
    let staying =
        [(); 2].map(|()| CheckedSubscriber::start(&outside.launcher, &format!("t {guest}")));
    let publisher_flags = format!("{guest} --key-file {}", outside.path("key"));

    let mut totals = Vec::new();
    for way in ["orderly", "crash"] {
        let publisher =
            LinePublisher::named(way, &outside.launcher, &publisher_flags, "t", Pace::LIGHT);
        // The first line that each member must get. The publisher has started after all of them.
        let mut owed = [0; 5];
        for (index, machine) in machines.iter().enumerate() {
            for (member, owed) in members.iter().zip(owed) {
                let log = member.catch_up(&publisher);
                assert!(log.flows[way].first <= owed && log.gaps().is_empty(), "{log:#?}");
            }
            let member = members.remove(index);
            match way {
                "orderly" => drop(member.close(&[])),
                _ => drop(member),
            }
            members.insert(index, start(machine));
            owed[index] = publisher.lines();
        }
        members.iter().for_each(|member| drop(member.catch_up(&publisher)));
        totals.push(publisher.finish());
    }
    for log in members.into_iter().map(|member| member.close(&totals[1..])) {
        assert_eq!(log.gaps(), []);
    }
    staying.into_iter().for_each(|subscriber| drop(subscriber.close_lossless(&totals)));
}
