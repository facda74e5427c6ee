//! The two versions of IP, and names.

use crate::harness::{Feed, Lan, Ledger, Machine, Notice, Pace};

/// Members on the first two machines, and a stream from a guest on the third to both.
#[track_caller]
fn stream_across(machines: &[Machine; 3], listen: impl Fn(&Machine) -> String, join: &str) {
    let guest = format!("--open --join {join}");
    let ledgers = [&machines[0], &machines[1]].map(|machine| {
        Ledger::start(&machine.host, &format!("t {guest} --listen {}", listen(machine)))
    });
    let feed = Feed::start(&machines[2].host, &guest, "t", Pace::LIGHT);
    ledgers[0].wait_for("t", 10);
    let fed = [feed.finish()];
    assert_eq!(fed[0].incomplete, 0);
    ledgers.into_iter().for_each(|ledger| drop(ledger.close_whole(&fed)));
}

fn on_ipv6(machine: &Machine) -> String {
    format!("[{}]:7420", machine.ipv6)
}

#[test]
fn a_cluster_works_on_machines_with_only_ipv4() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    for machine in &machines {
        machine.host.shell("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6");
    }
    stream_across(&machines, Machine::addr, &machines[0].addr());
    stream_across(&machines, |_| "0.0.0.0:7420".into(), &machines[0].addr());
}

#[test]
fn a_cluster_works_on_machines_with_only_ipv6() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    for machine in &machines {
        machine.host.shell("ip -4 address flush dev eth0; ip -4 address flush dev lo");
    }
    stream_across(&machines, on_ipv6, &on_ipv6(&machines[0]));
    stream_across(&machines, |_| "[::]:7420".into(), &on_ipv6(&machines[0]));
}

#[test]
fn a_name_for_both_versions_works_whichever_of_them_answers() {
    let lan = Lan::new();
    let machines = [(); 3].map(|()| lan.machine());
    for machine in &machines {
        machine.resolve("seed.test", &[&machines[0].ipv6, &machines[0].ip]);
    }
    stream_across(&machines, Machine::addr, "seed.test:7420");
    stream_across(&machines, on_ipv6, "seed.test:7420");
    stream_across(&machines, |_| "[::]:7420".into(), "seed.test:7420");
    for silent in ["ipv4", "ipv6"] {
        lan.block(&format!("meta nfproto {silent}"));
        stream_across(&machines, |_| "[::]:7420".into(), "seed.test:7420");
        lan.heal();
    }
}

#[test]
fn a_join_name_that_moves_is_resolved_again_by_a_node_that_is_still_joining() {
    let lan = Lan::new();
    let [old, new, joining] = [(); 3].map(|()| lan.machine());
    let seed = new.host.start(&format!("node --open --listen {}", new.addr()));
    joining.resolve("seed.test", &[&old.ip]);
    let line = format!("node --open --listen {} --join seed.test:7420", joining.addr());
    let node = joining.host.spawn(&line);
    node.wait_for_note("not joined yet");

    joining.resolve("seed.test", &[&new.ip]);
    let node = node.ready();
    new.host.run(&format!("send {} hi --open --join {}", node.id(), seed.addr())).exits(0);
}

#[test]
fn a_join_name_that_moves_is_resolved_again_by_nodes_that_lost_their_cluster() {
    let lan = Lan::new();
    let [old, new, member, guest] = [(); 4].map(|()| lan.machine());
    let seed = |on: &Machine| on.host.start(&format!("node --open --listen {}", on.addr()));
    // Neither can follow the other to the new address.
    lan.cut(&[&member], &[&guest]);
    let first = seed(&old);
    let clients = [(&member, format!("--listen {}", member.addr())), (&guest, String::new())];
    let ledgers = clients.map(|(machine, role)| {
        machine.resolve("seed.test", &[&old.ip]);
        Ledger::start(&machine.host, &format!("t --open --join seed.test:7420 {role}"))
    });
    drop(first);
    for ledger in &ledgers {
        ledger.wait_until("detached", |book| book.notices.contains(&Notice::Detached));
    }

    let _second = seed(&new);
    let feed = Feed::start(&new.host, &format!("--open --join {}", new.addr()), "t", Pace::LIGHT);
    member.resolve("seed.test", &[&new.ip]);
    guest.resolve("seed.test", &[&new.ip]);
    // Their subscriptions were in force all along, so they are owed the feed from its start.
    for ledger in &ledgers {
        let book = ledger.catch_up(&feed);
        assert!(book.runs["t"].first == 0 && book.gaps().is_empty(), "{book:#?}");
    }
}
