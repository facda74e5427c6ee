//! A few members, and commands that join them from a working directory of their own.

use std::{io::PipeReader, process::Command};

use crate::{
    harness::{Launcher, Process, Transcript},
    workdir::WorkDir,
};

pub struct CommandCluster {
    /// They print their peer events as JSON.
    pub members: Vec<Process>,
    pub dir: WorkDir,
}

impl CommandCluster {
    pub fn new() -> Self {
        Self::of(2)
    }

    pub fn of(members: usize) -> Self {
        Self { members: Launcher::default().members(members), dir: WorkDir::new() }
    }

    /// A command that joins through this member. `line` is split as a shell would split it.
    pub fn command(&self, member: usize, line: &str) -> Command {
        let mut command = self.dir.command("");
        command.env("ROOTCAST_JOIN", self.members[member].addr()).args(shlex::split(line).unwrap());
        command
    }

    /// Starts a long-running command through the first member, and waits until it is ready.
    pub fn start(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(0, line)).ready()
    }

    /// As [`start`](Self::start), with its standard output in a pipe for the test to read.
    pub fn start_piped(&self, line: &str) -> (Process, PipeReader) {
        let (process, output) = Process::spawn_piped(self.command(0, line));
        (process.ready(), output)
    }

    /// Starts a command through the last member.
    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(self.members.len() - 1, line))
    }

    pub fn feed(&self, line: &str, input: impl Into<Vec<u8>>) -> Transcript {
        self.spawn(line).feed(input).finish()
    }

    pub fn run(&self, line: &str) -> Transcript {
        self.feed(line, "")
    }
}
