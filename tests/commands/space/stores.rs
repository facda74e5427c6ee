//! What `serve` refuses, and how it comes and goes.

use std::fs;

use rustix::process::Signal;

use super::{FIRST_RELEASE, SERVE, Server, SpaceServer};
use crate::{silent_address, workdir::WorkDir};

#[test]
fn a_second_host_for_a_name_or_a_folder_is_refused() {
    let server = SpaceServer::new("s");
    server.ok("write s [1]");
    let second = format!("{SERVE} --join {} s --data", server.host.addr());
    server.dir.run(&format!("{second} other")).fails(3, &server.host.id());
    server.dir.run(&format!("{second} data")).fails(3, "another process is using it");
    assert_eq!(server.ok("read s []"), "[1]\n");
}

/// Damages a database of the folder `data` in several ways, and then puts it back. `newer` is what is said
/// of a header with a later format.
#[track_caller]
fn assert_damage_is_refused(dir: &WorkDir, name: &str, newer: &str) {
    let (file, (_socket, silent)) = (dir.path(name), silent_address());
    let whole = fs::read(&file).unwrap();
    let with = |range: std::ops::Range<usize>, byte| {
        let mut bytes = whole.clone();
        bytes[range].fill(byte);
        bytes
    };
    for (bytes, words) in [
        // The last byte of SQLite's `user_version`.
        (with(63..64, 99), newer),
        (with(whole.len() / 2..whole.len(), 0xa5), "damaged"),
        (whole[..whole.len() / 2].into(), "damaged"),
        (b"not a store".repeat(100), "damaged"),
        (Vec::new(), "damaged"),
    ] {
        fs::write(&file, &bytes).unwrap();
        dir.run(&format!("{SERVE} --data data --join {silent}")).fails(2, words);
        dir.run("space backup --data data copy").fails(2, words);
        assert!(fs::read(&file).unwrap() == bytes, "the file was changed: {words}");
    }
    fs::write(&file, whole).unwrap();
}

#[test]
fn a_damaged_or_newer_store_is_refused_untouched_and_before_joining() {
    let mut server = SpaceServer::with_jobs(2000);
    server.host.terminate().exits(0);
    // The file `replica` has the format too, so a header that differs from it is damage.
    assert_damage_is_refused(&server.dir, "data/store-1.db", "damaged");
    let mark = fs::read(server.dir.path("data/replica")).unwrap();
    fs::remove_file(server.dir.path("data/replica")).unwrap();
    assert_damage_is_refused(&server.dir, "data/store-1.db", "format 99");
    server.dir.write("data/replica", mark);
    assert_eq!(SpaceServer::at(server.dir, "").ok("count s []"), "2000\n");
}

#[test]
fn a_damaged_or_newer_folder_of_the_first_release_is_refused_untouched_and_before_joining() {
    let dir = WorkDir::new();
    dir.write("data/spaces.db", FIRST_RELEASE);
    assert_damage_is_refused(&dir, "data/spaces.db", "format 99");
    assert_eq!(SpaceServer::at(dir, "").ok("count jobs []"), "8\n");
}

#[test]
fn a_file_is_no_data_folder() {
    let dir = WorkDir::new();
    dir.write("data", "text");
    dir.run(&format!("{SERVE} s --data data")).fails(2, "cannot open the store in data");
}

#[test]
fn a_host_keeps_trying_to_join_and_leaves_in_order() {
    let ((socket, address), dir) = (silent_address(), WorkDir::new());
    let line = format!("{SERVE} s --data data --http 127.0.0.1:0 --timeout 200ms --join {address}");
    let host = crate::harness::Process::spawn(&mut dir.command(&line));
    host.wait_for_note("not joined yet");
    drop(socket);
    let member = dir.start(&format!("node --json --listen {address}"));
    let mut host = host.ready();
    std::net::TcpStream::connect(host.http()).unwrap();
    host.signal(Signal::INT);
    host.finish().exits(0);
    member.wait_for_json(&host.peer_event("left"));
}

#[test]
fn a_mistake_under_space_is_named_with_its_line() {
    let dir = WorkDir::new();
    for (text, words) in [
        ("[space]\nright = true", "c.toml:2: unknown key space.right; did you mean rights?"),
        ("rights = true", "c.toml:1: unknown key rights; it belongs under [space]"),
        ("space = 1", "space must be a table"),
        ("[space]\nrights = 'maybe'", "c.toml:2: rights: it must be true or false"),
        ("[space]\nlease = '1s'", "c.toml:2: lease: it must be from 2s to 1h"),
        ("[space]\nadmins = ['ann']", "c.toml:2: space.admins must be a table"),
        ("[space.admins]\nann = 'gone'", "c.toml:2: ann: cannot read the password file"),
        ("user = 'ann'", "c.toml:1: user: a user needs a password"),
    ] {
        dir.write("c.toml", text);
        dir.run(&format!("{SERVE} s --data data --config c.toml")).fails(2, words);
    }
    assert!(!dir.path("data").exists());
}
