//! SIGHUP with `--config`: the secrets, tokens, origins, hosts and certificate are read anew.
//!
//! Every file is read and checked before anything changes.

use std::{
    cell::RefCell,
    io::{self, Write},
    sync::Arc,
};

use rootcast::{Node, Secret};
use rootcast_gateway::Reloader as GatewayReloader;
use tokio::task::spawn_blocking;

use crate::{
    config::{Config, ConfigSource, FixedValues},
    failure::{Failure, printable},
    stop::Stop,
};

pub struct Reloader {
    source: Arc<ConfigSource>,
    /// What the command was started with.
    fixed: FixedValues,
    gateway: Option<GatewayReloader>,
    nodes: RefCell<Vec<Node>>,
    /// The secrets of the last reload.
    secrets: RefCell<Vec<Secret>>,
}

impl Reloader {
    pub fn new(config: &Config, gateway: Option<GatewayReloader>) -> Self {
        let (nodes, secrets) = Default::default();
        Self {
            source: config.source.clone(),
            fixed: config.fixed_values(),
            gateway,
            nodes,
            secrets,
        }
    }

    /// The node gets the secrets of later reloads, and of one that came while it was joining.
    pub fn add(&self, node: &Node) {
        self.nodes.borrow_mut().push(node.clone());
        self.apply_secrets(node);
    }

    fn apply_secrets(&self, node: &Node) {
        // It fails if the node would gain its first secret or lose its last. That is so before any
        // reload, and when `secret_file` is added or removed, which the reload's report names.
        let _ = node.set_secrets(self.secrets.borrow().iter().cloned());
    }

    /// Runs a command, and reloads whenever that is asked for meanwhile.
    pub async fn during<T>(&self, stop: &Stop, command: impl Future<Output = T>) -> T {
        let reloading = async {
            loop {
                stop.reload_requested().await;
                let report = match self.reload().await {
                    Ok(fixed) if fixed.is_empty() => "reloaded\n".into(),
                    Ok(fixed) => format!(
                        "reloaded, but a restart is needed to change {}\n",
                        fixed.join(", ")
                    ),
                    Err(failure) => format!("{failure}; nothing was reloaded\n"),
                };
                // The command has the console. One write keeps the line whole.
                let _ = io::stderr().write_all(report.as_bytes());
            }
        };
        tokio::select! {
            outcome = command => outcome,
            never = reloading => never,
        }
    }

    /// Returns the keys that have changed, and cannot in a running node.
    async fn reload(&self) -> Result<Vec<String>, Failure> {
        let (source, gateway) = (self.source.clone(), self.gateway.clone());
        let reading = spawn_blocking(move || {
            let config = Config::gather(source)?;
            let secrets = config.secret_file.as_ref().map(Secret::read_file).transpose();
            let secrets = secrets.map_err(|error| config.with_origin(error))?;
            let reloaded = gateway.map(|gateway| gateway.reload(&config.gateway)).transpose();
            reloaded.map_err(|error| Failure::Usage(printable(&error.to_string())))?;
            Ok::<_, Failure>((config.fixed_values(), secrets))
        });
        let (fixed, secrets) =
            reading.await.map_err(|error| Failure::Other(error.to_string()))??;
        self.secrets.replace(secrets.unwrap_or_default());
        self.nodes.borrow().iter().for_each(|node| self.apply_secrets(node));
        Ok(self.fixed.keys_changed_in(&fixed))
    }
}
