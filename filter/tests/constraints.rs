//! What constraints say of messages, and what the parser says of mistakes.

use std::collections::BTreeSet;

use rootcast_filter::{
    Constraint, Headers, MessageFields,
    Truth::{self, False, NotEvaluable, True},
    Value, encode_headers,
};

const BODY: &str = r#"{"temp": 31.5, "n": 7, "ok": true, "none": null, "tags": ["hot", "dry"],
    "empty": [], "mixed": [1, "a"], "odd key": {"in": "é\n"}, "twice": 1, "twice": 2,
    "id": 18446744073709551615, "big": 9007199254740993, "a": {"x": 1}, "b": {"x": 1.0},
    "long": 0.30000000000000004441}"#;

fn truth(text: &str, headers: &[u8], body: Option<&str>) -> Truth {
    let fields = MessageFields::new(
        "plant/7/temp",
        0xab,
        Some("ann"),
        None,
        headers,
        body.map(str::as_bytes),
    );
    Constraint::parse(text).unwrap_or_else(|error| panic!("{text}: {error}")).evaluate(&fields)
}

/// One constraint on each line.
fn assert_all(expected: Truth, lines: &str) {
    let headers = Headers::from_iter([
        ("region", Value::from("eu")),
        ("content-type", "json".into()),
        ("level", 3.into()),
        ("nan", f64::NAN.into()),
        ("infinite", f64::INFINITY.into()),
        ("raw", b"eu"[..].into()),
        ("set", BTreeSet::from([2.into(), 1.into()]).into()),
    ]);
    let headers = encode_headers(&headers).unwrap();
    for text in lines.lines() {
        assert_eq!(truth(text, &headers, Some(BODY)), expected, "{text}");
    }
}

#[test]
fn these_are_true() {
    assert_all(
        True,
        r#"headers.region == "eu" and (body.temp > 30.5 or body.tags[0] in ["hot", "fire"])
        not exists body.owner.name or topic like "plant/7*"
        publisher == "000000000000000000000000000000ab" and subject == 'ann'
        headers["content-type"] == "json" and body["odd key"].in == "\u00e9\n"
        "\ud83d\ude00\"\/" == '😀"/' and 'it\'s' == "it's"
        body.ok AND NoT FALSE aNd body.none == NULL
        1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 10 - 3 - 2 == 5 and 8 / 4 / 2 == 1
        body.n / 2 == 3.5 and -body.n == -7 and --7 == 7 and 1-1 == 0 and 1e2 == 100
        body.n == 7.0 and body.n <= 7 and body.n >= 7 and body.n < 7.5 and -7 > -7.5 and 0 == -0.0
        body.big > 9007199254740992.0 and body.big / 1 == 9007199254740993
        body.id == 18446744073709551615 and body.id < 18446744073709551616
        body.long == 0.30000000000000004441
        -9223372036854775808 < 0 and headers.infinite > body.id
        "a" < "b" and "Z" < "a"
        "dry" in body.tags and 2.0 in headers.set and "a" in body.mixed and 1 not in body.empty
        headers.level not in [1, 2] and body.tags in [["hot", "dry"]] and headers.set == [1, 2]
        body.a == body.b and headers.raw == headers.raw and body.twice == 2
        body.n != null and body.none != 1 and exists body.none and exists(body) and not exists target
        topic like "*" and topic like "p*/*/t*p" and "" like "**" and topic not like "plant/?/temp"
        body.missing == 1 or true
        not (body.missing == 1 and false)
        true or false and false
        (body.n > 1) == true"#,
    );
}

#[test]
fn these_are_false() {
    assert_all(
        False,
        r#"headers.region == "EU"
        body.big == 9007199254740992.0
        body.id == 18446744073709551614
        body.missing == 1 and false
        not true or false
        exists body.tags[2] or exists body.n.x or exists body.a[0] or exists headers.Region
        topic like "plant" or "a" like "a*a" or "ab" like "*b*a*" or "aba" like "*ab*ba*"
        body.n in [] or body.n in [1, null] or "wet" in body.tags
        body.tags == ["hot"] or body.tags == ["hot", 1] or body.none == 0"#,
    );
}

