//! Translates a client's commands into calls on its session, in the order given, and their outcomes
//! into frames. A command that waits for the cluster's answer does not block the commands after it.

use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{BoxStream, unfold},
};
use rootcast::{Error, Reply};
use rootcast_formats::json::{ReceiptJson, ReplyJson};
use tokio::sync::mpsc;

use super::{
    command::{ClientCommand, CommandParser},
    edit,
    frame::{self, Reference},
};
use crate::{
    ClientError, Problem,
    session::{Session, SessionEvent},
    shutdown::WorkGuard,
};

/// What the writing half is given.
pub(super) enum WriterInput {
    Frame(String),
    /// Frames that come later. If they answer a command, the drain waits until they are written.
    Stream(BoxStream<'static, String>, Option<WorkGuard>),
}

pub(super) struct SocketClient {
    pub session: Session,
    parser: CommandParser,
    outputs: mpsc::Sender<WriterInput>,
}

impl SocketClient {
    pub fn new(session: Session, outputs: mpsc::Sender<WriterInput>) -> Self {
        Self { parser: CommandParser::new(session.context()), session, outputs }
    }

    pub async fn execute(&mut self, frame: &[u8]) {
        let (reference, command) = self.parser.parse(frame);
        // Boxed, so that an idle client does not hold the memory of the largest command's future.
        if let Err(problem) = Box::pin(async { self.run(command?, &reference).await }).await {
            self.put(WriterInput::Frame(reference.error(problem))).await;
        }
    }

    async fn run(
        &mut self,
        command: ClientCommand<'_>,
        reference: &Reference,
    ) -> Result<(), Problem> {
        let session = &mut self.session;
        let work = session.admit(command.work())?;
        let later = |frames| WriterInput::Stream(frames, Some(work));
        let ok = || WriterInput::Frame(reference.ok(()));
        let mut events = None;
        let answer = match command {
            ClientCommand::Publish { topic, receipt: false, content, .. } => {
                return Ok(session.publish_without_receipt(&topic, content).await?);
            }
            ClientCommand::Publish { topic, must_store, key, content, .. } => {
                let receipt = session.publish(&topic, key.as_deref(), content).await?;
                let node = session.context().node()?.clone();
                let receipt = async move {
                    Ok(ReceiptJson::of(receipt.await?, &node).await.expecting_storage(must_store))
                };
                later(answer(receipt, reference, |to, it| to.ok(it)))
            }
            ClientCommand::Request { topic, all: false, timeout, content } => {
                let reply = session.request(topic, content, timeout)?;
                later(answer(reply, reference, |to, it| to.ok(ReplyJson::from(&it))))
            }
            ClientCommand::Request { topic, timeout, content, .. } => {
                later(each_reply(session.request_all(&topic, content, timeout).await?, reference))
            }
            ClientCommand::Send { to, payload } => {
                later(answer(session.send(to, payload).await?, reference, Reference::ok))
            }
            ClientCommand::Filter { pattern, responder, steps } => {
                let edited = edit::apply(session, session.filter(&pattern, responder)?, steps);
                WriterInput::Frame(reference.ok(edited.await?))
            }
            ClientCommand::Subscribe { patterns, params, since } => {
                events = session.subscribe(&patterns, params, since).await?.map(frames);
                ok()
            }
            ClientCommand::Respond { pattern, params } => {
                events = session.respond(pattern, params).await?.map(frames);
                ok()
            }
            ClientCommand::Inbox => {
                events = session.inbox()?.map(frames);
                ok()
            }
            ClientCommand::Unsubscribe { patterns } => {
                session.unsubscribe(patterns);
                ok()
            }
            ClientCommand::Withdraw { pattern } => {
                session.withdraw(&pattern);
                ok()
            }
            ClientCommand::Reply { ticket, content: Ok(content) } => {
                session.take_request(ticket)?.reply(content).map(|()| ok())?
            }
            ClientCommand::Reply { ticket, content: Err(problem) } => {
                let why = format!("the reply could not be sent: {}", problem.message);
                session.take_request(ticket)?.fail(why);
                return Err(problem);
            }
            ClientCommand::Confirm { ticket } => session.confirm(ticket).map(|()| ok())?,
            ClientCommand::Fail { ticket, message } => {
                session.fail(ticket, message).map(|()| ok())?
            }
        };
        self.put(answer).await;
        if let Some(events) = events {
            self.put(WriterInput::Stream(events, None)).await;
        }
        Ok(())
    }

    pub async fn put(&self, output: WriterInput) {
        // It fails only once the writing half has ended, and the reading half ends with it.
        let _ = self.outputs.send(output).await;
    }
}

fn frames(events: impl Stream<Item = SessionEvent> + Send + 'static) -> BoxStream<'static, String> {
    events.map(|event| frame::event(&event)).boxed()
}

/// The one frame that answers a command: what `ok` makes of its outcome, or its error.
fn answer<T: 'static>(
    outcome: impl Future<Output = Result<T, ClientError>> + Send + 'static,
    reference: &Reference,
    ok: fn(&Reference, T) -> String,
) -> BoxStream<'static, String> {
    let reference = reference.clone();
    let frame = outcome.map(move |outcome| match outcome {
        Ok(value) => ok(&reference, value),
        Err(error) => reference.error(error.into()),
    });
    frame.into_stream().boxed()
}

/// A frame for each responder, and then the command's answer.
fn each_reply(
    replies: impl Stream<Item = Result<Reply, ClientError>> + Send + Unpin + 'static,
    reference: &Reference,
) -> BoxStream<'static, String> {
    unfold(Some((replies, reference.clone())), async |state| {
        let (mut replies, reference) = state?;
        let frame = match replies.next().await {
            Some(Ok(reply)) => reference.frame("reply", ReplyJson::from(&reply)),
            Some(Err(ClientError::Node(error @ Error::ResponderFailed { .. }))) => {
                reference.frame("failed", Problem::from(error))
            }
            Some(Err(ClientError::Node(error @ Error::ResponderLost { .. }))) => {
                reference.frame("lost", Problem::from(error))
            }
            Some(Err(error)) => return Some((reference.error(error.into()), None)),
            None => return Some((reference.ok(()), None)),
        };
        Some((frame, Some((replies, reference))))
    })
    .boxed()
}
