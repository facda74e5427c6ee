//! The config file: the flags as keys, a `preset`, settings under `[node]`, `[gateway]` and `[space]`.
//!
//! An error names the file, the line and the key. It never quotes a line that could not be read,
//! since that may be a secret in the wrong file.

use std::{fmt::Display, fs, io::Read, path::Path};

use bytesize::ByteSize;
use rootcast::{Error, Settings};
use rootcast_gateway::Options;
use toml::de::{DeTable, DeValue};

use super::{
    SpaceConfig, gateway,
    layer::ConfigLayer,
    space,
    values::{File, Pair, in_order, nearest},
};
use crate::failure::Failure;

/// The top-level keys that are not flags.
pub const KEYS: [&str; 4] = ["preset", "node", "gateway", "space"];
const MAX_BYTES: u64 = 1 << 20;
/// Of dots and opening brackets. Each may begin a table, for which the parser takes a kilobyte.
const MAX_TABLES: usize = 100_000;

pub fn read(path: &Path) -> Result<(ConfigLayer, Settings, Options, SpaceConfig), Failure> {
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
        return Err(file.error_at(at, cause));
    }
    if let Some((at, _)) = text.match_indices(['.', '[', '{']).nth(MAX_TABLES) {
        let cause = format!("the file is past the limit of {MAX_TABLES} dots and opening brackets");
        return Err(file.error_at(at, cause));
    }
    file.parse()
}

impl File<'_> {
    fn parse(&self) -> Result<(ConfigLayer, Settings, Options, SpaceConfig), Failure> {
        let top = DeTable::parse(self.text).map_err(|error| self.not_toml(&error))?;
        let (mut layer, mut settings, mut node) =
            (ConfigLayer::default(), Settings::lan(), Vec::new());
        let (mut gateway, mut space_config) = (None, SpaceConfig::default());
        for pair @ (key, value) in in_order(top.get_ref()) {
            match (key, value.get_ref()) {
                ("preset", _) => settings = self.preset(pair)?,
                ("node", DeValue::Table(table)) => node = in_order(table),
                ("node", _) => return Err(self.wrong_value(pair, "a table, opened by [node]")),
                ("gateway", _) => gateway = Some(pair),
                ("space", _) => space_config = self.space(pair)?,
                ("join", DeValue::Array(items)) => {
                    items.iter().try_for_each(|item| self.set(&mut layer, (key, item)))?;
                }
                _ if ConfigLayer::KEYS.contains(&key) => self.set(&mut layer, pair)?,
                _ => return Err(self.unknown(pair, false)),
            }
        }
        for &pair @ (key, value) in &node {
            if settings.get(key).is_none() {
                return Err(self.unknown(pair, true));
            }
            let outcome = settings.set(key, &self.scalar(pair)?);
            outcome.map_err(|error| self.error_at(value.span().start, error))?;
        }
        settings.check().map_err(|error| {
            let names =
                if let Error::BadSettings { names, .. } = &error { &names[..] } else { &[] };
            let bad_pair = names.iter().find_map(|name| node.iter().find(|(key, _)| key == name));
            self.error_at(bad_pair.map_or(0, |(_, value)| value.span().start), error)
        })?;
        let gateway = gateway.map(|pair| self.gateway(pair, &settings)).transpose()?;
        Ok((layer, settings, gateway.unwrap_or_default(), space_config))
    }

    fn preset(&self, pair: Pair) -> Result<Settings, Failure> {
        match &*self.scalar(pair)?.trim().to_lowercase() {
            "lan" => Ok(Settings::lan()),
            "wan" => Ok(Settings::wan()),
            _ => Err(self.wrong_value(pair, "\"lan\" or \"wan\"")),
        }
    }

    fn set(&self, layer: &mut ConfigLayer, pair @ (key, value): Pair) -> Result<(), Failure> {
        let text = self.scalar(pair)?;
        let sourced =
            if key.ends_with("_file") { self.resolve_path(&text).into() } else { text.into() };
        layer.set(key, sourced, Some(format!("{}: {key}", self.location(value.span().start))))
    }

    fn unknown(&self, (key, value): Pair, is_under_node: bool) -> Failure {
        let top = || ConfigLayer::KEYS.into_iter().chain(KEYS);
        let nearest =
            nearest(key, top().chain(Settings::names()).chain(gateway::KEYS).chain(space::KEYS));
        let section = nearest.map(|name| match (top().any(|own| own == name), is_under_node) {
            (true, true) => " at the top, before [node]",
            (false, _) if gateway::KEYS.contains(&name) => " under [gateway]",
            (false, _) if space::KEYS.contains(&name) => " under [space]",
            (false, false) => " under [node]",
            _ => "",
        });
        let advice = match nearest.zip(section) {
            _ if key == "config" => "one config file cannot name another".into(),
            Some((name, section)) if key == name && !section.is_empty() => {
                format!("it belongs{section}")
            }
            Some((name, section)) => format!("did you mean {name}{section}?"),
            None if is_under_node => format!("use one of {}", list(Settings::names())),
            None => format!("use one of {}", list(top())),
        };
        let table = if is_under_node { "node." } else { "" };
        self.error_at(value.span().start, format_args!("unknown key {table}{key:.60}; {advice}"))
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
        self.error_at(at, format_args!("{key}this is not TOML: {}{hint}", error.message()))
    }
}

fn list(names: impl Iterator<Item = &'static str>) -> String {
    Vec::from_iter(names).join(", ")
}
