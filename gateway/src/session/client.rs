//! A client's commands. One that must wait for the cluster's answer returns a future or a stream
//! that does not borrow the session, so the commands after it need not wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{AbortHandle, abortable},
};
use rootcast::{ConstraintId, Content, Edit, NodeId, PendingReceipt, Receipt, Reply, Request};
use rootcast_clock::{Instant, timeout_at};
use tokio::{sync::Semaphore, task::coop::unconstrained};

use super::{
    context::{Permit, SessionContext},
    event::SessionEvent,
    subscription::{ClientFilter, ClientSubscription, PatternGroup, SubscriptionParams},
    tickets::{ClientTask, Tickets},
};
use crate::{ClientError, Rights, footprint, lock, shutdown::WorkGuard};

/// A client's quota for commands that await an answer, in KiB of content. Requests have one such
/// quota, and publishes and direct messages another.
const IN_FLIGHT: u32 = 16 << 10;
/// The minimum cost of one command, which limits their number.
const MIN_COST: u32 = 4;

type Result<T> = std::result::Result<T, ClientError>;

/// One client. Dropping it ends its subscriptions, and gives back its quotas.
pub(crate) struct Session {
    context: Arc<SessionContext>,
    rights: Rights,
    address: SocketAddr,
    /// Whether its subscriptions get what it publishes itself.
    pub echo: bool,
    /// Whether it will neither publish nor unsubscribe. It then subscribes without a session of the
    /// node's, which would check each of the node's own messages for an echo, and not count its gaps.
    pub only_listens: bool,
    /// Opened at its first use, so that an HTTP publish or request does not pay for it.
    node_session: OnceLock<rootcast::Session>,
    /// By pattern, each with its share of the quota.
    subscriptions: BTreeMap<Arc<str>, (Arc<PatternGroup>, Option<Permit>)>,
    /// How many of those patterns are of a queue group, so that `takes_tasks` need not search them.
    queues: usize,
    responders: BTreeMap<String, ClientResponder>,
    tickets: Arc<Mutex<Tickets>>,
    /// For publishes and direct messages, which wait for a permit.
    send_permits: Arc<Semaphore>,
    /// For requests, which are refused instead, because the client's own reply may be queued behind them.
    request_permits: Arc<Semaphore>,
    has_inbox: bool,
}

/// What is known of a message when its publisher stops waiting.
pub(crate) enum TimedReceipt {
    Final(Receipt),
    /// It waits for the next worker of this queue group.
    AwaitingGroup(String),
    Late,
}

struct ClientResponder {
    params: SubscriptionParams,
    filter: ClientFilter,
    end: AbortHandle,
    _permit: Permit,
}

/// The kinds of command that the drain tells apart.
pub(crate) enum Work {
    /// Subscribing or responding, which it refuses.
    Subscribe,
    /// Publishing, requesting or sending, which it allows only for a client that holds a task.
    Send,
    Other,
}

impl Session {
    pub fn new(context: Arc<SessionContext>, rights: Rights, address: SocketAddr) -> Self {
        Self {
            context,
            rights,
            address,
            echo: true,
            only_listens: false,
            node_session: OnceLock::new(),
            subscriptions: BTreeMap::new(),
            queues: 0,
            responders: BTreeMap::new(),
            tickets: Arc::default(),
            send_permits: Semaphore::new(IN_FLIGHT as usize).into(),
            request_permits: Semaphore::new(IN_FLIGHT as usize).into(),
            has_inbox: false,
        }
    }

    pub fn context(&self) -> &Arc<SessionContext> {
        &self.context
    }

    pub fn rights(&self) -> &Rights {
        &self.rights
    }

    /// Whether it is given requests or jobs, which others wait for.
    pub fn takes_tasks(&self) -> bool {
        self.queues > 0 || !self.responders.is_empty() || !lock(&self.tickets).is_empty()
    }

