//! The folders that `store serve` takes and refuses, and backups.

use std::fs;

use serde_json::json;

use super::{SERVE, Server, StoreServer};
use crate::{numbers, silent_address, space::FIRST_RELEASE, workdir::WorkDir};

const SPACE: &str = "space serve --listen 127.0.0.1:0";

#[test]
fn either_backup_command_copies_either_kind_of_folder() {
    let server = StoreServer::with_numbers(3);
    let _host = server.spawn(&format!("{SPACE} jobs --data spaces")).ready();
    server.ok("space write jobs [1]");
    for line in
        ["store backup --data data a", "space backup --data data b", "store backup --data spaces c"]
    {
        server.dir.run(line).exits(0);
    }
    for line in ["--data data a", "--data data c", "--data spaces a"] {
        server.dir.run(&format!("store backup {line}")).refused("has a store already");
    }
    server.ok("pub t/a 4 --stored");
    let mut dir = server.stop();
    for folder in ["a", "b"] {
        let restored = StoreServer::at(dir, &format!("{SERVE} main --data {folder}"));
        assert_eq!(restored.ok("stream read s"), numbers(1..4));
        dir = restored.stop();
    }
    let restored = StoreServer::at(dir, &format!("{SPACE} --data c"));
    assert_eq!(restored.ok("space read jobs []"), "[1]\n");
}

#[test]
fn a_folder_that_is_in_use_or_holds_something_else_is_refused() {
    let server = StoreServer::new();
    server.run(&format!("{SERVE} main --data data")).fails(3, "another process is using it");
    let dir = server.stop();
    dir.run(&format!("{SERVE} other --data data")).refused("it holds the store \"main\"");
    dir.write("file", "text");
    dir.run(&format!("{SERVE} main --data file")).refused("cannot open file");

    dir.write("data/spaces.db", FIRST_RELEASE);
    let before = dir.shell("cksum data/*").exits(0).text();
    for serve in [SPACE, &format!("{SERVE} main")] {
        dir.run(&format!("{serve} --data data")).refused("both a store and a spaces.db");
    }
    assert_eq!(dir.shell("cksum data/*").exits(0).text(), before);
}

#[test]
fn space_serve_refuses_one_of_several_replicas() {
    let line = "cluster 3 --listen 127.0.0.1:0 --data data";
    let dir = StoreServer::at(WorkDir::new(), line).stop();
    dir.run(&format!("{SPACE} jobs --data data/replica-1")).refused("`rootcast store serve main`");
}

#[test]
fn either_command_serves_the_streams_and_spaces_of_a_sole_replica() {
    let mut server = StoreServer::at(WorkDir::new(), &format!("{SPACE} jobs --data data"));
    server.ok("stream create s t/*");
    let id = server.member.id();
    for (count, serve) in [(1, &*format!("{SERVE} main")), (2, SPACE)] {
        server.ok(&format!("pub t/a {count} --stored"));
        server.ok("space write jobs [1]");
        server = StoreServer::at(server.stop(), &format!("{serve} --data data"));
        assert_eq!(server.ok("stream read s"), numbers(1..count + 1));
        assert_eq!(server.ok("space count jobs []"), format!("{count}\n"));
        assert_eq!(
            server.json("space list"),
            [json!({"name": "jobs", "host": id, "store": "main"})]
        );
    }
    server.stop().run(&format!("{SERVE} other --data data")).refused("it holds the store \"main\"");
}

#[test]
fn store_serve_migrates_a_folder_of_the_first_release_and_either_command_backs_it_up() {
    let mut dir = WorkDir::new();
    dir.write("data/spaces.db", FIRST_RELEASE);
    dir.run("store backup --data data a").exits(0);
    dir.run("space backup --data data b").exits(0);
    dir.run("store backup --data a data").refused("has a store already");
    assert!(fs::read(dir.path("data/spaces.db")).unwrap() == FIRST_RELEASE, "a backup changed it");
    for folder in ["data", "a", "b"] {
        let server = StoreServer::at(dir, &format!("{SERVE} main --data {folder}"));
        assert_eq!(server.ok("space count jobs []"), "8\n");
        assert_eq!(server.ok("space read jobs [] --first --version 1.0"), "[true,false]\n");
        dir = server.stop();
        assert!(!dir.path(folder).join("spaces.db").exists());
    }
}

#[test]
fn store_serve_keeps_the_rights_that_space_serve_has_switched_on() {
    let dir = WorkDir::new();
    dir.write("c.toml", "space.rights = true");
    let dir = StoreServer::at(dir, &format!("{SPACE} jobs --data data --config c.toml")).stop();
    let server = StoreServer::at(dir, &format!("{SERVE} main --data data"));
    server.run("space count jobs []").fails(6, "needs a user");
}

#[test]
fn a_sole_replica_with_damaged_files_is_refused_untouched_and_before_joining() {
    let (dir, (_socket, silent)) = (StoreServer::with_numbers(5000).stop(), silent_address());
    let checksums = || dir.shell("cksum data/*").exits(0).text();
    for (name, words) in [("data/store-1.db", "restore a backup"), ("data/key", "key file")] {
        let whole = fs::read(dir.path(name)).unwrap();
        let mut damaged = whole.clone();
        damaged[whole.len() / 4..].fill(0xa5);
        dir.write(name, damaged);
        let before = checksums();
        dir.run(&format!("{SERVE} main --data data --join {silent}")).refused(words);
        assert_eq!(checksums(), before);
        dir.write(name, whole);
    }
    let server = StoreServer::at(dir, &format!("{SERVE} main --data data"));
    assert!(server.ok("stream read s") == numbers(1..5001), "other lines were read");
}

#[test]
fn damage_that_a_sole_replica_finds_while_it_runs_ends_it() {
    let server = StoreServer::with_numbers(0);
    // Files of this size are checked only after the start.
    let line = format!("{}\n", "x".repeat(1 << 20));
    server.feed("pub t/a --lines --stored", line.repeat(36)).exits(0);
    let dir = server.stop();
    let mut bytes = fs::read(dir.path("data/store-1.db")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..][..1 << 20].iter_mut().filter(|it| **it == b'x').for_each(|it| *it = b'y');
    dir.write("data/store-1.db", bytes);
    dir.run(&format!("{SERVE} main --data data")).fails(2, "restore a backup");
    dir.run(&format!("{SERVE} main --data data")).fails(2, "restore a backup");
    assert_eq!(dir.shell("ls data | grep -e '[.]db$' -e aside").text(), "store-1.db\n");
}
