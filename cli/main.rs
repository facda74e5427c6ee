//! The `rootcast` command. It uses only the public API of the library and of the simulator.
//!
//! The node and the command share one thread. Standard input, output and error can block, so they
//! are served by other threads, and the process exits without waiting for those.
//!
//! The modules are declared in layers. Each imports only from the layers declared before its own.

// Basics: errors and their exit codes, signals, and text for a terminal.
mod failure;
mod progress;
mod progress_timeout;
mod stop;
mod table;
mod tasks;

// What commands are given and what they print, and the gateway's threads.
mod flags;
mod http;
mod records;

// The configuration from flags, variables and the file, and the output streams.
mod config;
mod console;

// The input stream, hints about arguments, and the reload of the configuration.
mod input;
mod patterns;
mod reload;

// A running command with its node, and the programs that it runs for jobs.
mod context;
mod worker;

// The commands.
mod commands;
mod sim;

// The command line that selects one, and a test of all names in it.
mod args;
#[cfg(test)]
mod surface;

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use clap::CommandFactory;
use clap_complete::Shell;
use rootcast::Secret;
use rootcast_base::excerpt;
use serde_json::json;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    args::{CommandLine, TopCommand},
    commands::demo::{self, DemoArgs},
    config::{Config, ConfigSource, DEFAULT_TIMEOUT, wants_json},
    console::Console,
    failure::Failure,
    flags::NodeFlags,
    stop::Stop,
};

fn main() -> ExitCode {
    start().unwrap_or_else(|failure| {
        // One write keeps the line whole beside other processes. If it fails, only the exit code
        // reports the error.
        let _ = io::stderr().write_all(format!("{failure}\n").as_bytes());
        failure.exit_code()
    })
}

/// Returns an error only if it came before there was a console to print it on.
fn start() -> Result<ExitCode, Failure> {
    let CommandLine { json, command } = CommandLine::read()?;
    start_log()?;
    let runs_until_stopped = command.runs_until_stopped();
    let run =
        |json| CommandRunner { json, timeout: DEFAULT_TIMEOUT, runs_until_stopped, reloads: false };
    let run_with = |config: &Config| CommandRunner {
        timeout: config.timeout,
        reloads: runs_until_stopped && config.has_file,
        ..run(config.json)
    };
    match command {
        TopCommand::WithNode(command) => {
            let (flags, login) =
                (command.flags().clone(), command.login().cloned().unwrap_or_default());
            let config = Config::gather(ConfigSource { flags, login, json }.into())?;
            run_with(&config)
                .start(async |console, stop| commands::run(*command, config, console, stop).await)
        }
        TopCommand::Demo(DemoArgs { http: None, .. }) => run(wants_json(json)?).start(demo::run),
        TopCommand::Demo(DemoArgs { http, open, config }) => {
            let flags = NodeFlags { http, open, config, ..NodeFlags::default() };
            let config =
                Config::gather(ConfigSource { flags, login: Default::default(), json }.into())?;
            run_with(&config)
                .start(async |console, stop| demo::live::run(config, console, stop).await)
        }
        TopCommand::Secret => {
            run(wants_json(json)?).start(async |console, _| print_secret(console))
        }
        TopCommand::Completions { shell } => {
            run(false).start(async |console, _| print_completions(shell, console))
        }
        // `--csv` overrides `ROOTCAST_JSON`, as any flag overrides a variable.
        TopCommand::Sim(args) => sim::run(&args, wants_json(json.or(args.csv.then_some(false)))?),
    }
}

fn print_secret(console: &mut Console) -> Result<(), Failure> {
    let secret = Secret::generate()?.reveal();
    console.print_result(json!({"secret": secret}), &secret);
    Ok(())
}

fn print_completions(shell: Shell, console: &mut Console) -> Result<(), Failure> {
    // `generate` panics if a write fails, so it writes to a buffer and not to standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "rootcast", &mut script);
    console.print_text(&String::from_utf8_lossy(&script));
    Ok(())
}

/// How a command is run: with a runtime, a console, and the signals that stop it.
struct CommandRunner {
    json: bool,
    timeout: Duration,
    /// If not, the process dies by the signal that stopped it, once its node has left.
    runs_until_stopped: bool,
    /// Whether SIGHUP asks for a reload, and not for a stop.
    reloads: bool,
}

impl CommandRunner {
    fn start(
        self,
        command: impl AsyncFnOnce(&mut Console, &Stop) -> Result<(), Failure>,
    ) -> Result<ExitCode, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Failure::cannot_start)?;
        let code = runtime.block_on(self.run(command));
        // Dropping the runtime would wait for a thread that is still reading standard input.
        runtime.shutdown_background();
        code.map_err(Failure::cannot_start)
    }

    async fn run(
        self,
        command: impl AsyncFnOnce(&mut Console, &Stop) -> Result<(), Failure>,
    ) -> io::Result<ExitCode> {
        let stop = Stop::on_signals(self.reloads)?;
        tasks::log_if_asked();
        let mut console = Console::open(self.json, self.timeout, stop.clone())?;
        let outcome = command(&mut console, &stop).await;
        let code = match outcome.and(console.finish().await) {
            Ok(()) => ExitCode::SUCCESS,
            Err(failure) => {
                console.note(&failure);
                let _ = console.finish().await;
                failure.exit_code()
            }
        };
        Ok(if self.runs_until_stopped { code } else { stop.die_if_signalled().unwrap_or(code) })
    }
}

/// Warnings are on by default, because only they show why two nodes refuse each other.
fn start_log() -> Result<(), Failure> {
    let wanted = env::var("RUST_LOG").ok().filter(|wanted| !wanted.is_empty());
    let wanted = wanted.unwrap_or_else(|| "rootcast=warn".into());
    let targets: Targets = wanted
        .parse()
        .map_err(|error| Failure::Usage(format!("RUST_LOG={}: {error}", excerpt(&wanted))))?;
    let layer = fmt::layer().with_ansi(false).with_writer(io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(layer.with_filter(targets)).init();
    Ok(())
}
