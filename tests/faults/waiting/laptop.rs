//! A host that can sleep: its processes are stopped, and `CLOCK_MONOTONIC` does not count that time.
//!
//! With `SLEEP_AS_SIGSTOP` set the clock runs on. Every test must pass either way.

use std::{
    cell::Cell,
    env,
    fs::{self, File},
    os::unix::fs::FileExt,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::{Launcher, Process, TIMEOUT};

pub struct Laptop {
    /// Where to start the processes that are to sleep.
    pub launcher: Launcher,
    slept: Cell<Duration>,
    slept_file: File,
    _folder: TempDir,
}

impl Laptop {
    /// It has the network of `host`.
    pub fn on(launcher: &Launcher) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name).display().to_string();
        let (source, library, slept) = (path("laptop.c"), path("laptop.so"), path("slept"));
        fs::write(&source, include_str!("laptop.c")).unwrap();
        Launcher::default().shell(&format!("cc -shared -fPIC -o {library} {source} -ldl"));
        let slept_file = File::create(&slept).unwrap();
        slept_file.set_len(8).unwrap();
        let (preload, file) = (format!("LD_PRELOAD={library}"), format!("SLEPT_FILE={slept}"));
        let launcher = launcher.through(&["env", &preload, &file]);
        Self { launcher, slept: Cell::default(), slept_file, _folder: folder }
    }

    /// Sleeps for `duration`, or until `meanwhile` has returned if that is later. `processes` must be
    /// all that run on this host.
    pub fn sleep<T>(
        &self,
        processes: &[&Process],
        duration: Duration,
        meanwhile: impl FnOnce() -> T,
    ) -> T {
        let signal = |process: &Process, signal| {
            kill_process(Pid::from_raw(process.pid().cast_signed()).unwrap(), signal).unwrap();
        };
        processes.iter().for_each(|process| signal(process, Signal::STOP));
        // A thread that still ran would see the clock go backwards.
        processes.iter().for_each(|process| wait_until_stopped(process));
        let stopped = Instant::now();
        let outcome = meanwhile();
        sleep(duration.saturating_sub(stopped.elapsed()));
        if env::var_os("SLEEP_AS_SIGSTOP").is_none() {
            self.slept.update(|slept| slept + stopped.elapsed());
            let nanos = i64::try_from(self.slept.get().as_nanos()).unwrap();
            self.slept_file.write_all_at(&nanos.to_ne_bytes(), 0).unwrap();
        }
        processes.iter().for_each(|process| signal(process, Signal::CONT));
        outcome
    }
}

fn wait_until_stopped(process: &Process) {
    let is_stopped = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("status")).is_ok_and(|it| it.contains("State:\tT"))
    };
    let (threads, start) = (format!("/proc/{}/task", process.pid()), Instant::now());
    while !fs::read_dir(&threads).unwrap().flatten().all(is_stopped) {
        assert!(start.elapsed() < TIMEOUT, "it has not stopped\n{}", process.transcript());
        sleep(Duration::from_millis(1));
    }
}
