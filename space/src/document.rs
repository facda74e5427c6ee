//! The text of JSON and XML fields: checking it, and comparing JSON by value.
//!
//! JSON is never parsed into a tree. That would round its numbers, and take many times its size.

use std::collections::BTreeMap;

use rootcast_base::excerpt;
use serde::de::IgnoredAny;
use xml::reader::{ParserConfig, XmlEvent};

use crate::limits::MAX_DEPTH;

pub(crate) fn check_json(text: &str) -> Result<(), String> {
    // Neither of these errors quotes the input.
    let bad = |error: serde_json::Error| format!("bad JSON: {error}");
    serde_json::from_str::<IgnoredAny>(text).map_err(bad)?;
    let mut depth = 0;
    for token in Tokens(text) {
        match token {
            "[" | "{" if depth == MAX_DEPTH => return Err(too_deep()),
            "[" | "{" => depth += 1,
            "]" | "}" => depth -= 1,
            // Half of a surrogate pair is found only by decoding.
            _ if token.contains("\\u") => drop(serde_json::from_str::<String>(token).map_err(bad)?),
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn is_same_json(a: &str, b: &str) -> bool {
    a == b || canonical(a).is_some_and(|a| Some(a) == canonical(b))
}

/// The strings, numbers, literals and brackets of well-formed JSON. Other text gives other tokens.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        const SEPARATORS: [char; 6] = [' ', '\t', '\n', '\r', ',', ':'];
        let text = self.0.trim_start_matches(SEPARATORS);
        let length = match text.as_bytes().first()? {
            b'[' | b']' | b'{' | b'}' => 1,
            b'"' => {
                let mut is_escaped = false;
                let is_end = |byte| {
                    let is_end = byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    is_end
                };
                text.bytes().skip(1).position(is_end)? + 2
            }
            _ => text
                .find(|it| SEPARATORS.contains(&it) || it == ']' || it == '}')
                .unwrap_or(text.len()),
        };
        self.0 = &text[length..];
        Some(&text[..length])
    }
}

/// A text that two documents share only if they have the same value.
fn canonical(text: &str) -> Option<String> {
    let (mut tokens, mut out) = (Tokens(text), String::new());
    write_value(tokens.next()?, &mut tokens, MAX_DEPTH, &mut out)?;
    tokens.next().is_none().then_some(out)
}

/// Writes the value that begins with `first`, and a comma. Of a repeated key, the last counts.
fn write_value(first: &str, rest: &mut Tokens, levels: usize, out: &mut String) -> Option<()> {
    match first {
        "[" => {
            out.push('[');
            while let Some(item) = Some(rest.next()?).filter(|token| *token != "]") {
                write_value(item, rest, levels.checked_sub(1)?, out)?;
            }
            out.push(']');
        }
        "{" => {
            let mut members = BTreeMap::new();
            while let Some(key) = Some(rest.next()?).filter(|token| *token != "}") {
                let mut value = String::new();
                write_value(rest.next()?, rest, levels.checked_sub(1)?, &mut value)?;
                members.insert(canonical_string(key)?, value);
            }
            out.push('{');
            out.extend(members.into_iter().flat_map(<[String; 2]>::from));
            out.push('}');
        }
        "true" | "false" | "null" => out.push_str(first),
        _ if first.starts_with('"') => out.push_str(&canonical_string(first)?),
        _ => out.push_str(canonical_number(first).as_deref().unwrap_or(first)),
    }
    out.push(',');
    Some(())
}

fn canonical_string(token: &str) -> Option<String> {
    serde_json::to_string(&serde_json::from_str::<String>(token).ok()?).ok()
}

/// Its digits with no zeros at either end, and their power of ten: `-1.50` is `-15e-1`. `None` if
/// that power does not fit 128 bits.
fn canonical_number(token: &str) -> Option<String> {
    let (sign, number) = token.strip_prefix('-').map_or(("", token), |number| ("-", number));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let kept = all.trim_end_matches('0');
    if kept.is_empty() {
        return Some("0".into());
    }
    let shift = whole.len() as i128 - kept.len() as i128;
    let exponent = exponent.parse::<i128>().ok()?.checked_add(shift)?;
    Some(format!("{sign}{}e{exponent}", kept.trim_start_matches('0')))
}

fn too_deep() -> String {
    format!("it is nested past the limit of {MAX_DEPTH}")
}

pub(crate) fn check_xml(text: &str) -> Result<(), String> {
    let config = ParserConfig::new()
        .allow_multiple_root_elements(false)
        .override_encoding(Some(xml::Encoding::Utf8))
        .ignore_invalid_encoding_declarations(true)
        .max_attributes(1024)
        .max_entity_expansion_length(0);
    // The parser copies every namespace in scope for each element, which takes quadratic time. Being
    // well-formed does not depend on them, so they are made plain names with letters that look alike.
    let plain = text.trim_start_matches('\u{feff}').replace(':', "꞉").replace("xmlns", "xmlnſ");
    let mut depth = 0;
    for event in config.create_reader(plain.as_bytes()) {
        let why = |error: xml::reader::Error| error.to_string().replace('꞉', ":").replace('ſ', "s");
        match event.map_err(|error| format!("bad XML: {}", excerpt(&why(error))))? {
            XmlEvent::Doctype { .. } => return Err("XML may have no DOCTYPE".into()),
            XmlEvent::StartElement { .. } if depth == MAX_DEPTH => return Err(too_deep()),
            XmlEvent::StartElement { .. } => depth += 1,
            XmlEvent::EndElement { .. } => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}
