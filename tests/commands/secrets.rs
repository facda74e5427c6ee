//! `rootcast secret`, `--secret-file` and `--open`: who gets in, and what the others are told.

use crate::{
    silent_address,
    workdir::{MEMBER, WorkDir, joining_commands, saved_forms},
};

#[test]
fn secret_prints_64_new_digits_and_nothing_else() {
    let dir = WorkDir::new();
    let plain = dir.run("secret").exits(0);
    assert!(plain.notes().is_empty(), "{plain}");
    let json = dir.run("secret --json").exits(0).json();
    let text = plain.text();
    let secrets = [text.strip_suffix('\n').unwrap(), json[0]["secret"].as_str().unwrap()];
    for secret in secrets {
        assert!(secret.len() == 64 && secret.bytes().all(|it| it.is_ascii_hexdigit()), "{secret}");
    }
    assert_ne!(secrets[0], secrets[1]);
}

#[test]
fn every_command_works_in_a_cluster_with_a_secret() {
    let dir = WorkDir::new();
    dir.secret("secret");
    let cluster = dir.start("cluster 3 --listen 127.0.0.1:0 --secret-file secret");
    let flags = format!("--secret-file secret --join {}", cluster.addr());
    let mut node = dir.start(&format!("{MEMBER} {flags}"));
    let mut subscriber = dir.start(&format!("sub t --count 1 {flags}"));
    dir.run(&format!("pub t hi {flags}")).exits(0);
    assert_eq!(subscriber.finish().exits(0).text(), "hi\n");
    dir.run(&format!("send {} hello {flags}", node.id())).exits(0);
    dir.run(&format!("bench --duration 100ms --rate 100 --subscribers 2 {flags}")).exits(0);
    assert!(node.terminate().exits(0).text().contains(" hello\n"));
}

#[test]
fn a_wrong_secret_ends_every_command_with_code_3_and_the_member_hears_of_nobody() {
    let dir = WorkDir::new();
    dir.secret("right");
    dir.secret("wrong");
    let mut member = dir.start(&format!("{MEMBER} --secret-file right"));
    let said = format!("{} refused this node: the secret is wrong", member.addr());
    let wrong = |command| format!("{command} --json --secret-file wrong --join {}", member.addr());
    for ended in dir.run_all(joining_commands().map(wrong)) {
        assert_eq!(ended.fails(3, &said).text(), "");
    }
    assert_eq!(member.terminate().exits(0).text(), "");
}

#[test]
fn a_secret_on_one_side_only_is_code_3_whether_or_not_open_is_given() {
    let dir = WorkDir::new();
    dir.secret("secret");
    let closed = dir.start(&format!("{MEMBER} --secret-file secret --open"));
    let open = dir.start(&format!("{MEMBER} --open"));
    for command in [MEMBER, "pub t hi --open"] {
        dir.run(&format!("{command} --join {}", closed.addr())).fails(3, "needs a secret");
        dir.run(&format!("{command} --secret-file secret --join {}", open.addr()))
            .fails(3, "this node has a secret, and the cluster has none");
    }
}

#[test]
fn a_secret_or_open_allows_a_wildcard_address() {
    let dir = WorkDir::new();
    dir.secret("secret");
    dir.write("open.toml", "open = true");
    // The port is taken, so a node that is allowed the address fails there, and is never exposed.
    let (socket, _) = silent_address();
    let node = format!("node --listen 0.0.0.0:{}", socket.local_addr().unwrap().port());
    for line in [
        format!("{node} --secret-file secret"),
        format!("{node} --open"),
        format!("ROOTCAST_OPEN=1 {node}"),
        format!("{node} --config open.toml"),
    ] {
        dir.run(&line).fails(1, "cannot listen on 0.0.0.0:");
    }
    dir.run(&format!("ROOTCAST_OPEN=false {node} --config open.toml")).fails(2, "--open");
    dir.run(&format!("ROOTCAST_OPEN=true {node} --open=false")).fails(2, "--open");
}

#[test]
fn a_member_with_two_secrets_admits_either() {
    let dir = WorkDir::new();
    dir.write("both", format!("{}\n{}\n", dir.secret("old"), dir.secret("new")));
    let member = dir.start(&format!("{MEMBER} --secret-file both"));
    dir.assert_admitted(&member, "--secret-file old");
    dir.assert_admitted(&member, "--secret-file new");
}

#[test]
fn a_secret_file_reads_the_same_however_it_was_saved() {
    let dir = WorkDir::new();
    let secret = dir.secret("clean");
    let member = dir.start(&format!("{MEMBER} --secret-file clean"));
    for form in saved_forms(&format!("{}\n", secret.to_uppercase())) {
        dir.write("saved", form);
        dir.assert_admitted(&member, "--secret-file saved");
    }
}

#[test]
fn a_bad_secret_file_is_code_2_and_never_an_open_cluster() {
    let dir = WorkDir::new();
    let line = format!("{MEMBER} --open --secret-file secret");
    dir.run(&line).fails(2, "cannot use secret: No such file");
    for (content, cause) in [
        ("\r\n", "cannot use secret: it is empty"),
        ("\nabc\n", "cannot use secret: line 2: a secret is 64 hexadecimal digits"),
    ] {
        dir.write("secret", content);
        dir.run(&line).fails(2, cause);
    }
}

#[test]
fn the_secret_is_in_no_output_at_any_verbosity_even_when_it_is_put_in_the_wrong_place() {
    let dir = WorkDir::new();
    let secrets = [dir.secret("right"), dir.secret("wrong")];
    let secret = &secrets[0];
    dir.write("cut", &secret[..63]);
    dir.write("etc/as-key.toml", format!("secret = \"{secret}\""));
    dir.write("etc/bare.toml", format!("secret = {secret}"));
    dir.write("etc/as-path.toml", format!("secret_file = \"{secret}\""));

    let mut member = dir.start(&format!("RUST_LOG=trace {MEMBER} --secret-file right"));
    let guest = format!("RUST_LOG=trace pub t hi --join {}", member.addr());
    let mut transcripts = Vec::new();
    for (flags, code) in [
        ("--secret-file right", 4),
        ("--secret-file wrong", 3),
        ("--secret-file cut", 2),
        (&format!("--secret-file {secret}"), 2),
        (&format!("--secret-file {}", secrets.join(",")), 2),
        (&format!("--secret={secret}"), 2),
        ("--key-file right", 2),
        ("--config right", 2),
        ("--config etc/as-key.toml", 2),
        ("--config etc/bare.toml", 2),
        ("--config etc/as-path.toml", 2),
    ] {
        transcripts.push(dir.run(&format!("{guest} {flags}")).exits(code));
    }
    transcripts.push(member.terminate().exits(0));

    let all = String::from_iter(transcripts.iter().map(|it| it.text() + &it.notes().join("\n")));
    assert!(all.contains("DEBUG") && all.contains("the secret is wrong"), "{all}");
    for secret in &secrets {
        let byte = |index: usize| u8::from_str_radix(&secret[2 * index..][..2], 16).unwrap();
        let as_list = format!("{:?}", [1, 2, 3, 4, 5, 6].map(byte));
        for form in [&secret[8..24], as_list.trim_matches(['[', ']'])] {
            assert!(!all.to_lowercase().contains(form), "{form} is in\n{all}");
        }
    }
}
