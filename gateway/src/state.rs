//! What all the routes of one gateway share.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use rootcast::{Node, Settings};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::coop::cooperative,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Limits, Options, Problem, Rights, Token, drain::Drain, events::EventStreams,
    inbox::SharedInbox, inspect::InspectState, query::DurationParam, spaces::Spaces,
};

/// The most that a client may ask to wait.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// The state of a gateway's routes. Clones share it.
#[derive(Clone)]
pub struct GatewayState(pub(crate) Arc<SharedState>);

pub(crate) struct SharedState {
    /// Set once the node has joined.
    pub node: OnceLock<Node>,
    pub settings: Settings,
    pub limits: Limits,
    tokens: Vec<Arc<Token>>,
    timeout: Duration,
    pub connections: Arc<Semaphore>,
    subscriptions: Arc<Semaphore>,
    pub streams: EventStreams,
    pub inbox: SharedInbox,
    pub inspect: InspectState,
    pub spaces: Spaces,
    pub drain: Drain,
    /// Tells every task and every endless response to end.
    pub closing: CancellationToken,
    pub tasks: TaskTracker,
}

impl GatewayState {
    pub(crate) fn new(options: Options) -> Self {
        let Options { tokens, timeout, settings, limits, .. } = options;
        Self(Arc::new(SharedState {
            node: OnceLock::new(),
            settings,
            limits,
            tokens: tokens.into_iter().map(Arc::new).collect(),
            timeout,
            connections: Semaphore::new(limits.max_connections).into(),
            subscriptions: Semaphore::new(limits.max_subscriptions).into(),
            streams: EventStreams::default(),
            inbox: SharedInbox::default(),
            inspect: InspectState::default(),
            spaces: Spaces::default(),
            drain: Drain::default(),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }))
    }

    /// The node, or the answer to give while there is none.
    pub fn node(&self) -> Result<&Node, Problem> {
        self.0.node.get().ok_or_else(|| Problem::unavailable("the node has not joined yet"))
    }

    /// Completes when the gateway closes, but not while the task has used up tokio's cooperative
    /// budget. So a task that polls its messages first sends all that have arrived before it ends.
    pub(crate) fn closed(&self) -> impl Future<Output = ()> + use<> {
        cooperative(self.0.closing.clone().cancelled_owned())
    }

    pub(crate) fn tokens(&self) -> &[Arc<Token>] {
        &self.0.tokens
    }

    /// Fails unless it is a topic, and one that the client may publish on.
    pub(crate) fn admit_topic(&self, rights: &Rights, topic: &str) -> Result<(), Problem> {
        self.0.settings.check_topic(topic)?;
        rights.may_publish(topic)
    }

    /// Fails unless it is a pattern, and one that the client may subscribe to.
    pub(crate) fn admit_pattern(&self, rights: &Rights, pattern: &str) -> Result<(), Problem> {
        self.0.settings.check_pattern(pattern)?;
        rights.may_subscribe(pattern)
    }

    /// The timeout that the client asked for, or else the gateway's default.
    pub(crate) fn timeout(&self, asked: Option<DurationParam>) -> Result<Duration, Problem> {
        match asked {
            Some(DurationParam(asked)) if asked > MAX_TIMEOUT => {
                Err(Problem::bad_request("a timeout is at most 1h"))
            }
            asked => Ok(asked.map_or(self.0.timeout, |asked| asked.0)),
        }
    }

    /// Bounds the wait for a subscription, a responder or an edit.
    pub(crate) async fn wait_in_force<T>(
        &self,
        call: impl Future<Output = Result<T, rootcast::Error>>,
    ) -> Result<T, Problem> {
        let waited = humantime::format_duration(self.0.timeout);
        let late = |_| Problem::timeout(format_args!("the tree did not answer within {waited}"));
        Ok(rootcast_clock::timeout(self.0.timeout, call).await.map_err(late)??)
    }

    /// A permit for `more` patterns of a client that has `held`. At the limit, dropped event
    /// streams are evicted, the oldest first.
    pub(crate) fn reserve(&self, held: usize, more: usize) -> Result<Permit, Problem> {
        let Limits { max_subscriptions, max_client_subscriptions, .. } = self.0.limits;
        if held + more > max_client_subscriptions {
            return Err(Problem::too_many(format_args!(
                "one client may have {max_client_subscriptions} patterns \
                 (gateway.max_client_subscriptions)"
            )));
        }
        let more = u32::try_from(more).unwrap_or(u32::MAX);
        loop {
            match self.0.subscriptions.clone().try_acquire_many_owned(more) {
                Ok(permit) => return Ok(permit),
                Err(_) if self.0.streams.forget_oldest_dropped() => {}
                Err(_) => {
                    return Err(Problem::full(format_args!(
                        "the gateway has its {max_subscriptions} patterns \
                         (gateway.max_subscriptions)"
                    )));
                }
            }
        }
    }

    /// How many connections are open, and how many patterns their clients have.
    pub(crate) fn load(&self) -> (usize, usize) {
        let SharedState { limits, connections, subscriptions, .. } = &*self.0;
        (
            limits.max_connections - connections.available_permits(),
            limits.max_subscriptions - subscriptions.available_permits(),
        )
    }
}

/// A share of one of the limits, given back when it is dropped.
pub(crate) type Permit = OwnedSemaphorePermit;

/// A poisoned lock guards nothing here that a panic could have left half done.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
