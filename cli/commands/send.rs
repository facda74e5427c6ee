//! `rootcast send`: direct messages, each confirmed before the next is sent. So what arrived is
//! always a prefix of the input, and the count printed says how long.

use std::time::Duration;

use humantime::format_duration;
use rootcast::{Node, NodeId};
use rootcast_clock::timeout;

use crate::{
    args::SendArgs, config::Config, console::Console, failure::Failure, input::Input, join,
    records::OutputRecord, stop::Stop,
};

pub async fn run(
    args: SendArgs,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let SendArgs { to, payload, .. } = args;
    let Some((node, mut input)) =
        stop.interrupts(join::with_input(config, payload)).await.transpose()?
    else {
        console.print(&OutputRecord::Sent(0));
        return Ok(());
    };
    let mut sender = DirectSender { node, to, timeout: config.timeout, sent: 0 };
    let outcome = stop.interrupts(sender.send_all(&mut input, console)).await.unwrap_or(Ok(()));
    console.print(&OutputRecord::Sent(sender.sent));
    let left = join::leave(&sender.node, config).await;
    outcome.and(left.map_err(Failure::from))
}

struct DirectSender {
    node: Node,
    to: NodeId,
    timeout: Duration,
    sent: u64,
}

impl DirectSender {
    async fn send_all(&mut self, input: &mut Input, console: &mut Console) -> Result<(), Failure> {
        while let Some(batch) = input.next(console).await? {
            for payload in batch.messages() {
                let confirmed = timeout(self.timeout, self.node.send(self.to, payload)).await;
                confirmed.map_err(|_| self.timed_out())??;
                self.sent += 1;
            }
        }
        input.outcome()
    }

    fn timed_out(&self) -> Failure {
        let (to, timeout) = (self.to, format_duration(self.timeout));
        Failure::Unconfirmed(format!(
            "node {to} did not confirm the message within {timeout}; it may have arrived"
        ))
    }
}
