//! `--http` as a flag and as keys. The routes are tested in `gateway/tests` and `tests/clients`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use crate::{
    harness::{Process, TIMEOUT},
    workdir::{MEMBER, WorkDir, joining_commands, saved_forms},
};

const TOKEN: &str = "0123456789abcdef";

/// The whole response.
pub fn call(server: &Process, line: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(server.http()).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let head = format!("connection: close\r\nhost: localhost\r\ncontent-length: {}", body.len());
    write!(stream, "{line} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn every_command_that_stays_serves_its_node_and_still_leaves_in_order() {
    let dir = WorkDir::new();
    let member = dir.start(MEMBER);
    let join = format!("--join {}", member.addr());
    let mut reader = dir.start(&format!("ROOTCAST_HTTP=127.0.0.1:0 sub t --count 4 {join}"));
    for command in [MEMBER, "cluster 2 --listen 127.0.0.1:0", "reply q hi", "sub other"] {
        let mut server = dir.start(&format!("{command} {join} --http 127.0.0.1:0"));
        let response = call(&server, "POST /v1/publish?topic=t", "hello");
        assert!(response.ends_with(r#"{"status":"complete","subscribers":1}"#), "{response}");
        server.terminate().exits(0);
    }
    assert_eq!(reader.finish().exits(0).text(), "hello\n".repeat(4));
}

#[test]
fn an_address_that_cannot_be_served_stops_every_command_before_it_joins() {
    let (dir, taken) = (WorkDir::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    for command in joining_commands().into_iter().chain(["demo".into()]) {
        dir.run(&format!("{command} --http 0.0.0.0:0")).fails(2, "--open");
        dir.run(&format!("{command} --http 8080")).fails(2, "HOST:PORT");
        let busy = taken.local_addr().unwrap();
        dir.run(&format!("{command} --http {busy}")).fails(1, "cannot serve HTTP on");
    }
}

#[test]
fn tokens_read_the_same_however_the_file_was_saved() {
    let dir = WorkDir::new();
    let text = format!(
        "http = \"127.0.0.1:0\"\n[gateway]\nresume_time = \"1S\"\n\n[[gateway.tokens]]\n\
         token = \"{TOKEN}\"\npublish = \"ü/*\"\n"
    );
    for form in saved_forms(&text) {
        dir.write("node.toml", form);
        let server = dir.start(&format!("{MEMBER} --config node.toml"));
        for (query, status) in [
            ("topic=%C3%BC/1".into(), "401"),
            (format!("topic=%C3%BC/1&token={TOKEN}"), "200"),
            (format!("topic=u/1&token={TOKEN}"), "403"),
        ] {
            assert_eq!(&call(&server, &format!("POST /v1/publish?{query}"), "")[9..12], status);
        }
    }
}

#[test]
fn an_error_in_the_gateways_keys_is_named_and_no_token_is_quoted() {
    let dir = WorkDir::new();
    let token = format!("[[gateway.tokens]]\ntoken = \"{TOKEN}\"\n");
    for (text, said) in [
        ("origins = []".into(), "1: unknown key origins; it belongs under [gateway]"),
        ("gateway = 1".into(), "1: gateway must be a table"),
        ("[gateway]\norigin = []".into(), "2: unknown key gateway.origin; did you mean origins?"),
        ("[gateway]\norigins = [\"*\"]".into(), "\"*\" in gateway.origins is no origin"),
        ("[gateway]\nhosts = [\"http://a\"]".into(), "in gateway.hosts is no host name"),
        ("[gateway]\nmax_connections = 0".into(), "2: max_connections: it must be a number"),
        ("[gateway]\ntls_key_file = \"k\"".into(), "2: tls_key_file must be given with"),
        ("[gateway]\ntls_key_file = \"k\"\ntls_cert_file = \"node.toml\"".into(), "no certificate"),
        (
            format!("[gateway]\ntokens = [\"{TOKEN}\"]"),
            "2: gateway.tokens.0 must be a table, opened",
        ),
        ("[[gateway.tokens]]\npublish = []".into(), "1: tokens must be tables that each have"),
        (token.replace("def", ""), "2: token: a token has at least 16"),
        (format!("{token}{token}"), "3: this token is given twice"),
        (format!("{token}publsh = []"), "3: unknown key gateway.tokens.0.publsh; did you mean"),
        (format!("{token}subscribe = [\"**/a\"]"), "3: subscribe: "),
    ] {
        dir.write("node.toml", text);
        let ended = dir.run(&format!("{MEMBER} --http 127.0.0.1:0 --config node.toml"));
        assert!(!ended.fails(2, said).notes().concat().contains("0123456789"));
    }
}
