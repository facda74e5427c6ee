//! `space write --unless` and `space update --if`.

use super::{Server, SpaceServer};
use crate::{silent_address, workdir::WorkDir};

/// Runs the command with the tuples `[STATE,0]` to `[STATE,5]` at once. Exactly one may take effect.
#[track_caller]
fn race(server: &SpaceServer, command: &str, state: &str, refusal: &str) {
    let tuples = [0, 1, 2, 3, 4, 5].map(|number| format!(r#"["{state}",{number}]"#));
    let commands = tuples.each_ref().map(|tuple| server.spawn(&format!("{command} {tuple}")));
    let mut winners = String::new();
    for (ended, tuple) in commands.map(|mut it| it.finish()).into_iter().zip(tuples) {
        if ended.succeeded() {
            winners += &format!("{tuple}\n");
        } else {
            assert_eq!(ended.fails(6, refusal).text(), "");
        }
    }
    assert_eq!(winners.lines().count(), 1, "{winners}");
    assert_eq!(server.ok("read s [] --all"), winners);
}

#[test]
fn one_of_many_conditional_writes_or_updates_takes_effect() {
    let (server, is_new) = (SpaceServer::new("s"), r#"["new",{"type":"int"}]"#);
    race(&server, &format!("write s --json --unless {is_new}"), "new", "nothing was written");
    race(&server, &format!("update s 1 --if {is_new}"), "old", "does not match --if");
}

#[test]
fn a_condition_is_about_the_tuples_that_are_there_now() {
    let server = SpaceServer::new("s");
    server.ok("write s [1]");
    assert_eq!(server.ok("write s [2] --unless [2] --ttl 1h --json"), "{\"id\":2}\n");
    assert!(server.run("read s [2] --ids").json()[0]["ttl_ms"].is_u64());
    // Another tuple matches, but not this one.
    server.run("update s 1 [3] --if [2]").fails(6, "the tuple 1");
    server.ok("take s [2]");
    server.run("update s 2 [3] --if []").fails(6, "is gone");
    server.feed("write s - --unless [2]", "[2]").exits(0);
    assert_eq!(server.ok("read s [] --all"), "[1]\n[2]\n");
}

#[test]
fn a_bad_condition_is_refused_before_joining() {
    let (dir, (_socket, silent)) = (WorkDir::new(), silent_address());
    for (line, words) in [
        ("write s [1] --unless [1", "in the condition"),
        ("update s 1 [1] --if 7", "in the condition"),
        ("write s --lines --unless []", "cannot be used with"),
    ] {
        let ended = dir.run(&format!("space {line} --join {silent}")).exits(2);
        assert!(ended.notes()[0].contains(words), "{ended}");
    }
}
