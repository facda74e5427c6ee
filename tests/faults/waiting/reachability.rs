//! Machines that others cannot dial, or not at the address that they listen on.

use std::time::Duration;

use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, Lan, LinePublisher, Machine, Pace, catch_up, finish_lossless},
};

/// What the machine sends leaves from a port of the router's, and only answers come back.
fn hide_behind_nat(lan: &Lan, machine: &Machine) {
    lan.router.nft(&format!(
        "add chain inet lan outward {{ type nat hook postrouting priority 100; }}
         add rule inet lan outward iifname {} masquerade random",
        machine.link
    ));
    lan.block(&format!("oifname {} ct state new ct status & dnat == 0", machine.link));
}

#[test]
fn a_host_that_can_only_dial_out_publishes_subscribes_and_is_sent_to() {
    let mut cluster = LanCluster::new(3);
    let hidden = cluster.lan.machine();
    hide_behind_nat(&cluster.lan, &hidden);
    let inside = CheckedSubscriber::start(&hidden.launcher, &format!("t {}", cluster.guest(2)));
    let subscribers = [inside, cluster.subscriber(0)];
    let outward =
        LinePublisher::named("outward", &hidden.launcher, &cluster.guest(2), "t", Pace::LIGHT);
    let publishers = [outward, cluster.publisher("inward", 1)];
    let send = format!("send {} hi {}", subscribers[0].process.id(), cluster.guest(0));
    let all_works = |cluster: &LanCluster| {
        catch_up(&subscribers, &publishers);
        cluster.launcher(1).run(&send).exits(0);
    };
    all_works(&cluster);

    // Nobody can dial the guests of a crashed member, so they must find another host themselves.
    cluster.nodes.truncate(2);
    all_works(&cluster);
    finish_lossless(subscribers, publishers);
}

#[test]
fn a_member_whose_advertised_address_cannot_be_reached_says_so_and_harms_nobody() {
    let cluster = LanCluster::new(3);
    let (subscriber, publisher) = (cluster.subscriber(0), cluster.publisher("t", 1));
    subscriber.catch_up(&publisher);

    let [mistaken, empty, hidden] = [(); 3].map(|()| cluster.lan.machine());
    hide_behind_nat(&cluster.lan, &hidden);
    // Nobody listens there; another member does; and it is the right one, but lets nobody in.
    for (machine, advertised) in
        [(&mistaken, empty.addr()), (&mistaken, cluster.nodes[2].addr()), (&hidden, hidden.addr())]
    {
        let line = format!("node {} --advertise {advertised}", cluster.member(machine));
        let ended = machine.launcher.run(&line).fails(3, &advertised);
        assert!(!ended.notes().iter().any(|note| note.starts_with("ready")), "{ended}");
    }

    // A key that had passed to one of those would have no root to say that nobody subscribes.
    for topic in 0..16 {
        cluster.launcher(2).run(&format!("pub unused{topic} hi {}", cluster.guest(2))).exits(4);
    }
    cluster.wait_for_one_ring(&[]);
    let totals = [publisher.finish()];
    assert_eq!(totals[0].incomplete, 0);
    assert_eq!(subscriber.close_lossless(&totals).notices, []);
}

#[test]
fn a_member_behind_a_forwarded_port_is_reached_at_the_address_that_it_advertises() {
    let cluster = LanCluster::new(2);
    let hidden = cluster.lan.machine();
    hide_behind_nat(&cluster.lan, &hidden);
    cluster.lan.router.nft(&format!(
        "add chain inet lan inward {{ type nat hook prerouting priority -100; }}
         add rule inet lan inward ip daddr {} udp dport 900 dnat ip to {}",
        Lan::GATEWAY,
        hidden.addr()
    ));
    let line = format!("node --json {} --advertise {}:900", cluster.member(&hidden), Lan::GATEWAY);
    let member = hidden.launcher.start(&line);

    // A later member knows of it only what the others say.
    let late = cluster.lan.machine();
    let _late = late.launcher.start(&format!("node {}", cluster.member(&late)));
    late.launcher.run(&format!("send {} hi --open --join {}", member.id(), late.addr())).exits(0);
    assert_eq!(cluster.lan.dropped(), 0, "somebody dialled the address that it listens on");
}

#[test]
fn a_closed_cluster_forms_and_admits_guests_over_long_paths_that_lose_a_fifth() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    let _delay = lan.delay(Duration::from_millis(150));
    lan.block("iifname != delay numgen random mod 100 < 20");
    let first = &machines[0];
    first.file("secret", &first.launcher.run("secret").exits(0).text());
    let config = "preset = 'wan'\nsecret_file = 'secret'\ntimeout = '55s'\n";
    let flags = format!("--config {} --join {}", first.file("wan.toml", config), first.addr());
    let member = |on: &Machine| on.launcher.start(&format!("node {flags} --listen {}", on.addr()));
    let _members = machines.each_ref().map(member);

    let mut subscriber = machines[1].launcher.start(&format!("sub t --count 1 {flags}"));
    machines[2].launcher.run(&format!("pub t hi {flags}")).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
    assert!(lan.dropped() > 0);
}

#[test]
fn a_member_behind_a_firewall_that_lets_only_answers_in_is_warned() {
    let cluster = LanCluster::new(2);
    let hidden = cluster.lan.machine();
    cluster.lan.block(&format!("oifname {} ct state new", hidden.link));
    let member = hidden.launcher.start(&format!("node {}", cluster.member(&hidden)));
    member.wait_for_warning("run it as a guest, with no --listen, or give --advertise");
    assert!(!cluster.nodes[1].transcript().to_string().contains("cannot dial"));
}
