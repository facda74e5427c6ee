//! Running a COMMAND for each job, as `sub --queue`, `stream consume`, `space take` and `reply` do.

mod backoff;
mod program;

use std::{cell::RefCell, ffi::OsString, time::Duration};

use clap::value_parser;
use humantime::format_duration;
use rootcast_clock::sleep_until;

use self::backoff::Backoff;
pub use self::{backoff::delay, program::Program};
use crate::{console::is_output_closed, failure::Failure, stop::Stop};

// A doc comment here would replace the text of `--help`.
#[derive(clap::Args)]
#[group(id = "worker")]
pub struct WorkerArgs {
    /// Run this for each job, with no shell and the job on its standard input. Exit 0 confirms the
    /// job, and anything else gives it back
    #[arg(last = true, help_heading = None)]
    pub command: Vec<OsString>,
    /// How many of COMMAND may run at once, from 1 to 256
    #[arg(long, value_name = "N", default_value_t = 1, requires = "command", help_heading = None)]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    concurrency: u16,
}

/// A command whose exit code says whether a job is done, and the pauses after its failures.
pub struct Worker {
    program: Program,
    pub concurrency: usize,
    backoff: RefCell<Backoff>,
    stop: Stop,
    /// How long a running command has after a stop.
    stop_timeout: Duration,
}

impl Worker {
    /// `None` if there is no COMMAND. Fails if it names no executable file.
    pub fn new(
        args: &WorkerArgs,
        stop: &Stop,
        stop_timeout: Duration,
    ) -> Result<Option<Self>, Failure> {
        Ok(Program::find(&args.command)?.map(|program| Self {
            program,
            concurrency: args.concurrency.into(),
            backoff: RefCell::default(),
            stop: stop.clone(),
            stop_timeout,
        }))
    }

    /// Waits out the pause that follows a failure. Cancel-safe.
    pub async fn ready(&self) {
        while let Some(end) = { self.backoff.borrow().pause_ends() } {
            sleep_until(end).await;
        }
    }

    /// Runs the command once, with these further variables. An error says why the job is not done.
    pub async fn run(&self, job: &[u8], variables: &[(&str, String)]) -> Result<(), String> {
        let name = self.program.name();
        let error = tokio::select! {
            biased;
            outcome = self.program.run(job, variables) => outcome.err(),
            () = self.stop.requested_and_waited(self.stop_timeout) => {
                let stop_timeout = format_duration(self.stop_timeout);
                return Err(format!("{name} was killed {stop_timeout} after the stop (--timeout)"));
            }
        };
        let Some(error) = error else {
            self.backoff.take();
            return Ok(());
        };
        // A command that cannot write its output would fail at every later job too.
        if error.is_broken_pipe() && is_output_closed() {
            self.stop.request();
        }
        Err(format!("{name} {error}"))
    }

    /// Begins a pause, which is longer after each failure until a command succeeds.
    pub fn back_off(&self) {
        self.backoff.borrow_mut().extend();
    }
}
