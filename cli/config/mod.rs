//! What a command's node is to be. Each key is taken from its flag, or else from its environment
//! variable, or else from the config file.

mod file;
mod gateway;
mod layer;
mod space;
#[cfg(test)]
mod surface;
mod values;

use std::{env, ffi::OsString, path::PathBuf, time::Duration};

use rootcast::{Error, Settings};
use rootcast_gateway::Options;

use self::layer::ConfigLayer;
pub use self::{layer::Sourced, space::SpaceConfig};
use crate::{
    args::{Flags, LoginFlags},
    failure::Failure,
    http::Http,
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Config {
    pub listen: Option<String>,
    pub join: Vec<String>,
    pub advertise: Option<String>,
    pub key_file: Option<PathBuf>,
    pub secret_file: Option<PathBuf>,
    pub cluster: Option<String>,
    pub open: bool,
    pub timeout: Duration,
    pub json: bool,
    pub user: Option<Sourced<String>>,
    pub password_file: Option<Sourced<PathBuf>>,
    pub space: SpaceConfig,
    pub settings: Settings,
    pub http_address: Option<String>,
    pub gateway: Options,
    /// What serves that address, once the command has begun.
    pub http: Http,
    /// The addresses and paths that are in force, and the variable or the line that each came from.
    origins: Vec<(OsString, String)>,
}

impl Config {
    pub fn gather(
        flags: &Flags,
        login: Option<&LoginFlags>,
        json: Option<bool>,
    ) -> Result<Self, Failure> {
        let path = flags.config.clone().or_else(|| variable("config").map(|it| it.value.into()));
        let (file, settings, gateway, space) = match &path {
            Some(path) => file::read(path)?,
            None => Default::default(),
        };
        let mut variables = ConfigLayer::default();
        for key in ConfigLayer::KEYS {
            if let Some(Sourced { value, origin }) = variable(key) {
                variables.set(key, value, origin)?;
            }
        }
        let ConfigLayer {
            listen,
            join,
            advertise,
            key_file,
            secret_file,
            cluster,
            open,
            http,
            timeout,
            json,
            user,
            password_file,
        } = ConfigLayer::of_flags(flags, login, json).or(variables).or(file);

        let addresses = listen.iter().chain(join.iter().flatten()).chain(&advertise);
        let paths = key_file.iter().chain(&secret_file);
        let origins = addresses.filter_map(Sourced::trace).chain(paths.filter_map(Sourced::trace));
        let (open, timeout) = (open.unwrap_or(false), timeout.unwrap_or(DEFAULT_TIMEOUT));
        Ok(Self {
            origins: origins.collect(),
            listen: listen.map(|it| it.value),
            join: join.into_iter().flatten().map(|it| it.value).collect(),
            advertise: advertise.map(|it| it.value),
            key_file: key_file.map(|it| it.value),
            secret_file: secret_file.map(|it| it.value),
            cluster: cluster.map(|it| it.value),
            open,
            timeout,
            json: json.unwrap_or(false),
            user,
            password_file,
            space,
            http_address: http.map(|it| it.value),
            gateway: Options { open, timeout, settings: settings.clone(), ..gateway },
            http: Http::default(),
            settings,
        })
    }

    /// Says where a bad value came from, since the command line does not show it.
    pub fn with_origin(&self, error: Error) -> Failure {
        let bad_value = match &error {
            Error::BadAddress { address, .. } | Error::NeedsOpen { address, .. } => address.into(),
            Error::BadFile { path, .. } => OsString::from(path),
            _ => return error.into(),
        };
        match (self.origins.iter().find(|(value, _)| *value == bad_value), error.into()) {
            (Some((_, origin)), Failure::Usage(text)) => {
                Failure::Usage(format!("{origin}: {text}"))
            }
            (_, failure) => failure,
        }
    }
}

/// Whether a command that reads no config file prints JSON.
pub fn wants_json(flag: Option<bool>) -> Result<bool, Failure> {
    let mut variables = ConfigLayer::default();
    if let Some(Sourced { value, origin }) = variable("json") {
        variables.set("json", value, origin)?;
    }
    Ok(flag.or(variables.json).unwrap_or(false))
}

/// An empty variable counts as unset, as templates leave them. White space around a value is
/// dropped, such as the CR from a file of variables that was saved on Windows.
fn variable(key: &str) -> Option<Sourced<OsString>> {
    let name = variable_name(key);
    let value = env::var_os(&name)?;
    let value = value.to_str().map(|text| text.trim().into()).unwrap_or(value);
    (!value.is_empty()).then_some(Sourced { value, origin: Some(name) })
}

fn variable_name(key: &str) -> String {
    format!("ROOTCAST_{}", key.to_uppercase())
}