    /// A connection calls this before each command, and keeps the guard until it has written the answer.
    pub fn admit(&self, work: Work) -> Result<WorkGuard> {
        match work {
            Work::Subscribe => self.context.shutdown.admit(),
            Work::Send if lock(&self.tickets).is_empty() => self.context.shutdown.admit(),
            Work::Send | Work::Other => Ok(self.context.shutdown.track()),
        }
    }

    /// Fails unless it is a topic, and one that the client may publish on.
    pub fn check_topic(&self, topic: &str) -> Result<()> {
        self.context.settings.check_topic(topic)?;
        self.rights.may_publish(topic)
    }

    /// Returns once the message is published, with the future of its receipt. A stream stores one
    /// message for each `key`.
    pub async fn publish(
        &self,
        topic: &str,
        key: Option<&str>,
        content: Content,
    ) -> Result<impl Future<Output = Result<Receipt>> + use<>> {
        let (receipt, permit) =
            (self.submit(topic, key, content).await?, self.reserve_send().await);
        Ok(receipt.map(holding(permit)))
    }

    /// As [`publish`](Self::publish), for a receipt that is awaited until a deadline.
    pub async fn publish_until(
        &self,
        topic: &str,
        key: Option<&str>,
        content: Content,
        deadline: Instant,
    ) -> Result<impl Future<Output = Result<TimedReceipt>>> {
        let (mut receipt, permit) =
            (self.submit(topic, key, content).await?, self.reserve_send().await);
        Ok(async move {
            match timeout_at(deadline, &mut receipt).await {
                Ok(answer) => holding(permit)(answer).map(TimedReceipt::Final),
                Err(_) => {
                    let group = self.context.node()?.awaited_group(&receipt);
                    Ok(group.map_or(TimedReceipt::Late, TimedReceipt::AwaitingGroup))
                }
            }
        })
    }

    pub async fn publish_without_receipt(&self, topic: &str, content: Content) -> Result<()> {
        self.submit(topic, None, content).await.map(drop)
    }

    /// Returns once the direct message is on its way, with the future of its confirmation.
    pub async fn send(
        &self,
        to: NodeId,
        payload: Vec<u8>,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        self.rights.may_use_direct()?;
        let confirmation = self.context.node()?.begin_send(to, &payload).await?;
        Ok(confirmation.map(holding(self.reserve_send().await)))
    }

    /// The request is sent when the future is first polled.
    pub fn request(
        &self,
        topic: String,
        content: Content,
        timeout: Option<Duration>,
    ) -> Result<impl Future<Output = Result<Reply>> + use<>> {
        let (timeout, permit) = self.reserve_request(&topic, &content, timeout)?;
        let node = self.context.node()?.clone();
        Ok(async move { node.request(&topic, content, timeout).await }.map(holding(permit)))
    }

    /// Asks every responder.
    pub async fn request_all(
        &self,
        topic: &str,
        content: Content,
        timeout: Option<Duration>,
    ) -> Result<impl Stream<Item = Result<Reply>> + use<>> {
        let (timeout, permit) = self.reserve_request(topic, &content, timeout)?;
        Ok(self.context.node()?.request_all(topic, content, timeout).await?.map(holding(permit)))
    }

