//! `members`, `tree`, `status` and `completions`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Launcher, Process};

fn ids_of(lines: &[Value], kind: &str) -> Vec<String> {
    let lines = lines.iter().filter(|line| line["type"] == kind);
    lines.map(|line| line["id"].as_str().unwrap().into()).collect()
}

fn sorted_ids(processes: &[Process]) -> Vec<String> {
    let mut ids = Vec::from_iter(processes.iter().map(Process::id));
    ids.sort();
    ids
}

#[test]
fn members_lists_every_node_but_its_own_guest() {
    let launcher = Launcher::default();
    let members = launcher.members(3);
    let guest = launcher.start(&format!("sub t --join {}", members[2].addr()));
    let command = format!("members --join {}", members[1].addr());

    let lines = launcher.run(&format!("{command} --json")).exits(0).json();
    assert_eq!(ids_of(&lines, "member"), sorted_ids(&members));
    assert_eq!((ids_of(&lines, "guest"), lines.len()), (vec![guest.id()], 4));
    let first = lines.iter().find(|line| line["id"] == members[0].id()).unwrap();
    assert_eq!((&first["addr"], &first["peers"]), (&json!(members[0].addr()), &json!(2)));

    let printed = launcher.run(&command).exits(0);
    let text = printed.text();
    let rows = Vec::from_iter(text.lines());
    let is_aligned = |row: &&str| row.rfind(' ') == rows[0].rfind(' ');
    assert!(rows.len() == 5 && rows.iter().all(is_aligned), "{text}");
    assert!(rows[4].starts_with(&format!("{}  guest", guest.id())) && printed.notes().is_empty());
}

#[test]
fn tree_draws_the_way_to_each_subscriber() {
    let launcher = Launcher::default();
    let member = launcher.start("node --listen 127.0.0.1:0 --name hub");
    let join = format!("--join {}", member.addr());
    let [exact, wide] =
        ["a/b", "a/*"].map(|it| launcher.start(&format!("sub {it} --name leaf {join}")));
    let tree = |name: &str, leaf: &Process| {
        let (root, addr, leaf) = (member.id(), member.addr(), leaf.id());
        let guest = format!("{:1$}", "guest", addr.len());
        format!(
            "tree {name}\n{root}     {addr}  hub   root\n└─ {leaf}  {guest}  leaf  1 subscription\n"
        )
    };
    let drawn = launcher.run(&format!("tree a/b {join}")).exits(0).text();
    assert_eq!(drawn, [tree("a/b", &exact), tree("a/**", &wide)].join("\n"));

    let lines = launcher.run(&format!("tree a/* --json {join}")).exits(0).json();
    let leaf = json!({"id": wide.id(), "name": "leaf", "root": false, "parent": member.id(), "subscriptions": 1});
    assert_eq!((lines.len(), &lines[0]["name"]), (1, &json!("a/**")));
    assert!(lines[0]["nodes"].as_array().unwrap().contains(&leaf));
    launcher.run(&format!("tree **/a {join}")).fails(2, "**");
}

#[test]
fn status_is_of_the_member_joined_through_or_of_any_node() {
    let launcher = Launcher::default();
    let members = launcher.members(3);
    let guest = launcher.start(&format!("sub t --join {}", members[0].addr()));
    let join = format!("--join {}", members[1].addr());
    launcher.run(&format!("pub t hi {join}")).exits(0);

    let text = launcher.run(&format!("status {join}")).exits(0).text();
    assert_eq!(Vec::from_iter(text.split_whitespace().take(2)), ["id", &members[1].id()]);
    assert!(members.iter().all(|member| text.contains(&member.addr())), "{text}");

    let lines = launcher.run(&format!("status {} --json {join}", guest.id())).exits(0).json();
    assert_eq!(ids_of(&lines, "status"), [guest.id()]);
    assert_eq!(lines[0]["counters"]["delivered"], 1);
    assert_eq!(lines[0]["links"][0]["id"], members[0].id());
    assert_eq!(lines[0].get("receipt_latency_ms"), Some(&json!(null)));

    let nobody = "7".repeat(32);
    launcher.run(&format!("status {nobody} {join}")).fails(4, &nobody);
}

#[test]
fn a_dead_node_is_named_and_is_not_waited_for_until_the_timeout() {
    let launcher = Launcher::default();
    let mut members = launcher.members(3);
    let (dead, addr, name) = (members[2].id(), members[2].addr(), members[2].default_name());
    members[2].crash();
    let started = Instant::now();
    let [mut table, mut lines, mut tree, mut status] =
        ["members", "members --json", "tree t", &format!("status {dead}")]
            .map(|it| launcher.spawn(&format!("{it} --timeout 50s --join {}", members[0].addr())));

    for printed in [table.finish().exits(0), tree.finish().exits(0)] {
        assert!(printed.text().contains(&format!("{dead}  {addr}")), "{}", printed.text());
        assert!(printed.notes().contains(&format!("silent id={dead} addr={addr} name={name}")));
    }
    let lines = lines.finish().exits(0).json();
    assert_eq!(ids_of(&lines, "member"), sorted_ids(&members[..2]));
    assert_eq!(
        lines.last(),
        Some(&json!({"type": "silent", "id": dead, "name": name, "addr": addr}))
    );
    status.finish().fails(5, &dead);
    assert!(started.elapsed() < Duration::from_secs(25));
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let launcher = Launcher::default();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = launcher.run(&format!("completions {shell}")).exits(0).text();
        assert!(script.contains("members") && script.contains("secret-file"), "{shell}");
    }
    launcher.run("completions dos").fails(2, "bash");
}
