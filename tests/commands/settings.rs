//! The presets and the settings of a config file, as they reach a node and its peers.

use rootcast::Settings;

use crate::workdir::{MEMBER, WorkDir, joining_commands};

#[test]
fn every_setting_is_a_key_and_overrides_the_preset_wherever_that_stands() {
    let dir = WorkDir::new();
    dir.write("wan.toml", "preset = \"wan\"");
    let member = dir.start(&format!("{MEMBER} --config wan.toml"));
    let line = |name| format!("node.{name} = \"{}\"\n", Settings::wan().get(name).unwrap());
    dir.write("each.toml", String::from_iter(Settings::names().map(line)) + "preset = \"lan\"");
    dir.assert_admitted(&member, "--config each.toml");

    for name in Settings::names() {
        dir.write("bad.toml", format!("[node]\n{name} = -1"));
        dir.run(&format!("{MEMBER} --config bad.toml"))
            .fails(2, &format!("bad.toml:2: `{name}` must be "));
    }
}

#[test]
fn limits_from_the_file_hold_at_their_value_and_one_past_it() {
    let dir = WorkDir::new();
    dir.write("small.toml", "[node]\nmax_payload = 64\nmax_topic_levels = 2\nmax_topics = 2");
    let member = dir.start(MEMBER);
    let flags = format!("--config small.toml --join {}", member.addr());
    let mut subscriber = dir.start(&format!("sub a/b c --count 1 {flags}"));
    dir.run(&format!("sub a b c {flags}")).fails(2, "`max_topics`");
    dir.run(&format!("pub a/b/c hi {flags}")).fails(2, "`max_topic_levels`");
    dir.run(&format!("pub a/b {} {flags}", "x".repeat(65))).fails(2, "max_payload");
    dir.run(&format!("pub a/b {} {flags}", "x".repeat(64))).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "x".repeat(64) + "\n");
}

#[test]
fn a_payload_past_the_default_limit_goes_through_a_cluster_that_has_raised_it() {
    let dir = WorkDir::new();
    dir.write("large.toml", "[node]\nmax_payload = \"17MiB\"\nmax_frame = \"18MiB\"");
    dir.write("payload", vec![b'x'; 17 << 20]);
    let cluster = dir.start("cluster 3 --listen 127.0.0.1:0 --config large.toml");
    let flags = format!("--config large.toml --join {}", cluster.addr());
    let mut subscriber = dir.start(&format!("sub t --count 1 {flags}"));
    dir.run(&format!("pub t --file payload --timeout 50s {flags}")).exits(0);
    assert_eq!(subscriber.finish().exits(0).stdout.len(), (17 << 20) + 1);
    dir.run(&format!("bench --duration 100ms --rate 100 {flags}")).exits(0);
}

#[test]
fn settings_that_contradict_each_other_end_every_command_with_code_2() {
    let dir = WorkDir::new();
    dir.write("node.toml", "preset = \"wan\"\n[node]\nmax_topics = 9\ngrace = \"3s\"");
    for command in joining_commands() {
        dir.run(&format!("{command} --config node.toml"))
            .fails(2, "node.toml:4: `grace` (3s) must be at least 14s 700ms");
    }
}

#[test]
fn a_member_that_changes_its_preset_too_early_is_refused_though_its_join_address_admits_it() {
    let dir = WorkDir::new();
    dir.write("wan.toml", "preset = \"wan\"");
    dir.write("between.toml", "[node]\ngrace = \"20s\"");
    let between = dir.start(&format!("{MEMBER} --config between.toml"));
    let lan = dir.start(&format!("{MEMBER} --join {}", between.addr()));
    dir.run(&format!("{MEMBER} --config wan.toml --join {}", between.addr()))
        .fails(3, "`grace` is 3s on the peer");
    lan.wait_for_warning("`grace` is 3s");
}

#[test]
fn a_lan_node_is_refused_by_a_wan_one_and_the_first_pass_of_a_change_suits_both() {
    let dir = WorkDir::new();
    dir.write("wan.toml", "preset = \"wan\"");
    dir.write("between.toml", "[node]\ngrace = \"20s\"");
    let (lan, wan) = (dir.start(MEMBER), dir.start(&format!("{MEMBER} --config wan.toml")));
    dir.run(&format!("{MEMBER} --join {}", wan.addr())).fails(3, "`grace` is 3s on this node");
    dir.run(&format!("sub t --config wan.toml --join {}", lan.addr()))
        .fails(3, "`grace` is 3s on the peer");
    dir.assert_admitted(&lan, "--config between.toml");
    dir.assert_admitted(&wan, "--config between.toml");
}
