//! Machines that others cannot dial, or not at the address that they listen on.

use std::time::Duration;

use super::cluster::Cluster;
use crate::harness::{Feed, Lan, Ledger, Machine, Pace};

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
    let mut cluster = Cluster::new(3);
    let hidden = cluster.lan.machine();
    hide_behind_nat(&cluster.lan, &hidden);
    let inside = Ledger::start(&hidden.host, &format!("t {}", cluster.guest(2)));
    let ledgers = [inside, cluster.subscriber(0)];
    let outward = Feed::named("outward", &hidden.host, &cluster.guest(2), "t", Pace::LIGHT);
    let feeds = [outward, cluster.feed("inward", 1)];
    let send = format!("send {} hi {}", ledgers[0].subscriber.id(), cluster.guest(0));
    let all_works = |cluster: &Cluster| {
        for ledger in &ledgers {
            feeds.iter().for_each(|feed| drop(ledger.catch_up(feed)));
        }
        cluster.host(1).run(&send).exits(0);
    };
    all_works(&cluster);

    // Nobody can call on the guests of a member that is gone, so they must find another.
    cluster.nodes.truncate(2);
    all_works(&cluster);
    let fed = feeds.map(Feed::finish);
    ledgers.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}

#[test]
fn a_member_whose_advertised_address_cannot_be_reached_says_so_and_harms_nobody() {
    let cluster = Cluster::new(3);
    let (ledger, feed) = (cluster.subscriber(0), cluster.feed("t", 1));
    ledger.catch_up(&feed);

    let [mistaken, empty, hidden] = [(); 3].map(|()| cluster.lan.machine());
    hide_behind_nat(&cluster.lan, &hidden);
    // Nobody listens there; another member does; and it is the right one, but lets nobody in.
    for (machine, advertised) in
        [(&mistaken, empty.addr()), (&mistaken, cluster.nodes[2].addr()), (&hidden, hidden.addr())]
    {
        let line = format!("node {} --advertise {advertised}", cluster.member(machine));
        let ended = machine.host.run(&line).fails(3, &advertised);
        assert!(!ended.notes().iter().any(|note| note.starts_with("ready")), "{ended}");
    }

    // A key that had passed to one of those would have no root to say that nobody subscribes.
    for topic in 0..16 {
        cluster.host(2).run(&format!("pub unused{topic} hi {}", cluster.guest(2))).exits(4);
    }
    cluster.wait_for_one_ring(&[]);
    let fed = [feed.finish()];
    assert_eq!(fed[0].incomplete, 0);
    assert_eq!(ledger.close_whole(&fed).notices, []);
}

#[test]
fn a_member_behind_a_forwarded_port_is_reached_at_the_address_that_it_advertises() {
    let cluster = Cluster::new(2);
    let hidden = cluster.lan.machine();
    hide_behind_nat(&cluster.lan, &hidden);
    cluster.lan.router.nft(&format!(
        "add chain inet lan inward {{ type nat hook prerouting priority -100; }}
         add rule inet lan inward ip daddr {} udp dport 900 dnat ip to {}",
        Lan::GATEWAY,
        hidden.addr()
    ));
    let line = format!("node --json {} --advertise {}:900", cluster.member(&hidden), Lan::GATEWAY);
    let member = hidden.host.start(&line);

    // A later member knows of it only what the others say.
    let late = cluster.lan.machine();
    let _late = late.host.start(&format!("node {}", cluster.member(&late)));
    late.host.run(&format!("send {} hi --open --join {}", member.id(), late.addr())).exits(0);
    assert_eq!(cluster.lan.dropped(), 0, "somebody dialled the address that it listens on");
}

#[test]
fn a_closed_cluster_forms_and_admits_guests_over_long_paths_that_lose_a_fifth() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    let _delay = lan.delay(Duration::from_millis(150));
    lan.block("iifname != delay numgen random mod 100 < 20");
    let first = &machines[0];
    first.file("secret", &first.host.run("secret").exits(0).text());
    let config = "preset = 'wan'\nsecret_file = 'secret'\ntimeout = '55s'\n";
    let flags = format!("--config {} --join {}", first.file("wan.toml", config), first.addr());
    let member = |on: &Machine| on.host.start(&format!("node {flags} --listen {}", on.addr()));
    let _members = machines.each_ref().map(member);

    let mut subscriber = machines[1].host.start(&format!("sub t --count 1 {flags}"));
    machines[2].host.run(&format!("pub t hi {flags}")).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
    assert!(lan.dropped() > 0);
}
