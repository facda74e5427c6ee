//! A host of tuple spaces whose disk fills up: a small tmpfs in a mount namespace of its own.

use tempfile::TempDir;

use super::FIRST_RELEASE;
use crate::harness::{Launcher, Process};

struct SmallDisk {
    inside: Launcher,
    folder: TempDir,
    _holder: Process,
}

impl SmallDisk {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mount = format!("mount -t tmpfs -o size=4m disk {}", folder.path().display());
        let (inside, holder) =
            Launcher::default().unshare("--map-root-user --mount", &mount, &["--mount"]);
        Self { inside, folder, _holder: holder }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn serve(&self) -> Process {
        serve(&self.inside, &format!("s --data {}", self.path("data")))
    }

    /// Another program takes every byte that is left.
    fn fill(&self) {
        self.inside.shell(&format!("cat /dev/zero >> {} || true", self.path("rest")));
    }
}

fn serve(launcher: &Launcher, arguments: &str) -> Process {
    launcher.start(&format!("space serve --listen 127.0.0.1:0 {arguments}"))
}

fn at(host: &Process, line: &str) -> String {
    format!("space {line} --join {}", host.addr())
}

fn output(host: &Process, line: &str) -> String {
    Launcher::default().run(&at(host, line)).exits(0).text()
}

fn tuple(number: usize) -> String {
    format!("[{number},\"{}\"]\n", "x".repeat(20_000))
}

/// Returns the tuples that were acknowledged.
fn write_until_full(host: &Process) -> Vec<String> {
    let is_written = |tuple: &String| {
        let write = Launcher::default().run(&at(host, &format!("write s {tuple}")));
        let is_written = write.succeeded();
        if !is_written {
            write.fails(6, "full");
        }
        is_written
    };
    (0..).map(tuple).take_while(is_written).collect()
}

#[track_caller]
fn assert_holds(host: &Process, tuples: &[String]) {
    assert!(output(host, "read s [] --all") == tuples.concat(), "other tuples are there");
}

#[test]
fn a_full_disk_refuses_writes_and_loses_nothing() {
    let disk = SmallDisk::new();
    disk.inside.shell(&format!("head -c 2M /dev/zero > {}", disk.path("ballast")));
    let mut host = disk.serve();
    let mut acknowledged = write_until_full(&host);
    assert!(!acknowledged.is_empty());
    disk.fill();
    assert_holds(&host, &acknowledged);
    host.crash();
    host = disk.serve();
    assert_holds(&host, &acknowledged);

    disk.inside.shell(&format!("rm {}", disk.path("ballast")));
    output(&host, &format!("write s {}", tuple(1000)));
    acknowledged.push(tuple(1000));
    assert_holds(&host, &acknowledged);
    host.crash();
    assert_holds(&disk.serve(), &acknowledged);
}

