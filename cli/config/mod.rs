//! A command's configuration, gathered from its flags, the environment and the config file.

mod file;
mod fixed;
mod gateway;
mod sources;
mod space;
mod values;

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use rootcast::{Error, Settings};
use rootcast_formats::parse_duration;
use rootcast_gateway::Options;

#[cfg(test)]
pub use self::{file::SCHEMA, sources::variable_name};
pub use self::{fixed::FixedValues, space::SpaceConfig, values::Sourced};
use self::{
    sources::{Sources, variable},
    values::FileSource,
};
use crate::{
    failure::Failure,
    flags::{LoginFlags, NodeFlags, parse_bool},
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// What the command line gave, from which a reload gathers the configuration again.
pub struct ConfigSource {
    pub flags: NodeFlags,
    pub login: LoginFlags,
    pub json: Option<bool>,
}

pub struct Config {
    pub source: Arc<ConfigSource>,
    pub has_file: bool,
    pub listen: Option<String>,
    pub join: Vec<String>,
    pub advertise: Option<String>,
    pub key_file: Option<PathBuf>,
    pub secret_file: Option<PathBuf>,
    pub cluster: Option<String>,
    pub name: Option<String>,
    pub open: bool,
    pub timeout: Duration,
    pub json: bool,
    pub user: Option<Sourced<String>>,
    pub password_file: Option<Sourced<PathBuf>>,
    pub space: SpaceConfig,
    pub settings: Settings,
    pub http_address: Option<String>,
    pub gateway: Options,
    /// The addresses and paths that are in force, and the variable or the line that each came from.
    origins: Vec<Sourced<OsString>>,
}

impl Config {
    pub fn gather(source: Arc<ConfigSource>) -> Result<Self, Failure> {
        let ConfigSource { flags, login, json } = &*source.clone();
        let path = flags.config.clone().or_else(|| variable("config").map(|it| it.value.into()));
        let has_file = path.is_some();
        let (file, top) = path.map(file::read).transpose()?.unwrap_or_default();
        let settings = top.settings(&file)?;
        let gateway = top.gateway.0.read(&file, &settings)?;
        let sources = Sources(&file);
        let listen = sources.text("listen", flags.listen.as_deref(), &top.listen);
        let join = sources.join(&flags.join, &top.join);
        let advertise = sources.text("advertise", flags.advertise.as_deref(), &top.advertise);
        let key_file = sources.path("key_file", flags.key_file.clone(), &top.key_file);
        let secret_file = sources.path("secret_file", flags.secret_file.clone(), &top.secret_file);
        let cluster =
            sources.text("cluster", flags.cluster.as_deref().map(str::trim), &top.cluster);
        let name = sources.text("name", flags.name.as_deref().map(str::trim), &top.name);
        let http = sources.text("http", flags.http.as_deref(), &top.http);
        let open = sources.parsed("open", flags.open, &top.open, parse_bool)?.unwrap_or(false);
        let timeout = sources.parsed("timeout", flags.timeout, &top.timeout, parse_duration)?;
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let LoginFlags { user, password_file } = login.clone();

        let addresses =
            listen.iter().chain(&join).chain(&advertise).map(|it| it.clone().map(From::from));
        let paths = key_file.iter().chain(&secret_file).map(|it| it.clone().map(From::from));
        Ok(Self {
            source,
            has_file,
            origins: addresses.chain(paths).filter(|it| it.origin.is_some()).collect(),
            listen: listen.map(|it| it.value),
            join: join.into_iter().map(|it| it.value).collect(),
            advertise: advertise.map(|it| it.value),
            key_file: key_file.map(|it| it.value),
            secret_file: secret_file.map(|it| it.value),
            cluster: cluster.map(|it| it.value),
            name: name.map(|it| it.value),
            open,
            timeout,
            json: sources.parsed("json", *json, &top.json, parse_bool)?.unwrap_or(false),
            user: sources.text("user", user.as_deref(), &top.user),
            password_file: sources.path("password_file", password_file, &top.password_file),
            space: top.space.0.read(&file)?,
            http_address: http.map(|it| it.value),
            gateway: Options { open, timeout, settings: settings.clone(), ..gateway },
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
        match (self.origins.iter().find(|it| it.value == bad_value), error.into()) {
            (Some(Sourced { origin: Some(origin), .. }), Failure::Usage(text)) => {
                Failure::Usage(format!("{origin}: {text}"))
            }
            (_, failure) => failure,
        }
    }
}

/// Whether a command that reads no config file prints JSON.
pub fn wants_json(flag: Option<bool>) -> Result<bool, Failure> {
    Ok(Sources(&FileSource::default()).parsed("json", flag, &None, parse_bool)?.unwrap_or(false))
}
