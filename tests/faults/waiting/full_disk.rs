//! A host of tuple spaces whose disk fills up: a small tmpfs in a mount namespace of its own.

use crate::harness::{Host, Process};

#[test]
fn a_full_disk_refuses_writes_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let disk = folder.path().to_str().unwrap();
    let script = format!("mount -t tmpfs -o size=4m disk {disk} && echo ready now >&2 && exec cat");
    let mut unshare = Host::default().program("unshare");
    let holder =
        Process::spawn(unshare.args(["--map-root-user", "--mount", "sh", "-c", &script])).ready();
    let pid = holder.pid().to_string();
    let inside =
        Host::behind(&["nsenter", "--target", &pid, "--user", "--mount", "--preserve-credentials"]);
    inside.shell(&format!("head -c 3M /dev/zero > {disk}/ballast"));

    let serve = || inside.start(&format!("space serve s --listen 127.0.0.1:0 --data {disk}/data"));
    let run = |host: &Process, line: &str| {
        Host::default().run(&format!("space {line} --join {}", host.addr()))
    };
    let tuple = |number: usize| format!("[{number},\"{}\"]\n", "x".repeat(20_000));
    let mut host = serve();
    let mut acknowledged = String::new();
    for number in 0.. {
        let write = run(&host, &format!("write s {}", tuple(number)));
        if !write.succeeded() {
            println!("after {number} writes: {:?}", write.fails(6, "full").notes());
            break;
        }
        acknowledged += &tuple(number);
    }
    assert!(!acknowledged.is_empty());
    let holds = |host: &Process, expected: &str| {
        assert!(run(host, "read s [] --all").exits(0).text() == expected, "other tuples are there");
    };
    holds(&host, &acknowledged);

    // Not a byte is left now, and a take needs some too.
    inside.shell(&format!("cat /dev/zero > {disk}/rest || true"));
    assert_eq!(run(&host, "take s [] --all").fails(6, "full").text(), "");
    holds(&host, &acknowledged);
    host.crash();
    host = serve();
    holds(&host, &acknowledged);

    inside.shell(&format!("rm {disk}/ballast"));
    run(&host, &format!("write s {}", tuple(1000))).exits(0);
    acknowledged += &tuple(1000);
    holds(&host, &acknowledged);
    host.crash();
    holds(&serve(), &acknowledged);
}
