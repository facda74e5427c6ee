//! `rootcast request`: makes requests and prints the replies. Each request ends before the next is made,
//! so the output is in the order of the input.

use std::time::Duration;

use humantime::format_duration;
use rootcast::{Bytes, Content, Error, Node};

use crate::{
    console::Console,
    context::{CommandContext, CommandResult, unless_stopped},
    failure::Failure,
    flags::{MetadataFlags, NodeFlags, PayloadArgs},
    input::Input,
    progress_timeout::ProgressTimeout,
    records::OutputRecord,
};

#[derive(clap::Args)]
pub struct RequestArgs {
    /// A path such as sum/int
    pub topic: String,
    #[command(flatten)]
    pub payload: PayloadArgs,
    #[command(flatten)]
    pub metadata: MetadataFlags,
    /// Ask every responder, and one of each queue group, and print each reply
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(args: RequestArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let RequestArgs { topic, payload, metadata, all, .. } = args;
    cx.config.settings.check_topic(&topic)?;
    let metadata = metadata.into_content()?.unwrap_or_default();
    let (node, mut input) = cx.join_with_input(payload).await?;
    let requester = Requester { node, topic, metadata, all, timeout: cx.config.timeout };
    unless_stopped(cx.stop, requester.request_each(&mut input, cx.console)).await
}

struct Requester {
    node: Node,
    topic: String,
    metadata: Content,
    all: bool,
    timeout: Duration,
}

impl Requester {
    async fn request_each(&self, input: &mut Input, console: &mut Console) -> Result<(), Failure> {
        while let Some(batch) = input.next(console).await? {
            for payload in batch.messages() {
                // A closed output is an error here, because exit code 0 means that every request was made.
                console.check()?;
                let content = self.metadata.clone().with_payload(Bytes::copy_from_slice(payload));
                match self.all {
                    true => self.request_all(content, console).await?,
                    false => self.request_one(content, console).await?,
                }
                console.wait_for_capacity().await;
            }
        }
        input.outcome()
    }

    async fn unless_stuck<T>(&self, wait: impl Future<Output = T>) -> Result<T, Failure> {
        let limit = ProgressTimeout::start(&self.node, self.timeout).awaiting_reply();
        limit.run(wait).await.ok_or_else(|| {
            Failure::Unconfirmed(format!(
                "no reply came within {}; a responder may have acted on the request",
                format_duration(self.timeout)
            ))
        })
    }

    async fn request_one(&self, content: Content, console: &mut Console) -> Result<(), Failure> {
        let reply =
            self.unless_stuck(self.node.request(&self.topic, content, Duration::MAX)).await??;
        console.print(&OutputRecord::Reply(&reply));
        console.flush();
        Ok(())
    }

    /// One responder's failure does not end the wait for the others.
    async fn request_all(&self, content: Content, console: &mut Console) -> Result<(), Failure> {
        let mut answers =
            self.unless_stuck(self.node.request_all(&self.topic, content, Duration::MAX)).await??;
        let (mut replied, mut failed, mut lost, mut final_result) = (0, 0, 0, Ok(()));
        let mut is_late = false;
        while let Some(answer) = self
            .unless_stuck(answers.next())
            .await
            .inspect_err(|_| is_late = true)
            .unwrap_or_default()
        {
            match answer {
                Ok(reply) => {
                    console.print(&OutputRecord::Reply(&reply));
                    replied += 1;
                }
                Err(Error::ResponderFailed { responder, causes, .. }) => {
                    console.print(&OutputRecord::Failed(responder, &causes));
                    failed += 1;
                }
                Err(Error::ResponderLost { responder, .. }) => {
                    console.print(&OutputRecord::Lost(responder));
                    lost += 1;
                }
                Err(error) => final_result = Err(error),
            }
            console.flush();
        }
        let counts = format!("{replied} replied, {failed} failed, {lost} lost");
        match final_result {
            _ if is_late => Err(Failure::Unconfirmed(format!(
                "not every responder answered within --timeout: {counts}"
            ))),
            Err(error) => Err(error.into()),
            Ok(()) if lost > 0 => {
                Err(Failure::Unconfirmed(format!("not every responder answered: {counts}")))
            }
            Ok(()) if failed > 0 => {
                Err(Failure::Responder(format!("not every responder succeeded: {counts}")))
            }
            Ok(()) => Ok(()),
        }
    }
}