#[test]
fn these_are_not_evaluable() {
    assert_all(
        NotEvaluable,
        r#"target == "ann"
        body.missing == null
        not body.missing == 1
        body.missing == 1 or false
        body.missing == 1 and true
        body.missing not in []
        body.n == "7"
        body.n != "7"
        headers.raw == "eu"
        body.none < 1
        true < false
        body.n
        body.n like "7"
        body.n in body.temp
        body.n in [1, "a"]
        headers.region + 1 == 1
        headers.nan != 1
        1 / 0 == 1
        1.5 / 0 > 1
        9223372036854775807 + 1 > 0
        -9223372036854775808 / -1 > 0
        body.id * body.id > 0
        1e308 * 10 > 0"#,
    );
}

#[test]
fn integers_of_any_length_compare_exactly() {
    let ascending = [
        "-1e300",
        "-340282366920938463463374607431768211457",
        "-340282366920938463463374607431768211456.0",
        "-9223372036854775809",
        "-9223372036854775808.0",
        "0.5",
        "18446744073709551615",
        "18446744073709551616.0",
        "18446744073709551617",
        "100000000000000000001",
        "100000000000000000002",
        "340282366920938463463374607431768211455",
        "340282366920938463463374607431768211456.0",
        "340282366920938463463374607431768211457",
    ];
    // Digits in strings and earlier numbers must not be taken for those of a long integer.
    let body = format!(r#"{{"1": ["2\"3\\", 4, -0, 5e0], "n": [{}]}}"#, ascending.join(", "));
    for a in 0..ascending.len() {
        for (b, literal) in ascending.iter().enumerate() {
            for (operator, holds) in [("<", a < b), ("==", a == b), (">", a > b)] {
                let text = format!("body.n[{a}] {operator} {literal}");
                let expected = if holds { True } else { False };
                assert_eq!(truth(&text, &[], Some(&body)), expected, "{text}");
            }
        }
    }
    assert_all(
        True,
        "18446744073709551616 == 18446744073709551616.0 and -018446744073709551617 == -18446744073709551617
        100000000000000000002 - 100000000000000000001 == 1 and 100000000000000000000 / 1e20 == 1",
    );
    assert_all(NotEvaluable, "100000000000000000001 + 1 > 0");
}

#[test]
fn containers_of_a_body_keep_their_own_contents() {
    let body = r#"[{"b": [1, {"x": 2}], "": 0, "a": [], "": 1}, [[3], {}], {"a": [], "\u0062": [1, {"x": 2}], "": 1}]"#;
    let text = r#"body[0] == body[2] and body[0][""] == 1 and body[2].b[1].x == 2 and body[1][0] == [3]
        and body[1][1] != body[0].b[1] and not exists body[0].b[2] and not exists body[1][1].x"#;
    assert_eq!(truth(text, &[], Some(body)), True);
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(truth("body == body", &[], Some(&nested(127))), True);
    assert_eq!(truth("body == body", &[], Some(&nested(128))), NotEvaluable);
}

#[test]
fn what_cannot_be_read_is_not_evaluable_and_what_is_absent_does_not_exist() {
    for body in ["", "hello", "{} x", &"[".repeat(100_000)] {
        assert_eq!(truth("exists body.x", &[], Some(body)), NotEvaluable);
        assert_eq!(truth("subject == 'ann'", &[], Some(body)), True);
    }
    assert_eq!(truth("exists headers.x", &[9], None), NotEvaluable);
    assert_eq!(truth("exists body or exists headers.x", &[], None), False);
    assert_eq!(truth("\u{feff}body\r\n>\t4\n", &[], Some("5")), True);
}

#[test]
fn an_error_says_where_it_is_and_what_was_expected() {
    for (text, position, reason) in [
        ("", 1, "expected a field or a value, found the end"),
        ("body.a = 1", 8, "equality is written `==`"),
        ("body.a && body.b", 8, "write `and`"),
        ("!body.a", 1, "write `not`"),
        ("'é' == région", 8, "`headers.région`"),
        ("headers.content-type == 1", 17, r#"headers["content-type"]"#),
        ("(body.a > 1", 12, "expected an operator or `)`"),
        ("1 < body.a < 3", 12, "expected an operator or the end, found `<`"),
        ("body.a > and", 10, "found `and`"),
        ("topic == 'a", 10, "no closing quote"),
        (r"topic == 'a\x'", 12, "expected an escape"),
        (r"topic == '\ud83d'", 11, "expected an escape"),
        ("topic = 'a", 7, "found `=`"),
        ("topic like 1", 12, "expected a string"),
        ("topic in (1)", 10, "expected a list"),
        ("topic in [1 2]", 13, "expected `,` or `]`"),
        ("topic in [1,]", 13, "expected a literal"),
        ("topic not 1", 11, "`in` or `like`"),
        ("topic.a == 1", 6, "only `headers` and `body`"),
        ("body[-1]", 6, "an index from 0"),
        ("body.0", 6, "expected a name"),
        ("exists 1", 8, "expected a field"),
        ("body.a > 1e999", 10, "too large"),
        ("body.a + 1", 11, "expected a comparison"),
        ("subject or true", 9, "expected a comparison"),
    ] {
        let error = Constraint::parse(text).unwrap_err();
        assert!(error.position == position && error.reason.contains(reason), "{text}: {error}");
    }
}

#[test]
fn a_constraint_is_at_most_4_kib() {
    let sized = |bytes: usize| Constraint::parse(&format!("topic == '{}'", "a".repeat(bytes - 11)));
    assert!(sized(4096).is_ok());
    let message = "at character 4097: a constraint may be at most 4 KiB long";
    assert_eq!(sized(4097).unwrap_err().to_string(), message);
    assert_eq!(Constraint::parse(&"€".repeat(2000)).unwrap_err().position, 1366);
}

#[test]
fn a_constraint_is_at_most_32_deep() {
    for (open, middle, close) in
        [("(", "true", ")"), ("not ", "true", ""), ("-", "body", ""), ("[", "1", "]")]
    {
        let nested = |depth| format!("{}{middle}{} == 1", open.repeat(depth), close.repeat(depth));
        assert!(Constraint::parse(&nested(32)).is_ok(), "{open}");
        for depth in [33, 1000] {
            let error = Constraint::parse(&nested(depth)).unwrap_err();
            assert_eq!(error.position, 32 * open.len() + 1, "{open}");
            assert_eq!(error.reason, "a constraint may be nested at most 32 deep");
        }
    }
}

#[test]
fn flat_chains_are_not_deep() {
    let terms = Vec::from_iter((0..300).map(|it| format!("body=={it}")));
    assert_eq!(truth(&terms.join(" or "), &[], Some("299")), True);
    assert_eq!(truth(&format!("{} == 2000", ["1"; 2000].join("+")), &[], None), True);
}

#[test]
fn a_large_message_is_searched_only_eight_times() {
    let size = 2 << 20;
    let (text, list) =
        (format!("\"{}\"", "a".repeat(size)), format!("[{}0]", "0,".repeat(size / 8)));
    let repeated = |term, times, body| truth(&vec![term; times].join(" or "), &[], Some(body));
    assert_eq!(repeated("body like '*aab*'", 8, &text), False);
    assert_eq!(repeated("body like '*aab*'", 9, &text), NotEvaluable);
    assert_eq!(repeated("body like 'b*' or body == 'b'", 100, &text), False);
    assert_eq!(repeated("body != body", 200, &text), NotEvaluable);
    assert_eq!(repeated("1 in body", 8, &list), False);
    assert_eq!(repeated("1 in body", 300, &list), NotEvaluable);
}

#[test]
fn equals_quotes_its_value() {
    let values = [
        Value::from("\" or true or \"\\\n\0é"),
        Value::Null,
        i64::MIN.into(),
        1e-300.into(),
        vec![true.into(), vec![0.1.into()].into()].into(),
    ];
    for wanted in &values {
        let constraint = Constraint::equals("headers.x", wanted).unwrap();
        assert_eq!(Constraint::parse(constraint.as_str()).as_ref(), Ok(&constraint));
        for value in &values {
            let headers = encode_headers(&Headers::from_iter([("x", value.clone())])).unwrap();
            assert_eq!(truth(constraint.as_str(), &headers, None) == True, value == wanted);
        }
    }
    assert_eq!(Constraint::equals("true or topic", &Value::Null).unwrap_err().position, 1);
    assert_eq!(Constraint::equals("body or body", &Value::Null).unwrap_err().position, 6);
    for value in [f64::NAN.into(), b"a"[..].into()] {
        assert!(
            Constraint::equals("body", &value).unwrap_err().reason.contains("cannot be written")
        );
    }
}
