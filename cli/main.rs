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
mod metadata;
mod patterns;
mod progress;
mod records;
mod sim;
mod stop;
mod table;
mod tasks;
mod worker;

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use rootcast_base::excerpt;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    args::{Args, DemoArgs, Flags, Mode},
    config::{Config, DEFAULT_TIMEOUT, wants_json},
    console::Console,
    failure::Failure,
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
    let Args { json, mode } = Args::from_command_line()?;
    start_log()?;
    let runs_until_stopped = mode.runs_until_stopped();
    let run = |json, timeout| CommandRunner { json, timeout, runs_until_stopped };
    match mode {
        Mode::Live(command) => {
            let config = Config::gather(command.flags(), command.login(), json)?;
            run(config.json, config.timeout)
                .start(async |console, stop| commands::run(*command, config, console, stop).await)
        }
        Mode::Demo(DemoArgs { http: None, .. }) => {
            run(wants_json(json)?, DEFAULT_TIMEOUT).start(commands::demo::run)
        }
        Mode::Demo(DemoArgs { http, open, config }) => {
            let config =
                Config::gather(&Flags { http, open, config, ..Flags::default() }, None, json)?;
            run(config.json, config.timeout)
                .start(async |console, stop| commands::demo::live::run(config, console, stop).await)
        }
        Mode::Secret => run(wants_json(json)?, DEFAULT_TIMEOUT)
            .start(async |console, _| commands::secret::run(console)),
        Mode::Completions { shell } => run(false, DEFAULT_TIMEOUT)
            .start(async |console, _| commands::completions::run(shell, console)),
        // The flag for another format beats the variable too.
        Mode::Sim(args) => sim::run(&args, wants_json(json.or(args.csv.then_some(false)))?),
    }
}

/// How a command is run: with a runtime, a console, and the signals that stop it.
struct CommandRunner {
    json: bool,
    timeout: Duration,
    /// A signal is then its normal end. Any other command dies by the signal, once it has left.
    runs_until_stopped: bool,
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
        let stop = Stop::on_signals()?;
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

/// The library warns of what keeps two nodes apart, which nothing else would show.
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
