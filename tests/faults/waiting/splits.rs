//! Members that stay up lose their paths to each other: between two sides, or between two of them.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    cluster::{LanCluster, RECOVERY},
    harness::{LinePublisher, Pace, catch_up, finish_lossless, root_of, wait_for_message_or_gap},
};

#[test]
fn both_sides_of_a_split_go_on_and_afterwards_get_what_the_other_published() {
    let cluster = LanCluster::new(6);
    let subscribers = [0, 3].map(|node| cluster.subscriber(node));
    let publishers = [cluster.publisher("west", 1), cluster.publisher("east", 4)];
    catch_up(&subscribers, &publishers);

    let machines = Vec::from_iter(&cluster.machines);
    cluster.lan.cut(&machines[..3], &machines[3..]);
    let (split, before) = (Instant::now(), publishers.each_ref().map(LinePublisher::lines));
    sleep(Duration::from_secs(30));
    for (side, node) in [(0, 2), (1, 5)] {
        let log = subscribers[side].catch_up(&publishers[side]);
        assert!(log.next(&publishers[1 - side].name) <= before[1 - side], "the split leaks");
        // Newcomers are served too.
        let (launcher, guest) = (cluster.launcher(node), cluster.guest(node));
        let mut newcomer = launcher.start(&format!("sub side{side} --count 1 {guest}"));
        launcher.run(&format!("pub side{side} hi {}", cluster.guest(node - 1))).exits(0);
        assert_eq!(newcomer.finish().exits(0).text(), "hi\n");
    }
    sleep(Duration::from_secs(60).saturating_sub(split.elapsed()));

    cluster.lan.heal();
    let healed = Instant::now();
    cluster.wait_for_one_ring(&[]);
    let merged = healed.elapsed();
    catch_up(&subscribers, &publishers);
    println!(
        "split for 60 s: one ring after {merged:.2?}, all came after {:.2?}",
        healed.elapsed()
    );
    assert!(merged <= RECOVERY);
    finish_lossless(subscribers, publishers);
}

#[test]
fn the_other_side_of_a_split_is_told_of_publishers_that_came_and_went() {
    let cluster = LanCluster::new(6);
    // A topic for each moment at which a publisher comes, and for each side that has the root.
    let mut topics = (0..).map(|number| format!("t{number}"));
    let mut rooted_on = |side| topics.find(|it| root_of(it, &cluster.nodes) / 3 == side).unwrap();
    let moments = [(); 4].map(|()| [0, 1].map(&mut rooted_on));
    let subscribe =
        |topic| cluster.launcher(4).start(&format!("sub {topic} --json {}", cluster.guest(4)));
    let subscribers = Vec::from_iter(moments.iter().flatten().map(subscribe));
    let publish = |moment: usize| {
        let line = |topic| format!("pub {topic} hi --json {}", cluster.guest(1));
        let publishers = moments[moment].each_ref().map(|it| cluster.launcher(1).spawn(&line(it)));
        publishers.map(|mut publisher| publisher.finish())
    };

    let machines = Vec::from_iter(&cluster.machines);
    cluster.lan.cut(&machines[..3], &machines[3..]);
    // The subscribers count as alive until they would be killed.
    for moment in [0, 1] {
        publish(moment).into_iter().for_each(|ended| drop(ended.exits(5)));
    }
    sleep(Duration::from_secs(20));
    publish(2);
    cluster.lan.heal();
    publish(3);

    subscribers.iter().for_each(|subscriber| wait_for_message_or_gap(subscriber, 1));
}

#[test]
fn two_members_that_lose_their_path_talk_through_a_third() {
    let cluster = LanCluster::new(3);
    through_the_first(&cluster, || {
        cluster.lan.cut(&[&cluster.machines[1]], &[&cluster.machines[2]])
    });
}

#[test]
fn two_members_that_never_had_a_path_talk_through_a_third() {
    let mut cluster = LanCluster::new(2);
    let machine = cluster.lan.machine();
    cluster.lan.cut(&[&cluster.machines[1]], &[&machine]);
    cluster
        .nodes
        .push(machine.launcher.start(&format!("node --json {}", cluster.member(&machine))));
    cluster.machines.push(machine);
    through_the_first(&cluster, || ());
}

/// Each node is the root of a topic, which is published where the path to it is worst.
fn through_the_first(cluster: &LanCluster, cut: impl FnOnce()) {
    let topics = [0, 1, 2].map(|node| cluster.topic_rooted_at(node));
    let subscribers = [0, 1, 2].map(|node| cluster.subscriber_to(&topics.join(" "), node));
    let publishers = [(0, 1), (1, 2), (2, 1)].map(|(root, node)| {
        let (launcher, guest) = (cluster.launcher(node), cluster.guest(node));
        LinePublisher::start(launcher, &guest, &topics[root], Pace::LIGHT)
    });
    catch_up(&subscribers, &publishers);

    cut();
    // Longer than it takes to kill a peer, and for an idle connection to end.
    sleep(Duration::from_secs(40));
    catch_up(&subscribers, &publishers);
    for (from, to) in [(1, 2), (2, 1)] {
        let line = format!("send {} hi {}", cluster.nodes[to].id(), cluster.guest(from));
        cluster.launcher(from).run(&line).exits(0);
    }
    assert!(cluster.lan.dropped() > 0);
    assert_eq!(cluster.peers("killed"), [""; 0]);
    finish_lossless(subscribers, publishers);
}
