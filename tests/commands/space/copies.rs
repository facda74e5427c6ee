//! Export, import and backup.

use super::{SERVE, Served, jobs};

const EVERY_TYPE: &str = r#"[true,-9223372036854775808,0.1,1.0,"é\n\"",{"bytes":"AP8="}]
[{"json":{"b":1.00000000000000000001,"a":[]}},{"xml":"<a b=\"c\"/>"},{"type":"string"}]
"#;

#[test]
fn an_export_keeps_every_field_and_the_times_to_live() {
    let served = Served::new("a b");
    assert_eq!(served.ok("export a"), "");
    assert_eq!(served.feed("import a --json", EVERY_TYPE).exits(0).text(), "{\"imported\":2}\n");
    served.ok("write a [1] --ttl 1h");
    served.site.write("export", served.ok("export a"));
    assert_eq!(served.run("import b --file export").exits(0).notes(), ["imported=3"]);

    assert_eq!(served.ok("read b [] --all"), format!("{EVERY_TYPE}[1]\n"));
    let copy = served.run("export b").exits(0).json();
    assert!(copy[0]["ttl_ms"].is_null());
    assert!((3_400_000..=3_600_000).contains(&copy[2]["ttl_ms"].as_u64().unwrap()), "{copy:?}");
}

#[test]
fn an_import_reads_what_editors_save() {
    let served = Served::new("s");
    served.feed("import s", "\u{feff}[1]\r\n\r\n \t\n{\"tuple\": [2]} \r\n\u{feff}[3]").exits(0);
    served.feed("import s", "").exits(0);
    assert_eq!(served.ok("read s [] --all"), "[1]\n[2]\n[3]\n");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        // Between them, these letters have the bytes of a line's end in either order.
        let wide = "\u{feff}[\"ĀਊĀ\"]\r\n[4]".encode_utf16().flat_map(order);
        served.feed("import s", Vec::from_iter(wide)).exits(0);
    }
    assert_eq!(served.ok(r#"count s ["ĀਊĀ"]"#), "2\n");
    served
        .feed("import s", b"\xff\xfe\n\0\0\xd8")
        .fails(2, "line 2 of standard input: it is not UTF-16");
    served.feed("import s", b"[\"\xe9\"]").fails(2, "not UTF-8");
    served.feed("import s", "[1]\n{\"tuple\":[2],\"ttl_ms\":-1}").fails(2, "line 2");
    served.feed("import s", r#"{"tuple":[2],"ttl":1}"#).fails(2, "ttl_ms");
}

#[test]
fn a_bad_line_late_in_the_input_imports_nothing_unless_in_parts() {
    let served = Served::new("s");
    let input = jobs(0..25_000) + "[\"job\",\n";
    served.feed("import s", &*input).fails(2, "line 25001 of standard input");
    assert_eq!(served.ok("count s []"), "0\n");

    let parts = served.feed("import s --in-parts", input).fails(2, "line 25001");
    let count: usize = served.ok("count s []").trim().parse().unwrap();
    assert!(count > 0);
    assert_eq!(parts.notes()[0], format!("imported {count} tuples, from the first {count} lines"));
}

#[test]
fn a_live_backup_can_be_served_as_another_host() {
    let mut served = Served::new("s");
    served.feed("import s", jobs(0..100)).exits(0);
    served.site.run("space backup --data data copy").exits(0);
    served.site.run("space backup --data data copy").fails(2, "has a store already");
    served.site.run("space backup --data missing other").fails(2, "missing");
    served.ok("delete s [] --all");
    served.host.terminate().exits(0);

    let copy = served.site.start(&format!("{SERVE} --data copy"));
    assert_ne!(copy.id(), served.host.id());
    served.host = copy;
    assert_eq!(served.ok("read s [] --all"), jobs(0..100));
}
