//! Any text as a constraint, and any bytes as a message's headers and body. Nothing panics, an error
//! points into the text, headers survive the wire, and the index agrees with the plain evaluator.
//!
//! The input is the constraint, the body, the subject and the headers, parted by the byte 0xff, so
//! that a seed can be written by hand.

#![no_main]

use rootcast_filter::{
    Constraint, ConstraintShape, Index, IndexResult, MessageFields, Pattern, Truth, decode_headers,
    encode_headers,
};

/// Enough that the index does not keep them as a plain list.
const ENTRIES: usize = 8;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(4, |byte| *byte == 0xff);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let (body, subject) = (parts.next(), parts.next().map(String::from_utf8_lossy));
    let headers = parts.next().unwrap_or_default();

    if let Some(decoded) = decode_headers(headers) {
        assert_eq!(decode_headers(&encode_headers(&decoded).unwrap()), Some(decoded));
    }

    let constraint = match Constraint::parse(&text) {
        Ok(constraint) => constraint,
        Err(error) => return assert!((1..=text.chars().count() + 1).contains(&error.position)),
    };
    let fields = MessageFields::new("a/b", 1, subject.as_deref(), None, headers, body);
    let (pattern, mut index) = (Pattern::new("a/*").unwrap(), Index::default());
    (0..ENTRIES).for_each(|entry| index.insert(&pattern, Some(&constraint), entry));
    let mut found = Vec::new();
    index.look_up("a/b").evaluate(&fields, |it| found.push(it));
    match constraint.evaluate(&fields) {
        Truth::True => {
            assert!(
                found.len() == ENTRIES
                    && found.iter().all(|it| matches!(it, IndexResult::Match(_)))
            );
        }
        Truth::False => assert_eq!(found, []),
        Truth::NotEvaluable => {
            assert_eq!(
                found,
                [IndexResult::NotEvaluable(ConstraintShape::of(&pattern, &constraint))]
            );
        }
    }
});
