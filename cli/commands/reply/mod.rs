//! `rootcast reply`: answers requests with a text, with themselves, or with a command's output.

mod args;

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use rootcast::{Content, Error, Node, Request, Responder};
use rootcast_clock::timeout;

pub use self::args::Args;
use crate::{
    config::Config,
    console::Console,
    failure::{Failure, printable},
    input::too_long,
    join, patterns,
    stop::Stop,
    worker::Program,
};

enum Answerer {
    Text(Content),
    Echo,
    Program { program: Program, output_limit: usize, time_limit: Option<Duration> },
}

pub async fn run(
    args: Args,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let Args { pattern, text, command, concurrency, kill_after, choice, .. } = args;
    let patterns = [pattern];
    let interest = choice.interest(&patterns);
    interest.check(&config.settings)?;
    patterns::hint(&patterns, console);
    let builder = join::builder(config);
    let limit = config.settings.get_max_payload();
    let answerer = match (text, Program::find(&command)?) {
        (Some(text), _) if text.len() > limit => {
            return Err(Failure::Usage(too_long("TEXT", limit)));
        }
        (Some(text), _) => Answerer::Text(Content::new(text.into_encoded_bytes())),
        (None, Some(program)) => {
            Answerer::Program { program, output_limit: limit, time_limit: kill_after }
        }
        (None, None) => Answerer::Echo,
    };
    let Some(node) = stop.interrupts(join::start(builder, config)).await.transpose()? else {
        return Ok(());
    };
    let server = Server { node, answerer, concurrency, grace: config.timeout };
    let outcome = match stop.interrupts(server.node.responder(interest)).await {
        Some(Ok(responder)) => {
            console.note(join::ready_line(&server.node, config));
            server.serve(responder, console, stop).await
        }
        Some(Err(error)) => Err(error),
        None => Ok(()),
    };
    Ok(outcome.and(join::leave(&server.node, config).await)?)
}

struct Server {
    node: Node,
    answerer: Answerer,
    concurrency: u16,
    /// How long running commands have after a stop.
    grace: Duration,
}

impl Server {
    /// No command is running when this returns.
    async fn serve(
        &self,
        mut responder: Responder,
        console: &mut Console,
        stop: &Stop,
    ) -> Result<(), Error> {
        let mut running = FuturesUnordered::new();
        loop {
            // Nothing is taken until it can run, so the rest can still go to others of the group.
            let has_room = running.len() < self.concurrency.into();
            tokio::select! {
                biased;
                () = stop.requested() => break,
                Some(remark) = running.next() => tell(remark, console),
                request = async { console.room().await; responder.next().await }, if has_room => {
                    running.push(self.answerer.answer(request.ok_or(Error::ShutDown)?));
                }
            }
        }
        drop(responder);
        let finishing = async {
            while let Some(remark) = running.next().await {
                tell(remark, console);
            }
        };
        if timeout(self.grace, finishing).await.is_err() {
            console.note(format!("killed the commands that were still running: {}", running.len()));
        }
        Ok(())
    }
}

fn tell(remark: Option<String>, console: &mut Console) {
    if let Some(remark) = remark {
        console.note(printable(&remark));
    }
}

impl Answerer {
    /// Returns what the operator should hear of it. Cancelling leaves the request to another of the
    /// group.
    async fn answer(&self, request: Request) -> Option<String> {
        let topic = request.topic().to_owned();
        let failed = |error: &dyn std::fmt::Display| format!("failed topic={topic}: {error}");
        let (reply, remark) = match self {
            Self::Text(text) => (text.clone(), None),
            Self::Echo => (request.content().clone(), None),
            Self::Program { program, output_limit, time_limit } => {
                match program.capture(request.payload(), *output_limit, *time_limit).await {
                    Ok(output) => {
                        let remark =
                            output.stderr.map(|text| format!("stderr topic={topic}: {text}"));
                        (Content::new(output.stdout), remark)
                    }
                    Err(error) => {
                        let remark = failed(&error);
                        request.fail(error);
                        return Some(remark);
                    }
                }
            }
        };
        request.reply(reply).err().map(|error| failed(&error)).or(remark)
    }
}
