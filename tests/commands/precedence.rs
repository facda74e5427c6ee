//! Each flag is a variable and a key too. Flag beats variable beats file.

use crate::{
    harness::Transcript,
    silent_address,
    workdir::{MEMBER, WorkDir},
};

/// Runs `command` with `key` given by the file, then by its variable too, and then by its flag too.
fn in_turn(command: &str, key: &str, [file, variable, flag]: [&str; 3]) -> [Transcript; 3] {
    let dir = WorkDir::new();
    dir.write("node.toml", format!("{key} = \"{file}\"\n"));
    let by_file = format!("{command} --config node.toml");
    let by_variable = format!("ROOTCAST_{}={variable} {by_file}", key.to_uppercase());
    let by_flag = format!("{by_variable} --{}={flag}", key.replace('_', "-"));
    [by_file, by_variable, by_flag].map(|line| dir.run(&line))
}

#[test]
fn the_strongest_address_or_path_is_used_and_a_bad_one_is_traced_to_its_source() {
    for key in ["listen", "join", "advertise", "key_file", "secret_file"] {
        let command = if key == "listen" { "node" } else { MEMBER };
        let values = ["no/file", "no/variable", "no/flag"];
        let what = if key.ends_with("_file") { "cannot use" } else { "bad address" };
        let sources = [
            format!("node.toml:1: {key}: "),
            format!("ROOTCAST_{}: ", key.to_uppercase()),
            "".into(),
        ];
        for ((ended, value), source) in
            in_turn(command, key, values).into_iter().zip(values).zip(sources)
        {
            ended.fails(2, value).fails(2, &format!("error: {source}{what}"));
        }
    }
}

#[test]
fn the_strongest_timeout_is_used() {
    let (_socket, silent) = silent_address();
    let times = ["101ms", "102ms", "103ms"];
    let endings = in_turn(&format!("sub t --join {silent}"), "timeout", times);
    for (ended, time) in endings.into_iter().zip(times) {
        ended.fails(3, &format!("within {time}"));
    }
}

#[test]
fn the_strongest_json_setting_is_used() {
    let endings = in_turn("pub t hi --listen 127.0.0.1:0", "json", ["true", "false", "true"]);
    assert_eq!(endings.map(|ended| ended.exits(4).json().len()), [1, 0, 1]);
    assert!(WorkDir::new().run("ROOTCAST_JSON=1 secret").exits(0).json()[0]["secret"].is_string());
}

#[test]
fn a_stronger_join_list_replaces_a_weaker_one() {
    let sockets = [(); 4].map(|()| silent_address());
    let [a, b, c, d] = sockets.each_ref().map(|(_, address)| address.as_str());
    let endings = in_turn("sub t --timeout 100ms", "join", [a, &format!("{b},{c}"), d]);
    let tried = endings.map(|ended| {
        let said = ended.exits(3).notes().concat();
        Vec::from_iter([a, b, c, d].into_iter().filter(|it| said.contains(&format!("{it} "))))
    });
    assert_eq!(tried, [vec![a], vec![b, c], vec![d]]);
}

#[test]
fn keys_from_all_three_sources_add_up() {
    let dir = WorkDir::new();
    dir.secret("secret");
    dir.write("node.toml", "secret_file = \"secret\"\n");
    let member = dir.start("ROOTCAST_CONFIG=node.toml ROOTCAST_LISTEN=127.0.0.1:0 node");
    let variables = format!("ROOTCAST_JOIN={} ROOTCAST_SECRET_FILE=secret", member.addr());
    let mut subscriber = dir.start(&format!("{variables} sub t --count 1"));
    let variables = format!("ROOTCAST_JOIN={} ROOTCAST_CONFIG=missing.toml", member.addr());
    dir.run(&format!("{variables} pub t hi --config node.toml")).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
}

#[test]
fn an_empty_variable_is_unset_and_a_carriage_return_is_dropped() {
    let dir = WorkDir::new();
    dir.write("node.toml", "listen = \"127.0.0.1:0\"\n");
    dir.start("ROOTCAST_LISTEN= ROOTCAST_CONFIG=node.toml\r ROOTCAST_KEY_FILE=key\r node");
    assert!(dir.path("key").exists());
}

#[test]
fn a_bad_variable_is_named() {
    for variable in ["ROOTCAST_OPEN=perhaps", "ROOTCAST_JSON=2", "ROOTCAST_TIMEOUT=5"] {
        let (name, value) = variable.split_once('=').unwrap();
        let said = format!("{name}: invalid value \"{value}\"");
        WorkDir::new().run(&format!("{variable} {MEMBER}")).fails(2, &said);
    }
}
