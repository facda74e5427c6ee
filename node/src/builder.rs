//! Describing a node, and starting it: check the addresses, bind, spawn the driver, await the join.

use std::{sync::Arc, time::Duration};

use ring::rand::{self, SystemRandom};
use rootcast_engine::{Contact, Engine, Incarnation, Settings, Start, Time};
use tracing::Instrument;

use crate::{
    Error, Node,
    driver::Driver,
    net::{Address, Endpoint, Identity, Network, Seeds, Tasks},
    node::Running,
    state::{Phase, Shared},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Describes a [`Node`]. Nothing is checked until [`start`](Self::start).
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct Builder {
    listen: Option<String>,
    join: Vec<String>,
    open: bool,
    join_timeout: Option<Duration>,
    leave_timeout: Duration,
    settings: Settings,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            listen: None,
            join: Vec::new(),
            open: false,
            join_timeout: Some(DEFAULT_TIMEOUT),
            leave_timeout: DEFAULT_TIMEOUT,
            settings: Settings::lan(),
        }
    }
}

impl Builder {
    /// Makes the node a member that listens on `HOST:PORT`; port 0 picks a free one. Without this
    /// it is a guest, which only dials out and has the same API and promises.
    pub fn listen(mut self, address: impl ToString) -> Self {
        self.listen = Some(address.to_string());
        self
    }

    /// Adds the `HOST:PORT` of a member to join through; any one that answers is enough, and names
    /// are resolved anew at each try.
    ///
    /// A member with no join address starts a cluster. One that finds itself in the list starts
    /// alone if nobody else answers, and merges later, so all members can share one list.
    pub fn join(mut self, address: impl ToString) -> Self {
        self.join.push(address.to_string());
        self
    }

    /// Allows listen and join addresses other than loopback. Traffic is always encrypted, but
    /// anyone who can reach a member can then join its cluster.
    pub fn open(mut self, open: bool) -> Self {
        self.open = open;
        self
    }

    /// How long [`start`](Self::start) tries to join: 10 s by default, and for ever with `None`.
    pub fn join_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.join_timeout = timeout;
        self
    }

    /// How long [`Node::shutdown`] waits for outstanding receipts before it settles them as
    /// incomplete: 10 s by default.
    pub fn leave_timeout(mut self, timeout: Duration) -> Self {
        self.leave_timeout = timeout;
        self
    }

    /// The node's times and limits: [`Settings::lan`](crate::Settings::lan) by default.
    pub fn settings(mut self, settings: crate::Settings) -> Self {
        self.settings = settings.0;
        self
    }

    /// What [`Node::max_payload`] will be, so that input can be checked before there is a node.
    pub fn payload_limit(&self) -> usize {
        self.settings.max_payload
    }

    /// Starts the node on the current tokio runtime, and returns once it has joined. After an error
    /// the port is free again.
    ///
    /// Cancel-safe: a cancelled call stops the node, and frees the port soon after.
    pub async fn start(self) -> Result<Node, Error> {
        crate::Settings(self.settings.clone()).check()?;
        let tasks = Tasks::on_current_runtime()?;
        let listen = self.listen.as_deref().map(Address::to_listen_on).transpose()?;
        let join = self.join.iter().map(|address| Address::to_join(address));
        let join = join.collect::<Result<Vec<_>, _>>()?;
        if listen.is_none() && join.is_empty() {
            return Err(Error::NoAddress);
        }
        if !self.open {
            for address in &join {
                address.require_loopback().await?;
            }
        }
        let listen = match listen {
            Some(address) => Some(address.resolve_one(self.open).await?),
            None => None,
        };

        let identity = Identity::generate()?;
        let span = tracing::info_span!("node", id = ?identity.id());
        let start = if join.is_empty() { Start::Alone } else { Start::Join };
        let incarnation = draw_incarnation()?;
        let endpoint =
            span.in_scope(|| Endpoint::bind(listen, &identity, &self.settings, &tasks))?;
        let me = Contact { id: identity.id(), addr: listen.map(|_| endpoint.local_addr()) };

        let (max_payload, max_frame) = (self.settings.max_payload, self.settings.max_frame);
        let engine = Engine::new(Time::ZERO, me, incarnation, self.settings, start);
        let shared = Arc::new(Shared::new(engine));
        let seeds = Arc::new(Seeds::new(join, self.open));
        let network = Network::new(endpoint, seeds.clone(), shared.clone(), max_frame, &tasks);
        let traffic = network.traffic();
        tasks.spawn(Driver::new(shared.clone(), network, tasks.clone()).run().instrument(span));

        let (leave_timeout, effort) = (self.leave_timeout, Default::default());
        let running = Running { me, max_payload, leave_timeout, shared, traffic, tasks, effort };
        await_join(Node(Arc::new(running)), &seeds, self.join_timeout).await
    }
}

fn draw_incarnation() -> Result<Incarnation, Error> {
    let bytes = rand::generate(&SystemRandom::new());
    let bytes = bytes.map_err(|_| Error::setup("the system gave no random numbers"))?;
    Ok(Incarnation(u64::from_le_bytes(bytes.expose())))
}

async fn await_join(node: Node, seeds: &Seeds, timeout: Option<Duration>) -> Result<Node, Error> {
    let timeout = timeout.unwrap_or(Duration::MAX);
    let outcome = node.0.shared.until(|state| Some(state.phase).filter(|p| *p != Phase::Joining));
    let error = match tokio::time::timeout(timeout, outcome).await {
        Ok(Phase::Running) => return Ok(node),
        Ok(_) => Error::ShutDown,
        Err(_) => Error::JoinFailed { attempts: seeds.attempts(), timeout },
    };
    node.abort().await;
    Err(error)
}
