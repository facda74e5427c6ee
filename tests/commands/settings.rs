//! The presets and the settings of a config file, as they reach a node and its peers.

use rootcast::Settings;

use crate::site::{MEMBER, Site, joiners};

#[test]
fn every_setting_is_a_key_and_overrides_the_preset_wherever_that_stands() {
    let site = Site::new();
    site.write("wan.toml", "preset = \"wan\"");
    let member = site.start(&format!("{MEMBER} --config wan.toml"));
    let line = |name| format!("node.{name} = \"{}\"\n", Settings::wan().get(name).unwrap());
    site.write("each.toml", String::from_iter(Settings::names().map(line)) + "preset = \"lan\"");
    site.gets_in(&member, "--config each.toml");

    for name in Settings::names() {
        site.write("bad.toml", format!("[node]\n{name} = -1"));
        site.run(&format!("{MEMBER} --config bad.toml"))
            .fails(2, &format!("bad.toml:2: `{name}` must be "));
    }
}

#[test]
fn limits_from_the_file_hold_at_their_value_and_one_past_it() {
    let site = Site::new();
    site.write("small.toml", "[node]\nmax_payload = 64\nmax_topic_levels = 2\nmax_topics = 2");
    let member = site.start(MEMBER);
    let flags = format!("--config small.toml --join {}", member.addr());
    let mut subscriber = site.start(&format!("sub a/b c --count 1 {flags}"));
    site.run(&format!("sub a b c {flags}")).fails(2, "`max_topics`");
    site.run(&format!("pub a/b/c hi {flags}")).fails(2, "`max_topic_levels`");
    site.run(&format!("pub a/b {} {flags}", "x".repeat(65))).fails(2, "max_payload");
    site.run(&format!("pub a/b {} {flags}", "x".repeat(64))).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "x".repeat(64) + "\n");
}

#[test]
fn a_payload_past_the_default_limit_goes_through_a_cluster_that_has_raised_it() {
    let site = Site::new();
    site.write("large.toml", "[node]\nmax_payload = \"17MiB\"\nmax_frame = \"18MiB\"");
    site.write("payload", vec![b'x'; 17 << 20]);
    let cluster = site.start("cluster 3 --listen 127.0.0.1:0 --config large.toml");
    let flags = format!("--config large.toml --join {}", cluster.addr());
    let mut subscriber = site.start(&format!("sub t --count 1 {flags}"));
    site.run(&format!("pub t --file payload --timeout 50s {flags}")).exits(0);
    assert_eq!(subscriber.finish().exits(0).stdout.len(), (17 << 20) + 1);
    site.run(&format!("bench --duration 100ms --rate 100 {flags}")).exits(0);
}

#[test]
fn settings_that_contradict_each_other_end_every_command_with_code_2() {
    let site = Site::new();
    site.write("node.toml", "preset = \"wan\"\n[node]\nmax_topics = 9\ngrace = \"3s\"");
    for command in joiners() {
        site.run(&format!("{command} --config node.toml"))
            .fails(2, "node.toml:4: `grace` (3s) must be at least 14s 700ms");
    }
}

#[test]
fn a_member_that_is_ahead_of_its_turn_is_refused_though_its_join_address_admits_it() {
    let site = Site::new();
    site.write("wan.toml", "preset = \"wan\"");
    site.write("between.toml", "[node]\ngrace = \"20s\"");
    let between = site.start(&format!("{MEMBER} --config between.toml"));
    let lan = site.start(&format!("{MEMBER} --join {}", between.addr()));
    site.run(&format!("{MEMBER} --config wan.toml --join {}", between.addr()))
        .fails(3, "`grace` is 3s on the peer");
    lan.wait_for_warning("`grace` is 3s");
}

#[test]
fn a_lan_node_is_refused_by_a_wan_one_and_the_first_pass_of_a_change_suits_both() {
    let site = Site::new();
    site.write("wan.toml", "preset = \"wan\"");
    site.write("between.toml", "[node]\ngrace = \"20s\"");
    let (lan, wan) = (site.start(MEMBER), site.start(&format!("{MEMBER} --config wan.toml")));
    site.run(&format!("{MEMBER} --join {}", wan.addr())).fails(3, "`grace` is 3s on this node");
    site.run(&format!("sub t --config wan.toml --join {}", lan.addr()))
        .fails(3, "`grace` is 3s on the peer");
    site.gets_in(&lan, "--config between.toml");
    site.gets_in(&wan, "--config between.toml");
}
