//! `rootcast request`: asks, and prints the replies. Each request is over before the next is made,
//! so the output is in the order of the input.

use std::time::Duration;

use rootcast::{Bytes, Content, Error, Node};

use crate::{
    args::RequestArgs, config::Config, console::Console, failure::Failure, input::Input, join,
    records::OutputRecord, stop::Stop,
};

pub async fn run(
    args: RequestArgs,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let RequestArgs { topic, payload, metadata, all, .. } = args;
    config.settings.check_topic(&topic)?;
    let metadata = metadata.into_content()?.unwrap_or_default();
    let Some((node, mut input)) =
        stop.interrupts(join::with_input(config, payload)).await.transpose()?
    else {
        return Ok(());
    };
    let requester = Requester { node, topic, metadata, all, timeout: config.timeout };
    let outcome =
        stop.interrupts(requester.request_each(&mut input, console)).await.unwrap_or(Ok(()));
    outcome.and(join::leave(&requester.node, config).await.map_err(Failure::from))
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
                // An exit with 0 would say that all the input was asked.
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

    async fn request_one(&self, content: Content, console: &mut Console) -> Result<(), Failure> {
        let reply = self.node.request(&self.topic, content, self.timeout).await?;
        console.print(&OutputRecord::Reply(&reply));
        console.flush();
        Ok(())
    }

    /// One responder's failure does not end the wait for the others.
    async fn request_all(&self, content: Content, console: &mut Console) -> Result<(), Failure> {
        let mut answers = self.node.request_all(&self.topic, content, self.timeout).await?;
        let (mut replied, mut failed, mut lost, mut final_result) = (0, 0, 0, Ok(()));
        while let Some(answer) = answers.next().await {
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
            Err(Error::Timeout { .. }) => Err(Failure::Unconfirmed(format!(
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
