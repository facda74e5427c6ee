//! Carries out one client's commands, in the order given. A command that waits for the cluster's
//! answer does not block the commands after it.

use std::sync::Arc;

use futures_util::{
    FutureExt, StreamExt, TryFutureExt,
    stream::{BoxStream, once, unfold},
};
use rootcast::{Content, Error, Node, NodeId, Replies};
use serde::Serialize;
use tokio::sync::{Semaphore, mpsc};

use super::{
    WriterInput,
    command::{ClientCommand, CommandParser},
    frame::{self, Reference},
    subscriptions::{ClientSubscriptions, SubscriptionParams},
    tickets::ClientTask,
};
use crate::{
    GatewayState, Problem, Rights,
    drain::WorkGuard,
    footprint,
    inbox::InboxItem,
    json::{self, EventJson, ReceiptJson, ReplyJson},
    query::DurationParam,
    state::{Permit, lock},
};

/// The contents of a client's commands that may wait for an answer, in KiB.
const IN_FLIGHT: u32 = 16 << 10;
/// The minimum cost of one command, which limits their number.
const MIN_COST: u32 = 4;

pub(super) struct ClientSession {
    state: GatewayState,
    node: Node,
    rights: Rights,
    parser: CommandParser,
    outputs: mpsc::Sender<WriterInput>,
    subscriptions: ClientSubscriptions,
    /// For publishes and direct messages, which wait for a permit.
    send_permits: Arc<Semaphore>,
    /// For requests, which are refused instead: their reply may be behind them on this socket.
    request_permits: Arc<Semaphore>,
    has_inbox: bool,
}

impl ClientSession {
    pub fn new(
        state: GatewayState,
        node: &Node,
        rights: Rights,
        outputs: mpsc::Sender<WriterInput>,
    ) -> Self {
        let window = || Arc::new(Semaphore::new(IN_FLIGHT as usize));
        Self {
            parser: CommandParser::new(&state),
            state,
            node: node.clone(),
            rights,
            outputs,
            subscriptions: ClientSubscriptions::new(node.session()),
            send_permits: window(),
            request_permits: window(),
            has_inbox: false,
        }
    }

    /// Whether it is given requests or jobs, which others wait for.
    pub fn takes_tasks(&self) -> bool {
        self.subscriptions.takes_tasks()
    }

    pub async fn send_hello(&self) {
        self.put(WriterInput::Frame(frame::hello(self.node.id()))).await;
    }

    pub async fn execute(&mut self, frame: &[u8]) {
        let (reference, command) = self.parser.parse(frame);
        // Boxed, so that an idle client does not hold the memory of the largest command's future.
        let outcome = Box::pin(async { self.run(command?, &reference).await }).await;
        if outcome.is_err() {
            self.put(WriterInput::Frame(reference.answer(outcome))).await;
        }
    }

    async fn run(
        &mut self,
        command: ClientCommand<'_>,
        reference: &Reference,
    ) -> Result<(), Problem> {
        let work = self.admit(&command)?;
        let Self { state, rights, subscriptions, .. } = self;
        let mut source = None;
        match command {
            ClientCommand::Publish { topic, receipt, content } => {
                return self.publish(&topic, content, receipt, reference.clone(), work).await;
            }
            ClientCommand::Request { topic, all, timeout, content } => {
                return self.request(topic, content, all, timeout, reference.clone(), work).await;
            }
            ClientCommand::Send { to, payload } => {
                return self.send(to.0, payload, reference.clone(), work).await;
            }
            ClientCommand::Filter { pattern, responder, edit } => {
                let edited = subscriptions.filter(&pattern, responder)?.edit(edit, state).await?;
                self.put(WriterInput::Frame(reference.answer(Ok(edited)))).await;
                return Ok(());
            }
            ClientCommand::Subscribe(command) => {
                command.patterns.iter().try_for_each(|it| state.admit_pattern(rights, it))?;
                source = subscriptions.subscribe(command, state).await?;
            }
            ClientCommand::Unsubscribe { patterns } => subscriptions.unsubscribe(patterns),
            ClientCommand::Respond { pattern, filter, queue } => {
                state.admit_pattern(rights, &pattern)?;
                let params = SubscriptionParams { filter, from: None, queue };
                source = subscriptions.respond(pattern, params, state).await?;
            }
            ClientCommand::Withdraw { pattern } => subscriptions.withdraw(&pattern),
            ClientCommand::Reply { ticket, content } => {
                let request = lock(&subscriptions.tickets).take_request(ticket)?;
                match content {
                    Ok(content) => request.reply(content)?,
                    Err(problem) => {
                        request.fail(format!("the reply could not be sent: {}", problem.message()));
                        return Err(problem);
                    }
                }
            }
            ClientCommand::Confirm { ticket } => {
                lock(&subscriptions.tickets).take_job(ticket)?.confirm()
            }
            ClientCommand::Fail { ticket, message } => {
                match lock(&subscriptions.tickets).take(ticket)? {
                    ClientTask::Request(request) => request.fail(message),
                    ClientTask::Job(job) => job.hand_back(),
                }
            }
            ClientCommand::Inbox => source = self.inbox()?,
        }
        self.put(WriterInput::Frame(reference.answer(Ok(())))).await;
        if let Some(source) = source {
            self.put(WriterInput::Source(source)).await;
        }
        Ok(())
    }

