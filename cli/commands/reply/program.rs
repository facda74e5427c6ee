//! The COMMAND of `reply`: one process for each request, with the payload on its standard input.
//!
//! Its three streams are served together, so none can block another. It leads a process group,
//! which is killed if the run is given up.

use std::{
    ffi::{OsStr, OsString},
    future::pending,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use humantime::format_duration;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdout, Command},
    time::sleep,
};

use crate::{failure::Failure, input::too_long};

/// How much of the end of standard error is kept.
const TAIL_BYTES: usize = 1024;

pub struct Program {
    name: OsString,
    arguments: Vec<OsString>,
    output_limit: usize,
    time_limit: Option<Duration>,
}

pub struct Output {
    pub stdout: Vec<u8>,
    /// Its end, unless that is blank.
    pub stderr: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("ended with {0}")]
    Status(ExitStatus),
    #[error("was killed: {}", too_long("its output", *.0))]
    TooMuchOutput(usize),
    #[error("was killed after {} (--kill-after)", format_duration(*.0))]
    TooSlow(Duration),
}

impl Program {
    /// Fails if there is no such executable file, without running it.
    pub fn find(
        name: &OsStr,
        arguments: &[OsString],
        output_limit: usize,
        time_limit: Option<Duration>,
    ) -> Result<Self, Failure> {
        which::which(name).map_err(|_| {
            Failure::Usage(format!("cannot run {name:?}: it is not found, or not executable"))
        })?;
        Ok(Self { name: name.into(), arguments: arguments.into(), output_limit, time_limit })
    }

    /// An error is what to tell the asker. Cancelling kills the process.
    pub async fn run(&self, input: &[u8]) -> Result<Output, String> {
        let mut tail = Vec::new();
        let outcome = tokio::select! {
            outcome = self.converse(input, &mut tail) => outcome,
            fault = self.overdue() => Err(fault),
        };
        let stderr = String::from_utf8_lossy(&tail).trim().to_owned();
        let stderr = Some(stderr).filter(|text| !text.is_empty());
        match (outcome, stderr) {
            (Ok(stdout), stderr) => Ok(Output { stdout, stderr }),
            (Err(fault), None) => Err(format!("{} {fault}", self.name.display())),
            (Err(fault), Some(stderr)) => Err(format!("{} {fault}: {stderr}", self.name.display())),
        }
    }

    async fn overdue(&self) -> Fault {
        let Some(limit) = self.time_limit else { return pending().await };
        sleep(limit).await;
        Fault::TooSlow(limit)
    }

    async fn converse(&self, input: &[u8], tail: &mut Vec<u8>) -> Result<Vec<u8>, Fault> {
        let mut command = Command::new(&self.name);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group(command.args(&self.arguments).process_group(0).spawn()?);
        let child = &mut group.0;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.expect("all three are piped");
        let feeding = async move {
            // A command need not read its input.
            let _ = stdin.write_all(input).await;
            drop(stdin);
            pending().await
        };
        let collecting = async {
            let (output, ()) =
                tokio::try_join!(read_up_to(self.output_limit, stdout), keep_tail(stderr, tail))?;
            match child.wait().await? {
                status if status.success() => Ok(output),
                status => Err(Fault::Status(status)),
            }
        };
        tokio::select! {
            outcome = collecting => outcome,
            never = feeding => never,
        }
    }
}

async fn read_up_to(limit: usize, stdout: ChildStdout) -> Result<Vec<u8>, Fault> {
    let mut output = Vec::new();
    match stdout.take(limit as u64 + 1).read_to_end(&mut output).await? {
        size if size > limit => Err(Fault::TooMuchOutput(limit)),
        _ => Ok(output),
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: &mut Vec<u8>) -> Result<(), Fault> {
    tail.reserve(8 * TAIL_BYTES);
    while stderr.read_buf(tail).await? > 0 {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
    Ok(())
}

/// A child and all that it has started.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child that has been waited for has no id, which may be another's by now.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
