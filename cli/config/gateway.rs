//! The config file's `[gateway]` table, and its `[[gateway.tokens]]`.

use std::time::Duration;

use bytesize::ByteSize;
use rootcast::Settings;
use rootcast_formats::parse_duration;
use rootcast_gateway::{Options, Token};
use toml::de::DeValue;

use super::values::{File, Pair};
use crate::{args::parse_bool, failure::Failure};

pub const KEYS: [&str; 12] = [
    "tokens",
    "origins",
    "hosts",
    "tls_cert_file",
    "tls_key_file",
    "max_connections",
    "max_subscriptions",
    "max_client_subscriptions",
    "max_transactions",
    "client_timeout",
    "resume_time",
    "resume_bytes",
];
pub const TOKEN_KEYS: [&str; 6] =
    ["token", "publish", "subscribe", "direct", "dashboard", "spaces"];
const MAX_COUNT: usize = 1_000_000;
const MAX_TIME: Duration = Duration::from_secs(24 * 3600);

impl File<'_> {
    pub(super) fn gateway(&self, pair: Pair, settings: &Settings) -> Result<Options, Failure> {
        let (mut options, mut cert, mut key) = (Options::default(), None, None);
        for pair @ (name, _) in self.table(pair, "a table, opened by [gateway]")? {
            let limits = &mut options.limits;
            match name {
                "tokens" => options.tokens = self.tokens(pair, settings)?,
                "origins" => options.origins = self.each(pair, |text| Ok(text.into()))?,
                "hosts" => options.hosts = self.each(pair, |text| Ok(text.into()))?,
                "tls_cert_file" => cert = Some((self.resolve_path(&self.scalar(pair)?), pair)),
                "tls_key_file" => key = Some((self.resolve_path(&self.scalar(pair)?), pair)),
                "max_connections" => limits.max_connections = self.read(pair, count)?,
                "max_subscriptions" => limits.max_subscriptions = self.read(pair, count)?,
                "max_client_subscriptions" => {
                    limits.max_client_subscriptions = self.read(pair, count)?;
                }
                "max_transactions" => limits.max_transactions = self.read(pair, count)?,
                "client_timeout" => limits.client_timeout = self.read(pair, time)?,
                "resume_time" => limits.resume_time = self.read(pair, time)?,
                "resume_bytes" => limits.resume_bytes = self.read(pair, size)?,
                _ => return Err(self.unknown_in("gateway", pair, &KEYS)),
            }
        }
        options.tls = match (cert, key) {
            (Some(cert), Some(key)) => Some((cert.0, key.0)),
            (Some((_, pair)), None) => {
                return Err(self.wrong_value(pair, "given with tls_key_file"));
            }
            (None, Some((_, pair))) => {
                return Err(self.wrong_value(pair, "given with tls_cert_file"));
            }
            (None, None) => None,
        };
        Ok(options)
    }

    fn tokens(
        &self,
        pair @ (name, value): Pair,
        settings: &Settings,
    ) -> Result<Vec<Token>, Failure> {
        let DeValue::Array(items) = value.get_ref() else {
            return Err(self.wrong_value(pair, TABLES));
        };
        let mut tokens = Vec::<Token>::new();
        for item in items {
            let token = self.token((name, item), settings)?;
            if tokens.iter().any(|earlier| earlier.has_secret_of(&token)) {
                return Err(self.error_at(item.span().start, "this token is given twice"));
            }
            tokens.push(token);
        }
        Ok(tokens)
    }

    fn token(&self, pair: Pair, settings: &Settings) -> Result<Token, Failure> {
        let pairs = self.table(pair, TABLES)?;
        if let Some(unknown_key) = pairs.iter().find(|(name, _)| !TOKEN_KEYS.contains(name)) {
            return Err(self.unknown_in("gateway.tokens", *unknown_key, &TOKEN_KEYS));
        }
        let secret = pairs.iter().find(|(name, _)| *name == "token");
        let secret =
            secret.ok_or_else(|| self.wrong_value(pair, "tables that each have a token"))?;
        let mut token = self.read(*secret, Token::new)?;
        let pattern = |text: &str| match settings.check_pattern(text) {
            Ok(()) => Ok(text.to_owned()),
            Err(error) => Err(error.to_string()),
        };
        for pair @ (name, _) in pairs {
            match name {
                "publish" => token.publish = self.each(pair, pattern)?,
                "subscribe" => token.subscribe = self.each(pair, pattern)?,
                "direct" => token.direct = self.read(pair, parse_bool)?,
                "dashboard" => token.dashboard = self.read(pair, parse_bool)?,
                "spaces" => token.spaces = self.read(pair, parse_bool)?,
                _ => {}
            }
        }
        Ok(token)
    }
}

const TABLES: &str = "tables, each opened by [[gateway.tokens]]";

fn count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_COUNT).contains(count));
    count.ok_or_else(|| format!("it must be a number from 1 to {MAX_COUNT}"))
}

fn time(text: &str) -> Result<Duration, String> {
    let time = parse_duration(&text.to_lowercase())?;
    (time <= MAX_TIME).then_some(time).ok_or_else(|| "it must be at most 24h".into())
}

fn size(text: &str) -> Result<usize, String> {
    let size = text.parse::<ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    size.ok_or_else(|| "it must be a size, such as \"64MiB\"".into())
}
