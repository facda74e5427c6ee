//! `--key-file`: an id that lasts, and what is said of a file that is damaged or in use.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::workdir::{MEMBER, WorkDir, joining_commands};

#[test]
fn a_key_file_is_made_for_its_owner_alone_and_keeps_the_id_for_members_and_guests() {
    let dir = WorkDir::new();
    let mut first = dir.start(&format!("{MEMBER} --key-file key"));
    first.terminate().exits(0);
    assert_eq!(fs::metadata(dir.path("key")).unwrap().permissions().mode() & 0o777, 0o600);

    let seed = dir.start(MEMBER);
    assert_ne!(seed.id(), first.id());
    let flags = format!("--key-file key --join {}", seed.addr());
    for command in [MEMBER, "sub t", "cluster 2 --listen 127.0.0.1:0"] {
        let mut again = dir.start(&format!("{command} {flags}"));
        assert_eq!(again.id(), first.id());
        again.terminate().exits(0);
    }
    dir.run(&format!("bench --duration 100ms --rate 100 {flags}")).exits(0);
    dir.run(&format!("send {} hi {flags}", seed.id())).exits(0);
    seed.wait_until("the message", |now| now.text().contains(&format!("direct {} hi", first.id())));
}

#[test]
fn a_damaged_key_file_ends_every_command_with_code_2_and_is_left_as_it_is() {
    let dir = WorkDir::new();
    dir.start(&format!("{MEMBER} --key-file key")).terminate().exits(0);
    let whole = dir.read("key");
    for damaged in ["", &whole[..50], &whole.replacen("MC4C", "AAAA", 1)] {
        dir.write("key", damaged);
        for command in joining_commands() {
            dir.run(&format!("{command} --key-file key"))
                .fails(2, "cannot use key: ")
                .fails(2, "restore the key file, or remove it");
            assert_eq!(dir.read("key"), damaged);
        }
    }
    dir.run(&format!("{MEMBER} --key-file missing/key")).fails(2, "its folder is missing");
}

#[test]
fn a_second_live_node_with_one_key_ends_with_code_3_and_the_first_goes_on() {
    let dir = WorkDir::new();
    let seed = dir.start(MEMBER);
    let mut holder = dir.start(&format!("{MEMBER} --key-file key --join {}", seed.addr()));
    dir.write("copy", dir.read("key"));
    let said = format!("another live node has the key of node {}", holder.id());
    for (file, join) in [("key", &seed), ("copy", &holder), ("copy", &seed)] {
        for command in [MEMBER, "sub t"] {
            dir.run(&format!("{command} --key-file {file} --join {}", join.addr())).fails(3, &said);
        }
    }
    dir.run(&format!("send {} still --join {}", holder.id(), seed.addr())).exits(0);
    assert!(holder.terminate().exits(0).text().contains(" still\n"));
}
