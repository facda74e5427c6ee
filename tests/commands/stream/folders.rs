//! The folders that `store serve` refuses, and backups.

use std::fs;

use super::{SERVE, Server, StoreServer};
use crate::{numbers, silent_address};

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
    dir.run(&format!("{SPACE} jobs --data data")).refused("`store serve`");
    assert!(!dir.path("data/spaces.db").exists());
    dir.start(&format!("{SPACE} jobs --data spaces")).terminate().exits(0);
    dir.run(&format!("{SERVE} main --data spaces")).refused("`space serve`");
    dir.write("file", "text");
    dir.run(&format!("{SERVE} main --data file")).refused("cannot open file");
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
