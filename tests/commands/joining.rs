//! How commands find a cluster, and what they say once they have.

use std::net::SocketAddr;

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Launcher, Process},
    silent_address,
};

#[test]
fn the_ready_line_has_the_id_and_the_address_and_nothing_else_is_said() {
    let launcher = Launcher::default();
    let mut member = launcher.start("node --listen 127.0.0.1:0");
    let mut guest = launcher.start(&format!("sub t --join {}", member.addr()));

    let (id, addr) = (member.id(), member.addr().parse::<SocketAddr>().unwrap());
    assert!(id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit()), "{id}");
    assert!(addr.ip().is_loopback() && addr.port() != 0, "{addr}");
    assert_eq!(guest.terminate().exits(0).notes(), [format!("ready id={} addr=none", guest.id())]);
    assert_eq!(member.terminate().exits(0).notes(), [format!("ready id={id} addr={addr}")]);
}

#[test]
fn logs_come_when_rust_log_asks() {
    let launcher = Launcher::default();
    let members = launcher.members(1);
    let mut command = launcher.command(&format!("pub t hi --json --join {}", members[0].addr()));
    let ended = Process::spawn(command.env("RUST_LOG", "rootcast=debug")).finish().exits(4);
    assert!(ended.notes().iter().any(|note| note.contains("DEBUG")), "{ended}");
    assert_eq!(ended.json().len(), 1);
}

#[test]
fn a_dead_join_address_is_named_with_code_3() {
    let (_socket, silent) = silent_address();
    let send = format!("send {} hi", "0".repeat(32));
    for command in ["sub t", "pub t hi", &send, "sub t --listen 127.0.0.1:0"] {
        Launcher::default()
            .run(&format!("{command} --timeout 300ms --join {silent}"))
            .fails(3, &silent);
    }
}

#[test]
fn any_one_join_address_that_answers_is_enough() {
    let launcher = Launcher::default();
    let (_socket, silent) = silent_address();
    let members = launcher.members(1);
    let live = members[0].addr();
    let mut subscriber = launcher.start(&format!("sub t --count 1 --join {silent},{live}"));
    launcher.run(&format!("pub t hi --join {silent} --join {live}")).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
}

#[test]
fn a_node_outlasts_the_timeout_says_so_and_joins_when_it_can() {
    let launcher = Launcher::default();
    let mut seed = launcher.members(1).remove(0);
    seed.signal(Signal::STOP);
    let late = launcher
        .spawn(&format!("node --listen 127.0.0.1:0 --timeout 200ms --join {}", seed.addr()));
    late.wait_for_note(&format!("not joined yet through {}; trying for ever", seed.addr()));
    seed.signal(Signal::CONT);
    let late = late.ready();
    seed.wait_for_json(&late.peer_event("joined"));
}

#[test]
fn a_node_that_keeps_trying_says_what_is_in_its_way() {
    let node = Launcher::default().spawn("node --listen 127.0.0.1:0 --join [::1]:1");
    node.wait_for_warning("still trying, but could not join within 4s: [::1]:1 (");
}

#[test]
fn the_members_of_a_cluster_are_one_ring() {
    let launcher = Launcher::default();
    let mut cluster = launcher.start("cluster 4 --name m --json --listen 127.0.0.1:0");
    cluster.wait_for_lines(4);
    let members = cluster.transcript().json();
    assert_eq!(
        members[0],
        json!({"type": "member", "id": cluster.id(), "name": "m", "addr": cluster.addr()})
    );
    let field = |index: usize, key: &str| members[index][key].as_str().unwrap().to_owned();

    let mut subscriber = launcher.start(&format!("sub t --count 1 --join {}", field(3, "addr")));
    launcher.run(&format!("pub t hi --join {}", field(1, "addr"))).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");

    launcher.run(&format!("send {} hello --join {}", field(2, "id"), cluster.addr())).exits(0);
    assert_eq!(cluster.terminate().exits(0).json()[4]["text"], "hello");
}
