//! A COMMAND: one process for each job or request, with the payload on its standard input.
//!
//! Its streams are served together, so none can block another. It leads a process group, which
//! shields it from a terminal's Ctrl-C. Cancelling a run kills the whole group.

use std::{
    ffi::OsString,
    fmt::Display,
    future::pending,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use humantime::format_duration;
use rootcast_base::excerpt;
use rootcast_clock::timeout;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdout, Command},
};

use crate::{failure::Failure, input::too_long};

/// How much of the end of standard error is kept.
const TAIL_BYTES: usize = 1024;

pub struct Program {
    name: OsString,
    arguments: Vec<OsString>,
}

pub struct ProgramOutput {
    pub stdout: Vec<u8>,
    /// The last [`TAIL_BYTES`] of standard error, unless they are blank.
    pub stderr: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("ended with {0}")]
    Status(ExitStatus),
    #[error("was killed: {}", too_long("its output", *.0))]
    TooMuchOutput(usize),
    #[error("was killed after {} (--kill-after)", format_duration(*.0))]
    TooSlow(Duration),
}

impl ProgramError {
    /// Whether the command died by SIGPIPE, or is a shell whose last command did.
    pub fn is_broken_pipe(&self) -> bool {
        let number = Signal::PIPE.as_raw();
        matches!(self, Self::Status(it) if it.signal() == Some(number) || it.code() == Some(128 + number))
    }
}

impl Program {
    /// `None` if there are no words. Fails if there is no such executable file, without running it.
    pub fn find(words: &[OsString]) -> Result<Option<Self>, Failure> {
        let Some((name, arguments)) = words.split_first() else { return Ok(None) };
        which::which(name).map_err(|_| {
            let name = name.to_string_lossy();
            let name = excerpt(&name);
            Failure::Usage(format!("cannot run \"{name}\": it is not found, or not executable"))
        })?;
        Ok(Some(Self { name: name.clone(), arguments: arguments.into() }))
    }

    pub fn name(&self) -> impl Display {
        self.name.display()
    }

    /// Runs it with this process's own outputs. Cancelling kills it.
    pub async fn run(
        &self,
        input: &[u8],
        variables: &[(&str, String)],
    ) -> Result<(), ProgramError> {
        self.spawn(input, variables, Stdio::inherit, succeeds).await
    }

    /// Runs it with this process's own input and outputs, and sends it SIGTERM once `terminate` has
    /// completed. Cancelling kills it.
    ///
    /// In place of a terminal its input is empty, since reading one would stop its process group.
    pub async fn run_until(
        &self,
        variables: &[(&str, String)],
        terminate: impl Future<Output = ()>,
    ) -> Result<(), ProgramError> {
        let input = if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
        let mut group = ProcessGroup(self.command(variables).stdin(input).spawn()?);
        tokio::select! {
            outcome = succeeds(&mut group.0) => return outcome,
            () = terminate => group.signal(Signal::TERM),
        }
        let leader = group.leader();
        let outcome = succeeds(&mut group.0).await;
        // A shell dies of the signal at once, while what it has started may ignore that.
        leader.inspect(|leader| _ = kill_process_group(*leader, Signal::KILL));
        outcome
    }

    /// Runs it and collects its outputs. An error says how it failed. Cancelling kills it.
    pub async fn capture(
        &self,
        input: &[u8],
        output_limit: usize,
        time_limit: Option<Duration>,
    ) -> Result<ProgramOutput, String> {
        let mut tail = Vec::new();
        let running = self.spawn(input, &[], Stdio::piped, async |child| {
            let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("piped");
            let (output, ()) =
                tokio::try_join!(read_up_to(output_limit, stdout), keep_tail(stderr, &mut tail))?;
            succeeds(child).await.map(|()| output)
        });
        let outcome = match time_limit {
            Some(limit) => {
                timeout(limit, running).await.unwrap_or(Err(ProgramError::TooSlow(limit)))
            }
            None => running.await,
        };
        let stderr = String::from_utf8_lossy(&tail).trim().to_owned();
        let stderr = Some(stderr).filter(|text| !text.is_empty());
        match (outcome, stderr) {
            (Ok(stdout), stderr) => Ok(ProgramOutput { stdout, stderr }),
            (Err(error), None) => Err(format!("{} {error}", self.name())),
            (Err(error), Some(stderr)) => Err(format!("{} {error}: {stderr}", self.name())),
        }
    }

    fn command(&self, variables: &[(&str, String)]) -> Command {
        let mut command = Command::new(&self.name);
        command.envs(variables.iter().map(|(name, value)| (name, value)));
        command.args(&self.arguments).process_group(0);
        command
    }

    /// Starts it, and feeds it `input` until `supervise` returns.
    async fn spawn<T>(
        &self,
        input: &[u8],
        variables: &[(&str, String)],
        output: fn() -> Stdio,
        supervise: impl AsyncFnOnce(&mut Child) -> Result<T, ProgramError>,
    ) -> Result<T, ProgramError> {
        let mut command = self.command(variables);
        let mut group =
            ProcessGroup(command.stdin(Stdio::piped()).stdout(output()).stderr(output()).spawn()?);
        let mut stdin = group.0.stdin.take().expect("piped");
        let feeding = async move {
            // A command need not read its input.
            let _ = stdin.write_all(input).await;
            drop(stdin);
            pending().await
        };
        tokio::select! {
            outcome = supervise(&mut group.0) => outcome,
            never = feeding => never,
        }
    }
}

async fn succeeds(child: &mut Child) -> Result<(), ProgramError> {
    let status = child.wait().await?;
    status.success().then_some(()).ok_or(ProgramError::Status(status))
}

async fn read_up_to(limit: usize, stdout: ChildStdout) -> Result<Vec<u8>, ProgramError> {
    let mut output = Vec::new();
    match stdout.take(limit as u64 + 1).read_to_end(&mut output).await? {
        size if size > limit => Err(ProgramError::TooMuchOutput(limit)),
        _ => Ok(output),
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: &mut Vec<u8>) -> Result<(), ProgramError> {
    tail.reserve(8 * TAIL_BYTES);
    while stderr.read_buf(tail).await? > 0 {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
    Ok(())
}

/// A child and all that it has started.
struct ProcessGroup(Child);

impl ProcessGroup {
    /// `None` once the child has been reaped, when its pid may belong to another process.
    fn leader(&self) -> Option<Pid> {
        self.0.id().and_then(|id| Pid::from_raw(id.cast_signed()))
    }

    fn signal(&self, signal: Signal) {
        self.leader().inspect(|leader| _ = kill_process_group(*leader, signal));
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
