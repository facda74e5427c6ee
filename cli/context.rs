//! A running command: its configuration, its streams, its gateway, and its node once that has joined.

use std::{pin::pin, rc::Rc, time::Duration};

use rootcast::{Builder, Node};
use rootcast_gateway::Routes;
use tokio::time::timeout;

use crate::{
    config::Config, console::Console, failure::Failure, flags::PayloadArgs, http::Http,
    input::Input, reload::Reloader, stop::Stop,
};

/// Where `node` and `cluster` listen, and guests look for them, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
/// Short, because a command has done its own waiting for receipts by the time it leaves.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(500);
/// A join that takes this long is reported, because the retries never end in an error.
const SLOW_JOIN: Duration = Duration::from_secs(2);

pub type CommandResult<T = ()> = Result<T, EarlyExit>;

/// Why a command ends early.
pub enum EarlyExit {
    /// A signal came or the output was closed. There is no error to report.
    Stopped,
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for EarlyExit {
    fn from(cause: T) -> Self {
        Self::Failed(cause.into())
    }
}

/// Runs `work`, which must be cancel-safe, unless a stop is requested first.
pub async fn unless_stopped<T>(
    stop: &Stop,
    work: impl Future<Output = Result<T, impl Into<EarlyExit>>>,
) -> CommandResult<T> {
    stop.interrupts(work).await.ok_or(EarlyExit::Stopped)?.map_err(Into::into)
}

pub struct CommandContext<'a> {
    pub config: Config,
    pub console: &'a mut Console,
    pub stop: &'a Stop,
    pub http: Http,
    pub reloader: Rc<Reloader>,
    /// The node that [`leave`](Self::leave) shuts down.
    pub node: Option<Node>,
}

impl<'a> CommandContext<'a> {
    /// Starts the gateway, if the configuration has one.
    pub async fn start(
        config: Config,
        routes: Routes,
        console: &'a mut Console,
        stop: &'a Stop,
    ) -> Result<Self, Failure> {
        let http = Http::start(config.http_address.clone(), config.gateway.clone(), routes).await?;
        let reloader = Reloader::new(&config, http.reloader()).into();
        Ok(Self { config, console, stop, http, reloader, node: None })
    }

    /// A builder with what all nodes of the cluster share, for a further node in this process.
    pub fn builder(&self) -> Builder {
        let builder = Node::builder()
            .settings(self.config.settings.clone())
            .open(self.config.open)
            .join_timeout(Some(self.config.timeout))
            .leave_timeout(LEAVE_TIMEOUT);
        let builder = self.config.cluster.iter().fold(builder, Builder::cluster);
        self.config.secret_file.iter().fold(builder, Builder::secret_file)
    }

    /// A builder for the command's own node, which alone has the name, the key and the addresses.
    pub fn own_builder(&self) -> Builder {
        let Config { listen, join, advertise, key_file, name, .. } = &self.config;
        let builder = match listen {
            Some(address) => self.builder().listen(address),
            None if join.is_empty() => self.builder().join(DEFAULT_ADDRESS),
            None => self.builder(),
        };
        let builder = advertise.iter().fold(builder, Builder::advertise);
        let builder = key_file.iter().fold(builder, Builder::key_file);
        let builder = name.iter().fold(builder, Builder::name);
        join.iter().fold(builder, Builder::join)
    }

    /// Starts the command's own node, and gives it to the gateway.
    pub async fn join(&mut self) -> CommandResult<Node> {
        let starting = self.stop.interrupts(self.own_builder().start()).await;
        let node = starting.ok_or(EarlyExit::Stopped)?.map_err(|it| self.config.with_origin(it))?;
        self.reloader.add(&node);
        self.http.serve(&node);
        Ok(self.node.insert(node).clone())
    }

    /// Opens the input before joining, so that bad input is reported without a cluster.
    pub async fn join_with_input(&mut self, payload: PayloadArgs) -> CommandResult<(Node, Input)> {
        let opening = Input::open(payload, self.config.settings.get_max_payload());
        let input = unless_stopped(self.stop, opening).await?;
        Ok((self.join().await?, input))
    }

    /// Starts the command's own node as a member, and retries the join for ever. The caller gives the
    /// node to the gateway, and shuts it down.
    pub async fn join_retrying(&mut self) -> CommandResult<Node> {
        Ok(self.try_join_retrying().await?.map_err(|error| self.config.with_origin(error))?)
    }

    /// The same, for a caller that can mend some errors.
    pub async fn try_join_retrying(&mut self) -> CommandResult<Result<Node, rootcast::Error>> {
        self.config.listen.get_or_insert_with(|| DEFAULT_ADDRESS.into());
        let mut start = pin!(self.own_builder().join_timeout(None).start());
        let Self { config, console, stop, .. } = self;
        let joining = async {
            if let Ok(started) = timeout(config.timeout.min(SLOW_JOIN), &mut start).await {
                return started;
            }
            let seeds = config.join.join(", ");
            console.note(format!("not joined yet through {seeds}; trying for ever"));
            start.await
        };
        let started = stop.interrupts(joining).await.ok_or(EarlyExit::Stopped)?;
        Ok(started.inspect(|node| self.reloader.add(node)))
    }

    /// Stops the node and the gateway. With no node, as after an earlier call, no work is waited for.
    pub async fn leave(&mut self) -> Result<(), Failure> {
        self.console.flush();
        let Some(node) = self.node.take() else {
            return self.http.stop(Duration::ZERO, async { Ok(()) }).await;
        };
        Ok(self.http.stop(self.config.timeout, node.shutdown()).await?)
    }
}

/// The line that scripts wait for.
pub fn ready_line(node: &Node, http: &Http) -> String {
    let addr = node.advertised_addr().map_or_else(|| "none".into(), |addr| addr.to_string());
    let http = http.address().map(|addr| format!(" http={addr}")).unwrap_or_default();
    format!("ready id={} addr={addr}{http}", node.id())
}
