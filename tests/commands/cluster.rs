//! A few members, and commands that join them with arguments that hold spaces and quotes.

use std::process::Command;

use crate::harness::{Launcher, Process, Transcript};

pub struct CommandCluster {
    members: Vec<Process>,
}

impl CommandCluster {
    pub fn new() -> Self {
        Self { members: Launcher::default().members(2) }
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, member: usize, line: &str) -> Command {
        let mut command = Launcher::default().command("");
        command.env("ROOTCAST_JOIN", self.members[member].addr()).args(shlex::split(line).unwrap());
        command
    }

    /// Starts a command that stays, as a guest of the first member.
    pub fn start(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(0, line)).ready()
    }

    /// Starts a command with `input` on its standard input, as a guest of the other member.
    pub fn spawn(&self, line: &str, input: impl Into<Vec<u8>>) -> Process {
        let mut process = Process::spawn(&mut self.command(1, line));
        process.feed(input.into());
        process
    }

    pub fn feed(&self, line: &str, input: impl Into<Vec<u8>>) -> Transcript {
        self.spawn(line, input).finish()
    }

    pub fn run(&self, line: &str) -> Transcript {
        self.feed(line, "")
    }
}
