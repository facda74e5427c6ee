//! `rootcast space`.

mod catalogue;
mod conditions;
mod copies;
mod crashes;
mod locks;
mod rights;
mod stores;
mod taking;
mod tuples;
mod workers;

use std::process::Command;

use crate::{harness::Process, server::Server, until, workdir::WorkDir};

const SERVE: &str = "space serve --listen 127.0.0.1:0";
/// A database of the first release. Its space `jobs` has nine tuples in version 1.0, and eight in 2.5.
pub const FIRST_RELEASE: &[u8] = include_bytes!("../../../space/tests/format-1/spaces.db");

/// A host with the folder `data`, and the commands of its clients.
struct SpaceServer {
    host: Process,
    dir: WorkDir,
}

impl Server for SpaceServer {
    fn command(&self, line: &str) -> Command {
        self.dir.command(&format!("space {line} --join {}", self.host.addr()))
    }
}

impl SpaceServer {
    #[track_caller]
    fn new(arguments: &str) -> Self {
        Self::at(WorkDir::new(), arguments)
    }

    /// The space `s`, at a host whose admin is `root`.
    #[track_caller]
    fn with_admin() -> Self {
        let dir = WorkDir::new();
        dir.write("password", "sesame");
        Self::at(dir, "s --user root --password-file password")
    }

    /// The space `s` with this many [`jobs`].
    #[track_caller]
    fn with_jobs(count: usize) -> Self {
        let server = Self::new("s");
        server.feed("import s", jobs(0..count)).exits(0);
        server
    }

    /// The space `s`, at a host that frees a dead client's tuples after the shortest lease.
    #[track_caller]
    fn with_short_lease() -> Self {
        let dir = WorkDir::new();
        dir.write("host.toml", "space.lease = '2s'");
        Self::at(dir, "s --config host.toml")
    }

    #[track_caller]
    fn at(dir: WorkDir, arguments: &str) -> Self {
        Self { host: dir.start(&format!("{SERVE} --data data {arguments}")), dir }
    }

    /// Starts a client of the space `s`, and returns once the host has had a call from it. That needs
    /// [an admin](Self::with_admin).
    #[track_caller]
    fn spawn_known(&self, line: &str, user: &str) -> Process {
        let client = self.spawn(&format!("{line} --user {user} --password-file password"));
        until("the client's first call", || {
            self.ok("users s --user root --password-file password").contains(user)
        });
        client
    }

    /// Kills the host, and starts it again on its port.
    #[track_caller]
    fn restart(mut self, flags: &str) -> Self {
        self.host.crash();
        let (address, dir) = (self.host.addr(), self.dir);
        drop(self.host);
        let line = format!("space serve --data data --listen {address} {flags}");
        Self { host: dir.start(&line), dir }
    }
}

/// One line with a tuple for each number.
fn jobs(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("[\"job\",{number}]\n")).collect()
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}