    /// Makes one subscription of the patterns that the client does not hold yet, and returns once
    /// that is in force. `None` if it holds them all.
    pub async fn subscribe(
        &mut self,
        asked: &[String],
        params: SubscriptionParams,
        since: Option<Duration>,
    ) -> Result<Option<ClientSubscription>> {
        asked.iter().try_for_each(|pattern| self.check_pattern(pattern))?;
        if asked.is_empty() || params.from.is_some() && params.queue.is_some() {
            return Err(ClientError::BadSubscription);
        }
        // `new` keeps the client's order, because a message names the first pattern that it matches.
        let (mut patterns, mut new) = (BTreeSet::new(), Vec::new());
        for pattern in asked {
            match self.subscriptions.get(pattern.as_str()) {
                Some((group, _)) => params.check_repeat(&group.params, pattern)?,
                None => new.extend(patterns.insert(Arc::from(&**pattern)).then_some(pattern)),
            }
        }
        if new.is_empty() {
            return Ok(None);
        }
        let mut permit = self.reserve_patterns(new.len())?;
        let interest = params.interest(&new).client(&self.label()).since(since.unwrap_or_default());
        let interest = if params.queue.is_some() { interest } else { interest.never_slow() };
        let subscription = match self.only_listens {
            true => self.context.wait_in_force(self.context.node()?.subscribe(interest)).await?,
            false => self.context.wait_in_force(self.node_session()?.subscribe(interest)).await?,
        };

        self.queues += if params.queue.is_some() { new.len() } else { 0 };
        let filter = ClientFilter::new(subscription.live_filter(), &params);
        let group = Arc::new(PatternGroup { params, filter, patterns: Arc::new(patterns).into() });
        for pattern in lock(&group.patterns).iter() {
            self.subscriptions.insert(pattern.clone(), (group.clone(), permit.split(1)));
        }
        let (tickets, shutdown) = (self.tickets.clone(), self.context.shutdown.clone());
        Ok(Some(ClientSubscription::new(subscription, group, tickets, shutdown)))
    }

    /// Drops these patterns, or all. One that is not held is no error.
    pub fn unsubscribe(&mut self, patterns: Option<Vec<String>>) {
        let all = || self.subscriptions.keys().map(ToString::to_string).collect();
        let patterns = patterns.unwrap_or_else(all);
        for pattern in patterns.iter().map(String::as_str) {
            if let Some((group, _)) = self.subscriptions.remove(pattern) {
                Arc::make_mut(&mut lock(&group.patterns)).remove(pattern);
                self.queues -= usize::from(group.params.queue.is_some());
            }
        }
        self.node_session.get().map(|session| session.unsubscribe_many(patterns));
    }

    /// Returns once the responder is in force, with its requests. `None` if the client has it already.
    pub async fn respond(
        &mut self,
        pattern: String,
        params: SubscriptionParams,
    ) -> Result<Option<impl Stream<Item = SessionEvent> + use<>>> {
        self.check_pattern(&pattern)?;
        if let Some(held) = self.responders.get(&pattern) {
            return params.check_repeat(&held.params, &pattern).map(|()| None);
        }
        let (_permit, interest) =
            (self.reserve_patterns(1)?, params.interest(&[&pattern]).client(&self.label()));
        let responder =
            self.context.wait_in_force(self.context.node()?.responder(interest)).await?;
        let filter = ClientFilter::new(responder.live_filter(), &params);
        let (tickets, shutdown) = (self.tickets.clone(), self.context.shutdown.clone());
        let (requests, end) = abortable(responder.take_until(shutdown.draining()));
        self.responders.insert(pattern, ClientResponder { params, filter, end, _permit });
        Ok(Some(requests.map(move |request: Request| SessionEvent::Request {
            message: request.clone(),
            ticket: lock(&tickets).issue(ClientTask::Request(request), shutdown.track()),
        })))
    }

    pub fn withdraw(&mut self, pattern: &str) {
        self.responders.remove(pattern).inspect(|responder| responder.end.abort());
    }

    /// Closes a request's ticket. The caller replies to the request, or fails it.
    pub fn take_request(&self, ticket: u64) -> Result<Request> {
        lock(&self.tickets).take_request(ticket)
    }

    pub fn confirm(&self, ticket: u64) -> Result<()> {
        lock(&self.tickets).take_job(ticket).map(|job| job.confirm())
    }

    /// The requester gets the message as an error, or the job goes to another worker.
    pub fn fail(&self, ticket: u64, message: String) -> Result<()> {
        match lock(&self.tickets).take(ticket)?.0 {
            ClientTask::Request(request) => request.fail(message),
            ClientTask::Job(job) => job.hand_back(),
        }
        Ok(())
    }

