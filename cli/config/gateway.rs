//! The config file's `[gateway]` table, and its `[[gateway.tokens]]`.

use std::time::Duration;

use bytesize::ByteSize;
use rootcast::Settings;
use rootcast_formats::parse_duration;
use rootcast_gateway::{Options, StreamNames, Token};
use rootcast_text::toml_file::Table;
use serde::Deserialize;
use toml::Spanned;

use super::values::{FileSource, List, Text};
use crate::{failure::Failure, flags::parse_bool};

const MAX_COUNT: usize = 1_000_000;
const MAX_LABEL_BYTES: usize = 128;
const MAX_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GatewayTable {
    tokens: Vec<Spanned<Table<TokenTable>>>,
    origins: List,
    hosts: List,
    tls_cert_file: Option<Text>,
    tls_key_file: Option<Text>,
    max_connections: Option<Text>,
    max_subscriptions: Option<Text>,
    max_client_subscriptions: Option<Text>,
    max_transactions: Option<Text>,
    client_timeout: Option<Text>,
    resume_time: Option<Text>,
    resume_bytes: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenTable {
    token: Option<Text>,
    label: Option<Text>,
    publish: List,
    subscribe: List,
    direct: Option<Text>,
    dashboard: Option<Text>,
    spaces: Option<Text>,
    read_streams: List,
    consume_streams: List,
    manage_streams: List,
    manage_stores: Option<Text>,
}

impl GatewayTable {
    pub fn read(self, file: &FileSource, settings: &Settings) -> Result<Options, Failure> {
        let (origins, hosts) = (self.origins.trimmed(), self.hosts.trimmed());
        let mut options = Options { origins, hosts, ..Options::default() };
        for table in self.tokens {
            let offset = table.span().start;
            let token = table.into_inner().0.read(file, offset, settings)?;
            if options.tokens.iter().any(|earlier| earlier.has_secret_of(&token)) {
                return Err(file.error_at(offset, "this token is given twice"));
            }
            options.tokens.push(token);
        }
        let alone = |text: Text, cause| Err(file.error_at(text.span().start, cause));
        options.tls = match (self.tls_cert_file, self.tls_key_file) {
            (Some(cert), Some(key)) => Some((file.resolve(&cert), file.resolve(&key))),
            (Some(cert), None) => alone(cert, "tls_cert_file must be given with tls_key_file")?,
            (None, Some(key)) => alone(key, "tls_key_file must be given with tls_cert_file")?,
            (None, None) => None,
        };
        let limits = &mut options.limits;
        file.set(&mut limits.max_connections, "max_connections", self.max_connections, count)?;
        let (total, per_client) = (self.max_subscriptions, self.max_client_subscriptions);
        file.set(&mut limits.max_subscriptions, "max_subscriptions", total, count)?;
        file.set(
            &mut limits.max_client_subscriptions,
            "max_client_subscriptions",
            per_client,
            count,
        )?;
        file.set(&mut limits.max_transactions, "max_transactions", self.max_transactions, count)?;
        file.set(&mut limits.client_timeout, "client_timeout", self.client_timeout, time)?;
        file.set(&mut limits.resume_time, "resume_time", self.resume_time, time)?;
        file.set(&mut limits.resume_bytes, "resume_bytes", self.resume_bytes, size)?;
        Ok(options)
    }
}

impl TokenTable {
    /// `offset` is where the table begins.
    fn read(self, file: &FileSource, offset: usize, settings: &Settings) -> Result<Token, Failure> {
        let missing = || file.error_at(offset, "tokens must be tables that each have a token");
        let secret = self.token.ok_or_else(missing)?;
        let mut token = file.parse("token", &secret, Token::new)?;
        if let Some(text) = &self.label {
            token.label =
                file.parse("label", text, |text| label(text, secret.get_ref().0.trim()))?;
        }
        let pattern = |text: &str| settings.check_pattern(text).map_err(|error| error.to_string());
        for (key, list) in [("publish", &self.publish), ("subscribe", &self.subscribe)] {
            list.0.iter().try_for_each(|text| file.parse(key, text, pattern))?;
        }
        (token.publish, token.subscribe) = (self.publish.trimmed(), self.subscribe.trimmed());
        file.set(&mut token.direct, "direct", self.direct, parse_bool)?;
        file.set(&mut token.dashboard, "dashboard", self.dashboard, parse_bool)?;
        file.set(&mut token.spaces, "spaces", self.spaces, parse_bool)?;
        for (key, list, names) in [
            ("read_streams", self.read_streams, &mut token.read_streams),
            ("consume_streams", self.consume_streams, &mut token.consume_streams),
            ("manage_streams", self.manage_streams, &mut token.manage_streams),
        ] {
            list.0.iter().try_for_each(|text| file.parse(key, text, StreamNames::check_entry))?;
            *names = list.trimmed().into_iter().collect();
        }
        file.set(&mut token.manage_stores, "manage_stores", self.manage_stores, parse_bool)?;
        Ok(token)
    }
}

fn label(text: &str, secret: &str) -> Result<String, String> {
    if text.contains(secret) {
        Err("it is shown to operators, so it must not hold the token".into())
    } else if text.len() > MAX_LABEL_BYTES || text.contains(rootcast_base::is_control) {
        Err(format!("it must be up to {MAX_LABEL_BYTES} bytes of text, with no control character"))
    } else {
        Ok(text.into())
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_break_a_line_or_reorder_it() {
        assert_eq!(label("the café", "secret").as_deref(), Ok("the café"));
        for text in ["a\nb", "a\u{2028}b", "a\u{202e}b", "a\u{2066}b"] {
            assert!(
                label(text, "secret").unwrap_err().contains("no control character"),
                "{text:?}"
            );
        }
    }
}
