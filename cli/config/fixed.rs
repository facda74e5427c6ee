//! The values of a configuration that a reload cannot change.

use std::fmt::Debug;

use rootcast::Settings;

use super::{Config, SpaceConfig};

/// Each key of the config file, with its value as text.
pub struct FixedValues(Vec<(String, String)>);

impl FixedValues {
    pub fn keys_changed_in(&self, later: &Self) -> Vec<String> {
        let pairs = self.0.iter().zip(&later.0);
        pairs.filter(|(earlier, later)| earlier != later).map(|((key, _), _)| key.clone()).collect()
    }
}

impl Config {
    pub fn fixed_values(&self) -> FixedValues {
        let (limits, SpaceConfig { rights, admins, spectators, lease }) =
            (self.gateway.limits, &self.space);
        let values: [(&str, &dyn Debug); _] = [
            ("listen", &self.listen),
            ("join", &self.join),
            ("advertise", &self.advertise),
            ("key_file", &self.key_file),
            ("secret_file (added or removed)", &self.secret_file.is_some()),
            ("cluster", &self.cluster),
            ("name", &self.name),
            ("open", &self.open),
            ("http", &self.http_address),
            ("timeout", &self.timeout),
            ("json", &self.json),
            ("user", &self.user.as_ref().map(|it| &it.value)),
            ("password_file", &self.password_file.as_ref().map(|it| &it.value)),
            ("gateway.tls_cert_file (added or removed)", &self.gateway.tls.is_some()),
            ("gateway.max_connections", &limits.max_connections),
            ("gateway.max_subscriptions", &limits.max_subscriptions),
            ("gateway.max_client_subscriptions", &limits.max_client_subscriptions),
            ("gateway.max_transactions", &limits.max_transactions),
            ("gateway.client_timeout", &limits.client_timeout),
            ("gateway.resume_time", &limits.resume_time),
            ("gateway.resume_bytes", &limits.resume_bytes),
            ("space.rights", rights),
            (
                "space.admins",
                &Vec::from_iter(admins.iter().map(|(name, file)| (name, &file.value))),
            ),
            ("space.spectators", spectators),
            ("space.lease", lease),
        ];
        let values = values.map(|(key, value)| (key.to_owned(), format!("{value:?}")));
        let setting = |name| (format!("node.{name}"), self.settings.get(name).unwrap_or_default());
        FixedValues(values.into_iter().chain(Settings::names().map(setting)).collect())
    }
}
