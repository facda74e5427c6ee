//! `rootcast reply`: answers requests with a text, with themselves, or with a command's output.

use std::{ffi::OsString, time::Duration};

use clap::{ArgGroup, value_parser};
use futures_util::{StreamExt, stream::FuturesUnordered};
use rootcast::{Content, Error, Request};
use rootcast_clock::timeout;
use rootcast_formats::parse_duration;

use crate::{
    console::Console,
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    failure::{Failure, printable},
    flags::{FilterFlags, NodeFlags},
    input::too_long,
    patterns,
    worker::Program,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("answer").required(true))]
#[command(override_usage = "rootcast reply [OPTIONS] <PATTERN> <TEXT | --echo | -- COMMAND...>")]
pub struct ReplyArgs {
    /// A path such as sum/int, in which * is any one level and a final ** is one or more
    pub pattern: String,
    /// Answer with this
    #[arg(group = "answer", allow_negative_numbers = true)]
    pub text: Option<OsString>,
    /// Answer with the request itself
    #[arg(long, group = "answer")]
    pub echo: bool,
    /// Run this, with no shell and the payload on its standard input, and answer with its output
    #[arg(group = "answer", last = true)]
    pub command: Vec<OsString>,
    /// How many of COMMAND may run at once, from 1 to 256
    #[arg(long, value_name = "N", default_value_t = 8, conflicts_with_all = ["text", "echo"])]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    pub concurrency: u16,
    /// Kill a COMMAND that has run for this long, and answer with an error [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(conflicts_with_all = ["text", "echo"])]
    pub kill_after: Option<Duration>,
    #[command(flatten)]
    pub filtering: FilterFlags,
    #[command(flatten)]
    pub flags: NodeFlags,
}

enum ReplySource {
    Text(Content),
    Echo,
    Program { program: Program, output_limit: usize, time_limit: Option<Duration> },
}

pub async fn run(args: ReplyArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let ReplyArgs { pattern, text, command, concurrency, kill_after, filtering, .. } = args;
    let patterns = [pattern];
    let interest = filtering.interest(&patterns);
    interest.check(&cx.config.settings)?;
    patterns::hint(&patterns, cx.console);
    let limit = cx.config.settings.get_max_payload();
    let source = match (text, Program::find(&command)?) {
        (Some(text), _) if text.len() > limit => {
            return Err(Failure::Usage(too_long("TEXT", limit)).into());
        }
        (Some(text), _) => ReplySource::Text(Content::new(text.into_encoded_bytes())),
        (None, Some(program)) => {
            ReplySource::Program { program, output_limit: limit, time_limit: kill_after }
        }
        (None, None) => ReplySource::Echo,
    };
    let node = cx.join().await?;
    let mut responder = unless_stopped(cx.stop, node.responder(interest)).await?;
    let CommandContext { config, console, stop, http, .. } = cx;
    console.note(ready_line(&node, http));

    let mut running = FuturesUnordered::new();
    loop {
        // Work is taken only when it can run, so that the rest stays available to the queue group.
        let has_capacity = running.len() < concurrency.into();
        tokio::select! {
            biased;
            () = stop.requested() => break,
            Some(note) = running.next() => print_note(note, console),
            request = async { console.wait_for_capacity().await; responder.next().await }, if has_capacity => {
                running.push(source.answer(request.ok_or(Error::ShutDown)?));
            }
        }
    }
    drop(responder);
    let finishing = async {
        while let Some(note) = running.next().await {
            print_note(note, console);
        }
    };
    if timeout(config.timeout, finishing).await.is_err() {
        console.note(format!("killed the commands that were still running: {}", running.len()));
    }
    Ok(())
}

fn print_note(note: Option<String>, console: &mut Console) {
    if let Some(note) = note {
        console.note(printable(&note));
    }
}

impl ReplySource {
    /// Returns a note to print, if there is one. If this is cancelled, the request goes to another
    /// responder of the queue group.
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
