//! `--cluster`: nodes with different cluster names refuse each other, even with one secret.

use crate::site::{MEMBER, Site, joiners};

#[test]
fn only_a_node_with_the_same_cluster_name_gets_in() {
    let site = Site::new();
    site.secret("secret");
    site.write("c.toml", "cluster = 'staging'\nsecret_file = 'secret'");
    let member = site.start("cluster 2 --listen 127.0.0.1:0 --config c.toml");
    site.gets_in(&member, "--secret-file secret --cluster staging");
    let flags = format!("--config c.toml --join {}", member.addr());
    site.run(&format!("bench --duration 100ms --rate 100 {flags}")).exits(0);
    for command in joiners() {
        let ended = site.run(&format!("ROOTCAST_CLUSTER=production {command} {flags}"));
        ended.fails(3, "staging").fails(3, "production");
    }
    site.run(&format!("{MEMBER} --secret-file secret --join {}", member.addr()))
        .fails(3, "staging");
}

#[test]
fn a_cluster_name_past_the_limit_is_refused_and_not_quoted_whole() {
    let ended = Site::new().run(&format!("{MEMBER} --cluster {}", "n".repeat(10_000)));
    assert!(ended.fails(2, "cluster").notes()[0].len() < 300);
}
