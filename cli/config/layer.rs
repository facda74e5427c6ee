//! The keys that one source gives: the flags, the environment or the file.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
    time::Duration,
};

use rootcast_base::excerpt;

use crate::{
    args::{Flags, LoginFlags, parse_bool, parse_duration},
    failure::Failure,
};

#[derive(Clone)]
pub struct Sourced<T> {
    pub value: T,
    /// The variable, or the file, line and key. A flag needs no explaining.
    pub origin: Option<String>,
}

impl<T: AsRef<OsStr>> Sourced<T> {
    pub fn trace(&self) -> Option<(OsString, String)> {
        Some((self.value.as_ref().to_owned(), self.origin.clone()?))
    }
}

#[derive(Default)]
pub struct ConfigLayer {
    pub listen: Option<Sourced<String>>,
    pub join: Option<Vec<Sourced<String>>>,
    pub advertise: Option<Sourced<String>>,
    pub key_file: Option<Sourced<PathBuf>>,
    pub secret_file: Option<Sourced<PathBuf>>,
    pub cluster: Option<Sourced<String>>,
    pub http: Option<Sourced<String>>,
    pub open: Option<bool>,
    pub timeout: Option<Duration>,
    pub json: Option<bool>,
    pub user: Option<Sourced<String>>,
    pub password_file: Option<Sourced<PathBuf>>,
}

impl ConfigLayer {
    pub const KEYS: [&str; 12] = [
        "listen",
        "join",
        "advertise",
        "key_file",
        "secret_file",
        "cluster",
        "open",
        "http",
        "timeout",
        "json",
        "user",
        "password_file",
    ];

    pub fn of_flags(flags: &Flags, login: Option<&LoginFlags>, json: Option<bool>) -> Self {
        fn sourced<T>(value: T) -> Sourced<T> {
            Sourced { value, origin: None }
        }
        let join = flags.join.iter().map(|address| sourced(address.trim().to_owned()));
        Self {
            listen: flags.listen.clone().map(sourced),
            join: (!flags.join.is_empty()).then(|| join.collect()),
            advertise: flags.advertise.clone().map(sourced),
            key_file: flags.key_file.clone().map(sourced),
            secret_file: flags.secret_file.clone().map(sourced),
            cluster: flags.cluster.as_deref().map(|name| sourced(name.trim().into())),
            http: flags.http.clone().map(sourced),
            open: flags.open,
            timeout: flags.timeout,
            json,
            user: login.and_then(|it| it.user.clone()).map(sourced),
            password_file: login.and_then(|it| it.password_file.clone()).map(sourced),
        }
    }

    /// Reads a value as its flag would be read. Those of `join` add up.
    pub fn set(
        &mut self,
        key: &str,
        value: OsString,
        origin: Option<String>,
    ) -> Result<(), Failure> {
        let text = value.to_string_lossy();
        let text = text.trim();
        let sourced = |text: &str| Sourced { value: text.to_owned(), origin: origin.clone() };
        let path = || Some(Sourced { value: PathBuf::from(&value), origin: origin.clone() });
        let refuse = |why| {
            let origin = origin.as_deref().unwrap_or(key);
            Failure::Usage(format!("{origin}: invalid value \"{}\": {why}", excerpt(text)))
        };
        match key {
            "listen" => self.listen = Some(sourced(text)),
            "join" => {
                let addresses = text.split(',').map(str::trim).filter(|part| !part.is_empty());
                self.join.get_or_insert_default().extend(addresses.map(sourced));
            }
            "advertise" => self.advertise = Some(sourced(text)),
            "key_file" => self.key_file = path(),
            "secret_file" => self.secret_file = path(),
            "cluster" => self.cluster = Some(sourced(text)),
            "http" => self.http = Some(sourced(text)),
            "open" => self.open = Some(parse_bool(text).map_err(refuse)?),
            "timeout" => self.timeout = Some(parse_duration(text).map_err(refuse)?),
            "json" => self.json = Some(parse_bool(text).map_err(refuse)?),
            "user" => self.user = Some(sourced(text)),
            "password_file" => self.password_file = path(),
            _ => unreachable!("{key} is not one of the keys"),
        }
        Ok(())
    }

    /// Takes from `fallback` the keys that this one does not give.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            listen: self.listen.or(fallback.listen),
            join: self.join.or(fallback.join),
            advertise: self.advertise.or(fallback.advertise),
            key_file: self.key_file.or(fallback.key_file),
            secret_file: self.secret_file.or(fallback.secret_file),
            cluster: self.cluster.or(fallback.cluster),
            http: self.http.or(fallback.http),
            open: self.open.or(fallback.open),
            timeout: self.timeout.or(fallback.timeout),
            json: self.json.or(fallback.json),
            user: self.user.or(fallback.user),
            password_file: self.password_file.or(fallback.password_file),
        }
    }
}
