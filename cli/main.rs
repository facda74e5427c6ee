//! The `rootcast` command. It uses only the public API of the library and of the simulator.
//!
//! The node and the command share one thread. Standard input, output and error can block, so they
//! are served by other threads, and the process exits without waiting for those.

mod args;
mod commands;
mod config;
mod console;
mod failure;
mod http;
mod input;
mod join;
mod labels;
mod progress;
mod records;
mod sim;
mod stop;
mod table;
mod tasks;

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    args::{Args, Demo, Flags, Mode},
    config::{Config, wants_json},
    console::Console,
    failure::Failure,
    stop::Stop,
};

fn main() -> ExitCode {
    start().unwrap_or_else(|failure| {
        // One write keeps the line whole beside other processes. If it fails, the code must do.
        let _ = io::stderr().write_all(format!("{failure}\n").as_bytes());
        failure.exit_code()
    })
}

/// An error is one that there was no console to tell on.
fn start() -> Result<ExitCode, Failure> {
    let Args { json, mode } = Args::from_command_line()?;
    start_log()?;
    match mode {
        Mode::Live(command) => {
            let config = Config::gather(command.flags(), command.login(), json)?;
            start_runtime(config.json, async |console, stop| {
                commands::run(command, config, console, stop).await
            })
        }
        Mode::Demo(Demo { http: None, .. }) => {
            start_runtime(wants_json(json)?, commands::demo::run)
        }
        Mode::Demo(Demo { http, open, config }) => {
            let config =
                Config::gather(&Flags { http, open, config, ..Flags::default() }, None, json)?;
            start_runtime(config.json, async |console, stop| {
                commands::demo::live::run(config, console, stop).await
            })
        }
        Mode::Secret => start_runtime(wants_json(json)?, async |it, _| commands::secret::run(it)),
        Mode::Completions { shell } => {
            start_runtime(false, async |console, _| commands::completions::run(shell, console))
        }
        // The flag for another format beats the variable too.
        Mode::Sim(args) => sim::run(&args, wants_json(json.or(args.csv.then_some(false)))?),
    }
}

fn start_runtime(
    json: bool,
    command: impl AsyncFnOnce(&mut Console, &Stop) -> Result<(), Failure>,
) -> Result<ExitCode, Failure> {
    let cannot_start = |error| Failure::Other(format!("cannot start: {error}"));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
    let code = runtime.block_on(run(json, command));
    // Dropping the runtime would wait for a thread that is still reading standard input.
    runtime.shutdown_background();
    code.map_err(cannot_start)
}

async fn run(
    json: bool,
    command: impl AsyncFnOnce(&mut Console, &Stop) -> Result<(), Failure>,
) -> io::Result<ExitCode> {
    let stop = Stop::watch()?;
    tasks::log_if_asked();
    let mut console = Console::open(json, stop.clone())?;
    let outcome = command(&mut console, &stop).await;
    let printed = console.finish().await;
    let Err(failure) = outcome.and(printed) else { return Ok(ExitCode::SUCCESS) };
    console.note(&failure);
    let _ = console.finish().await;
    Ok(failure.exit_code())
}

/// The library warns of what keeps two nodes apart, which nothing else would show.
fn start_log() -> Result<(), Failure> {
    let wanted = env::var("RUST_LOG").ok().filter(|wanted| !wanted.is_empty());
    let wanted = wanted.unwrap_or_else(|| "rootcast=warn".into());
    let targets: Targets =
        wanted.parse().map_err(|error| Failure::Usage(format!("RUST_LOG={wanted}: {error}")))?;
    let layer = fmt::layer().with_ansi(false).with_writer(io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(layer.with_filter(targets)).init();
    Ok(())
}
