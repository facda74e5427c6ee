//! The config file: the flags as keys, a `preset`, settings under `[node]`, `[gateway]` and `[space]`.
//!
//! A mistake names the file, the line and the key. It never quotes a line that could not be read,
//! since that may be a secret in the wrong file.

use std::{
    fmt::Display,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use rootcast::{Error, Settings};
use rootcast_gateway::Options;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Hosting, gateway, layer::Layer, space};
use crate::failure::Failure;

const MAX_BYTES: u64 = 1 << 20;

/// A key, and its value.
pub(super) type Pair<'a> = (&'a str, &'a Spanned<DeValue<'a>>);

pub(super) struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

pub fn read(path: &Path) -> Result<(Layer, Settings, Options, Hosting), Failure> {
    let refuse = |why: &dyn Display| {
        Failure::Usage(format!("cannot read the config file {}: {why}", path.display()))
    };
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(&error))? as u64 > MAX_BYTES {
        return Err(refuse(&format_args!("it is past the limit of {}", ByteSize(MAX_BYTES))));
    }
    // A byte-order mark picks UTF-16, as Windows saves it.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let file = File { path, text: &text };
    let is_foreign = |c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER;
    if let Some(at) = text.find(is_foreign) {
        let cause = "this is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8";
        return Err(file.mistake(at, cause));
    }
    file.parse()
}

