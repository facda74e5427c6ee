//! The keys that one source gives: the flags, the environment or the file.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
    time::Duration,
};

use rootcast_base::excerpt;

use crate::{
    args::{Flags, Login, parse_bool, parse_duration},
    failure::Failure,
};

#[derive(Clone)]
pub struct Given<T> {
    pub value: T,
    /// The variable, or the file, line and key. A flag needs no explaining.
    pub origin: Option<String>,
}

impl<T: AsRef<OsStr>> Given<T> {
    pub fn trace(&self) -> Option<(OsString, String)> {
        Some((self.value.as_ref().to_owned(), self.origin.clone()?))
    }
}

#[derive(Default)]
pub struct Layer {
    pub listen: Option<Given<String>>,
    pub join: Option<Vec<Given<String>>>,
    pub advertise: Option<Given<String>>,
    pub key_file: Option<Given<PathBuf>>,
    pub secret_file: Option<Given<PathBuf>>,
    pub cluster: Option<Given<String>>,
    pub http: Option<Given<String>>,
    pub open: Option<bool>,
    pub timeout: Option<Duration>,
    pub json: Option<bool>,
    pub user: Option<Given<String>>,
    pub password_file: Option<Given<PathBuf>>,
}

impl Layer {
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

    pub fn of_flags(flags: &Flags, login: Option<&Login>, json: Option<bool>) -> Self {
        fn given<T>(value: T) -> Given<T> {
            Given { value, origin: None }
        }
        let join = flags.join.iter().map(|address| given(address.trim().to_owned()));
        Self {
            listen: flags.listen.clone().map(given),
            join: (!flags.join.is_empty()).then(|| join.collect()),
            advertise: flags.advertise.clone().map(given),
            key_file: flags.key_file.clone().map(given),
            secret_file: flags.secret_file.clone().map(given),
            cluster: flags.cluster.as_deref().map(|name| given(name.trim().into())),
            http: flags.http.clone().map(given),
            open: flags.open,
            timeout: flags.timeout,
            json,
            user: login.and_then(|it| it.user.clone()).map(given),
            password_file: login.and_then(|it| it.password_file.clone()).map(given),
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
        let given = |text: &str| Given { value: text.to_owned(), origin: origin.clone() };
        let path = || Some(Given { value: PathBuf::from(&value), origin: origin.clone() });
        let refuse = |why| {
            let origin = origin.as_deref().unwrap_or(key);
            Failure::Usage(format!("{origin}: invalid value \"{}\": {why}", excerpt(text)))
        };
        match key {
            "listen" => self.listen = Some(given(text)),
            "join" => {
                let addresses = text.split(',').map(str::trim).filter(|part| !part.is_empty());
                self.join.get_or_insert_default().extend(addresses.map(given));
            }
            "advertise" => self.advertise = Some(given(text)),
            "key_file" => self.key_file = path(),
            "secret_file" => self.secret_file = path(),
            "cluster" => self.cluster = Some(given(text)),
            "http" => self.http = Some(given(text)),
            "open" => self.open = Some(parse_bool(text).map_err(refuse)?),
            "timeout" => self.timeout = Some(parse_duration(text).map_err(refuse)?),
            "json" => self.json = Some(parse_bool(text).map_err(refuse)?),
            "user" => self.user = Some(given(text)),
            "password_file" => self.password_file = path(),
            _ => unreachable!("{key} is not one of the keys"),
        }
        Ok(())
    }

    /// Takes from `weaker` the keys that this one does not give.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            listen: self.listen.or(weaker.listen),
            join: self.join.or(weaker.join),
            advertise: self.advertise.or(weaker.advertise),
            key_file: self.key_file.or(weaker.key_file),
            secret_file: self.secret_file.or(weaker.secret_file),
            cluster: self.cluster.or(weaker.cluster),
            http: self.http.or(weaker.http),
            open: self.open.or(weaker.open),
            timeout: self.timeout.or(weaker.timeout),
            json: self.json.or(weaker.json),
            user: self.user.or(weaker.user),
            password_file: self.password_file.or(weaker.password_file),
        }
    }
}
