//! Starts the tests' processes, on this machine or inside a namespace.

use std::process::{Command, Stdio};

use super::{Process, Transcript};

/// Starts processes directly by default, or through a wrapper command such as `nsenter`.
#[derive(Default)]
pub struct Launcher {
    wrapper: Vec<String>,
}

impl Launcher {
    /// This launcher, with a further wrapper such as `env`. The wrapper must `exec` its arguments, so
    /// that signals reach them.
    pub fn through(&self, wrapper: &[&str]) -> Self {
        let words = self.wrapper.iter().cloned().chain(wrapper.iter().map(|word| word.to_string()));
        Self { wrapper: words.collect() }
    }

    /// Makes new namespaces with these flags of `unshare`, and runs `setup` in them. They last as long
    /// as the process that is returned. The launcher enters their user namespace and the named `kinds`.
    pub fn unshare(&self, flags: &str, setup: &str, kinds: &[&str]) -> (Self, Process) {
        let script = format!("{setup} && echo ready now >&2 && exec cat");
        let mut unshare = self.program("unshare");
        let holder = Process::spawn(unshare.args(flags.split(' ')).args(["sh", "-c", &script]));
        let pid = holder.pid().to_string();
        let enter = ["nsenter", "--target", &pid, "--user", "--preserve-credentials"];
        (Self::default().through(&enter).through(kinds), holder.ready())
    }

    /// Runs a shell script, each command of which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Process::spawn(self.program("sh").args(["-ec", script])).finish().exits(0).text()
    }

    /// A program behind the wrapper, with a pipe on each of its three streams.
    pub fn program(&self, program: &str) -> Command {
        let mut words = self.wrapper.iter().map(String::as_str).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        let own = std::env::vars_os().map(|(name, _)| name);
        for name in own.filter(|name| name.as_encoded_bytes().starts_with(b"ROOTCAST_")) {
            command.env_remove(name);
        }
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `rootcast` with the arguments in `line`, which is split at white space.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_rootcast"));
        command.args(line.split_whitespace()).env_remove("RUST_LOG");
        command
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line))
    }

    /// Starts a long-running command, and waits for its `ready` line.
    pub fn start(&self, line: &str) -> Process {
        self.spawn(line).ready()
    }

    /// Runs a command to its end with `input` on its standard input.
    pub fn feed(&self, line: &str, input: impl Into<Vec<u8>>) -> Transcript {
        self.spawn(line).feed(input).finish()
    }

    pub fn run(&self, line: &str) -> Transcript {
        self.feed(line, "")
    }

    /// A new cluster of `count` processes, which print their peer events as JSON.
    pub fn members(&self, count: usize) -> Vec<Process> {
        const MEMBER: &str = "node --json --listen 127.0.0.1:0";
        let mut members = vec![self.start(MEMBER)];
        let joiner = format!("{MEMBER} --join {}", members[0].addr());
        members.extend((1..count).map(|_| self.start(&joiner)));
        members
    }
}
