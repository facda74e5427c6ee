//! Carries out one client's commands, in the order given. One that waits for the cluster's answer
//! does so beside those that follow it.

use std::sync::Arc;

use futures_util::{
    FutureExt, StreamExt, TryFutureExt,
    stream::{BoxStream, once, unfold},
};
use rootcast::{Content, Error, Node, NodeId, Replies};
use serde::Serialize;
use tokio::sync::{Semaphore, mpsc};

use super::{
    Output,
    command::{Command, Parser},
    frame::{self, Reference},
    subscriptions::{Subscriptions, Terms},
    tickets::Task,
};
use crate::{
    Problem, Rights, Site,
    drain::Work,
    footprint,
    inbox::Item,
    json::{self, Answer, Arrival, Outcome},
    query::Span,
    site::{Room, lock},
};

/// The contents of a client's commands that may wait for an answer, in KiB.
const IN_FLIGHT: u32 = 16 << 10;
/// The least that one counts for, which limits their number.
const MIN_COST: u32 = 4;

pub(super) struct Client {
    site: Site,
    node: Node,
    rights: Rights,
    parser: Parser,
    outputs: mpsc::Sender<Output>,
    subscriptions: Subscriptions,
    /// For publishes and direct messages, which wait for room.
    sending: Arc<Semaphore>,
    /// For requests, which are refused instead: their reply may be behind them on this socket.
    asking: Arc<Semaphore>,
    has_inbox: bool,
}

impl Client {
    pub fn new(site: Site, node: &Node, rights: Rights, outputs: mpsc::Sender<Output>) -> Self {
        let window = || Arc::new(Semaphore::new(IN_FLIGHT as usize));
        Self {
            parser: Parser::new(&site),
            site,
            node: node.clone(),
            rights,
            outputs,
            subscriptions: Subscriptions::new(node.session()),
            sending: window(),
            asking: window(),
            has_inbox: false,
        }
    }

    /// Whether it is given requests or jobs, which others wait for.
    pub fn is_relied_on(&self) -> bool {
        self.subscriptions.takes_tasks()
    }

    pub async fn greet(&self) {
        self.put(Output::Frame(frame::hello(self.node.id()))).await;
    }

    pub async fn obey(&mut self, frame: &[u8]) {
        let (reference, command) = self.parser.parse(frame);
        // Boxed, so that an idle client does not carry room for the largest command.
        let outcome = Box::pin(async { self.run(command?, &reference).await }).await;
        if outcome.is_err() {
            self.put(Output::Frame(reference.answer(outcome))).await;
        }
    }

    async fn run(&mut self, command: Command<'_>, reference: &Reference) -> Result<(), Problem> {
        let work = self.admit(&command)?;
        let Self { site, rights, subscriptions, .. } = self;
        let mut source = None;
        match command {
            Command::Publish { topic, receipt, content } => {
                return self.publish(&topic, content, receipt, reference.clone(), work).await;
            }
            Command::Request { topic, all, timeout, content } => {
                return self.request(topic, content, all, timeout, reference.clone(), work).await;
            }
            Command::Send { to, payload } => {
                return self.send(to.0, payload, reference.clone(), work).await;
            }
            Command::Filter { pattern, responder, edit } => {
                let edited = subscriptions.filter(&pattern, responder)?.edit(edit, site).await?;
                self.put(Output::Frame(reference.answer(Ok(edited)))).await;
                return Ok(());
            }
            Command::Subscribe(command) => {
                command.patterns.iter().try_for_each(|it| site.admit_pattern(rights, it))?;
                source = subscriptions.subscribe(command, site).await?;
            }
            Command::Unsubscribe { patterns } => subscriptions.unsubscribe(patterns),
            Command::Respond { pattern, filter, queue } => {
                site.admit_pattern(rights, &pattern)?;
                let terms = Terms { filter, from: None, queue };
                source = subscriptions.respond(pattern, terms, site).await?;
            }
            Command::Withdraw { pattern } => subscriptions.withdraw(&pattern),
            Command::Reply { ticket, content } => {
                let request = lock(&subscriptions.tickets).take_request(ticket)?;
                match content {
                    Ok(content) => request.reply(content)?,
                    Err(problem) => {
                        request.fail(format!("the reply could not be sent: {}", problem.message()));
                        return Err(problem);
                    }
                }
            }
            Command::Confirm { ticket } => lock(&subscriptions.tickets).take_job(ticket)?.confirm(),
            Command::Fail { ticket, message } => match lock(&subscriptions.tickets).take(ticket)? {
                Task::Request(request) => request.fail(message),
                Task::Job(job) => job.hand_back(),
            },
            Command::Inbox => source = self.inbox()?,
        }
        self.put(Output::Frame(reference.answer(Ok(())))).await;
        if let Some(source) = source {
            self.put(Output::Source(source)).await;
        }
        Ok(())
    }

