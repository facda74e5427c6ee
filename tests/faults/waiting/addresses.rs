//! The two versions of IP, and names.

use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, Lan, LinePublisher, Machine, Notice, Pace, finish_lossless},
};

/// Members on the first two machines, and a flow from a guest on the third to both.
#[track_caller]
fn publish_across(machines: &[Machine; 3], listen: impl Fn(&Machine) -> String, join: &str) {
    let guest = format!("--open --join {join}");
    let subscribers = [&machines[0], &machines[1]].map(|machine| {
        CheckedSubscriber::start(
            &machine.launcher,
            &format!("t {guest} --listen {}", listen(machine)),
        )
    });
    let publisher = LinePublisher::start(&machines[2].launcher, &guest, "t", Pace::LIGHT);
    subscribers[0].wait_for("t", 10);
    assert_eq!(finish_lossless(subscribers, [publisher])[0].incomplete, 0);
}

fn on_ipv6(machine: &Machine) -> String {
    format!("[{}]:7430", machine.ipv6)
}

#[test]
fn a_cluster_works_on_machines_with_only_ipv4() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    for machine in &machines {
        machine.launcher.shell("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6");
    }
    publish_across(&machines, Machine::addr, &machines[0].addr());
    publish_across(&machines, |_| "0.0.0.0:7430".into(), &machines[0].addr());
}

#[test]
fn a_cluster_works_on_machines_with_only_ipv6() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    for machine in &machines {
        machine.launcher.shell("ip -4 address flush dev eth0; ip -4 address flush dev lo");
    }
    publish_across(&machines, on_ipv6, &on_ipv6(&machines[0]));
    publish_across(&machines, |_| "[::]:7430".into(), &on_ipv6(&machines[0]));
}

#[test]
fn a_name_for_both_versions_works_whichever_of_them_answers() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    for machine in &machines {
        machine.resolve("seed.test", &[&machines[0].ipv6, &machines[0].ip]);
    }
    publish_across(&machines, Machine::addr, "seed.test:7430");
    publish_across(&machines, on_ipv6, "seed.test:7430");
    publish_across(&machines, |_| "[::]:7430".into(), "seed.test:7430");
    for silent in ["ipv4", "ipv6"] {
        lan.block(&format!("meta nfproto {silent}"));
        publish_across(&machines, |_| "[::]:7430".into(), "seed.test:7430");
        lan.heal();
    }
}

#[test]
fn a_join_name_that_moves_is_resolved_again_by_a_node_that_is_still_joining() {
    let lan = Lan::new();
    let [old, new, joining] = [(); 3].map(|()| lan.machine());
    let seed = new.launcher.start(&format!("node --open --listen {}", new.addr()));
    joining.resolve("seed.test", &[&old.ip]);
    let line = format!("node --open --listen {} --join seed.test:7430", joining.addr());
    let node = joining.launcher.spawn(&line);
    node.wait_for_note("not joined yet");

    joining.resolve("seed.test", &[&new.ip]);
    let node = node.ready();
    new.launcher.run(&format!("send {} hi --open --join {}", node.id(), seed.addr())).exits(0);
}

#[test]
fn a_join_name_that_moves_is_resolved_again_by_nodes_that_lost_their_cluster() {
    let lan = Lan::new();
    let [old, new, member, guest] = [(); 4].map(|()| lan.machine());
    let seed = |on: &Machine| on.launcher.start(&format!("node --open --listen {}", on.addr()));
    // Neither can follow the other to the new address.
    lan.cut(&[&member], &[&guest]);
    let first = seed(&old);
    let clients = [(&member, format!("--listen {}", member.addr())), (&guest, String::new())];
    let subscribers = clients.map(|(machine, role)| {
        machine.resolve("seed.test", &[&old.ip]);
        CheckedSubscriber::start(
            &machine.launcher,
            &format!("t --open --join seed.test:7430 {role}"),
        )
    });
    drop(first);
    for subscriber in &subscribers {
        subscriber.wait_until("detached", |log| log.notices.contains(&Notice::Detached));
    }

    let _second = seed(&new);
    let publisher = LinePublisher::start(
        &new.launcher,
        &format!("--open --join {}", new.addr()),
        "t",
        Pace::LIGHT,
    );
    member.resolve("seed.test", &[&new.ip]);
    guest.resolve("seed.test", &[&new.ip]);
    // Their subscriptions were in force all along, so they must get the flow from its start.
    for subscriber in &subscribers {
        let log = subscriber.catch_up(&publisher);
        assert!(log.flows["t"].first == 0 && log.gaps().is_empty(), "{log:#?}");
    }
}

#[test]
fn a_member_on_every_address_announces_its_new_ip_address() {
    let cluster = LanCluster::new(2);
    let (machine, gateway) = (cluster.lan.machine(), Lan::GATEWAY);
    let launcher = machine.launcher.through(&["env", "RUST_LOG=rootcast=info"]);
    let member = launcher.start(&format!("node {} --listen 0.0.0.0:7430", cluster.guest(0)));

    let link = &machine.link;
    cluster
        .lan
        .router
        .launcher
        .shell(&format!("ip address add {gateway} peer 10.0.0.99 dev {link}"));
    machine.launcher.shell(&format!(
        "ip -4 address flush dev eth0
         ip address add 10.0.0.99 peer {gateway} dev eth0
         ip route add default via {gateway}"
    ));
    member.wait_until("the change", |now| now.to_string().contains("10.0.0.99:7430"));
    cluster.launcher(1).run(&format!("send {} hi {}", member.id(), cluster.guest(1))).exits(0);
    let members = cluster.launcher(1).run(&format!("members {}", cluster.guest(1))).exits(0).text();
    assert!(members.contains("10.0.0.99:7430") && !members.contains(&machine.addr()), "{members}");

    // A later member knows of it only what the others say.
    let late = cluster.lan.machine();
    cluster.lan.block(&format!("iifname {} ip daddr {}", late.link, machine.ip));
    let _late = late.launcher.start(&format!("node {}", cluster.member(&late)));
    late.launcher.run(&format!("send {} hi --open --join {}", member.id(), late.addr())).exits(0);
    assert_eq!(cluster.lan.dropped(), 0, "it dialled the old address");
}
