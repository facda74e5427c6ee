//! Paths that carry packets of 1,280 bytes and no more, which is the least that IPv6 allows.

use std::time::Duration;

use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, Lan, LinePublisher, Machine, Pace},
};

const LARGE: Pace = Pace { line_bytes: 50_000, interval: Duration::from_millis(200) };

/// Somewhere on the way, and with no error to the sender.
fn narrow_the_path(lan: &Lan) {
    lan.block("meta length > 1280");
}

/// As a tunnel does, so that the sender's own system refuses larger packets.
fn narrow_the_interface(machine: &Machine) {
    machine.launcher.shell("ip link set eth0 mtu 1280");
}

#[test]
fn large_messages_arrive_over_a_narrow_path() {
    let lan = Lan::new();
    let [middle, from, to] = [(); 3].map(|()| lan.machine());
    narrow_the_path(&lan);
    narrow_the_interface(&from);
    let payload = Vec::from_iter((0..1 << 20).map(|index| (index % 251) as u8));
    for addr in [middle.addr(), format!("[{}]:7421", middle.ipv6)] {
        let _member = middle.launcher.start(&format!("node --open --listen {addr}"));
        let mut subscriber = to.launcher.start(&format!("sub t --count 1 --open --join {addr}"));
        from.launcher.feed(&format!("pub t --open --join {addr}"), payload.clone()).exits(0);
        assert!(subscriber.finish().exits(0).stdout == [&payload[..], b"\n"].concat());
    }
    assert!(lan.dropped() > 0, "no larger packet was tried");
}

#[test]
fn a_flow_goes_on_when_its_path_narrows() {
    for mtu in [1500, 9000] {
        narrowed_while_publishing("path", mtu, |cluster| narrow_the_path(&cluster.lan));
    }
}

#[test]
fn a_flow_goes_on_when_its_interfaces_narrow() {
    for mtu in [1500, 9000] {
        narrowed_while_publishing("interfaces", mtu, |it| {
            it.machines.iter().for_each(narrow_the_interface)
        });
    }
}

fn narrowed_while_publishing(what: &str, mtu: u16, narrow: impl Fn(&LanCluster)) {
    let cluster = LanCluster::on(Lan::with_mtu(mtu), 3);
    let subscriber =
        CheckedSubscriber::start(cluster.launcher(0), &format!("t {}", cluster.guest(1)));
    let publisher = LinePublisher::start(cluster.launcher(1), &cluster.guest(2), "t", LARGE);
    cluster.lan.count(&format!("meta length > {}", mtu - 100));
    subscriber.wait_for("t", 10);
    assert!(cluster.lan.counted() > 20, "the connections do not use packets of {mtu} bytes");

    narrow(&cluster);
    subscriber.wait_for("t", publisher.lines() + 60);
    let totals = [publisher.finish()];
    let (dooms, incomplete) = (cluster.peers("doomed").len(), totals[0].incomplete);
    println!("the {what} narrowed from {mtu}: {dooms} dooms, {incomplete} receipts incomplete");
    assert_eq!((dooms, incomplete), (0, 0));
    subscriber.close_lossless(&totals);
}
