//! Runs commands as the clients of a member that a test has started.

use std::process::Command;

use crate::harness::{Process, Transcript};

pub trait Server {
    /// A command that joins through the member.
    fn command(&self, line: &str) -> Command;

    fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line))
    }

    /// A worker whose command is a shell script, which runs in the working directory.
    fn worker(&self, line: &str, script: &str) -> Process {
        Process::spawn(self.command(line).args(["--", "sh", "-c", script]))
    }

    #[track_caller]
    fn feed(&self, line: &str, input: impl Into<Vec<u8>>) -> Transcript {
        self.spawn(line).feed(input).finish()
    }

    #[track_caller]
    fn run(&self, line: &str) -> Transcript {
        self.feed(line, "")
    }

    /// What a command that succeeds prints.
    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.run(line).exits(0).text()
    }
}
