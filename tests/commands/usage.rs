//! `--name`, `topics` and `subscribers`.

use serde_json::json;

use crate::{
    until,
    workdir::{MEMBER, WorkDir},
};

#[test]
fn a_name_comes_from_a_flag_a_variable_or_the_config_and_shows_beside_the_id() {
    let dir = WorkDir::new();
    dir.write("c.toml", "name = \"from the file\"");
    let member = dir.start(&format!("{MEMBER} --json --config c.toml"));
    let join = format!("--join {}", member.addr());
    let mut flagged = dir.start(&format!("sub t --name from-a-flag {join}"));
    let _variable = dir.start(&format!("ROOTCAST_NAME=from-a-variable sub t {join}"));
    let unnamed = dir.start(&format!("sub t {join}"));

    let default = unnamed.default_name();
    for command in ["members", "tree t"] {
        let text = dir.run(&format!("{command} {join}")).exits(0).text();
        let names = ["from the file", "from-a-flag", "from-a-variable", &default];
        assert!(names.iter().all(|name| text.contains(name)), "{text}");
    }
    member.wait_for_json(&json!({"type": "joined", "peer": flagged.id(), "name": "from-a-flag"}));

    flagged.crash();
    let reason = format!("node {} (from-a-flag)", flagged.id());
    let notes = dir.run(&format!("pub t hi {join}")).exits(5).notes();
    assert!(notes.iter().any(|note| note.contains(&reason)), "{notes:?}");
    dir.run(&format!("{MEMBER} --name {}", "x".repeat(129))).fails(2, "1 to 128 bytes");
}

#[test]
fn topics_and_subscribers_show_who_uses_the_cluster_and_who_has_stopped() {
    let dir = WorkDir::new();
    let member = dir.start(MEMBER);
    let join = format!("--join {}", member.addr());
    let mut wide = dir.start(&format!("sub a/* --name billing-1 {join}"));
    let exact = dir.start(&format!("sub a/b --name audit {join}"));
    let _other = dir.start(&format!("sub a/c {join}"));
    let list = |line: &str| dir.run(&format!("{line} --json {join}")).exits(0).json();

    let unused = json!({
        "type": "topic", "topic": "a/b", "publishers": 0, "subscribers": 2,
        "messages_per_s": 0.0, "bytes_per_s": 0.0,
    });
    let pattern = json!({"type": "pattern", "pattern": "a/*", "subscribers": 1});
    assert_eq!(list("topics a/b"), [unused, pattern]);
    assert_eq!(list("topics --limit 1").last(), Some(&json!({"type": "cut", "limit": 1})));

    let subscriber = |id, name, pattern| {
        json!({
            "type": "subscriber", "id": id, "name": name, "pattern": pattern, "queue": null,
            "behind": 0, "state": "ok",
        })
    };
    let both = [subscriber(exact.id(), "audit", "a/b"), subscriber(wide.id(), "billing-1", "a/*")];
    assert_eq!(list("subscribers a/b"), both);

    wide.crash();
    until("the crashed subscriber to be absent", || {
        let text = dir.run(&format!("subscribers a/b {join}")).exits(0).text();
        text.lines().any(|line| line.contains("billing-1") && line.contains("absent"))
    });
    dir.run(&format!("subscribers **/a {join}")).fails(2, "**");
}