    /// During a stop a client may only wind down, and send what the tasks that it holds need.
    fn admit(&self, command: &Command<'_>) -> Result<Work, Problem> {
        let is_new_work = match command {
            Command::Subscribe(_) | Command::Respond { .. } => true,
            Command::Publish { .. } | Command::Request { .. } | Command::Send { .. } => {
                lock(&self.subscriptions.tickets).is_empty()
            }
            _ => false,
        };
        if is_new_work { self.site.0.drain.admit() } else { Ok(self.site.0.drain.track()) }
    }

    async fn publish(
        &self,
        topic: &str,
        content: Content,
        wants_receipt: Option<bool>,
        reference: Reference,
        work: Work,
    ) -> Result<(), Problem> {
        self.site.admit_topic(&self.rights, topic)?;
        let receipt = self.subscriptions.session.publish(topic, content).await?;
        if wants_receipt != Some(false) {
            let outcome = async move { receipt.await.map(Outcome::from) };
            self.answer_later(reference, work, outcome).await;
        }
        Ok(())
    }

    async fn send(
        &self,
        to: NodeId,
        payload: Vec<u8>,
        reference: Reference,
        work: Work,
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
        timeout: Option<Span>,
        reference: Reference,
        work: Work,
    ) -> Result<(), Problem> {
        self.site.admit_topic(&self.rights, &topic)?;
        let (node, timeout) = (self.node.clone(), self.site.timeout(timeout)?);
        let room =
            self.asking.clone().try_acquire_many_owned(cost(footprint::of_content(&content)));
        let room = room.map_err(|_| {
            let (count, size) = (IN_FLIGHT / MIN_COST, IN_FLIGHT >> 10);
            Problem::too_many(format_args!("a client may await {count} requests or {size} MiB"))
        })?;
        let frames = match is_for_all {
            false => once(async move {
                let (_room, reply) = (room, node.request(&topic, content, timeout).await);
                match reply {
                    Ok(reply) => reference.frame("ok", Answer::from(&reply)),
                    Err(error) => reference.frame("error", Problem::after_sending(error)),
                }
            })
            .boxed(),
            true => each_reply(node.request_all(&topic, content, timeout).await?, room, reference),
        };
        self.put(Output::Answers(frames, work)).await;
        Ok(())
    }

    fn inbox(&mut self) -> Result<Option<BoxStream<'static, String>>, Problem> {
        self.rights.may_use_direct()?;
        let is_new = !std::mem::replace(&mut self.has_inbox, true);
        let frame = |item| match item {
            Item::Message(message) => json::write(&Arrival::from(&message), 0),
            Item::Missed(count) => frame::missed_direct(count),
        };
        Ok(is_new.then(|| self.site.0.inbox.listen().map(frame).boxed()))
    }

    async fn answer_later<T: Serialize>(
        &self,
        reference: Reference,
        work: Work,
        outcome: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) {
        let room = self.sending.clone().acquire_many_owned(MIN_COST).await;
        let outcome = outcome.map_err(Problem::after_sending);
        let answer = outcome.map(move |outcome| (room, reference.answer(outcome)).1);
        self.put(Output::Answers(once(answer).boxed(), work)).await;
    }

    async fn put(&self, output: Output) {
        // It fails only once the writing half has ended, and this one ends with it.
        let _ = self.outputs.send(output).await;
    }
}

/// A frame for each responder, and then the command's answer.
fn each_reply(replies: Replies, room: Room, reference: Reference) -> BoxStream<'static, String> {
    unfold(Some((replies, room, reference)), async |state| {
        let (mut replies, room, reference) = state?;
        let frame = match replies.next().await {
            Some(Ok(reply)) => reference.frame("reply", Answer::from(&reply)),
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
        Some((frame, Some((replies, room, reference))))
    })
    .boxed()
}

fn cost(size: usize) -> u32 {
    u32::try_from(size >> 10).unwrap_or(IN_FLIGHT).clamp(MIN_COST, IN_FLIGHT)
}