    /// During a stop a client may only wind down, and send what the tasks that it holds need.
    fn admit(&self, command: &ClientCommand<'_>) -> Result<WorkGuard, Problem> {
        let is_new_work = match command {
            ClientCommand::Subscribe(_) | ClientCommand::Respond { .. } => true,
            ClientCommand::Publish { .. }
            | ClientCommand::Request { .. }
            | ClientCommand::Send { .. } => lock(&self.subscriptions.tickets).is_empty(),
            _ => false,
        };
        if is_new_work { self.state.0.drain.admit() } else { Ok(self.state.0.drain.track()) }
    }

    async fn publish(
        &self,
        topic: &str,
        content: Content,
        wants_receipt: Option<bool>,
        reference: Reference,
        work: WorkGuard,
    ) -> Result<(), Problem> {
        self.state.admit_topic(&self.rights, topic)?;
        let receipt = self.subscriptions.session.publish(topic, content).await?;
        if wants_receipt != Some(false) {
            let outcome = async move { receipt.await.map(ReceiptJson::from) };
            self.answer_later(reference, work, outcome).await;
        }
        Ok(())
    }

    async fn send(
        &self,
        to: NodeId,
        payload: Vec<u8>,
        reference: Reference,
        work: WorkGuard,
    ) -> Result<(), Problem> {
        self.rights.may_use_direct()?;
        let outcome = self.node.begin_send(to, &payload).await?;
        self.answer_later(reference, work, outcome).await;
        Ok(())
    }

    async fn request(
        &self,
        topic: String,
        content: Content,
        is_for_all: bool,
        timeout: Option<DurationParam>,
        reference: Reference,
        work: WorkGuard,
    ) -> Result<(), Problem> {
        self.state.admit_topic(&self.rights, &topic)?;
        let (node, timeout) = (self.node.clone(), self.state.timeout(timeout)?);
        let permit = self
            .request_permits
            .clone()
            .try_acquire_many_owned(cost(footprint::of_content(&content)));
        let permit = permit.map_err(|_| {
            let (count, size) = (IN_FLIGHT / MIN_COST, IN_FLIGHT >> 10);
            Problem::too_many(format_args!("a client may await {count} requests or {size} MiB"))
        })?;
        let frames = match is_for_all {
            false => once(async move {
                let (_permit, reply) = (permit, node.request(&topic, content, timeout).await);
                match reply {
                    Ok(reply) => reference.frame("ok", ReplyJson::from(&reply)),
                    Err(error) => reference.frame("error", Problem::after_sending(error)),
                }
            })
            .boxed(),
            true => {
                each_reply(node.request_all(&topic, content, timeout).await?, permit, reference)
            }
        };
        self.put(WriterInput::Answers(frames, work)).await;
        Ok(())
    }

    fn inbox(&mut self) -> Result<Option<BoxStream<'static, String>>, Problem> {
        self.rights.may_use_direct()?;
        let is_new = !std::mem::replace(&mut self.has_inbox, true);
        let frame = |item| match item {
            InboxItem::Message(message) => json::write(&EventJson::from(&message), 0),
            InboxItem::Missed(count) => frame::missed_direct(count),
        };
        Ok(is_new.then(|| self.state.0.inbox.listen().map(frame).boxed()))
    }

    async fn answer_later<T: Serialize>(
        &self,
        reference: Reference,
        work: WorkGuard,
        outcome: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) {
        let permit = self.send_permits.clone().acquire_many_owned(MIN_COST).await;
        let outcome = outcome.map_err(Problem::after_sending);
        let answer = outcome.map(move |outcome| (permit, reference.answer(outcome)).1);
        self.put(WriterInput::Answers(once(answer).boxed(), work)).await;
    }

    async fn put(&self, output: WriterInput) {
        // It fails only once the writing half has ended, and this one ends with it.
        let _ = self.outputs.send(output).await;
    }
}

/// A frame for each responder, and then the command's answer.
fn each_reply(
    replies: Replies,
    permit: Permit,
    reference: Reference,
) -> BoxStream<'static, String> {
    unfold(Some((replies, permit, reference)), async |state| {
        let (mut replies, permit, reference) = state?;
        let frame = match replies.next().await {
            Some(Ok(reply)) => reference.frame("reply", ReplyJson::from(&reply)),
            Some(Err(error @ Error::ResponderFailed { .. })) => {
                reference.frame("failed", Problem::from(error))
            }
            Some(Err(error @ Error::ResponderLost { .. })) => {
                reference.frame("lost", Problem::from(error))
            }
            Some(Err(error)) => {
                return Some((reference.frame("error", Problem::after_sending(error)), None));
            }
            None => return Some((reference.frame("ok", ()), None)),
        };
        Some((frame, Some((replies, permit, reference))))
    })
    .boxed()
}

fn cost(size: usize) -> u32 {
    u32::try_from(size >> 10).unwrap_or(IN_FLIGHT).clamp(MIN_COST, IN_FLIGHT)
}
