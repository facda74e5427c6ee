//! The memory, threads, descriptors and tasks of a running process.

use std::fs;

use super::Process;

pub const MIB: u64 = 1 << 20;
/// The variable that makes a process log the count of its tasks every few seconds.
pub const LOG_TASKS: &str = "RUST_LOG=rootcast::tasks=debug";

impl Process {
    pub fn resident_bytes(&self) -> u64 {
        self.status("VmRSS:") * 1024
    }

    /// Excludes the executable's pages, which grow as more of its code runs.
    pub fn anonymous_bytes(&self) -> u64 {
        self.status("RssAnon:") * 1024
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        self.status("VmHWM:") * 1024
    }

    pub fn threads(&self) -> u64 {
        self.status("Threads:")
    }

    pub fn descriptors(&self) -> u64 {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count() as u64
    }

    /// The last count that a process under [`LOG_TASKS`] has logged.
    pub fn tasks(&self) -> Option<u64> {
        let count = |note: &String| note.strip_suffix(" tasks")?.rsplit(' ').next()?.parse().ok();
        self.transcript().notes().iter().rev().find_map(count)
    }

    fn status(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let value = status.split_whitespace().skip_while(|word| *word != key).nth(1);
        value.unwrap_or_else(|| panic!("it has ended\n{}", self.transcript())).parse().unwrap()
    }
}
