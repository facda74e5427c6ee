//! Tuples and templates as JSON, and the checks on JSON and XML fields.

use std::time::Instant;

use rootcast_space::{ErrorKind, Field, Template, Tuple, Type, tuple};

use crate::harness::*;

#[test]
fn every_field_comes_back_from_its_text_as_it_was() {
    let fields = [
        Field::Bool(true),
        Field::Int(i64::MIN),
        Field::Int(i64::MAX),
        Field::Float(1.0),
        Field::Float(1e21),
        Field::Float(5e-324),
        Field::Float(0.1 + 0.2),
        Field::String("\0\n\"\\ é 🌲"),
        Field::Bytes(&[0, 255]),
        Field::Json(r#"{"z": 123456789012345678901234567890, "a": [null]}"#),
        Field::Xml("<a b=\"c\">\n</a>"),
        Field::Blank(Type::Xml),
    ];
    let text = Tuple::new(fields).to_string();
    assert!(!text.contains('\n'));
    let tuple: Tuple = text.parse().unwrap();
    assert_eq!(Vec::from_iter(tuple.fields()), fields);
    assert!(text.parse::<Template>().unwrap().matches(&tuple));
    assert_eq!(r#"{"id": 7}"#.parse(), Ok(Template::by_id("7".parse().unwrap())));
}

#[test]
fn a_bad_tuple_is_refused_with_the_reason() {
    for (text, message) in [
        ("", "a JSON array"),
        (r#"{"id":7}"#, "a JSON array"),
        ("[1] 2", "a JSON array"),
        ("[]", "needs a field"),
        ("[1,null]", "field 2: null is no field"),
        ("[[1]]", "field 1: [1] is no field"),
        ("[9223372036854775808]", "64 bits"),
        ("[1e999]", "finite"),
        (r#"["\ud800"]"#, "field 1"),
        (r#"[{"bytes":"!"}]"#, "bad base64"),
        (r#"[{"type":"date"}]"#, "date is no type"),
        (r#"[{"glob":"*"}]"#, "is no field"),
        (r#"[{"xml":"<a>"}]"#, "bad XML"),
    ] {
        let error = text.parse::<Tuple>().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(message),
            "{error}"
        );
    }
    assert_eq!(kind(tuple![f64::NAN].check()), ErrorKind::Invalid);
    assert_eq!(kind(tuple![Field::Json("{")].check()), ErrorKind::Invalid);
}

#[test]
fn a_bad_template_is_refused_with_the_reason() {
    for (text, message) in [
        (r#"{"id":"x"}"#, r#"a JSON array, such as ["job", 7], or an id"#),
        ("[{}]", "is no match"),
        (r#"[1,{"wildcard":false}]"#, "field 2"),
        (r#"[{"glob":"*","min":1}]"#, "is no match"),
        (r#"[{"glob":1}]"#, "expected a string"),
        (r#"[{"min":1,"max":"z"}]"#, "of one type"),
        (r#"[{"min":{"json":1}}]"#, "not JSON or XML"),
        (r#"[{"type":"int","max":1.5}]"#, "not of type int"),
        (r#"[{"not":{"type":"int"}}]"#, "a value is needed"),
    ] {
        let error = text.parse::<Template>().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains(message),
            "{error}"
        );
    }
}

#[test]
fn reading_stops_at_the_first_limit_that_is_passed() {
    // What follows the limit is malformed, so a parser that went on would say that.
    let wide = format!("[{}!", "1,".repeat(257));
    let large = format!(r#"["{0}","{0}",null]"#, "x".repeat(600_000));
    let long = format!(r#"[{{"bytes":"{}"}}]"#, "!".repeat(7 << 20));
    for text in [wide, large, long] {
        assert_eq!(
            [kind(text.parse::<Tuple>()), kind(text.parse::<Template>())],
            [ErrorKind::Limit; 2]
        );
    }
}

#[test]
fn an_error_quotes_only_the_start_of_bad_input() {
    let long = "x".repeat(100_000);
    let keys = String::from_iter((0..10_000).map(|n| format!(r#""k{n}":0,"#)));
    for form in [
        "@",
        r#""@""#,
        r#"{"id":"@"}"#,
        r#"{"@":1}"#,
        r#"[["@"]]"#,
        r#"[{"@":1}]"#,
        r#"[{"type":"@"}]"#,
        r#"[{"glob":["@"]}]"#,
        r#"[{"bytes":"!@"}]"#,
        r#"[{"json":"\ud800@"}]"#,
        r#"[{"xml":"<@></a>"}]"#,
        r#"[{"type":"int","min":"@"}]"#,
        &format!(r#"[{{{keys}"json":1}}]"#),
    ] {
        let text = form.replace('@', &long);
        for error in [text.parse::<Tuple>().unwrap_err(), text.parse::<Template>().unwrap_err()] {
            assert!(error.kind() == ErrorKind::Invalid && error.to_string().len() < 250, "{error}");
        }
    }
}

#[test]
fn nesting_stops_at_a_hundred() {
    for (depth, is_allowed) in [(100, true), (101, false), (100_000, false)] {
        let json = "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(format!(r#"[{{"json":{json}}}]"#).parse::<Tuple>().is_ok(), is_allowed);
        let xml = "<a>".repeat(depth) + &"</a>".repeat(depth);
        assert_eq!(tuple![Field::Xml(&xml)].check().is_ok(), is_allowed);
    }
}

#[test]
fn well_formed_xml_passes() {
    for xml in [
        "<a b='&quot;&amp;'>&amp;&lt;&gt;&apos;&#233;&#x1F332;</a>",
        "\u{feff}<?xml version='1.0' encoding='ISO-8859-1'?><!-- <!DOCTYPE --><é/>\n",
        "<a><![CDATA[<!DOCTYPE a> &b;]]><?target data?></a>",
        "<s:a xmlns:s='urn:s' xmlns='urn:t' xml:lang='en' s:b='1'><s:c/></s:a>",
    ] {
        assert_eq!(tuple![Field::Xml(xml)].check(), Ok(()), "{xml}");
    }
}

#[test]
fn xml_that_is_malformed_or_declares_anything_is_refused() {
    let tenfold = |n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10));
    let entities = String::from_iter((1..20).map(tenfold));
    let billion_laughs = format!("<!DOCTYPE a [<!ENTITY e0 'ha'>{entities}]><a>&e19;</a>");
    for xml in [
        "",
        "text",
        "<a>",
        "</a>",
        "<a></b>",
        "<a/><a/>",
        "<a/>text",
        "<a b='1' b='2'/>",
        "<a b=1/>",
        "<a>&</a>",
        "<a>&b;</a>",
        "<a>\0</a>",
        "<!DOCTYPE a><a/>",
        "<!DOCTYPE a [<!ENTITY b SYSTEM 'b.xml'>]><a>&b;</a>",
        &billion_laughs,
    ] {
        let checked = tuple![Field::Xml(xml)].check().map_err(|error| error.kind());
        assert_eq!(checked, Err(ErrorKind::Invalid), "{xml:?}");
    }
    assert!(tuple![Field::Xml("<s:a></s:b>")].check().unwrap_err().to_string().contains("s:b"));
}

#[test]
fn many_namespaces_do_not_make_each_element_slow() {
    let level = |at| String::from_iter((0..1000).map(|n| format!(" xmlns:p{at}x{n}='u'")));
    let open = String::from_iter((0..20).map(|at| format!("<a{}>", level(at))));
    let xml = open + &"<b/>".repeat(50_000) + &"</a>".repeat(20);
    let began = Instant::now();
    assert_eq!(tuple![Field::Xml(&xml)].check(), Ok(()));
    assert!(began.elapsed() < TIMEOUT / 6);
}

#[test]
fn a_field_gives_its_value_only_as_its_own_type() {
    let tuple = tuple![true, 7, 1.5, "a", &b"b"[..], Field::Json("1"), Type::Int];
    assert_eq!((tuple.len(), tuple.is_empty(), tuple![].is_empty()), (7, false, true));
    assert!(tuple.fields().filter_map(|it| it.as_bool()).eq([true]));
    assert!(tuple.fields().filter_map(|it| it.as_i64()).eq([7]));
    assert!(tuple.fields().filter_map(|it| it.as_f64()).eq([1.5]));
    assert!(tuple.fields().filter_map(|it| it.as_str()).eq(["a"]));
    assert!(tuple.fields().filter_map(|it| it.as_bytes()).eq([b"b"]));
}
