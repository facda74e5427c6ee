//! Bad input gets one line that names the cause, and the right code, before any join.

use std::{fs::File, process::Stdio};

use crate::{
    MAX_PAYLOAD,
    harness::{Launcher, Process},
    silent_address,
};

/// The join address is silent, so a command that got as far as joining would exit 3.
#[track_caller]
fn refused(line: &str, words: &str) {
    let (_socket, silent) = silent_address();
    let mut command = Launcher::default().command(line);
    // After a `--` the flag would be the argument of another program.
    match line.contains(" -- ") {
        true => command.env("ROOTCAST_JOIN", silent),
        false => command.args(["--join", &silent]),
    };
    Process::spawn(command.stdin(Stdio::null())).finish().refused(words);
}

#[test]
fn the_version_and_the_help_go_to_standard_output() {
    let launcher = Launcher::default();
    let version = launcher.run("--version").exits(0).text();
    assert_eq!(version, format!("rootcast {}\n", env!("CARGO_PKG_VERSION")));
    let help = launcher.run("--help").exits(0).text();
    for command in "demo cluster node sub pub send request reply secret sim".split(' ') {
        assert!(help.contains(&format!("\n  {command} ")), "{help}");
    }
    launcher.run("").exits(2);
}

#[test]
fn bad_usage_is_refused() {
    refused("sub", "<PATTERN>");
    refused("sub t --cuont 1", "--count");
    refused("sub t --count many", "--count");
    refused("pub t hi --timeout 5", "unit");
    refused("pub t hi --timeout 0s", "longer than zero");
    refused("pub t hi --lines", "--lines");
    refused("pub t hi --file f", "--file");
    refused("send abc hi", "32 hexadecimal digits");
    refused("cluster 0", "1..=200");
    refused("sub t --queue g --since 1m", "--since");
    refused("sub t --queue=", "1 to 256 bytes");
}

#[test]
fn an_error_quotes_only_the_start_of_a_long_argument() {
    let (long, (_socket, silent)) = ("x".repeat(100_000), silent_address());
    for line in [
        "LONG",
        "sub t --LONG",
        "sub LONG",
        "sub t --count LONG",
        "sub t --since LONG",
        "sub t --filter LONG",
        "sub t --queue LONG",
        "sub t --join LONG",
        "sub t --config LONG",
        "sub t --key-file LONG",
        "sub t --secret-file LONG",
        "sub t --http LONG",
        "pub t hi -H LONG",
        "pub t hi -H k:=LONG",
        "pub t --file LONG",
        "send LONG hi",
        "reply t -- LONG",
        "space write s LONG",
        "space read s [{\"LONG\":1}]",
        "space read s [] --version LONG",
        "space grant s ann LONG",
        "space import s --file LONG",
        "sim LONG",
    ] {
        let mut command = Launcher::default().command(&line.replace("LONG", &long));
        let ended = Process::spawn(command.env("ROOTCAST_JOIN", &silent)).feed("").finish();
        let lengths = Vec::from_iter(ended.notes().iter().map(String::len));
        assert!(matches!(lengths[..], [..1000]), "{line}: {lengths:?}");
        ended.exits(2);
    }
}

#[test]
fn reply_needs_exactly_one_answer_that_it_can_give() {
    refused("reply t", "--echo");
    refused("reply t hi --echo", "--echo");
    refused("reply t hi -- cat", "COMMAND");
    refused("reply t hi --concurrency 2", "--concurrency");
    refused("reply t --concurrency 0 -- cat", "1..=256");
    refused("reply t -- no-such-program", "no-such-program");
}

#[test]
fn a_bad_header_is_refused() {
    for command in ["pub t hi", "request t hi"] {
        refused(&format!("{command} -H region"), "KEY:VALUE");
        refused(&format!("{command} -H :eu"), "KEY:VALUE");
        refused(&format!("{command} -H region:=eu"), "bad JSON");
        refused(&format!("{command} -H a:1 -H a:=2"), "twice");
        refused(&format!("{command} -H a:{}", "x".repeat(70_000)), "bad headers");
        refused(&format!("{command} -H a:={}{}", "[".repeat(20), "]".repeat(20)), "16");
    }
}

#[test]
fn a_bad_constraint_is_refused_with_its_position() {
    for command in ["sub t", "reply t hi"] {
        refused(&format!("{command} --filter body.temp>"), "at character 11");
        refused(&format!("{command} --filter="), "at character 1");
        refused(&format!("{command} --filter {}1", "1+".repeat(3000)), "at character 4097");
        refused(&format!("{command} --filter {}true", "(".repeat(40)), "at character 33");
    }
}

#[test]
fn a_bad_address_is_refused() {
    refused("node --listen nonsense", "nonsense");
    refused("sub t --listen 127.0.0.1:65536", "127.0.0.1:65536");
    refused("pub t hi --join 127.0.0.1", "127.0.0.1");
    refused("node --listen 127.0.0.1:0 --join 127.0.0.1:port", "127.0.0.1:port");
}

#[test]
fn an_address_beyond_loopback_needs_a_secret_or_open() {
    for command in ["node", "cluster 2", "sub t", "pub t hi", "bench", "node --open=false"] {
        refused(&format!("{command} --listen 0.0.0.0:0"), "--secret-file, or pass --open");
    }
}

#[test]
fn a_bad_topic_is_refused() {
    refused(&format!("pub {} hi", "t".repeat(1025)), "1024");
    refused("pub a/* hi", "*");
    refused("request a/** hi", "*");
    refused("reply a/**/b hi", "last level");
    refused("sub good $own", "$");
    refused("sub a/**/b", "last level");
    let (_socket, silent) = silent_address();
    for command in ["sub", "pub"] {
        let mut command = Launcher::default().command(&format!("{command} --join {silent}"));
        Process::spawn(command.arg("")).finish().fails(2, "empty");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().display();
    for flags in ["", "--lines"] {
        refused(&format!("pub t {flags} --file {folder}/missing"), "missing");
        refused(&format!("pub t {flags} --file {folder}"), "directory");
    }
}

#[test]
fn a_payload_past_the_limit_is_refused_without_reading_it_all() {
    let limit = MAX_PAYLOAD.to_string();
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_PAYLOAD as u64 + 1).unwrap();
    refused(&format!("pub t --file {}", file.path().display()), &limit);
    refused(&format!("send {} --file /dev/zero", "0".repeat(32)), &limit);

    let (_socket, silent) = silent_address();
    let mut endless = Launcher::default().command(&format!("pub t --join {silent}"));
    Process::spawn(endless.stdin(File::open("/dev/zero").unwrap())).finish().fails(2, &limit);
}

#[test]
fn a_port_in_use_is_named() {
    let (_socket, taken) = silent_address();
    for command in ["node", "cluster 2", "sub t"] {
        Launcher::default().run(&format!("{command} --listen {taken}")).fails(1, &taken);
    }
}
