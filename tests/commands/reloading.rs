//! SIGHUP with `--config`.

use rustix::process::Signal;

use crate::{
    harness::Process,
    http::call,
    workdir::{MEMBER, WorkDir},
};

/// Returns the line that reports the outcome.
fn reload(process: &mut Process) -> String {
    let is_report = |note: &String| note.contains("reloaded");
    let before = process.transcript().notes().into_iter().filter(is_report).count();
    process.signal(Signal::HUP);
    process
        .wait_until("a reload", |now| now.notes().into_iter().filter(is_report).count() > before);
    process.transcript().notes().into_iter().rfind(is_report).unwrap()
}

#[test]
fn tokens_are_reread_and_a_bad_file_changes_nothing() {
    let [old, new] = ["old-0123456789abc", "new-0123456789abc"];
    let config = |token| format!("[[gateway.tokens]]\ntoken = \"{token}\"\ndashboard = true\n");
    let dir = WorkDir::new();
    dir.write("c.toml", config(old));
    let mut node = dir.start(&format!("{MEMBER} --http 127.0.0.1:0 --config c.toml"));
    let admitted = |node: &Process| {
        [old, new].map(|it| call(node, &format!("GET /metrics?token={it}"), "").contains("200 OK"))
    };

    dir.write("c.toml", config(new) + "publsh = []");
    let report = reload(&mut node);
    assert!(report.contains("publsh") && report.ends_with("nothing was reloaded"), "{report}");
    assert_eq!(admitted(&node), [true, false]);

    dir.write("c.toml", config(new));
    assert_eq!(reload(&mut node), "reloaded");
    assert_eq!(admitted(&node), [false, true]);

    dir.write("c.toml", format!("name = \"other\"\n[node]\nmax_fan_out = 3\n{}", config(old)));
    let report = reload(&mut node);
    assert_eq!(report, "reloaded, but a restart is needed to change name, node.max_fan_out");
    assert_eq!(admitted(&node), [true, false]);
    node.terminate().exits(0);
}

#[test]
fn the_clusters_secret_is_replaced_with_no_restart_and_no_doom() {
    let dir = WorkDir::new();
    let [old, new] = ["old", "new"].map(|name| dir.secret(name));
    dir.write("current", &old);
    dir.write("c.toml", "secret_file = \"current\"");
    let first = dir.start(&format!("{MEMBER} --json --config c.toml"));
    let join = format!("--join {}", first.addr());
    let joined = |command| dir.start(&format!("{command} --config c.toml {join}"));
    let mut all = [joined(MEMBER), joined("sub t"), first];

    for secrets in [format!("{old}\n{new}"), new] {
        dir.write("current", secrets);
        for process in &mut all {
            assert_eq!(reload(process), "reloaded");
        }
        dir.run(&format!("pub t hi --expect 1 --secret-file new {join}")).exits(0);
    }
    all[1].wait_for_lines(2);
    assert_eq!(all[2].peers("doomed"), [""; 0]);
    assert!(!dir.run(&format!("pub t hi --secret-file old {join}")).succeeded());
}

#[test]
fn a_secret_file_that_is_removed_is_reported_and_the_secret_stays() {
    let dir = WorkDir::new();
    dir.secret("secret");
    dir.write("c.toml", "secret_file = \"secret\"");
    let mut node = dir.start(&format!("{MEMBER} --config c.toml"));

    dir.write("c.toml", "");
    assert_eq!(
        reload(&mut node),
        "reloaded, but a restart is needed to change secret_file (added or removed)"
    );
    dir.run(&format!("members --secret-file secret --join {}", node.addr())).exits(0);
}
