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

enum ReplySource {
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
    let Args { pattern, text, command, concurrency, kill_after, filtering, .. } = args;
    let patterns = [pattern];
    let interest = filtering.interest(&patterns);
    interest.check(&config.settings)?;
    patterns::hint(&patterns, console);
    let builder = join::builder(config);
    let limit = config.settings.get_max_payload();
    let source = match (text, Program::find(&command)?) {
        (Some(text), _) if text.len() > limit => {
            return Err(Failure::Usage(too_long("TEXT", limit)));
        }
        (Some(text), _) => ReplySource::Text(Content::new(text.into_encoded_bytes())),
        (None, Some(program)) => {
            ReplySource::Program { program, output_limit: limit, time_limit: kill_after }
        }
        (None, None) => ReplySource::Echo,
    };
    let Some(node) = stop.interrupts(join::start(builder, config)).await.transpose()? else {
        return Ok(());
    };
    let server = ReplyServer { node, source, concurrency, stop_timeout: config.timeout };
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

struct ReplyServer {
    node: Node,
    source: ReplySource,
    concurrency: u16,
    /// How long running commands have after a stop.
    stop_timeout: Duration,
}

impl ReplyServer {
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
            let has_capacity = running.len() < self.concurrency.into();
            tokio::select! {
                biased;
                () = stop.requested() => break,
                Some(note) = running.next() => print_note(note, console),
                request = async { console.wait_for_capacity().await; responder.next().await }, if has_capacity => {
                    running.push(self.source.answer(request.ok_or(Error::ShutDown)?));
                }
            }
        }
        drop(responder);
        let finishing = async {
            while let Some(note) = running.next().await {
                print_note(note, console);
            }
        };
        if timeout(self.stop_timeout, finishing).await.is_err() {
            console.note(format!("killed the commands that were still running: {}", running.len()));
        }
        Ok(())
    }
}

fn print_note(note: Option<String>, console: &mut Console) {
    if let Some(note) = note {
        console.note(printable(&note));
    }
}

impl ReplySource {
    /// Returns what the operator should hear of it. Cancelling leaves the request to another of the
    /// group.
    async fn answer(&self, request: Request) -> Option<String> {
        let topic = request.topic().to_owned();
        let failed = |error: &dyn std::fmt::Display| format!("failed topic={topic}: {error}");
        let (reply, note) = match self {
            Self::Text(text) => (text.clone(), None),
            Self::Echo => (request.content().clone(), None),
            Self::Program { program, output_limit, time_limit } => {
                match program.capture(request.payload(), *output_limit, *time_limit).await {
                    Ok(output) => {
                        let note =
                            output.stderr.map(|text| format!("stderr topic={topic}: {text}"));
                        (Content::new(output.stdout), note)
                    }
                    Err(error) => {
                        let note = failed(&error);
                        request.fail(error);
                        return Some(note);
                    }
                }
            }
        };
        request.reply(reply).err().map(|error| failed(&error)).or(note)
    }
}
