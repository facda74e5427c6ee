//! `rootcast sub`: prints the messages of some topics or patterns, and every gap among them.

mod misses;

use futures_util::{future::try_join_all, stream::SelectAll};
use rootcast::{Event, Interest, Node, Subscription};

use self::misses::Misses;
use crate::{
    args::Subscribe, config::Config, console::Console, failure::Failure, join, records::Record,
    stop::Stop,
};

type Events = SelectAll<Subscription>;

pub async fn run(
    mut args: Subscribe,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    args.patterns.sort();
    args.patterns.dedup();
    // Plain topics cannot overlap, and their own trees bring nothing else.
    let are_topics = args.patterns.iter().all(|text| config.settings.check_topic(text).is_ok());
    let groups = args.patterns.chunks(if are_topics { 1 } else { usize::MAX });
    let since = args.since.unwrap_or_default();
    let interests = Vec::from_iter(groups.map(|group| args.choice.interest(group).since(since)));
    interests.iter().try_for_each(|interest| interest.check(&config.settings))?;
    let Some(node) =
        stop.interrupts(join::start(join::builder(config), config)).await.transpose()?
    else {
        return Ok(());
    };
    let outcome = print_topics(&node, interests, (&args, config), console, stop).await;
    console.flush();
    outcome.and(join::leave(&node, config).await.map_err(Failure::from))
}

async fn print_topics(
    node: &Node,
    interests: Vec<Interest>,
    (args, config): (&Subscribe, &Config),
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let subscribing = try_join_all(interests.into_iter().map(|it| node.subscribe(it)));
    let Some(subscriptions) = stop.interrupts(subscribing).await.transpose()? else {
        return Ok(());
    };
    console.note(join::ready_line(node, config));

    let misses = Misses::of(subscriptions.iter().map(Subscription::live_filter));
    let mut events = Events::from_iter(subscriptions);
    let mut printer = Printer { console, misses, wanted: args.count, printed: 0 };
    let outcome = match args.choice.queue {
        Some(_) => printer.work(&mut events, stop).await,
        None => printer.read(&mut events, stop).await,
    };
    printer.misses.tell(printer.console);
    outcome
}

struct Printer<'a> {
    console: &'a mut Console,
    misses: Misses,
    wanted: Option<u64>,
    printed: u64,
}

impl Printer<'_> {
    async fn read(&mut self, events: &mut Events, stop: &Stop) -> Result<(), Failure> {
        let following = async {
            while self.wants_more() {
                let event = self.next(events).await?;
                self.print(&event)?;
            }
            Ok(())
        };
        if let Some(outcome) = stop.interrupts(following).await {
            return outcome;
        }
        // Their publishers' receipts count this node, so a stop must not drop them.
        for subscription in events.iter_mut() {
            while let Some(event) = subscription.try_next().filter(|_| self.wants_more()) {
                self.print(&event)?;
            }
        }
        Ok(())
    }

    /// Takes one message at a time, so that a worker whose output blocks or fails leaves only that
    /// one in doubt. The rest go to others of the group.
    async fn work(&mut self, events: &mut Events, stop: &Stop) -> Result<(), Failure> {
        while self.wants_more()
            && let Some(event) = stop.interrupts(self.next(events)).await.transpose()?
        {
            self.print(&event)?;
            if let Event::Message(message) = event
                && self.console.is_written().await
            {
                message.confirm();
            }
        }
        Ok(())
    }

    /// Cancel-safe.
    async fn next(&mut self, events: &mut Events) -> Result<Event, rootcast::Error> {
        loop {
            tokio::select! {
                biased;
                event = self.console.next_to_print(events) => {
                    return event.ok_or(rootcast::Error::ShutDown);
                }
                () = self.misses.risen() => self.misses.tell(self.console),
            }
        }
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
