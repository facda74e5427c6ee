//! `store serve`, `status`, `remove` and `recover`.

use rustix::process::Signal;
use serde_json::json;

use super::{SERVE, Server, StoreServer, fields};
use crate::{until, workdir::WorkDir};

#[test]
fn a_store_grows_from_one_replica_and_a_removed_one_exits() {
    let mut server = StoreServer::with_numbers(3);
    let (first, keys) = (server.member.id(), ["type", "store", "id", "role", "behind"]);
    assert_eq!(
        fields(&server.json("store status main"), &keys),
        json!([["replica", "main", first, "leader", 0]])
    );
    assert!(server.ok("store status").contains(&format!("main   {first}  leader")));
    server.run(&format!("store remove main {first}")).fails(6, "only voter");
    server.run(&format!("store remove main {}", "0".repeat(32))).fails(4, "no replica");

    let second = server.spawn(&format!("{SERVE} main --data 2 --replicas 3")).ready();
    let _third = server.spawn(&format!("{SERVE} main --data 3")).ready();
    until("three voters", || server.roles() == ["follower", "follower", "leader"]);
    let mut removed = std::mem::replace(&mut server.member, second);
    server.ok(&format!("store remove main {first}"));
    for ended in [removed.finish(), server.run(&format!("{SERVE} main --data data"))] {
        let ended = ended.exits(0);
        assert!(ended.notes().pop().unwrap().contains("was removed from the store"), "{ended}");
    }
    assert_eq!(server.roles(), ["follower", "leader"]);
    assert_eq!(server.ok("stream read s"), "1\n2\n3\n");
}

#[test]
fn an_empty_folder_waits_for_a_store_and_leaves_in_order() {
    let server = StoreServer::at(WorkDir::new(), "node --json --listen 127.0.0.1:0");
    let mut waiting = server.spawn(&format!("{SERVE} main --data data"));
    server.member.wait_for_lines(1);
    server.run("store status").fails(3, "no live store");
    server.run("store status main --timeout 1s").fails(3, "no live store");
    server.run("stream create s t --timeout 1s").fails(3, "no live store");
    server.run("stream list --timeout 1s").fails(3, "restart its replicas");
    assert!(!waiting.is_ready());
    waiting.signal(Signal::INT);
    waiting.finish().exits(0);
}

#[test]
fn one_survivor_is_recovered_as_the_whole_store() {
    let line = "cluster 3 --data data --listen 127.0.0.1:0";
    let server = StoreServer::at(WorkDir::new(), line);
    server.ok("stream create s t");
    server.ok("pub t before --stored");
    let has_all = |replica: &serde_json::Value| replica["behind"] == 0;
    until("all to have it", || server.json("store status").iter().all(has_all));
    server.dir.run("store recover --data data/replica-2").fails(3, "another process");
    let dir = server.stop();
    dir.run("store recover --data nothing").refused("no store");
    dir.run("store recover --data data/replica-2").exits(0);
    let server = StoreServer::at(dir, &format!("{SERVE} main --data data/replica-2"));
    assert_eq!(server.roles(), ["leader"]);
    server.ok("pub t after --stored");
    assert_eq!(server.ok("stream read s"), "before\nafter\n");
}

#[test]
fn a_replica_serves_http_and_reloads_its_config() {
    let dir = WorkDir::new();
    dir.write("node.toml", "http = '127.0.0.1:0'");
    let line = format!("{SERVE} main --data data --replicas 1 --config node.toml");
    let mut server = StoreServer::at(dir, &line);
    std::net::TcpStream::connect(server.member.http()).unwrap();
    server.member.signal(Signal::HUP);
    server.member.wait_for_note("reloaded");
    assert_eq!(server.roles(), ["leader"]);
}