impl File<'_> {
    fn parse(&self) -> Result<(Layer, Settings, Options, Hosting), Failure> {
        let top = DeTable::parse(self.text).map_err(|error| self.not_toml(&error))?;
        let (mut layer, mut settings, mut node) = (Layer::default(), Settings::lan(), Vec::new());
        let (mut gateway, mut hosting) = (None, Hosting::default());
        for pair @ (key, value) in in_order(top.get_ref()) {
            match (key, value.get_ref()) {
                ("preset", _) => settings = self.preset(pair)?,
                ("node", DeValue::Table(table)) => node = in_order(table),
                ("node", _) => return Err(self.wrong(pair, "a table, opened by [node]")),
                ("gateway", _) => gateway = Some(pair),
                ("space", _) => hosting = self.space(pair)?,
                ("join", DeValue::Array(items)) => {
                    items.iter().try_for_each(|item| self.set(&mut layer, (key, item)))?;
                }
                _ if Layer::KEYS.contains(&key) => self.set(&mut layer, pair)?,
                _ => return Err(self.unknown(pair, false)),
            }
        }
        for &pair @ (key, value) in &node {
            if settings.get(key).is_none() {
                return Err(self.unknown(pair, true));
            }
            let outcome = settings.set(key, &self.scalar(pair)?);
            outcome.map_err(|error| self.mistake(value.span().start, error))?;
        }
        settings.check().map_err(|error| {
            let names =
                if let Error::BadSettings { names, .. } = &error { &names[..] } else { &[] };
            let culprit = names.iter().find_map(|name| node.iter().find(|(key, _)| key == name));
            self.mistake(culprit.map_or(0, |(_, value)| value.span().start), error)
        })?;
        let gateway = gateway.map(|pair| self.gateway(pair, &settings)).transpose()?;
        Ok((layer, settings, gateway.unwrap_or_default(), hosting))
    }

    fn preset(&self, pair: Pair) -> Result<Settings, Failure> {
        match &*self.scalar(pair)?.trim().to_lowercase() {
            "lan" => Ok(Settings::lan()),
            "wan" => Ok(Settings::wan()),
            _ => Err(self.wrong(pair, "\"lan\" or \"wan\"")),
        }
    }

    fn set(&self, layer: &mut Layer, pair @ (key, value): Pair) -> Result<(), Failure> {
        let text = self.scalar(pair)?;
        let given = if key.ends_with("_file") { self.beside(&text).into() } else { text.into() };
        layer.set(key, given, Some(format!("{}: {key}", self.place(value.span().start))))
    }

    /// A path in the file is relative to the file.
    pub(super) fn beside(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(self.path).join(path)
    }

    /// A value as a flag would have it.
    pub(super) fn scalar(&self, pair @ (_, value): Pair) -> Result<String, Failure> {
        match value.get_ref() {
            DeValue::Array(_) | DeValue::Table(_) => Err(self.wrong(pair, "a single value")),
            DeValue::String(text) if text.trim().is_empty() => {
                Err(self.wrong(pair, "given a value, or left out"))
            }
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string())),
            _ => Ok(self.text[value.span()].to_owned()),
        }
    }

    fn unknown(&self, (key, value): Pair, is_under_node: bool) -> Failure {
        let top = || Layer::KEYS.into_iter().chain(["preset", "node", "gateway", "space"]);
        let nearest =
            nearest(key, top().chain(Settings::names()).chain(gateway::KEYS).chain(space::KEYS));
        let home = nearest.map(|name| match (top().any(|own| own == name), is_under_node) {
            (true, true) => " at the top, before [node]",
            (false, _) if gateway::KEYS.contains(&name) => " under [gateway]",
            (false, _) if space::KEYS.contains(&name) => " under [space]",
            (false, false) => " under [node]",
            _ => "",
        });
        let advice = match nearest.zip(home) {
            _ if key == "config" => "one config file cannot name another".into(),
            Some((name, home)) if key == name && !home.is_empty() => format!("it belongs{home}"),
            Some((name, home)) => format!("did you mean {name}{home}?"),
            None if is_under_node => format!("use one of {}", list(Settings::names())),
            None => format!("use one of {}", list(top())),
        };
        let table = if is_under_node { "node." } else { "" };
        self.mistake(value.span().start, format_args!("unknown key {table}{key:.60}; {advice}"))
    }

    fn not_toml(&self, error: &toml::de::Error) -> Failure {
        let at = error.span().map_or(0, |span| span.start);
        let line = self.text.lines().nth(self.line_at(at) - 1).unwrap_or_default();
        let (key, hint) = match line.split_once('=') {
            None => (String::new(), ""),
            Some((key, value)) => {
                let hint = match value {
                    _ if error.message().contains("duplicate") => "",
                    _ if value.contains('\\') => "; a backslash needs 'single quotes'",
                    _ if value.contains(['"', '\'']) => "",
                    _ => "; addresses, paths, times and sizes go in straight quotes",
                };
                (format!("{:.60}: ", key.trim()), hint)
            }
        };
        self.mistake(at, format_args!("{key}this is not TOML: {}{hint}", error.message()))
    }

    pub(super) fn wrong(&self, (key, value): Pair, wanted: &str) -> Failure {
        self.mistake(value.span().start, format_args!("{key} must be {wanted}"))
    }

    pub(super) fn mistake(&self, at: usize, cause: impl Display) -> Failure {
        Failure::Usage(format!("{}: {cause}", self.place(at)).replace(char::is_control, " "))
    }

    pub(super) fn place(&self, at: usize) -> String {
        format!("{}:{}", self.path.display(), self.line_at(at))
    }

    fn line_at(&self, at: usize) -> usize {
        1 + self.text.bytes().take(at).filter(|byte| *byte == b'\n').count()
    }
}

/// As in the file, so that the first of several mistakes is the one named.
pub(super) fn in_order<'a>(table: &'a DeTable<'a>) -> Vec<Pair<'a>> {
    let mut pairs = Vec::from_iter(table.iter().map(|(key, value)| (&**key.get_ref(), value)));
    pairs.sort_by_key(|(_, value)| value.span().start);
    pairs
}

/// The name that was probably meant.
pub(super) fn nearest(
    key: &str,
    names: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    let wrong = key.to_lowercase();
    let likeness = |name: &&str| (strsim::jaro(&wrong, name) * 1000.0) as u32;
    names.max_by_key(likeness).filter(|name| likeness(name) >= 700)
}

fn list(names: impl Iterator<Item = &'static str>) -> String {
    Vec::from_iter(names).join(", ")
}
