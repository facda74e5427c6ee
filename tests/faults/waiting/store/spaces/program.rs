//! Programs that use the library on one of the machines. Each is an ignored test, for which this test
//! binary is started again. It takes commands on standard input, reports on standard error, and ends with
//! its input.

use std::{
    env,
    io::{self, Write},
    process::ChildStdin,
    thread,
    time::Duration,
};

use rootcast::Node;
use rootcast_space::{Client, Space};
use tokio::sync::mpsc;

use crate::{
    harness::{Machine, Process},
    waiting::store::cluster::StoreCluster,
};

/// Dozens of tests share the machine. These check that a call succeeds, and not how soon.
const CALL_TIMEOUT: Duration = Duration::from_secs(40);

pub struct Program {
    pub process: Process,
    input: ChildStdin,
}

/// What a program is given.
pub struct ProgramContext {
    /// The space `s`.
    pub space: Space,
    pub argument: String,
    pub commands: mpsc::UnboundedReceiver<String>,
}

impl Program {
    /// Starts the test `program` of this module, as a guest of the member that no fault touches.
    #[track_caller]
    pub fn start(module: &str, store: &StoreCluster, machine: &Machine, argument: &str) -> Self {
        let name = format!("{}::program", module.split_once("::").unwrap().1);
        let mut command = machine.launcher.program(env::current_exe().unwrap().to_str().unwrap());
        command.args([&name, "--exact", "--ignored", "--nocapture"]);
        command.env("PROGRAM_JOIN", store.hub.machines[0].addr()).env("PROGRAM_ARGUMENT", argument);
        let mut process = Process::spawn(&mut command).ready();
        Self { input: process.stdin(), process }
    }

    #[track_caller]
    pub fn send(&mut self, command: &str) {
        let sent = writeln!(self.input, "{command}");
        assert!(sent.is_ok(), "it has ended\n{}", self.process.transcript());
    }

    /// Ends its input, and asserts that its own checks have passed. Returns its last report.
    #[track_caller]
    pub fn finish(self) -> String {
        let Self { mut process, input } = self;
        drop(input);
        process.finish().exits(0).notes().pop().unwrap()
    }
}

/// The program's side. It does nothing unless a test has started this process.
pub fn run(program: impl AsyncFnOnce(ProgramContext)) {
    let (Ok(join), Ok(argument)) = (env::var("PROGRAM_JOIN"), env::var("PROGRAM_ARGUMENT")) else {
        return;
    };
    let (sender, commands) = mpsc::unbounded_channel();
    thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.send(line.unwrap())));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let builder = Node::builder().join(join).open(true).join_timeout(Some(CALL_TIMEOUT));
        let node = builder.start().await.unwrap();
        let space = Client::new(&node).with_timeout(CALL_TIMEOUT).open("s").await.unwrap();
        eprintln!("ready id={}", node.id());
        program(ProgramContext { space, argument, commands }).await;
    });
}
