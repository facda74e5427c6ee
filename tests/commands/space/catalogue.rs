//! Creating and listing spaces, and their versions.

use serde_json::json;

use super::{Server, SpaceServer};
use crate::{
    harness::Process,
    workdir::{MEMBER, WorkDir},
};

#[test]
fn a_client_creates_a_space_at_a_host_that_has_none() {
    let server = SpaceServer::new("");
    let id = server.host.id();
    assert_eq!(server.ok("list --json"), "");
    server.ok(&format!("create new --host {id}"));
    server.run(&format!("create new --host {id}")).fails(6, "already");
    server.run(&format!("create other --host {} --timeout 1s", "0".repeat(32))).fails(3, "no host");
    let status = server.dir.run(&format!("store status --json --join {}", server.host.addr()));
    let store = status.exits(0).json()[0]["store"].as_str().unwrap().to_owned();
    let listed = json!({"name": "new", "host": id, "store": store});
    assert_eq!(server.run("list --json").json(), [listed]);
    assert_eq!(server.ok("list"), format!("NAME  {:32}  STORE\nnew   {id}  {store}\n", "HOST"));
}

#[test]
fn a_space_is_created_in_the_only_store_or_in_the_one_that_is_named() {
    let dir = WorkDir::new();
    let server = SpaceServer { host: dir.start(MEMBER), dir };
    let serve = |name: &str| {
        let flags = format!("--replicas 1 --listen 127.0.0.1:0 --join {}", server.host.addr());
        server.dir.start(&format!("store serve {name} --data {name} {flags}"))
    };
    server.run("create a --timeout 1s").fails(3, "no live store");
    let main = serve("main");
    server.ok("create a");
    server.run("create a").fails(6, "already");

    let other = serve("other");
    server.run("create b").fails(2, "several stores");
    server.run("create b --store third --timeout 1s").fails(3, "\"third\"");
    server.run(&format!("create b --store main --host {}", main.id())).exits(2);
    server.run("create a --store other").fails(6, "\"a\"");
    server.ok("create b --store other");
    assert_eq!(
        server.run("list --json").json(),
        [
            json!({"name": "a", "host": main.id(), "store": "main"}),
            json!({"name": "b", "host": other.id(), "store": "other"}),
        ]
    );
}

#[test]
fn a_version_starts_as_a_copy_and_goes_its_own_way() {
    let server = SpaceServer::new("s");
    server.dir.write("password", "sesame");
    let ann = "--user ann --password-file password";
    server.ok("write s [1]");
    assert_eq!(server.ok(&format!("create-version s --description trial {ann}")), "1.1\n");
    server.ok("write s [2]");
    assert_eq!(server.ok("read s [] --all"), "[1]\n[2]\n");
    assert_eq!(server.ok("create-version s 2.0 --version 1.0 --json"), "{\"version\":\"2.0\"}\n");
    assert_eq!([server.ok("count s []"), server.ok("count s [] --version 1.1")], ["1\n", "2\n"]);
    server.run("create-version s 2.0").fails(6, "already");
    server.run("count s [] --version 3.0").fails(4, "3.0");

    let all = server.run("versions s --json").exits(0).json();
    assert_eq!(Vec::from_iter(all.iter().map(|it| &it["current"])), [false, false, true]);
    let own = server.run(&format!("versions s --own --json {ann}")).exits(0).json();
    assert_eq!(own, all[1..2]);
    assert_eq!([&own[0]["author"], &own[0]["description"]], ["ann", "trial"]);
}

#[test]
fn a_running_command_follows_the_latest_version_unless_it_named_one() {
    let server = SpaceServer::with_admin();
    let mut following = server.spawn("watch s [] --count 1").ready();
    let mut pinned = server.spawn("watch s [] --count 1 --version 1.0").ready();
    let mut waiter = server.spawn_known("take s [] --wait 1h", "waiter");
    server.ok("create-version s");
    server.ok("write s [11]");
    server.ok("write s [10] --version 1.0");
    assert_eq!(following.finish().exits(0).json()[0]["after"], json!([11]));
    assert_eq!(pinned.finish().exits(0).json()[0]["after"], json!([10]));
    assert_eq!(waiter.finish().exits(0).text(), "[11]\n");
}

#[test]
fn a_description_cannot_drive_the_terminal() {
    let server = SpaceServer::new("s");
    Process::spawn(server.command("describe s").arg("a\u{1b}[2J\nb")).finish().exits(0);
    let table = server.ok("versions s");
    assert!(table.ends_with("a\\u{1b}[2J\\nb\n") && table.contains("1.0      *"), "{table}");
}

#[test]
fn a_host_says_what_it_has_created() {
    let server = SpaceServer::new("a");
    server.host.wait_for_note("created the space");
    let notes = server.host.transcript().notes();
    assert_eq!(notes[1..], ["created a new store in data", r#"created the space "a""#]);
    let server = server.restart("a b");
    server.host.wait_for_note("created the space");
    assert_eq!(server.host.transcript().notes()[1..], [r#"created the space "b""#]);
}
