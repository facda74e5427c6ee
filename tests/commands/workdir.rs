//! A temporary working directory for a test's commands and their files.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use crate::harness::{Launcher, Process, Transcript};

pub const MEMBER: &str = "node --listen 127.0.0.1:0";

/// Every command that takes the flags for joining. As members, none has a default join address.
pub fn joining_commands() -> [String; 6] {
    let send = format!("send {} hi", "0".repeat(32));
    ["node", "cluster 2", "sub t", "pub t hi", &send, "bench"]
        .map(|command| format!("{command} --listen 127.0.0.1:0"))
}

pub struct WorkDir(TempDir);

impl WorkDir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Makes a named pipe. Opening it waits for a command to open the other end.
    pub fn fifo(&self, name: &str) -> PathBuf {
        self.shell(&format!("mkfifo {name}")).exits(0);
        self.path(name)
    }

    pub fn shell(&self, script: &str) -> Transcript {
        let mut shell = Launcher::default().program("sh");
        Process::spawn(shell.args(["-c", script]).current_dir(&self.0)).finish()
    }

    /// Saves a new secret under `name`, and returns its digits.
    pub fn secret(&self, name: &str) -> String {
        let printed = self.run("secret").exits(0).text();
        self.write(name, &printed);
        printed.trim_end().into()
    }

    /// As in a shell, words such as `NAME=value` at the start of `line` are variables.
    pub fn command(&self, line: &str) -> Command {
        let words = Vec::from_iter(line.split(' '));
        let variables = Vec::from_iter(words.iter().map_while(|word| word.split_once('=')));
        let mut command = Launcher::default().command(&words[variables.len()..].join(" "));
        command.envs(variables).current_dir(&self.0);
        command
    }

    #[track_caller]
    pub fn start(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line)).ready()
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Transcript {
        Process::spawn(&mut self.command(line)).finish()
    }

    /// Runs the commands at the same time, so that their waits overlap.
    pub fn run_all<const N: usize>(&self, lines: [String; N]) -> [Transcript; N] {
        lines.map(|line| Process::spawn(&mut self.command(&line))).map(|mut it| it.finish())
    }

    /// Asserts that a guest with these flags is admitted, and finds that nobody subscribes.
    #[track_caller]
    pub fn assert_admitted(&self, member: &Process, flags: &str) {
        self.run(&format!("pub unheard hi --join {} {flags}", member.addr())).exits(4);
    }
}

/// One text, as editors and shells save it.
pub fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    vec![
        text.trim_end().into(),
        format!("\r\n \t\r\n{}", text.replace('\n', " \t\r\n\r\n")).into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        windows.into(),
    ]
}
