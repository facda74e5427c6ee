//! `rootcast store` and `rootcast stream`, and `pub --stored`. The faults are in `tests/faults`.

mod catalogue;
mod cluster;
mod consuming;
mod folders;
mod publishing;
mod reading;
mod stores;

use std::process::Command;

use serde_json::Value;

use crate::{harness::Process, numbers, server::Server, workdir::WorkDir};

const SERVE: &str = "store serve --listen 127.0.0.1:0";

/// A member with a store, and the commands of its clients.
struct StoreServer {
    member: Process,
    dir: WorkDir,
}

impl Server for StoreServer {
    fn command(&self, line: &str) -> Command {
        self.dir.command(&format!("{line} --join {}", self.member.addr()))
    }
}

impl StoreServer {
    /// The only replica of the store `main`, in the folder `data`.
    #[track_caller]
    fn new() -> Self {
        Self::at(WorkDir::new(), &format!("{SERVE} main --data data --replicas 1"))
    }

    #[track_caller]
    fn at(dir: WorkDir, line: &str) -> Self {
        Self { member: dir.start(line), dir }
    }

    /// The same, with the stream `s` on `t/*`, which has the numbers from 1 to `last`.
    #[track_caller]
    fn with_numbers(last: usize) -> Self {
        let server = Self::new();
        server.ok("stream create s t/*");
        server.feed("pub t/a --lines --stored", numbers(1..last + 1)).exits(0);
        server
    }

    #[track_caller]
    fn json(&self, line: &str) -> Vec<Value> {
        self.run(&format!("{line} --json")).exits(0).json()
    }

    /// The roles of all replicas, sorted.
    #[track_caller]
    fn roles(&self) -> Vec<String> {
        let replicas = self.json("store status").into_iter();
        let mut roles = Vec::from_iter(replicas.map(|it| it["role"].as_str().unwrap().to_owned()));
        roles.sort();
        roles
    }

    /// Stops the member in order, and returns its working directory.
    #[track_caller]
    fn stop(mut self) -> WorkDir {
        self.member.terminate().exits(0);
        self.dir
    }
}

/// The values that these objects have for some keys, as a list of lists.
fn fields(objects: &[Value], keys: &[&str]) -> Value {
    objects.iter().map(|it| Value::from_iter(keys.iter().map(|key| it[key].clone()))).collect()
}