#[test]
fn every_removal_works_on_a_full_disk_and_makes_room_also_after_a_restart() {
    let disk = SmallDisk::new();
    let mut host = disk.serve();
    let written = write_until_full(&host);
    let mut left = written.iter().enumerate();
    for crashes in [true, false] {
        // The second takes in a transaction.
        for line in ["take s [] --first", "take s [] --first --wait 1m"] {
            disk.fill();
            assert!(output(&host, line) == *left.next().unwrap().1, "another tuple was taken");
        }
        disk.fill();
        output(&host, &format!("delete s {{\"id\":{}}}", left.next().unwrap().0 + 1));

        let mut watch = Launcher::default().start(&at(&host, "watch s [] --kind delete --count 1"));
        let (number, tuple) = left.next().unwrap();
        disk.fill();
        output(&host, &format!("update s {} {tuple} --ttl 1ms", number + 1));
        assert!(watch.finish().exits(0).text().contains(r#""expired":true"#));

        if crashes {
            host.crash();
        } else {
            host.terminate().exits(0);
        }
        disk.fill();
        host = disk.serve();
    }
    disk.fill();
    let left = String::from_iter(left.map(|(_, tuple)| tuple.as_str()));
    assert!(output(&host, "take s [] --all") == left, "other tuples were there");
    disk.fill();
    let again = write_until_full(&host);
    println!("{} tuples fitted, and then {}", written.len(), again.len());
    assert!(again.len() > written.len() / 2);
    assert_holds(&host, &again);
}

#[test]
fn one_call_removes_all_the_tuples_that_have_filled_the_disk() {
    let disk = SmallDisk::new();
    let host = disk.serve();
    let written = write_until_full(&host);
    assert_eq!(output(&host, "delete s [] --all"), format!("{}\n", written.len()));
    assert_eq!(output(&host, "count s []"), "0\n");
}

#[test]
fn a_store_and_its_backup_are_restored_from_read_only_media() {
    let disk = SmallDisk::new();
    let mut host = disk.serve();
    output(&host, "write s [1]");
    host.terminate().exits(0);
    disk.inside
        .run(&format!("space backup --data {} {}", disk.path("data"), disk.path("backup")))
        .exits(0);
    disk.inside.shell(&format!("mount -o remount,bind,ro {}", disk.path("")));
    for name in ["data", "backup"] {
        let (from, restored) = (disk.path(name), tempfile::tempdir().unwrap());
        disk.inside
            .run(&format!("space serve --listen 127.0.0.1:0 --data {from}"))
            .fails(2, "back it up");
        let to = restored.path().display();
        disk.inside.run(&format!("space backup --data {from} {to}")).exits(0);
        let host = serve(&Launcher::default(), &format!("--data {to}"));
        assert_eq!(output(&host, "read s [] --all"), "[1]\n");
    }
}

#[test]
fn a_folder_of_the_first_release_is_left_whole_until_there_is_room_to_migrate_it() {
    let disk = SmallDisk::new();
    let (data, room) = (disk.path("data"), disk.path("room"));
    disk.inside.shell(&format!("mkdir {data} && cp {FIRST_RELEASE} {data}"));
    disk.inside.shell(&format!("head -c 3M /dev/zero > {room}"));
    disk.fill();
    // The disk fills at another step each time. SQLite needs 32 KiB to read a database at all.
    for freed in ["0", "32K", "16K"] {
        disk.inside.shell(&format!("truncate -s -{freed} {room}"));
        for serve in ["space serve", "store serve main"] {
            let line = format!("{serve} --listen 127.0.0.1:0 --data {data}");
            disk.inside.run(&line).fails(2, "the disk is full").fails(2, "needs room");
            disk.inside.shell(&format!("cmp {FIRST_RELEASE} {data}/spaces.db"));
        }
    }
    disk.inside.shell(&format!("rm {room}"));
    let host = serve(&disk.inside, &format!("--data {data}"));
    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(FIRST_RELEASE, copy.path().join("spaces.db")).unwrap();
    let roomy = serve(&Launcher::default(), &format!("--data {}", copy.path().display()));
    for all in ["read jobs [] --all", "read jobs [] --all --version 1.0"] {
        assert_eq!(output(&host, all), output(&roomy, all));
    }
}

#[test]
fn a_host_starts_on_a_full_disk_and_refuses_writes_but_no_removal() {
    let disk = SmallDisk::new();
    let mut host = disk.serve();
    let written = Vec::from_iter((0..3).map(tuple));
    for tuple in &written {
        output(&host, &format!("write s {tuple}"));
    }
    host.terminate().exits(0);
    disk.fill();
    let host = disk.serve();
    assert_holds(&host, &written);
    let write = at(&host, &format!("write s {}", tuple(3)));
    Launcher::default().run(&write).fails(6, "full");
    assert!(output(&host, "take s [] --first") == written[0], "another tuple was taken");
    assert_eq!(output(&host, "delete s [] --all"), "2\n");
}

#[test]
fn removals_work_on_a_disk_that_fills_right_after_a_large_write() {
    let disk = SmallDisk::new();
    let mut host =
        serve(&disk.inside, &format!("s --http 127.0.0.1:0 --data {}", disk.path("data")));
    let url = format!("http://{}/v1/spaces/write?space=s", host.http());
    // The host is stopped as soon as it has answered, so it has no later batch in which to act.
    Launcher::default().shell(&format!(
        r#"printf '["%0400000d"]' 0 | curl -sf --noproxy '*' '{url}' -d @- && kill -STOP {}"#,
        host.pid()
    ));
    disk.fill();
    host.signal(rustix::process::Signal::CONT);
    assert_eq!(output(&host, "delete s []"), "1\n");
}
