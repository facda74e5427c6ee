//! `--cluster`: nodes with different cluster names refuse each other, even with one secret.

use crate::workdir::{MEMBER, WorkDir, joining_commands};

#[test]
fn only_a_node_with_the_same_cluster_name_gets_in() {
    let dir = WorkDir::new();
    dir.secret("secret");
    dir.write("c.toml", "cluster = 'staging'\nsecret_file = 'secret'");
    let member = dir.start("cluster 2 --listen 127.0.0.1:0 --config c.toml");
    dir.assert_admitted(&member, "--secret-file secret --cluster staging");
    let flags = format!("--config c.toml --join {}", member.addr());
    dir.run(&format!("bench --duration 100ms --rate 100 {flags}")).exits(0);
    let production = |command| format!("ROOTCAST_CLUSTER=production {command} {flags}");
    for ended in dir.run_all(joining_commands().map(production)) {
        ended.fails(3, "staging").fails(3, "production");
    }
    dir.run(&format!("{MEMBER} --secret-file secret --join {}", member.addr())).fails(3, "staging");
}

#[test]
fn a_cluster_name_past_the_limit_is_refused_and_not_quoted_whole() {
    let ended = WorkDir::new().run(&format!("{MEMBER} --cluster {}", "n".repeat(10_000)));
    assert!(ended.fails(2, "cluster").notes()[0].len() < 300);
}
