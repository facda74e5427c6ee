//! `rootcast send`: direct messages, each confirmed before the next is sent. So what arrived is
//! always a prefix of the input, and the count printed says how long.

use std::time::Duration;

use humantime::format_duration;
use rootcast::{Node, NodeId};
use rootcast_clock::timeout;

use crate::{
    args::Send, config::Config, console::Console, failure::Failure, input::Input, join,
    records::Record, stop::Stop,
};

pub async fn run(
    args: Send,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let Send { to, payload, .. } = args;
    let Some((node, mut input)) =
        stop.interrupts(join::with_input(config, payload)).await.transpose()?
    else {
        console.print(&Record::Sent(0));
        return Ok(());
    };
    let mut sender = Sender { node, to, patience: config.timeout, sent: 0 };
    let outcome = stop.interrupts(sender.send_all(&mut input, console)).await.unwrap_or(Ok(()));
    console.print(&Record::Sent(sender.sent));
    let left = join::leave(&sender.node, config).await;
    outcome.and(left.map_err(Failure::from))
}

struct Sender {
    node: Node,
    to: NodeId,
    patience: Duration,
    sent: u64,
}

impl Sender {
    async fn send_all(&mut self, input: &mut Input, console: &mut Console) -> Result<(), Failure> {
        while let Some(batch) = input.next(console).await? {
            for payload in batch.messages() {
                let confirmed = timeout(self.patience, self.node.send(self.to, payload)).await;
                confirmed.map_err(|_| self.timed_out())??;
                self.sent += 1;
            }
        }
        input.outcome()
    }

    fn timed_out(&self) -> Failure {
        let (to, patience) = (self.to, format_duration(self.patience));
        Failure::Unconfirmed(format!(
            "node {to} did not confirm the message within {patience}; it may have arrived"
        ))
    }
}
