//! `rootcast request`: asks, and prints the replies. Each request is over before the next is made,
//! so the output is in the order of the input.

use std::time::Duration;

use rootcast::{Bytes, Content, Error, Node};

use crate::{
    args::Request, config::Config, console::Console, failure::Failure, input::Input, join,
    records::Record, stop::Stop,
};

pub async fn run(
    args: Request,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let Request { topic, payload, labels, all, .. } = args;
    config.settings.check_topic(&topic)?;
    let labels = labels.into_content()?.unwrap_or_default();
    let Some((node, mut input)) =
        stop.interrupts(join::with_input(config, payload)).await.transpose()?
    else {
        return Ok(());
    };
    let asker = Asker { node, topic, labels, all, patience: config.timeout };
    let outcome = stop.interrupts(asker.ask_each(&mut input, console)).await.unwrap_or(Ok(()));
    outcome.and(join::leave(&asker.node, config).await.map_err(Failure::from))
}

struct Asker {
    node: Node,
    topic: String,
    labels: Content,
    all: bool,
    patience: Duration,
}

impl Asker {
    async fn ask_each(&self, input: &mut Input, console: &mut Console) -> Result<(), Failure> {
        while let Some(batch) = input.next(console).await? {
            for payload in batch.messages() {
                // An exit with 0 would say that all the input was asked.
                console.check()?;
                let content = self.labels.clone().with_payload(Bytes::copy_from_slice(payload));
                match self.all {
                    true => self.ask_all(content, console).await?,
                    false => self.ask_one(content, console).await?,
                }
                console.room().await;
            }
        }
        input.outcome()
    }

    async fn ask_one(&self, content: Content, console: &mut Console) -> Result<(), Failure> {
        let reply = self.node.request(&self.topic, content, self.patience).await?;
        console.print(&Record::Reply(&reply));
        console.flush();
        Ok(())
    }

    /// One responder's failure does not end the wait for the others.
    async fn ask_all(&self, content: Content, console: &mut Console) -> Result<(), Failure> {
        let mut answers = self.node.request_all(&self.topic, content, self.patience).await?;
        let (mut replied, mut failed, mut lost, mut last_word) = (0, 0, 0, Ok(()));
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(reply) => {
                    console.print(&Record::Reply(&reply));
                    replied += 1;
                }
                Err(Error::ResponderFailed { responder, causes, .. }) => {
                    console.print(&Record::Failed(responder, &causes));
                    failed += 1;
                }
                Err(Error::ResponderLost { responder, .. }) => {
                    console.print(&Record::Lost(responder));
                    lost += 1;
                }
                Err(error) => last_word = Err(error),
            }
            console.flush();
        }
        let counts = format!("{replied} replied, {failed} failed, {lost} lost");
        match last_word {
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
