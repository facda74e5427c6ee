//! `rootcast sub`: prints the messages of some topics or patterns, and every gap among them.

use futures_util::{future::try_join_all, stream::SelectAll};
use rootcast::{Event, Node, Subscription};

use crate::{
    args::Subscribe, config::Config, console::Console, failure::Failure, join, records::Record,
    stop::Stop,
};

pub async fn run(
    mut args: Subscribe,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    args.patterns.iter().try_for_each(|pattern| config.settings.check_pattern(pattern))?;
    args.patterns.sort();
    args.patterns.dedup();
    // Plain topics cannot overlap, and their own trees bring nothing else.
    let are_topics = args.patterns.iter().all(|text| config.settings.check_topic(text).is_ok());
    let groups = args.patterns.chunks(if are_topics { 1 } else { usize::MAX });
    let Some(node) =
        stop.interrupts(join::start(join::builder(config), config)).await.transpose()?
    else {
        return Ok(());
    };
    let outcome = print_topics(&node, groups, args.count, console, stop).await;
    console.flush();
    outcome.and(node.shutdown().await.map_err(Failure::from))
}

async fn print_topics(
    node: &Node,
    groups: impl Iterator<Item = &[String]>,
    count: Option<u64>,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let subscribing = try_join_all(groups.map(|patterns| node.subscribe_all(patterns)));
    let Some(subscriptions) = stop.interrupts(subscribing).await.transpose()? else {
        return Ok(());
    };
    console.note(join::ready_line(node));

    let mut events = SelectAll::from_iter(subscriptions);
    let mut printer = Printer { console, wanted: count, printed: 0 };
    if let Some(outcome) = stop.interrupts(printer.follow(&mut events)).await {
        return outcome;
    }
    // Their publishers' receipts count this node, so a stop must not drop them.
    for subscription in events.iter_mut() {
        while let Some(event) = subscription.try_next().filter(|_| printer.wants_more()) {
            printer.print(&event)?;
        }
    }
    Ok(())
}

struct Printer<'a> {
    console: &'a mut Console,
    wanted: Option<u64>,
    printed: u64,
}

impl Printer<'_> {
    async fn follow(&mut self, events: &mut SelectAll<Subscription>) -> Result<(), Failure> {
        while self.wants_more() {
            let event = self.console.next_to_print(events).await;
            self.print(&event.ok_or(rootcast::Error::ShutDown)?)?;
        }
        Ok(())
    }

    fn wants_more(&self) -> bool {
        self.wanted.is_none_or(|wanted| self.printed < wanted)
    }

    fn print(&mut self, event: &Event) -> Result<(), Failure> {
        match event {
            Event::Message(message) => {
                self.console.print(&Record::Message(message));
                self.printed += 1;
            }
            Event::Gap(gap) => {
                self.console.print(&Record::Gap(gap));
                if let Some(wanted) = self.wanted {
                    let complaint =
                        format!("met a gap after {} of {wanted} messages", self.printed);
                    return Err(Failure::Unconfirmed(complaint));
                }
            }
            Event::Detached => self.console.print(&Record::Detached),
            Event::Attached => self.console.print(&Record::Attached),
            _ => {}
        }
        Ok(())
    }
}
