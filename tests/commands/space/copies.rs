//! Export, import and backup.

use super::{SERVE, Server, SpaceServer, jobs};

const EVERY_TYPE: &str = r#"[true,-9223372036854775808,0.1,1.0,"é\n\"",{"bytes":"AP8="}]
[{"json":{"b":1.00000000000000000001,"a":[]}},{"xml":"<a b=\"c\"/>"},{"type":"string"}]
"#;

#[test]
fn an_export_keeps_every_field_and_the_times_to_live() {
    let server = SpaceServer::new("a b");
    assert_eq!(server.ok("export a"), "");
    assert_eq!(server.feed("import a --json", EVERY_TYPE).exits(0).text(), "{\"imported\":2}\n");
    server.ok("write a [1] --ttl 1h");
    server.dir.write("export", server.ok("export a"));
    assert_eq!(server.run("import b --file export").exits(0).notes(), ["imported=3"]);

    assert_eq!(server.ok("read b [] --all"), format!("{EVERY_TYPE}[1]\n"));
    let copy = server.run("export b").exits(0).json();
    assert!(copy[0]["ttl_ms"].is_null());
    assert!((3_400_000..=3_600_000).contains(&copy[2]["ttl_ms"].as_u64().unwrap()), "{copy:?}");
}

#[test]
fn an_import_reads_what_editors_save() {
    let server = SpaceServer::new("s");
    server.feed("import s", "\u{feff}[1]\r\n\r\n \t\n{\"tuple\": [2]} \r\n\u{feff}[3]").exits(0);
    server.feed("import s", "").exits(0);
    assert_eq!(server.ok("read s [] --all"), "[1]\n[2]\n[3]\n");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        // Between them, these letters have the bytes of a line's end in either order.
        let wide = "\u{feff}[\"ĀਊĀ\"]\r\n[4]".encode_utf16().flat_map(order);
        server.feed("import s", Vec::from_iter(wide)).exits(0);
    }
    assert_eq!(server.ok(r#"count s ["ĀਊĀ"]"#), "2\n");
    server
        .feed("import s", b"\xff\xfe\n\0\0\xd8")
        .fails(2, "line 2 of standard input: it is not UTF-16");
    server.feed("import s", b"[\"\xe9\"]").fails(2, "not UTF-8");
    server.feed("import s", "[1]\n{\"tuple\":[2],\"ttl_ms\":-1}").fails(2, "line 2");
    server.feed("import s", r#"{"tuple":[2],"ttl":1}"#).fails(2, "ttl_ms");
}

#[test]
fn a_bad_line_late_in_the_input_imports_nothing_unless_in_parts() {
    let server = SpaceServer::new("s");
    let input = jobs(0..25_000) + "[\"job\",\n";
    server.feed("import s", &*input).fails(2, "line 25001 of standard input");
    assert_eq!(server.ok("count s []"), "0\n");

    let parts = server.feed("import s --in-parts", input).fails(2, "line 25001");
    let count: usize = server.ok("count s []").trim().parse().unwrap();
    assert!(count > 0);
    assert_eq!(parts.notes()[0], format!("imported {count} tuples, from the first {count} lines"));
}

#[test]
fn a_live_backup_can_be_served_as_another_host() {
    let mut server = SpaceServer::with_jobs(100);
    server.dir.run("space backup --data data copy").exits(0);
    server.dir.run("space backup --data data copy").fails(2, "has a store already");
    server.dir.run("space backup --data missing other").fails(2, "missing");
    server.ok("delete s [] --all");
    server.host.terminate().exits(0);

    let copy = server.dir.start(&format!("{SERVE} --data copy"));
    assert_ne!(copy.id(), server.host.id());
    server.host = copy;
    assert_eq!(server.ok("read s [] --all"), jobs(0..100));
}