    /// The filter of the subscription or the responder that has this pattern.
    pub fn filter(&self, pattern: &str, is_responder: bool) -> Result<&ClientFilter> {
        if is_responder {
            let filter = self.responders.get(pattern).map(|responder| &responder.filter);
            filter.ok_or_else(|| ClientError::NotResponding(pattern.into()))
        } else {
            let filter = self.subscriptions.get(pattern).map(|(group, _)| &group.filter);
            filter.ok_or_else(|| ClientError::NotSubscribed(pattern.into()))
        }
    }

    /// Returns once the edit is in force, with the ids of the constraints that it has added.
    pub async fn edit(&self, filter: &ClientFilter, edit: Edit) -> Result<Vec<ConstraintId>> {
        self.context.wait_in_force(filter.filter.edit(edit)).await
    }

    /// The node's direct messages. `None` if the client gets them already.
    pub fn inbox(&mut self) -> Result<Option<impl Stream<Item = SessionEvent> + use<>>> {
        self.rights.may_use_direct()?;
        let is_new = !std::mem::replace(&mut self.has_inbox, true);
        Ok(is_new.then(|| self.context.inbox.listen()))
    }

    /// Takes `count` more patterns from the client's quota and the gateway's.
    pub fn reserve_patterns(&self, count: usize) -> Result<Permit> {
        let limit = self.context.limits.max_client_subscriptions;
        if self.subscriptions.len() + self.responders.len() + count > limit {
            return Err(ClientError::ClientPatternLimit(limit));
        }
        self.context.reserve_patterns(count)
    }

    /// What the client shows as in lists of subscribers.
    fn label(&self) -> String {
        let token = self.rights.label().map(|label| format!(" ({label})"));
        format!("{}{}", self.address, token.unwrap_or_default())
    }

    /// Fails unless it is a pattern, and one that the client may subscribe to.
    pub(super) fn check_pattern(&self, pattern: &str) -> Result<()> {
        self.context.settings.check_pattern(pattern)?;
        self.rights.may_subscribe(pattern)
    }

    fn node_session(&self) -> Result<&rootcast::Session> {
        self.context.node().map(|node| self.node_session.get_or_init(|| node.session()))
    }

    async fn submit(
        &self,
        topic: &str,
        key: Option<&str>,
        content: Content,
    ) -> Result<PendingReceipt> {
        self.check_topic(topic)?;
        Ok(match (self.echo, key) {
            (true, None) => self.context.node()?.publish(topic, content).await?,
            (true, Some(key)) => self.context.node()?.publish_keyed(topic, key, content).await?,
            (false, None) => self.node_session()?.publish(topic, content).await?,
            (false, Some(key)) => self.node_session()?.publish_keyed(topic, key, content).await?,
        })
    }

    /// It never yields while there is room, so a caller's timeout cannot mistake a message that has
    /// been sent for one that found no room.
    async fn reserve_send(&self) -> Permit {
        let acquiring = self.send_permits.clone().acquire_many_owned(MIN_COST);
        unconstrained(acquiring).await.expect("it is never closed")
    }

    /// Checks a request, and returns its timeout and its share of the client's quota.
    fn reserve_request(
        &self,
        topic: &str,
        content: &Content,
        timeout: Option<Duration>,
    ) -> Result<(Duration, Permit)> {
        self.check_topic(topic)?;
        let timeout = self.context.timeout(timeout)?;
        let cost = u32::try_from(footprint::of_content(content) >> 10).unwrap_or(IN_FLIGHT);
        let cost = cost.clamp(MIN_COST, IN_FLIGHT);
        let limit = ClientError::RequestLimit { count: IN_FLIGHT / MIN_COST, mib: IN_FLIGHT >> 10 };
        Ok((timeout, self.request_permits.clone().try_acquire_many_owned(cost).or(Err(limit))?))
    }
}

/// Converts the answers to a message that has been sent, and holds its permit until the last.
fn holding<T>(permit: Permit) -> impl Fn(std::result::Result<T, rootcast::Error>) -> Result<T> {
    move |answer| {
        let _held = &permit;
        answer.map_err(ClientError::after_sending)
    }
}
