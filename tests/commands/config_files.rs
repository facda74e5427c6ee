//! `--config`: the forms in which a file is read, and the location that each error names.

use crate::{
    silent_address,
    workdir::{MEMBER, WorkDir, joining_commands, saved_forms},
};

#[test]
fn a_config_file_reads_the_same_however_it_was_saved_and_finds_files_beside_it() {
    let (dir, (_socket, silent)) = (WorkDir::new(), silent_address());
    dir.secret("etc/geheimnis-ü");
    dir.write("wan.toml", "preset = \"wan\"");
    let member = dir.start(&format!("{MEMBER} --config wan.toml --secret-file etc/geheimnis-ü"));
    let text = format!(
        "# Für alle\njoin = [\n  \"{silent}\",\n  \"{}\",\n]\nsecret_file = \"geheimnis-ü\"\n\
         json = true\npreset = \"WAN\"\n[node]\nmax_topic_bytes = 4\n",
        member.addr()
    );
    for form in saved_forms(&text) {
        dir.write("etc/node.toml", form);
        let ended = dir.run("pub four hi --config etc/node.toml").exits(4);
        assert_eq!(ended.json()[0]["no_subscribers"], 1);
        dir.run("pub fives hi --config etc/node.toml").fails(2, "`max_topic_bytes`");
    }
}

#[test]
fn an_error_is_one_line_with_its_location_and_what_to_do() {
    let dir = WorkDir::new();
    for (text, said) in [
        ("lisen = \"a\"", "2: unknown key lisen; did you mean listen?"),
        ("key-file = \"a\"", "2: unknown key key-file; did you mean key_file?"),
        ("JOIN = []", "2: unknown key JOIN; did you mean join?"),
        ("zzz = 1", "2: unknown key zzz; use one of listen, join,"),
        ("config = \"a\"", "2: unknown key config; one config file cannot name another"),
        ("max_tries = 3", "2: unknown key max_tries; it belongs under [node]"),
        ("[nodes]\nmax_tries = 3", "2: unknown key nodes; did you mean node?"),
        ("[node]\nmax_trys = 3", "3: unknown key node.max_trys; did you mean max_tries?"),
        ("[node]\npreset = \"wan\"", "3: unknown key node.preset; it belongs at the top"),
        ("[[gateway]]", "2: gateway must be a table, opened by [gateway]"),
        ("preset = \"moon\"", "2: preset must be \"lan\" or \"wan\""),
        ("open = \"perhaps\"", "2: open: invalid value \"perhaps\": it must be true or false"),
        ("timeout = 5", "2: timeout: invalid value \"5\": time unit needed"),
        ("listen = [\"a\"]", "2: listen must be a single value"),
        ("secret_file = \"\"", "2: secret_file must be given a value, or left out"),
        ("join = [\n\"127.0.0.1\",\n]", "3: join: bad address \"127.0.0.1\""),
        ("[node]\nmax_tries = 0", "3: `max_tries` must be "),
        ("[node]\ngrace = 5", "3: `grace` must be "),
        ("[node]\nmax_payload = \"lots\"", "3: `max_payload` must be "),
        ("open = true\nopen = true", "3: open: this is not TOML: duplicate key"),
        ("timeout = 5s", "2: timeout: this is not TOML"),
        ("key_file = \"C:\\keys\"", "2: key_file: this is not TOML"),
    ] {
        dir.write("node.toml", format!("# A comment\r\n{text}\r\n"));
        dir.run(&format!("{MEMBER} --config node.toml"))
            .refused(&format!("error: node.toml:{said}"));
    }
}

#[test]
fn what_is_no_config_file_is_refused() {
    let dir = WorkDir::new();
    for command in joining_commands() {
        dir.run(&format!("{command} --config missing.toml"))
            .fails(2, "cannot read the config file missing.toml");
    }
    dir.write("latin.toml", b"\nkey_file = \"cl\xe9\"");
    dir.write("deep.toml", format!("join = {}", "[".repeat(100_000)));
    for (file, said) in [
        (".", "directory"),
        ("/dev/zero", "past the limit of 1.0 MiB"),
        ("latin.toml", "latin.toml: line 2: it is not UTF-8"),
        ("deep.toml", "deep.toml:1: join: this is not TOML"),
    ] {
        dir.run(&format!("{MEMBER} --config {file}")).fails(2, said);
    }
}

#[test]
fn a_config_file_may_be_a_mebibyte_and_no_more() {
    let dir = WorkDir::new();
    let command = "pub t hi --listen 127.0.0.1:0 --config node.toml";
    dir.write("node.toml", "#".repeat(1 << 20));
    dir.run(command).exits(4);
    dir.write("node.toml", "#".repeat((1 << 20) + 1));
    dir.run(command).fails(2, "past the limit of 1.0 MiB");
}

#[test]
fn a_file_of_too_many_tables_is_refused_before_it_is_parsed() {
    let dir = WorkDir::new();
    dir.write(
        "c.toml",
        String::from_iter((0..6000).map(|n| format!("k{n}{}=1\n", ".a".repeat(70)))),
    );
    dir.run("members --config c.toml")
        .fails(2, "c.toml:1429: the file is past the limit of 100000");
}
