//! Values and headers through serde and on the wire.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_filter::{
    Headers, Value, decode_headers, decode_value, encode_headers, encode_value, json,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum PurchaseKind {
    Unit,
    Newtype(u8),
    Tuple(i8, char),
    Struct { on: bool },
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Id(u64);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Purchase {
    kinds: Vec<PurchaseKind>,
    options: (Option<u128>, Option<String>, ()),
    by_id: BTreeMap<Id, f32>,
    by_kind: BTreeMap<PurchaseKind, BTreeSet<i64>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Chain(Option<Box<Chain>>);

fn everything() -> Value {
    let set = BTreeSet::from([Value::Null, 1.into(), 1.0.into(), BTreeSet::new().into()]);
    let list = vec![true.into(), false.into(), i64::MIN.into(), "é".into(), b"\xff"[..].into()];
    Value::Map([("list".into(), list.into()), ("set".into(), set.into())].into())
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(Value::Null, |inner, _| vec![inner].into())
}

#[test]
fn a_serde_type_comes_back_as_it_was_and_has_the_shape_of_its_json() {
    let order = Purchase {
        kinds: vec![
            PurchaseKind::Unit,
            PurchaseKind::Newtype(1),
            PurchaseKind::Tuple(-1, 'é'),
            PurchaseKind::Struct { on: true },
        ],
        options: (Some(5), None, ()),
        by_id: [(Id(7), 0.5)].into(),
        by_kind: [(PurchaseKind::Unit, [1, 2].into())].into(),
    };
    let headers = Headers::from_serde(&order).unwrap();
    assert_eq!(headers.to_serde::<Purchase>().unwrap(), order);
    assert_eq!(serde_json::to_value(&headers).unwrap(), serde_json::to_value(&order).unwrap());
    let json = serde_json::to_string(&order).unwrap();
    assert_eq!(serde_json::from_str::<Headers>(&json).unwrap(), headers);
}

#[test]
fn sets_and_bytes_survive_conversion_and_are_arrays_in_json() {
    let value = everything();
    assert_eq!(Value::from_serde(&value).unwrap(), value);
    assert_eq!(value.to_serde::<Value>().unwrap(), value);
    assert_eq!(Value::from(&b"ab"[..]).to_serde::<Vec<u8>>().unwrap(), b"ab");
    let json = r#"{"list":[true,false,-9223372036854775808,"é",[255]],"set":[null,1,1.0,[]]}"#;
    assert_eq!(serde_json::to_string(&value).unwrap(), json);
}

#[test]
fn what_does_not_convert_says_why() {
    let chain = (0..200).fold(Chain(None), |inner, _| Chain(Some(inner.into())));
    for (error, reason) in [
        (Value::from_serde(&u64::MAX).unwrap_err(), "18446744073709551615 does not fit"),
        (Value::from_serde(&BTreeMap::from([((1, 2), 3)])).unwrap_err(), "keys must be"),
        (Headers::from_serde(&1).unwrap_err(), "a struct or a map"),
        (Value::Int(256).to_serde::<u8>().unwrap_err(), "expected u8"),
        (Headers::new().to_serde::<Purchase>().unwrap_err(), "missing field `kinds`"),
        (Value::from_serde(&chain).unwrap_err(), "more than 128 deep"),
        (Value::Int(1).to_serde::<Chain>().unwrap_err(), "more than 128 deep"),
        (Value::from_serde(&nested(129)).unwrap_err(), "more than 128 deep"),
        (nested(129).to_serde::<Value>().unwrap_err(), "more than 128 deep"),
    ] {
        assert!(error.to_string().contains(reason), "{error}");
    }
    assert_eq!(Value::from_serde(&nested(128)).unwrap().to_serde(), Ok(nested(128)));
}

#[test]
fn floats_have_a_total_order() {
    let floats = [f64::NEG_INFINITY, -2.0, -1.0, -0.0, 0.0, 1.0, f64::INFINITY, f64::NAN.abs()];
    assert!(floats.map(Value::Float).is_sorted_by(|a, b| a < b));
    assert_eq!(Value::Float(f64::NAN), Value::Float(f64::NAN));
}

#[test]
fn the_wire_form_is_compact_and_loses_nothing() {
    assert_eq!(encode_headers(&Headers::new()).unwrap(), b"");
    assert_eq!(decode_headers(b""), Some(Headers::new()));
    assert_eq!(encode_headers(&Headers::from_iter([("k", "eu")])).unwrap(), b"\x01\x01k\x05\x02eu");
    assert_eq!(decode_value(&encode_value(&everything()).unwrap()), Some(everything()));

    let headers = Headers::from_iter([("all", everything()), ("", f64::NAN.into())]);
    let bytes = encode_headers(&headers).unwrap();
    assert_eq!(decode_headers(&bytes), Some(headers));
    assert!((1..bytes.len()).all(|length| decode_headers(&bytes[..length]).is_none()));
    assert_eq!(decode_headers(&[bytes, vec![0]].concat()), None);
    assert_eq!(decode_value(b"\x07\xff\xff\xff\xff\xff\xff\xff\xff\x7f"), None);
}

#[test]
fn the_wire_form_is_at_most_64_kib() {
    let sized = |bytes: usize| encode_headers(&Headers::from_iter([("k", "a".repeat(bytes - 7))]));
    let mut bytes = sized(65_536).unwrap();
    assert_eq!((bytes.len(), decode_headers(&bytes).unwrap().len()), (65_536, 1));
    assert_eq!(sized(65_537).unwrap_err().to_string(), "the headers must encode to at most 64 KiB");
    // One more letter, and one more in the string's length.
    bytes[4] += 1;
    bytes.push(b'a');
    assert_eq!(decode_headers(&bytes), None);
}

#[test]
fn the_wire_form_is_at_most_16_deep() {
    let headers = |depth| Headers::from_iter([("k", nested(depth))]);
    assert_eq!(decode_headers(&encode_headers(&headers(16)).unwrap()), Some(headers(16)));
    assert!(encode_headers(&headers(17)).unwrap_err().to_string().contains("at most 16 deep"));
    assert!(encode_value(&nested(17)).unwrap_err().to_string().contains("at most 16 deep"));
    let lists = |depth| decode_value(&[[7, 1].repeat(depth), vec![0]].concat());
    assert_eq!([lists(16), lists(17), lists(30_000)], [Some(nested(16)), None, None]);
}

#[test]
fn json_is_refused_at_the_first_token_past_a_limit() {
    // None of these is complete, so a parser that built it first would report the missing end.
    for (start, reason) in [
        (format!("[{}", "{\"a\":0},".repeat(30_000)), "at most 64 KiB"),
        (format!("[\"{}\"", "a".repeat(70_000)), "at most 64 KiB"),
        ("[".repeat(17), "at most 16 deep"),
        ("[18446744073709551617".into(), "18446744073709551617 does not fit"),
        (format!("[{}", "9".repeat(1000)), "999... does not fit"),
    ] {
        let as_header = json::read_headers(&format!("{{\"h\":{start}")).unwrap_err();
        for error in [json::read_value(&start).unwrap_err(), as_header] {
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}

#[test]
fn json_keeps_floats_and_the_digits_in_strings() {
    let text = r#"["\"18446744073709551617", 18446744073709551617.0, 1e30, -9223372036854775808]"#;
    let items =
        vec!["\"18446744073709551617".into(), 2_f64.powi(64).into(), 1e30.into(), i64::MIN.into()];
    assert_eq!(json::read_value(text), Ok(Value::List(items)));
    for broken in ["", "\"", "\"\\", "\"\\é", "-", "é]"] {
        assert!(json::read_value(broken).unwrap_err().to_string().starts_with("bad JSON"));
    }
}
